"""Tells which of a loader's samples is at a place of the batch that `diagnose` was given.

That batch need not be the loader's last, and a collate function may have sorted it. Users delete
the files that we name, so samples are recognised by their extremes, where those are as delivered.
"""

import dataclasses
from typing import Any

import numpy as np
import torch

from sureload._explaining.history import History
from sureload._explaining.measures import by_field
from sureload._reports import BatchInfo

_FEWEST_ON_A_LINE = 4


@dataclasses.dataclass
class Source:
    """The batch as a loader delivered it."""

    history: History
    batch: BatchInfo
    places: list[int | None]
    """For each place of the given batch, the one in `batch`, where that can be told."""
    evidence: int = 0
    """The number of extremes that agree for all samples. With none, the order is taken on trust."""

    @property
    def is_sure(self) -> bool:
        return self.evidence > 0

    @property
    def is_in_order(self) -> bool:
        return self.places == list(range(len(self.places)))


def _extremes(stacked: list[Any]) -> list[list[float]]:
    found = []
    for array in stacked:
        if isinstance(array, np.ndarray):
            array = (
                torch.from_numpy(array.astype(np.float32)) if array.dtype.kind in "biuf" else None
            )
        if array is not None and array.numel() and not array.is_complex():
            rows = array.detach().reshape(len(array), -1).float()
            found += [rows.amin(1).tolist(), rows.amax(1).tolist()]
    return found


def _is_rescaled(delivered: list[float], given: list[float]) -> bool:
    """As by a `/ 255` on the device. Few values could lie on a line by chance."""
    if (
        len(given) != len(delivered)
        or min(len(set(delivered)), len(set(given))) < _FEWEST_ON_A_LINE
    ):
        return False
    with np.errstate(all="ignore"):
        return bool(np.corrcoef(delivered, given)[0, 1] > 1 - 1e-6)


def _match(history: History, batch: BatchInfo, extremes: list[list[float]]) -> Source:
    by_values = {tuple(sorted(column)): column for column in extremes}
    given, delivered = [], []
    for records in by_field([batch._measures]).values():
        for end in ("min", "max"):
            with np.errstate(over="ignore"):
                column = records[end].astype(np.float32).tolist()
            # Two fields may hold the same values in other orders, as shifted tokens do.
            own = column if column in extremes else by_values.get(tuple(sorted(column)))
            if own is None and any(_is_rescaled(column, each) for each in extremes):
                own = column
            if own is not None and len(set(column)) > 1:
                given.append(own)
                delivered.append(column)
    if given == delivered:
        return Source(history, batch, list(range(len(batch.ids))), len(given))
    marks = list(zip(*delivered, strict=True))
    places = [
        marks.index(mark) if marks.count(mark) == 1 else None for mark in zip(*given, strict=True)
    ]
    return Source(history, batch, places, len(given))


def find_source(
    history: History, batch: BatchInfo | None, size: int, stacked: list[Any]
) -> Source | None:
    """`batch` is the likeliest, by default the last. None if no recent one had `size` samples."""
    last, extremes = batch or history.last, _extremes(stacked)
    candidates = [each for each in (last, *history.batches[::-1]) if each]
    found = [_match(history, each, extremes) for each in candidates if len(each.ids) == size]
    found = [source for source in found if source.evidence or source.batch is last]
    best = max(found, key=lambda source: (source.evidence, source.is_in_order), default=None)
    if best is None or (batch is not None and best.batch is batch):
        return best
    # Two batches may well have the same labels.
    rivals = [
        each
        for each in found
        if each.evidence == best.evidence and each.is_in_order >= best.is_in_order
    ]
    return best if all(each.batch.ids == best.batch.ids for each in rivals) else None
