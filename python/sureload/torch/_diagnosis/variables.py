"""Puts back the numbers that a step keeps outside any module, such as a running mean in a dict.

A step may also refer to a logger or a progress bar, which other threads use. So an object is only
touched if a float, a tensor or an array in it has been replaced, added or dropped.
"""

import collections
import contextlib
import copy
import functools
import inspect
import operator
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch

CONTAINERS = (
    list,
    dict,
    set,
    collections.OrderedDict,
    collections.defaultdict,
    collections.deque,
    collections.Counter,
)
_NUMBERS = (float, np.floating, np.ndarray, torch.Tensor)
_DEEPEST = 2
_LONGEST = 100_000
"""A longer list is the dataset's, and would be copied for each run."""
_LONGEST_ENTERED = 100

Restorer = Callable[[], None]


def refill(container: Any, items: Any) -> None:
    container.clear()
    (container.extend if hasattr(container, "extend") else container.update)(items)


def _values(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)


def _is_number(value: Any) -> bool:
    return issubclass(type(value), _NUMBERS)  # isinstance would wake a lazy proxy.


def _restore(container: Any, before: Any) -> None:
    now, then = (list(filter(_is_number, _values(each))) for each in (container, before))
    if len(now) != len(then) or any(map(operator.is_not, now, then)):
        refill(container, before)


def _of_object(holder: Any, depth: int, seen: set[int]) -> Iterator[Restorer]:
    if issubclass(type(holder), type | types.ModuleType | torch.nn.Module | torch.Tensor):
        return
    if type(holder) not in CONTAINERS:
        try:
            holder = object.__getattribute__(holder, "__dict__")
        except AttributeError:
            return
    if id(holder) in seen or len(holder) > _LONGEST:
        return
    seen.add(id(holder))
    yield functools.partial(_restore, holder, before := copy.copy(holder))
    for value in _values(before) if depth and len(before) <= _LONGEST_ENTERED else ():
        yield from _of_object(value, depth - 1, seen)


def _rebind(get: Callable[[], Any], put: Callable[[Any], None], before: Any) -> None:
    if (now := get()) is not before and (_is_number(now) or _is_number(before)):
        put(before)


def _of_function(function: types.FunctionType) -> Iterator[Restorer]:
    """For what it declares `nonlocal` or `global`."""
    for cell in function.__closure__ or ():
        get: Callable[[], Any] = functools.partial(getattr, cell, "cell_contents")
        put: Callable[[Any], None] = functools.partial(setattr, cell, "cell_contents")
        with contextlib.suppress(ValueError):  # It has no value yet.
            yield functools.partial(_rebind, get, put, get())
    names = function.__globals__
    for name in names.keys() & function.__code__.co_names:
        get, put = functools.partial(names.get, name), functools.partial(names.__setitem__, name)
        yield functools.partial(_rebind, get, put, names[name])


def restorers(holders: Iterable[Any]) -> Iterator[Restorer]:
    seen: set[int] = set()
    for holder in holders:
        if inspect.isfunction(function := holder.__func__ if inspect.ismethod(holder) else holder):
            yield from _of_function(function)
        yield from _of_object(holder, _DEEPEST, seen)
