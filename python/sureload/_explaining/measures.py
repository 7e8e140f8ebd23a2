"""The extremes of each field of each sample, which the native scan notes as a batch is made."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

Measures = tuple[list[str | None], int, bytes]
"""A batch's field names, its number of samples, and a record for each field of each sample that has
numbers. They stay bytes until someone asks, so that they cost the loading nothing."""
NO_MEASURES: Measures = ([], 0, b"")

Records = npt.NDArray[Any]

FLOAT16_OVERFLOW = 65520.0
"""The least size that rounds to Inf."""
FLOAT16_UNDERFLOW = 2.0**-25
"""The greatest size that rounds to 0."""

_RECORD = np.dtype(
    [
        *(("sample", "u4"), ("field", "u4"), ("min", "f8"), ("max", "f8"), ("non_finite", "u4")),
        *(("count", "u2"), ("floating", "u2")),
    ]
)
"""As loader/checks/sample_extent.h has it. A `count` of 2 stands for any more too."""


def largest_float(measures: Measures) -> float:
    """The size of the largest finite one in a batch."""
    records = np.frombuffer(measures[2], _RECORD)
    sizes = np.maximum(-records["min"], records["max"])
    return float(sizes.max(initial=0, where=records["floating"] > 0))


def by_field(batches: Iterable[Measures], kept: Sequence[bool] | None = None) -> dict[str, Records]:
    """Each field's records. Their `sample` counts on through the batches' samples that are kept."""
    numbers: dict[str | None, int] = {}
    parts, first = [np.empty(0, _RECORD)], 0
    for names, samples, data in batches:
        records = np.frombuffer(bytearray(data), _RECORD)
        own = np.array([numbers.setdefault(name, len(numbers)) for name in names], np.uint32)
        records["field"] = own[records["field"]]
        records["sample"] += first
        parts.append(records)
        first += samples
    joined = np.concatenate(parts)
    if kept is not None:
        joined = joined[np.array(kept, bool)[joined["sample"]]]
        joined["sample"] = (np.cumsum(kept) - 1)[joined["sample"]]
    joined = joined[np.argsort(joined["field"], kind="stable")]
    groups = np.split(joined, np.searchsorted(joined["field"], np.arange(1, len(numbers))))
    return {
        name: groups[number]
        for name, number in numbers.items()
        if name is not None and len(groups[number])
    }
