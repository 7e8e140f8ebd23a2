"""Traces a sample's second try, for what only the dataset's own lines can show."""

import dis
import sys
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Any

from sureload import _native
from sureload._watch import library_folders

# A dataset may be installed code too.
_DATASET_METHODS = ("__getitem__", "__getitems__")


def _is_called_by_itself(frame: FrameType) -> bool:
    caller, own = frame.f_back, frame.f_locals.get("self")
    return (
        caller is not None and caller.f_code is frame.f_code and caller.f_locals.get("self") is own
    )


def _came_from_a_call(trace: TracebackType) -> bool:
    """Unlike a lookup or a sum that only shares its line with a read."""
    operation = dis.opname[trace.tb_frame.f_code.co_code[trace.tb_lasti]]
    return trace.tb_next is not None or "CALL" in operation


class TracedCall:
    """Calls `get`. If that raises, `files` are those used by the innermost line of the dataset's
    own that the exception passed through.

    `reindexed` says that a `__getitem__` took another index once it had found `absent` to be so,
    and `started_over` that it then called itself, or went back to the line that had found that.
    """

    def __init__(self, get: Callable[[Any], Any], absent: str = "") -> None:
        self._absent = absent
        self._get = get
        self._error: BaseException | None = None
        self.files: list[str] = []
        self.reindexed = False
        self.started_over = False

    def __call__(self, item: Any) -> Any:
        before = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            return self._get(item)
        finally:
            sys.settrace(before)

    def _has_met_absence(self) -> bool:
        return self._absent in _native.used_since(0)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        installed = code.co_filename.startswith((*library_folders(), "<frozen"))
        if installed and code.co_name not in _DATASET_METHODS:
            return None
        indexed = bool(self._absent) and code.co_name == "__getitem__" and code.co_argcount > 1
        if indexed and self._has_met_absence():
            self.started_over |= _is_called_by_itself(frame)
        indices: list[str] = []
        line = 0
        line_began = _native.watch_clock()

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal line, line_began
            if indexed and self._has_met_absence():
                indices.append(repr(frame.f_locals.get(code.co_varnames[1])))
                self.reindexed |= (moved := indices[-1] != indices[0])
                self.started_over |= moved and event == "line" and frame.f_lineno == line
            else:
                line = frame.f_lineno
            if event == "line":
                line_began = _native.watch_clock()
            elif event == "exception" and argument[1] is not self._error:
                # One that is raised in another's place has the same cause.
                if self._error is None or argument[1].__context__ is not self._error:
                    self.files = []
                self._error = argument[1]
                if _came_from_a_call(argument[2]):
                    self.files = self.files or _native.used_since(line_began)
            return on_event

        return on_event
