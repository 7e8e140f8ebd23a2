"""Finds the loader of which a framework is building a new one, by the calls that are under way."""

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

_REBUILDERS = ("accelerate.data_loader", "lightning.", "lightning_fabric.", "pytorch_lightning.")


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def original() -> Any:
    """The loader of which a new one is being made, or None."""
    for frame in _callers():
        if frame.f_code.co_varnames[:1] == ("dataloader",) and str(
            frame.f_globals.get("__name__")
        ).startswith(_REBUILDERS):
            return frame.f_locals.get("dataloader")
    return None
