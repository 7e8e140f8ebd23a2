"""Shared memory in which each worker says what it is doing, for when it can no longer say."""

import contextlib
import ctypes
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator

WHOLE_BATCH = -1
"""The slot of a call of `__getitems__` for all of a step's samples."""
VOTER = -2
"""The slot of a sample that is loaded only for a vote. Its attempt is its number."""


LONGEST_SILENCE = 600.0
"""Seconds. Native code may hold the main process's GIL for long, and its monitor with it."""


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
        ("heartbeat", ctypes.c_int64),
        ("working", ctypes.c_bool),
        ("halted", ctypes.c_bool),
    )

    @contextlib.contextmanager
    def at_work(self) -> Iterator[None]:
        """For a worker, around the user's code. A halted worker waits here for its kill."""
        self.working = True
        try:
            if self.halted:
                self.working = False
                if not self.wait_for(self._is_released):
                    os._exit(1)
                self.working = True
            yield
        finally:
            self.working = False

    def _is_released(self) -> bool:
        time.sleep(0.1)
        return not self.halted

    def wait_for(self, poll: Callable[[], bool]) -> bool:
        """Calls `poll`, which takes up to a second, until it gives True. The main process may take
        any time to answer, as it trains meanwhile. So the deadline is on the heartbeat that its
        monitor thread leaves here. Returns False if that has stopped."""
        heard, silence = self.heartbeat, 0.0
        while True:
            before = time.monotonic()
            if poll():
                return True
            # Time for which the job was suspended does not count.
            silence = silence + min(time.monotonic() - before, 2) if self.heartbeat == heard else 0
            heard, parent = self.heartbeat, multiprocessing.parent_process()
            if silence > LONGEST_SILENCE or not (parent and parent.is_alive()):
                return False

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
