"""Makes a batch of some of another's samples, whatever collated it."""

import collections
import copy
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import torch

from sureload.torch._diagnosis import tree
from sureload.torch._judging.leaves import Keys, field_name

Places = list[int]
Numbers = npt.NDArray[np.int64]
_OFFSETS = "_offsets"
_DEEPEST = 12
_MOST_GUESSES = 32


class Stacked(NamedTuple):
    """An array with a sample at each index of an axis."""

    name: str
    array: Any
    axis: int

    @property
    def rows(self) -> Any:
        return self.array.swapaxes(0, self.axis)


@dataclasses.dataclass
class _Part:
    """A part of the batch, for one guess at the number of samples."""

    take: Callable[[Places], Any]
    split: float = 0
    """How many of its arrays have been parted into samples. A doubtful way counts less."""
    whole: list[str] = dataclasses.field(default_factory=list)
    """The arrays that have not."""
    stacked: list[Stacked] = dataclasses.field(default_factory=list)


def _is_array(node: Any) -> bool:
    if isinstance(node, torch.Tensor):
        return node.layout == torch.strided and not node.is_nested and node.ndim > 0
    return isinstance(node, np.ndarray) and node.ndim > 0


def _is_sequence(node: Any) -> bool:
    return isinstance(node, list | tuple) and not hasattr(node, "_fields")


def _kind_of(node: Any) -> Any:
    """Equal for the samples of a batch, whatever their sizes."""
    if _is_sequence(node):
        return type(node), frozenset(map(type, node))
    return type(node), (node.dtype, node.ndim) if _is_array(node) else None


def _like(array: Any, numbers: Numbers) -> Any:
    if isinstance(array, torch.Tensor):
        return torch.from_numpy(numbers).to(array.device, array.dtype)
    return numbers.astype(array.dtype)


def _rising_numbers(column: Any, most: int) -> Numbers | None:
    """If it is of whole numbers up to `most` that never fall, and are not all one."""
    if isinstance(column, torch.Tensor):
        column = column.detach().cpu().double().numpy() if not column.is_complex() else np.empty(0)
    if column.dtype.kind not in "iuf" or len(column) < 2 or not 0 <= column[0] < column[-1] <= most:
        return None
    is_so = (column[1:] >= column[:-1]).all() and (column % 1 == 0).all()
    return np.asarray(column, np.int64) if is_so else None


def _rows(starts: Numbers, places: Places) -> list[int]:
    return [row for place in places for row in range(starts[place], starts[place + 1])]


def _by_rows(array: Any, starts: Numbers) -> _Part:
    return _Part(lambda places: array[_rows(starts, places)], 1)


def _by_offsets(items: dict[Any, Any], size: int) -> Iterator[tuple[Any, _Part]]:
    """For `collate: concat`."""
    for key, array in items.items():
        offsets: Any = items.get(f"{key}{_OFFSETS}")
        if _is_array(array) and _is_array(offsets) and offsets.shape == (size + 1,):
            starts = np.array(offsets.tolist(), np.int64)

            def take(places: Places, offsets: Any = offsets, starts: Numbers = starts) -> Any:
                return _like(offsets, np.cumsum([0, *np.diff(starts)[places]]))

            yield key, _by_rows(array, starts)
            yield f"{key}{_OFFSETS}", _Part(take, 1)


def _by_lengths(items: dict[Any, Any], size: int) -> Iterator[tuple[Any, _Part]]:
    """For rows of all samples end to end beside their counts, as CTC has its targets."""
    arrays = {key: each for key, each in items.items() if _is_array(each)}
    vectors = [each.tolist() for each in arrays.values() if each.shape == (size,)]
    counts = {tuple(each) for each in vectors if all(type(n) is int and n >= 0 for n in each)}
    for key, array in arrays.items():
        fitting = [each for each in counts if sum(each) == len(array)]
        if len(fitting) == 1 and size > 1 and size not in array.shape[:2]:
            yield key, _by_rows(array, np.cumsum([0, *fitting[0]]))


