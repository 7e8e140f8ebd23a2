"""Shared memory in which each worker says what it is doing, for when it can no longer say."""

import contextlib
import ctypes
import multiprocessing
import os
from collections.abc import Iterator

WHOLE_BATCH = -1
"""The slot of a call of `__getitems__` for all of a step's samples."""
VOTER = -2
"""The slot of a sample that is loaded only for a vote. Its attempt is its number."""


class Activity(ctypes.Structure):
    """One worker's. It starts with the native FileActivity."""

    _fields_ = (
        ("since", ctypes.c_double),
        ("slot", ctypes.c_int64),
        ("waiting_for", ctypes.c_int32),
        ("length", ctypes.c_int32),
        ("paths", ctypes.c_ubyte * 4096),
        ("step", ctypes.c_int64),
        ("attempt", ctypes.c_int64),
        ("samples", ctypes.c_int64),
        ("working", ctypes.c_bool),
        ("halted", ctypes.c_bool),
    )

    @contextlib.contextmanager
    def at_work(self) -> Iterator[None]:
        """For a worker, around the user's code. A halted worker waits here for its kill."""
        self.working = True
        try:
            while self.halted:
                self.working = False
                parent = multiprocessing.parent_process()
                if parent is None or not parent.is_alive():
                    os._exit(1)
                parent.join(1)
            yield
        finally:
            self.working = False

    @property
    def files(self) -> list[str]:
        """What the sample has opened."""
        return [os.fsdecode(path) for path in bytes(self.paths)[: self.length].split(b"\0")[:-1]]

    @property
    def awaited_file(self) -> str:
        """The one that is being read for the sample, or ""."""
        rest = bytes(self.paths)[self.waiting_for : self.length] if self.waiting_for >= 0 else b""
        return os.fsdecode(rest.partition(b"\0")[0])

    def snapshot(self) -> "Activity | None":
        """None between samples."""
        copy = Activity.from_buffer_copy(self)
        return copy if copy.since and copy.since == self.since else None
