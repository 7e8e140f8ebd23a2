"""Seeds, saves and restores the random generators that datasets use."""

import contextlib
import functools
import pickle
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch

_DEEPEST_ATTRIBUTE = 5
_LONGEST_LIST = 64


def seed_all(key: int) -> None:
    random.seed(key)
    np.random.seed([key & 0xFFFFFFFF, key >> 32])
    # Not torch.manual_seed, which also seeds accelerators and takes a hundred times as long.
    torch.default_generator.manual_seed(key)


def _states() -> tuple[Any, Any, torch.Tensor]:
    return random.getstate(), np.random.get_state(), torch.get_rng_state()


def _restore(states: tuple[Any, Any, torch.Tensor]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])
    torch.set_rng_state(states[2])


class Private:
    """A seeded set of the global generators, which takes their place within each `with`."""

    def __init__(self, key: int) -> None:
        with untouched():
            seed_all(key)
            self._others = _states()

    def _swap(self, *exception: object) -> None:
        present = _states()
        _restore(self._others)
        self._others = present

    __enter__ = __exit__ = _swap


def _savers(holder: Any, depth: int, seen: set[int]) -> Iterator[Callable[[], object]]:
    if id(holder) in seen or isinstance(holder, type | random.SystemRandom):
        return
    seen.add(id(holder))
    if isinstance(holder, random.Random):
        yield functools.partial(holder.setstate, holder.getstate())
    elif isinstance(holder, np.random.RandomState):
        yield functools.partial(holder.set_state, holder.get_state(legacy=False))
    elif isinstance(holder, torch.Generator):
        yield functools.partial(holder.set_state, holder.get_state())
    elif isinstance(holder, np.random.Generator):
        yield functools.partial(setattr, holder.bit_generator, "state", holder.bit_generator.state)
    elif depth > 0 and type(holder).__name__ != "module":
        parts: Any = (
            holder if isinstance(holder, list | tuple | dict) else getattr(holder, "__dict__", ())
        )
        if parts is not holder or len(parts) <= _LONGEST_LIST:
            for part in parts.values() if isinstance(parts, dict) else parts:
                yield from _savers(part, depth - 1, seen)


def restorers(holders: Iterable[object], depth: int) -> list[Callable[[], object]]:
    """Each puts back a generator that is a holder, or at most `depth` attributes within one."""
    seen: set[int] = set()
    return [restore for holder in holders for restore in _savers(holder, depth, seen)]


def _accelerators() -> list[Any]:
    """Those that are in use."""
    kinds: list[Any] = [torch.cuda, torch.xpu]
    return [kind for kind in kinds if kind.is_initialized()]


def torch_restorer() -> Callable[[], None]:
    """Puts back torch's global generators: the CPU's, and those of accelerators."""
    own = torch.get_rng_state()
    others = [(kind, kind.get_rng_state_all()) for kind in _accelerators()]

    def restore() -> None:
        torch.set_rng_state(own)
        for kind, states in others:
            kind.set_rng_state_all(states)

    return restore


def seed_devices_too(key: int) -> None:
    seed_all(key)
    for kind in _accelerators():
        kind.manual_seed_all(key)


def snapshot() -> bytes:
    """Differs once anything has been drawn from a global generator."""
    devices = [state for kind in _accelerators() for state in kind.get_rng_state_all()]
    *others, own = _states()
    return pickle.dumps((others, [state.tolist() for state in (own, *devices)]))


@contextlib.contextmanager
def untouched(*holders: object) -> Iterator[None]:
    """Puts back the global generators, and those found among the holders' attributes."""
    states = _states()
    found = restorers(holders, _DEEPEST_ATTRIBUTE)
    try:
        yield
    finally:
        _restore(states)
        for restore in found:
            restore()
