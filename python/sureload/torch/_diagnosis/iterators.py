"""Stops a step before it takes an item that could not be put back, as from a second loader.

An error within a generator would end it for good, so the step is stopped at its own call of `next`,
before any generator runs.
"""

import contextlib
import gc
import itertools
import sys
from collections.abc import Iterator
from typing import Any

import torch

from sureload import _patches
from sureload._explaining.history import of_loader
from sureload._explaining.label import is_plumbing, line_of


class TakesItems(BaseException):
    """It is no Exception, so that the step cannot take it for an error of its own."""


_older: dict[int, Any] = {}
_refusals: list[str] = []


def _check_caller(takes: bool) -> None:
    """A bare `except` may have caught the first refusal, to start its iterator anew."""
    if _older and (takes or _refusals) and not is_plumbing(caller := sys._getframe(3)):
        _refusals.append(line_of(caller, caller.f_lineno))
        raise TakesItems(_refusals[0])


@_patches.wrapping("builtins.next")
def _next(stock: Any, iterator: Any, *default: Any) -> Any:
    _check_caller(id(iterator) in _older)
    return stock(iterator, *default)


@_patches.wrapping("builtins.iter")
def _iter(stock: Any, source: Any, *sentinel: Any) -> Any:
    """A new pass moves a loader on to its next epoch."""
    is_loader = isinstance(source, torch.utils.data.DataLoader)
    _check_caller(is_loader or (hasattr(type(source), "explain") and bool(of_loader(source))))
    return stock(source, *sentinel)


def _all_iterators() -> Iterator[Any]:
    """A process has about a million objects, so no loop over them is in Python."""
    objects = gc.get_objects()
    types = list(map(type, objects))
    numbers = list(map(id, types))  # A metaclass can make a type unhashable.
    wanted = {
        number
        for number, kind in dict(zip(numbers, types, strict=True)).items()
        if any("__next__" in vars(base) for base in kind.__mro__)
    }
    return itertools.compress(objects, map(wanted.__contains__, numbers))


@contextlib.contextmanager
def kept_from_the_step() -> Iterator[None]:
    """For those that exist by now. Raises TakesItems, with the line that asked for one."""
    _older.update((id(each), each) for each in _all_iterators())
    try:
        yield
        if _refusals:
            raise TakesItems(_refusals[0])
    finally:
        _older.clear()
        _refusals.clear()
