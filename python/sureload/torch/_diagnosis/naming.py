"""Tells which of a loader's samples is at a place of the batch that `diagnose` was given.

That batch need not be the loader's last, and a collate function may have sorted it. Users delete
the files that we name, so samples are recognised by their extremes, where those are as delivered.
"""

import dataclasses
from typing import Any

import numpy as np
import torch

from sureload._explaining.history import History
from sureload._explaining.measures import Measures, by_field
from sureload._reports import BatchInfo
from sureload.torch._diagnosis.splitting import Splitter

Delivery = tuple[History, BatchInfo | None]
"""A loader, and its batch if it is known which that was."""
Column = tuple[float, ...]
"""The least or the greatest value of each sample in one field."""
Columns = dict[Column, set[int]]
"""With the numbers of the batch's stacked arrays that have each."""

_FEWEST_ON_A_LINE = 4
_OF_PADDING = ("_lengths", "_shapes")


@dataclasses.dataclass
class Source:
    """The batch as a loader delivered it."""

    history: History
    batch: BatchInfo
    places: list[int | None]
    """For each place of the given batch, the one in `batch`, where that can be told."""
    evidence: int = 0
    """The number of extremes that agree for all samples. With none, the order is taken on trust."""
    arrays: set[int] = dataclasses.field(default_factory=set)
    """The stacked arrays in which they were found."""

    @property
    def is_sure(self) -> bool:
        return self.evidence > 0

    @property
    def is_in_order(self) -> bool:
        return self.places == list(range(len(self.places)))


def _extremes(array: Any) -> tuple[Column, Column] | None:
    """For each index of the first axis, if it has numbers."""
    if isinstance(array, np.ndarray):
        array = torch.from_numpy(array.astype(np.float32)) if array.dtype.kind in "biuf" else None
    if array is None or not array.numel() or array.is_complex():
        return None
    rows = array.detach().reshape(len(array), -1).float()
    return tuple(rows.amin(1).tolist()), tuple(rows.amax(1).tolist())


def _given_columns(splitter: Splitter) -> Columns:
    found: Columns = {}
    for number, each in enumerate(splitter.stacked):
        for column in _extremes(each.rows) or ():
            found.setdefault(column, set()).add(number)
    for parts in splitter.unstacked:
        ends = [_extremes(part[None]) or ((0.0,), (0.0,)) for part in parts]
        for side in zip(*ends, strict=True):
            found.setdefault(tuple(value for (value,) in side), set())
    return found


def _delivered_columns(measures: Measures) -> list[Column]:
    """Those that tell any samples apart. An empty sample has 0, as it does once it is padded."""
    with np.errstate(over="ignore"):
        columns = [
            tuple(np.where(records["count"], records[end], 0).astype(np.float32).tolist())
            for records in by_field([measures]).values()
            for end in ("min", "max")
        ]
    return [column for column in columns if len(set(column)) > 1]


def _is_rescaled(delivered: Column, given: Column) -> bool:
    """As by a `/ 255` on the device. Few values could lie on a line by chance."""
    if (
        len(given) != len(delivered)
        or min(len(set(delivered)), len(set(given))) < _FEWEST_ON_A_LINE
    ):
        return False
    with np.errstate(all="ignore"):
        return bool(np.corrcoef(delivered, given)[0, 1] > 1 - 1e-6)


def _match(history: History, batch: BatchInfo, columns: Columns) -> Source:
    by_values = {tuple(sorted(column)): column for column in columns}
    given, delivered, arrays = [], [], set()
    for column in _delivered_columns(batch._measures):
        # Two fields may hold the same values in other orders, as shifted tokens do.
        own = column if column in columns else by_values.get(tuple(sorted(column)))
        if found := own or next((each for each in columns if _is_rescaled(column, each)), None):
            given.append(own or column)
            delivered.append(column)
            arrays |= columns[found]
    if given == delivered:
        return Source(history, batch, list(range(len(batch.ids))), len(given), arrays)
    marks = list(zip(*delivered, strict=True))
    places = [
        marks.index(mark) if marks.count(mark) == 1 else None for mark in zip(*given, strict=True)
    ]
    return Source(history, batch, places, len(given), arrays)


def _find_source(
    history: History, batch: BatchInfo | None, size: int, columns: Columns
) -> Source | None:
    """`batch` is the likeliest, by default the last. None if no recent one had `size` samples."""
    last = batch or history.last
    candidates = [each for each in (last, *history.batches[::-1]) if each]
    found = [_match(history, each, columns) for each in candidates if len(each.ids) == size]
    found = [source for source in found if source.evidence or source.batch is last]
    best = max(found, key=lambda source: (source.evidence, source.is_in_order), default=None)
    if best is None or (batch is not None and best.batch is batch):
        return best
    for measures, _ in history.earlier:
        if sum(column in columns for column in _delivered_columns(measures)) > best.evidence:
            return None  # Its files are forgotten by now.
    # Two batches may well have the same labels.
    rivals = [
        each
        for each in found
        if each.evidence == best.evidence and each.is_in_order >= best.is_in_order
    ]
    return best if all(each.batch.ids == best.batch.ids for each in rivals) else None


def find_sources(deliveries: list[Delivery], splitter: Splitter) -> list[Source | None]:
    """One for each loader."""
    columns = _given_columns(splitter)
    sources = [_find_source(*each, splitter.size, columns) for each in deliveries]
    for source in (each for each in sources if each and each.is_sure):
        # `collate: pad` adds these to a field.
        names = {splitter.stacked[n].name + end for n in source.arrays for end in _OF_PADDING}
        source.arrays |= {n for n, each in enumerate(splitter.stacked) if each.name in names}
    return sources


def find_copies(sources: list[Source], splitter: Splitter) -> list[Source]:
    """For the arrays that hold delivered fields once more in another order, as mixup's do."""
    claimed = {number for source in sources for number in source.arrays}
    columns, copies = _given_columns(splitter), []
    for number in sorted(set(range(len(splitter.stacked))) - claimed):
        own = {column: {number} for column, arrays in columns.items() if number in arrays}
        found = (_match(source.history, source.batch, own) for source in sources)
        copies += [each for each in found if each.is_sure and not each.is_in_order][:1]
    return copies


def as_delivered(deliveries: list[Delivery], splitter: Splitter) -> Splitter:
    """Where there are as many time steps as samples, only the values tell which axis is which."""

    def evidence(way: Splitter) -> int:
        return sum(source.evidence for source in find_sources(deliveries, way) if source)

    turned = splitter.turned() if deliveries else None
    return turned if turned and evidence(turned) > evidence(splitter) else splitter
