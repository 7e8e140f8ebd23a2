"""Shared memory on which each worker says what it is doing, for when it can no longer say."""

import contextlib
import ctypes
import dataclasses
import multiprocessing
import os
import time
from collections.abc import Iterator

import torch


class _Entry(ctypes.Structure):
    _fields_ = (
        ("since", ctypes.c_double),
        ("step", ctypes.c_int64),
        ("slot", ctypes.c_int64),
        ("attempt", ctypes.c_int64),
        ("samples", ctypes.c_int64),
        ("epoch", ctypes.c_int64),
        ("path", ctypes.c_char * 4096),
    )


@dataclasses.dataclass(frozen=True)
class Activity:
    step: int
    slot: int
    """-1 for all of the step's samples at once."""
    attempt: int
    path: str
    """The file that was opened last."""
    seconds: float
    """For each sample."""


class Board:
    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._entries = multiprocessing.RawArray(_Entry, workers + 1)

    def _own(self) -> _Entry:
        info = torch.utils.data.get_worker_info()
        entry: _Entry = self._entries[info.id if info and self._workers else self._workers]
        return entry

    @property
    def epoch(self) -> int:
        """For the workers of a stream, which get no tickets."""
        return int(self._entries[-1].epoch)

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self._entries[-1].epoch = epoch

    @contextlib.contextmanager
    def working(self, step: int, slot: int, attempt: int, samples: int = 1) -> Iterator[None]:
        entry = self._own()
        entry.step, entry.slot, entry.attempt, entry.samples = step, slot, attempt, samples
        entry.path = b""
        entry.since = time.monotonic()
        try:
            yield
        finally:
            entry.since = 0

    def clear(self) -> None:
        for entry in self._entries:
            entry.since = 0

    def opened(self, path: str) -> None:
        self._own().path = os.fsencode(path)[:4095]

    def activity(self, worker: int) -> Activity | None:
        entry = _Entry.from_buffer_copy(self._entries[worker])
        if not entry.since or entry.since != self._entries[worker].since:
            return None
        seconds = (time.monotonic() - entry.since) / max(entry.samples, 1)
        return Activity(entry.step, entry.slot, entry.attempt, os.fsdecode(entry.path), seconds)
