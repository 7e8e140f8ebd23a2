"""What survives a fork. A child has none of its parent's threads, whose locks would stay held."""

import os
import threading
import weakref
from typing import Protocol


class Origin:
    """The process that made it. What has threads or a log is of use only there."""

    def __init__(self) -> None:
        self._pid = os.getpid()

    @property
    def is_here(self) -> bool:
        return self._pid == os.getpid()


class _Locked(Protocol):
    _lock: "threading.RLock"


_locked: "weakref.WeakSet[_Locked]" = weakref.WeakSet()


def lock_for(owner: _Locked) -> "threading.RLock":
    """The value for `owner._lock`. A forked child gets a new one there."""
    _locked.add(owner)
    return threading.RLock()


def _renew_locks() -> None:
    for owner in _locked:
        owner._lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_locks)
