"""Lets samples load side by side, except for one that must be alone.

Libraries keep their thread pools and maps for the whole process, so all its loaders take turns.
"""

import contextlib
import os
import threading
from collections.abc import Iterator

_LONGEST_WAIT = 30.0
"""Seconds. A sample may itself be waiting for what another loader gives."""


class _Turns:
    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._alone_by_thread: dict[threading.Thread, bool] = {}
        self._waiting_alone = 0

    def take(self, alone: bool) -> bool:
        """Returns whether this thread is alone now. After too long a wait, it goes ahead."""

        def may_start() -> bool:
            if alone:
                return not self._alone_by_thread
            return not self._waiting_alone and not any(self._alone_by_thread.values())

        with self._changed:
            self._waiting_alone += alone
            try:
                got = self._changed.wait_for(may_start, _LONGEST_WAIT) and alone
            finally:
                self._waiting_alone -= alone
            self._alone_by_thread[threading.current_thread()] = got
        return got

    def end(self, thread: threading.Thread) -> bool | None:
        """Gives whether that thread's turn was one alone, or None if it had none."""
        with self._changed:
            alone = self._alone_by_thread.pop(thread, None)
            if alone is not None:
                self._changed.notify_all()
        return alone

    @contextlib.contextmanager
    def instead(self, alone: bool | None) -> Iterator[bool]:
        """Takes a turn, or with None none, in place of the one that this thread may have. A sample
        may run a loader of its own. Gives what `take` does."""
        thread = threading.current_thread()
        before = self.end(thread)
        try:
            yield alone is not None and self.take(alone)
        finally:
            self.end(thread)
            if before is not None:
                self.take(before)


turns = _Turns()
