"""Stops a step before it takes an item that could not be put back, as from a second loader.

An error within a generator would end it for good, so the step is stopped at its own call of `next`,
before any generator runs.
"""

import contextlib
import gc
import itertools
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

import torch

from sureload import _patches
from sureload._explaining.history import of_loader
from sureload._explaining.label import callers, line_of


class TakesItems(BaseException):
    """It is no Exception, so that the step cannot take it for an error of its own."""


_LIBRARIES = {"torch", *sys.stdlib_module_names}
_older: dict[int, Any] = {}
_refusals: list[str] = []


def _refuse() -> NoReturn:
    _refusals.append("".join(line_of(*each) for each in callers(1)))
    raise TakesItems(_refusals[0])


def _is_a_librarys_own(iterator: Any) -> bool:
    """torch and Python number things by iterators that their modules and classes hold."""
    modules = [each for name, each in list(sys.modules.items()) if name.split(".")[0] in _LIBRARIES]
    held = [value for module in modules for value in list(getattr(module, "__dict__", {}).values())]
    classes = {id(each): each for each in held if issubclass(type(each), type)}
    held += [value for each in classes.values() for value in list(vars(each).values())]
    return id(iterator) in map(id, held)


@_patches.wrapping("builtins.next")
def _next(stock: Any, iterator: Any, *default: Any) -> Any:
    if id(iterator) in _older:
        if not _is_a_librarys_own(iterator):
            _refuse()
        del _older[id(iterator)]
    return stock(iterator, *default)


@_patches.wrapping("builtins.iter")
def _iter(stock: Any, source: Any, *sentinel: Any) -> Any:
    """A new pass moves a loader on to its next epoch. And a bare `except` may have caught the first
    refusal, to start its iterator anew."""
    is_loader = isinstance(source, torch.utils.data.DataLoader) or (
        hasattr(type(source), "explain") and of_loader(source)
    )
    if _older and (is_loader or _refusals):
        _refuse()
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
