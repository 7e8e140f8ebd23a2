"""Finds out whether a sampler always gives one order, by running a copy of it.

The outputs of such a loader are usually matched to its inputs by position, so that a substitute or
a gap would give a sample another's row.
"""

import contextlib
import copy
import itertools
import numbers
import random
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

_COMPARED = 1 << 14
_DEEPEST = 10
_LONGEST_OPENED = 64
_FEWEST_RISING = 8
_COLLECTIVES = ("all_", "barrier", "broadcast", "gather", "recv", "reduce", "scatter", "send")


def _torch_type(*names: str) -> Any:
    """For `isinstance`, without importing torch."""
    found: Any = sys.modules.get("torch")
    for name in names:
        found = getattr(found, name, None)
    return found or ()


def _is_list(sampler: Any) -> bool:
    return isinstance(sampler, (list, tuple, range, np.ndarray, _torch_type("Tensor")))


def _holds_sampler(dataset: Any) -> bool:
    """Lightning shards a sampler by making it the dataset of a DistributedSampler."""
    return "_sampler" in getattr(dataset, "__dict__", ())


class _Copier:
    """Copies all that a sampler may change as it runs. `deepcopy` would also copy the data, and
    would fail on a lock or a running generator."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._copies: dict[int, Any] = {}
        self.samplers: list[Any] = []
        """The copies of objects that are no part of a dataset."""

    def copy(self, value: Any, depth: int = _DEEPEST, of_data: bool = False) -> Any:
        if id(value) in self._copies:
            return self._copies[id(value)]
        if value is self._dataset and _is_list(value):
            return value
        if isinstance(value, random.Random | np.random.RandomState | np.random.Generator):
            return value if isinstance(value, random.SystemRandom) else copy.deepcopy(value)
        if isinstance(value, _torch_type("Generator")):
            return type(value)(value.device).set_state(value.get_state())
        if isinstance(value, np.ndarray):
            return value if of_data or isinstance(value, np.memmap) else np.array(value)
        if isinstance(value, _torch_type("Tensor")):
            return value if of_data else value.clone()
        if isinstance(value, types.MethodType):
            return types.MethodType(value.__func__, self.copy(value.__self__, depth, of_data))
        if isinstance(value, Iterator) and not hasattr(value, "__dict__"):
            return None  # To advance it would take indices from the pass that is under way.
        if depth == 0:
            return value
        if isinstance(value, list | dict | set) or type(value) is tuple:
            return self._copy_container(value, depth, of_data)
        return self._copy_object(value, depth, of_data)

    def _copy_container(self, value: Any, depth: int, of_data: bool) -> Any:
        if isinstance(value, set) or (of_data and len(value) > _LONGEST_OPENED):
            return copy.copy(value)
        if type(value) is tuple:
            return tuple(self.copy(item, depth - 1, of_data) for item in value)
        twin = self._copies[id(value)] = copy.copy(value)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not isinstance(item, int | float | str):
                twin[key] = self.copy(item, depth - 1, of_data)
        return twin

    def _copy_object(self, value: Any, depth: int, of_data: bool) -> Any:
        kind = type(value)
        # A copy's `__del__` would close what it shares with the original.
        if hasattr(kind, "__del__") or isinstance(value, _torch_type("nn", "Module")):
            return value
        try:
            twin, attributes = object.__new__(kind), vars(value)
        except TypeError:
            return value  # It is of a native type, or has no attributes.
        self._copies[id(value)] = twin
        is_data = isinstance(value, _torch_type("utils", "data", "Dataset"))
        of_data |= (is_data or value is self._dataset) and not _holds_sampler(value)
        if not of_data:
            self.samplers.append(twin)
        for name, item in list(attributes.items()):
            # These are torch's names for what a sampler only measures.
            measured = name in ("data_source", "dataset") and not _holds_sampler(item)
            vars(twin)[name] = self.copy(item, depth - 1, of_data or measured)
        return twin


def _refuse_collectives(frame: types.FrameType, event: str, _: object) -> None:
    module, name = frame.f_globals.get("__name__"), frame.f_code.co_name
    if module == "torch.distributed.distributed_c10d" and name.startswith(_COLLECTIVES):
        raise RuntimeError("the other ranks are not running this sampler")


@contextlib.contextmanager
def _unnoticed() -> Iterator[None]:
    """Leaves the global generators as they were, and waits for no other rank."""
    with contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            if torch.distributed.is_available() and torch.distributed.is_initialized():
                undo.callback(sys.setprofile, sys.getprofile())
                sys.setprofile(_refuse_collectives)
        yield


def _flat(indices: Iterable[Any]) -> Iterator[Any]:
    for item in indices:
        plain = item.tolist() if hasattr(item, "tolist") else item
        yield from _flat(plain) if isinstance(plain, list | range) else [plain]


def _repeats_itself(sampler: Any, copies: list[Any]) -> bool:
    def order_of(epoch: int) -> list[Any]:
        for each in copies:
            if hasattr(each, "set_epoch"):
                each.set_epoch(epoch)
        return list(itertools.islice(_flat(sampler), _COMPARED))

    first = order_of(0)
    # A few indices may be shuffled into the same order by chance.
    return all(order_of(epoch) == first for epoch in range(1, 32 if len(first) < 16 else 3))


def has_fixed_order(sampler: Any, dataset: Any = None) -> bool | None:
    """Whether a sampler, or a batch sampler, gives the same order in every epoch. None if no copy
    of it can be run. The sampler itself is left as it is."""
    return _is_list(sampler) or try_copy(sampler, dataset, _repeats_itself)


def try_copy(sampler: Any, dataset: Any, trial: Callable[[Any, list[Any]], T]) -> T | None:
    """What `trial` makes of a copy of the sampler, and of the copies of all samplers within it.
    None if no copy can be run."""
    try:
        copier = _Copier(dataset)
        twin = copier.copy(sampler)
        if twin is sampler and not _is_list(sampler):
            return None
        with _unnoticed(), contextlib.ExitStack() as undo:
            # A sampler may pass its epoch on to something that the copy shares.
            for each in copier.samplers:
                if hasattr(each, "set_epoch") and isinstance(getattr(each, "epoch", None), int):
                    undo.callback(each.set_epoch, each.epoch)
            return trial(twin, copier.samplers)
    except Exception:
        return None


def rises(indices: Iterable[Any]) -> bool:
    """The evidence that is left where no copy can be run. A last few may start over, as padding."""
    keys = list(itertools.islice(indices, _COMPARED))
    if not all(isinstance(key, numbers.Integral) for key in keys):
        return False
    rising = sum(1 for _ in itertools.takewhile(lambda p: p[0] < p[1], itertools.pairwise(keys)))
    return rising + 1 >= max(_FEWEST_RISING, len(keys) // 2)