def _by_owners(items: dict[Any, Any], size: int) -> Iterator[tuple[Any, _Part]]:
    """For rows of all samples end to end, where a vector or a first column says whose each is.
    Detectors have their boxes so, and lidar models their points."""
    arrays = {key: each for key, each in items.items() if _is_array(each) and len(each) != size}
    for length in {len(array) for array in arrays.values()}:
        alike = {key: array for key, array in arrays.items() if len(array) == length}
        columns = {
            key: _rising_numbers(array if array.ndim == 1 else array[:, 0], size - 1)
            for key, array in alike.items()
            if array.ndim == 1 or (array.ndim == 2 and array.shape[1])
        }
        found = {key: column for key, column in columns.items() if column is not None}
        if not found:
            continue
        owners = max(found.values(), key=lambda column: len(np.unique(column)))
        starts = np.searchsorted(owners, np.arange(size + 1))
        for key, array in alike.items():

            def renumber(places: Places, array: Any = array, starts: Any = starts) -> Any:
                rows = tree.copied(array[_rows(starts, places)])
                numbers = np.repeat(np.arange(len(places)), np.diff(starts)[places])
                rows[(slice(None), 0)[: rows.ndim]] = _like(array, numbers)
                return rows

            is_owners = key in found and np.array_equal(found[key], owners)
            yield key, _Part(renumber, 0.5) if is_owners else _by_rows(array, starts)


class _Layout:
    """How a batch holds `size` samples, if it does."""

    def __init__(self, batch: Any, size: int, time_first: bool) -> None:
        self._size, self._time_first = size, time_first
        self._has_lists = self._lists_hold_samples = False
        self.top = self._part(batch, ())
        if self._has_lists:
            # Three images in a list look like three fields of a batch of three, but for the rest.
            self._lists_hold_samples = True
            self.top = self._part(batch, ())

    def _array(self, array: Any, keys: Keys) -> _Part:
        name, fits_second = field_name(keys), array.ndim > 1 and array.shape[1] == self._size
        if len(array) == self._size and not (fits_second and self._time_first):
            return _Part(lambda places: array[places], 1, stacked=[Stacked(name, array, 0)])
        if fits_second:  # Time comes first, which is the rarer way.
            weight = 1 if self._time_first else 0.6
            return _Part(lambda places: array[:, places], weight, stacked=[Stacked(name, array, 1)])
        return _Part(lambda _: array, whole=[name])

    def _part(self, node: Any, keys: Keys) -> _Part:
        if _is_array(node):
            return self._array(node, keys)
        if len(keys) == _DEEPEST or (items := tree.items_of(node)) is None:
            is_array = isinstance(node, torch.Tensor) and node.dim() > 0
            return _Part(lambda _: node, whole=[field_name(keys)] * is_array)
        joined: dict[Any, _Part] = {}
        for way in (_by_offsets, _by_owners, _by_lengths):
            joined |= way({k: item for k, item in items.items() if k not in joined}, self._size)
        parts = {k: joined.get(k) or self._part(item, (*keys, k)) for k, item in items.items()}
        if _is_sequence(node) and len(node) == self._size and len(set(map(_kind_of, node))) == 1:
            are_fields = all(part.split >= 1 and not part.whole for part in parts.values())
            if not are_fields or (keys and self._lists_hold_samples):
                return self._list(node)
        return _Part(
            lambda places: tree.rebuilt(node, {k: part.take(places) for k, part in parts.items()}),
            sum(part.split for part in parts.values()),
            [name for part in parts.values() for name in part.whole],
            [array for part in parts.values() for array in part.stacked],
        )

    def _list(self, samples: Any) -> _Part:
        arrays = sum(_is_array(leaf) for _, leaf in tree.named_leaves(samples))
        self._has_lists |= arrays > 0
        kind = list if isinstance(samples, list) else tuple
        return _Part(lambda places: kind(samples[p] for p in places), max(0.75 * arrays, 0.5))


