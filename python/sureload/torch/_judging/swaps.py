"""Tells whether a Dataset gives another sample in the place of one whose file is absent.

Many do, such as timm's. Only the Dataset's own lines show it, so they are traced from the moment at
which the file is found absent. A sample is not called again for that, since it may have effects.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from sureload import _native


def _takes_an_index(frame: FrameType) -> bool:
    return frame.f_code.co_name == "__getitem__" and frame.f_code.co_argcount > 1


def _index_of(frame: FrameType) -> str:
    return repr(frame.f_locals.get(frame.f_code.co_varnames[1]))


def _is_called_by_itself(frame: FrameType) -> bool:
    caller, own = frame.f_back, frame.f_locals.get("self")
    return bool(caller and caller.f_code is frame.f_code and caller.f_locals.get("self") is own)


class SwapTrace:
    """`reindexed` says that a `__getitem__` took another index once `absent` was found to be so,
    and `started_over` that it then called itself, or went back to the line that had found that."""

    def __init__(self, absent: str) -> None:
        self.absent = absent
        self.reindexed = False
        self.started_over = False
        self._met = False
        self._outer = sys.gettrace()

    @property
    def took_another(self) -> bool:
        return self.reindexed or self.started_over

    def start(self, frame: FrameType | None) -> None:
        """For the moment of the absence, with the innermost frame."""
        self._met = True
        while frame is not None:
            if _takes_an_index(frame):
                frame.f_trace = self._follow(frame)
            frame = frame.f_back
        sys.settrace(self._on_call)

    def stop(self) -> None:
        sys.settrace(self._outer)

    def repeat(self, get: Callable[[Any], Any], item: Any) -> Any:
        """Traces a call from its start. That is for a file which a C library tried to open, since
        no Python code can run at that moment."""
        sys.settrace(self._on_call)
        try:
            return get(item)
        finally:
            self.stop()

    def _has_met_absence(self) -> bool:
        self._met = self._met or self.absent in _native.used_since(0)
        return self._met

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if not _takes_an_index(frame):
            return None
        self.started_over |= self._has_met_absence() and _is_called_by_itself(frame)
        return self._follow(frame)

    def _follow(self, frame: FrameType) -> Any:
        line, index = frame.f_lineno, _index_of(frame)

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal line, index
            if self._has_met_absence():
                self.reindexed |= (moved := _index_of(frame) != index)
                self.started_over |= moved and event == "line" and frame.f_lineno == line
            else:
                line, index = frame.f_lineno, _index_of(frame)
            return on_event

        return on_event
