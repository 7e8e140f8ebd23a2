"""A file in memory that a process shares with its workers."""

import ctypes
import multiprocessing.reduction
import os
import weakref
from typing import Any


def _memory_file(name: str) -> int:
    """As os.memfd_create, which conda's builds of Python lack."""
    close_on_exec = 1
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), close_on_exec)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


class SharedFile:
    """A worker gets it by fork, or pickled as it is spawned."""

    def __init__(self, inherited: Any = None) -> None:
        self.descriptor = inherited.detach() if inherited else _memory_file("sureload-memory")
        # Daemon threads may still use it while Python exits.
        weakref.finalize(self, os.close, self.descriptor).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedFile, (multiprocessing.reduction.DupFd(self.descriptor),)
