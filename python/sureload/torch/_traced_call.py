"""Traces a sample's second try, for what only the dataset's own lines can show."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from sureload import _native
from sureload.torch._watch import library_folders

# A dataset may be installed code too.
_DATASET_METHODS = ("__getitem__", "__getitems__")


def _is_called_by_itself(frame: FrameType) -> bool:
    caller, own = frame.f_back, frame.f_locals.get("self")
    return (
        caller is not None and caller.f_code is frame.f_code and caller.f_locals.get("self") is own
    )


class TracedCall:
    """Calls `get`. If that raises, `files` are those used by the innermost line of the dataset's
    own that the exception passed through.

    `swapped` says that a `__getitem__` took another index once it had found `absent` to be so.
    """

    def __init__(self, get: Callable[[Any], Any], absent: str = "") -> None:
        self._absent = absent
        self._get = get
        self._error: BaseException | None = None
        self.files: list[str] = []
        self.swapped = False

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
            self.swapped |= _is_called_by_itself(frame)
        indices: list[Any] = []
        line_began = _native.watch_clock()

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal line_began
            if indexed and self._has_met_absence():
                indices.append(frame.f_locals.get(code.co_varnames[1]))
                self.swapped |= indices[-1] is not indices[0]
            if event == "line":
                line_began = _native.watch_clock()
            elif event == "exception" and argument[1] is not self._error:
                # One that is raised in another's place has the same cause.
                if self._error is None or argument[1].__context__ is not self._error:
                    self.files = []
                self._error = argument[1]
                self.files = self.files or _native.used_since(line_began)
            return on_event

        return on_event
