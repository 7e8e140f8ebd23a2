"""Lets calls of `map` functions run side by side, except for one that must be alone.

Libraries keep their thread pools for the whole process, so the calls of all loaders take turns.
"""

import contextlib
import os
import threading
from collections.abc import Iterator


class _Turns:
    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._alone_by_thread: dict[threading.Thread, bool] = {}
        self._waiting_alone = 0

    def take(self, alone: bool) -> None:
        def may_start() -> bool:
            if alone:
                return not self._alone_by_thread
            return not self._waiting_alone and not any(self._alone_by_thread.values())

        with self._changed:
            self._waiting_alone += alone
            self._changed.wait_for(may_start)
            self._waiting_alone -= alone
            self._alone_by_thread[threading.current_thread()] = alone

    def end(self, thread: threading.Thread) -> bool | None:
        """Gives whether that thread's turn was one alone, or None if it had none."""
        with self._changed:
            alone = self._alone_by_thread.pop(thread, None)
            if alone is not None:
                self._changed.notify_all()
        return alone

    @contextlib.contextmanager
    def set_aside(self) -> Iterator[None]:
        """For a thread that waits on other calls, as a function does that runs a loader."""
        alone = self.end(threading.current_thread())
        try:
            yield
        finally:
            if alone is not None:
                self.take(alone)


turns = _Turns()
