"""The multiprocessing context from which torch's iterator makes the guard's workers.

A worker can be killed at any moment, and a lock that it holds then stays held. So the main process
must never wait for a lock that it shares with its workers. torch's iterator has two:

- The event that tells the workers to end. Even reading it takes its lock, so we replace it.
- The result queue's lock for writers. The main thread never takes it, and the monitor kills the
  workers that wait for it.
"""

import ctypes
import multiprocessing
import os
import threading
import weakref
from typing import Any

import torch


class _LockFreeEvent:
    """All that torch uses of an Event, in one shared byte."""

    def __init__(self) -> None:
        self._flag = multiprocessing.RawValue(ctypes.c_bool, False)

    def set(self) -> None:
        self._flag.value = True

    def is_set(self) -> bool:
        return bool(self._flag.value)


class WorkerContext:
    """The user's context, or torch's if that is None, with an Event that takes no lock."""

    Event = _LockFreeEvent

    def __init__(self, given: Any) -> None:
        self._context = torch.multiprocessing if given is None else given

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


def poll_in_turn(process: Any) -> None:
    """Lets several threads ask for the exit status of a process that has started.

    The system gives it out once. Of two threads that ask together, multiprocessing tells the second
    that the process is alive, or under forkserver that its status is 255.
    """
    popen, turn = weakref.proxy(process._popen), threading.RLock()
    stock = type(process._popen).poll

    def poll(flag: int = os.WNOHANG) -> Any:
        with turn:
            return stock(popen, flag)

    process._popen.poll = poll
