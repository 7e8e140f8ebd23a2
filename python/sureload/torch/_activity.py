"""Shared memory in which each worker says what it is doing, for when it can no longer say."""

import contextlib
import ctypes
import dataclasses
import multiprocessing
import os
from collections.abc import Iterator

WHOLE_BATCH = -1
"""The slot of a call of `__getitems__` for all of a step's samples."""
VOTER = -2
"""The slot of a sample that is loaded only for a vote. Its attempt is its number."""


class Entry(ctypes.Structure):
    """It starts with the native FileActivity."""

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


@dataclasses.dataclass(frozen=True)
class Activity:
    since: float
    step: int
    slot: int
    attempt: int
    samples: int
    files: list[str]
    """What the sample has opened."""
    waiting_for: str
    """The file that was being read for it, or ""."""


class ActivityTable:
    def __init__(self, workers: int) -> None:
        self._entries = multiprocessing.RawArray(Entry, workers)

    def entry(self, worker: int) -> Entry:
        entry: Entry = self._entries[worker]
        return entry

    def read(self, worker: int) -> Activity | None:
        """None between samples."""
        entry = Entry.from_buffer_copy(self._entries[worker])
        if not entry.since or entry.since != self._entries[worker].since:
            return None
        paths = bytes(entry.paths)[: entry.length]
        waiting = paths[entry.waiting_for :].partition(b"\0")[0] if entry.waiting_for >= 0 else b""
        files = [os.fsdecode(path) for path in paths.split(b"\0")[:-1]]
        return Activity(
            entry.since,
            entry.step,
            entry.slot,
            entry.attempt,
            entry.samples,
            files,
            os.fsdecode(waiting),
        )

    def halt(self) -> None:
        """No worker starts another step."""
        for entry in self._entries:
            entry.halted = True

    def clear(self) -> None:
        for entry in self._entries:
            entry.since, entry.working, entry.halted = 0, False, False
