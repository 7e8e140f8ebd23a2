"""Lets samples load side by side, except for one that must be alone.

Libraries keep their thread pools and maps for the whole process, so all its loaders take turns.
"""

import os
import threading

_LONGEST_WAIT = 30.0
"""Seconds. A sample may itself be waiting for what another loader gives."""


class _Turns:
    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._alone_by_thread: dict[threading.Thread, bool] = {}
        self._waiting = self._waiting_alone = 0

    def take(self, alone: bool) -> bool:
        """Returns whether this thread is alone now. After too long a wait, it goes ahead."""
        with self._lock:
            got = alone
            if self._waiting_alone or self._alone_by_thread:
                self._waiting += 1
                self._waiting_alone += alone
                try:
                    got &= self._changed.wait_for(lambda: self._may_start(alone), _LONGEST_WAIT)
                finally:
                    self._waiting -= 1
                    self._waiting_alone -= alone
            self._alone_by_thread[threading.current_thread()] = got
        return got

    def _may_start(self, alone: bool) -> bool:
        if alone:
            return not self._alone_by_thread
        return not self._waiting_alone and not any(self._alone_by_thread.values())

    def end(self, thread: threading.Thread) -> bool | None:
        """Gives whether that thread's turn was one alone, or None if it had none."""
        if thread not in self._alone_by_thread:
            return None
        with self._lock:
            if self._waiting:
                self._changed.notify_all()
            return self._alone_by_thread.pop(thread, None)


turns = _Turns()


class Turn:
    """Takes a turn, or with None none, in place of the one that this thread may have. A sample may
    run a loader of its own. `with` gives what `take` does."""

    def __init__(self, alone: bool | None) -> None:
        self._alone = alone
        self._thread = threading.current_thread()

    def __enter__(self) -> bool:
        self._before = turns.end(self._thread)
        return self._alone is not None and turns.take(self._alone)

    def __exit__(self, *exception: object) -> None:
        turns.end(self._thread)
        if self._before is not None:
            turns.take(self._before)
