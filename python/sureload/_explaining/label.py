"""What reports call a loader and its fields. Nothing is ever decided by these names."""

import dataclasses
import itertools
import os
import sys
import traceback
import types

from sureload import _native

_PLUMBING = {"sureload", "torch", "torchdata", "sitecustomize", *sys.stdlib_module_names}
_MOST_CALLERS = 2


@dataclasses.dataclass(frozen=True)
class Label:
    made_at: str = ""
    role: str = ""
    """Training or validation, where a framework has said so."""
    field_names: tuple[str, ...] = ()
    """For the places of a sample that is a tuple, with "" for those that have none."""
    collates: bool = False
    """A function of the user's makes the batch, after its samples have been measured."""

    def __str__(self) -> str:
        return _native.describe_loader(self.role, self.made_at) or "the loader"

    def shown(self, field: str) -> str:
        name = _native.shown_field(field, self.field_names)
        if name == "sample":
            return "the sample"  # It is a bare array.
        return f"field {name}" if name[:1].isdigit() else name


def _is_installed(frame: types.FrameType) -> bool:
    folders = frame.f_code.co_filename.split(os.sep)
    return "site-packages" in folders or "dist-packages" in folders


def _package_of(frame: types.FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def line_of(frame: types.FrameType, line: int) -> str:
    """As in "train.py:42 in main"."""
    code = frame.f_code
    function = "" if code.co_name.startswith("<") else f" in {code.co_name}"
    return f"{os.path.basename(code.co_filename)}:{line}{function}"


def is_plumbing(frame: types.FrameType) -> bool:
    """Whether it is torch's, of Python's library, or ours."""
    return _package_of(frame) in _PLUMBING


def callers(most: int | None = None) -> list[tuple[types.FrameType, int]]:
    """The other frames, with their lines, innermost first."""
    frames = traceback.walk_stack(None)
    return list(itertools.islice((each for each in frames if not is_plumbing(each[0])), most))


def where_made() -> str:
    """The lines of the user's that are building a loader. One function often builds several, so its
    caller counts too. So does a library's function in between, such as `get_eval_dataloader`."""
    frames = callers()
    own = [each for each in frames if not _is_installed(each[0])]
    named = [each for each in own if each is own[0] or each[0].f_code.co_filename[:1] != "<"]
    text = ", from ".join(line_of(*each) for each in (named or frames)[:_MOST_CALLERS])
    for frame, _ in frames[: frames.index(own[0])] if own else ():
        if not frame.f_code.co_name.startswith(("_", "<")):
            return f"{text}, by {_package_of(frame)}.{frame.f_code.co_name}"
    return text