def _sizes_in(node: Any, depth: int = _DEEPEST) -> Iterator[int]:
    if _is_array(node):
        yield from node.shape[:2]
    elif depth and (items := tree.items_of(node)) is not None:
        yield from [len(node)] if _is_sequence(node) else ()
        for key, item in items.items():
            yield from [len(item) - 1] if _is_array(item) and str(key).endswith(_OFFSETS) else ()
            yield from _sizes_in(item, depth - 1)


def _padding_mask(array: Any) -> torch.Tensor | None:
    """If each row is a run of ones with zeros on one side, and some have such zeros."""
    if not isinstance(array, torch.Tensor) or array.ndim != 2 or array.is_complex():
        return None
    mask = array == 1
    changes = mask.int().diff(dim=1)
    is_so = (mask | (array == 0)).all() and ((changes <= 0).all() or (changes >= 0).all())
    return mask.cpu() if is_so and mask.any(1).all() and not mask.all() else None


class Splitter:
    """One way to part a batch into samples."""

    def __init__(self, batch: Any, size: int, time_first: bool = False) -> None:
        self._batch, self._time_first = batch, time_first
        self._top = _Layout(batch, size, time_first).top
        self._mask: torch.Tensor | None = None
        self.can_split = self._top.split > 0
        self.size = size if self.can_split else 1
        self.score = self._top.split - len(self._top.whole)
        self.left_whole = self._top.whole
        """The arrays in which no samples could be told apart."""
        self.stacked = self._top.stacked

    @functools.cached_property
    def unstacked(self) -> list[list[Any]]:
        """For each array that is in a list or lies end to end, each sample's own part of it."""
        known = {*self.left_whole, *(each.name for each in self.stacked)}
        found: dict[str, list[Any]] = collections.defaultdict(list)
        for place in range(self.size):
            for name, leaf in tree.named_leaves(self._top.take([place])):
                found[name] += [leaf] if _is_array(leaf) and name not in known else []
        return [parts for parts in found.values() if len(parts) == self.size]

    def turned(self) -> "Splitter | None":
        """One that takes the second axis for the samples, if an array fits them on both."""
        is_square = any(each.array.shape[:2] == (self.size, self.size) for each in self.stacked)
        return Splitter(self._batch, self.size, time_first=True) if is_square else None

    def swapped(self, arrays: Iterable[int], place: int, donor: int) -> "Splitter":
        """One in which those of `stacked` hold the donor's values at `place` too."""
        places = [donor if each == place else each for each in range(self.size)]
        chosen = (self.stacked[number] for number in arrays)
        new = {id(each.array): each.rows[places].swapaxes(0, each.axis) for each in chosen}
        batch = tree.mapped(self._batch, lambda leaf: new.get(id(leaf), leaf))
        return Splitter(batch, self.size, self._time_first)

    def trimmed(self) -> "Splitter | None":
        """One whose parts lose the padding that only other samples need, if a mask shows any."""
        masks = (_padding_mask(each.array) for each in self.stacked if each.axis == 0)
        twin = copy.copy(self)
        twin._mask = next((mask for mask in masks if mask is not None), None)
        return None if twin._mask is None else twin

    def take(self, places: Places) -> Any:
        """It is a copy."""
        part = self._top.take(places)
        if (mask := self._mask) is not None:
            used, padded = (
                mask[places].any(0).nonzero()[:, 0].tolist(),
                (len(places), mask.shape[1]),
            )
            part = tree.mapped(
                part, lambda x: x[:, used] if _is_array(x) and x.shape[:2] == padded else x
            )
        return tree.copied(part)


def splitters(batch: Any, sizes: list[int]) -> list[Splitter]:
    """The likeliest first, and then those nearly as likely. `sizes` are those that a loader knows
    of. If none of them fits, the batch's shapes decide."""
    for tried in (sizes, _sizes_in(batch)):
        guesses = [size for size in dict.fromkeys(tried) if size][:_MOST_GUESSES]
        if found := [each for size in guesses if (each := Splitter(batch, size)).can_split]:
            best, *others = sorted(found, key=lambda each: -each.score)
            return [best, *(each for each in others if each.score >= 0.7 * abs(best.score))]
    return [Splitter(batch, 1)]
