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


def _came_from_a_call(trace: TracebackType) -> bool:
    """Unlike a lookup or a sum that only shares its line with a read."""
    operation = dis.opname[trace.tb_frame.f_code.co_code[trace.tb_lasti]]
    return trace.tb_next is not None or "CALL" in operation


class TracedCall:
    """Calls `get`. If that raises, `files` are those used by the innermost line of the dataset's
    own that the exception passed through.
    """

    def __init__(self, get: Callable[[Any], Any]) -> None:
        self._get = get
        self._error: BaseException | None = None
        self.files: list[str] = []

    def __call__(self, item: Any) -> Any:
        before = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            return self._get(item)
        finally:
            sys.settrace(before)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        installed = code.co_filename.startswith((*library_folders(), "<frozen"))
        if installed and code.co_name not in _DATASET_METHODS:
            return None
        line_began = _native.watch_clock()

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal line_began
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
