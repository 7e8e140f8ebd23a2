"""Finds the samples that stand out from the recent ones. A lead rejects nothing."""

import dataclasses
import enum
from collections.abc import Iterator

import numpy as np
import numpy.typing as npt

from sureload._explaining.measures import FLOAT16_OVERFLOW, FLOAT16_UNDERFLOW, Records

_RARE = 0.2
"""A trait stands out if at most this share of the other samples have it."""
_TRAINED_ON = 3
"""A trait that can be harmless is, if the run has gone on past this many samples that had it."""
_FAR = 10
"""How many times the others' whole range a value must lie beyond it."""
_FEWEST_ARRAYS, _FEWEST_NUMBERS = 4, 16
"""With fewer samples nothing is known of what is usual. A single number says less than an array."""

Rows = npt.NDArray[np.intp]


class Trait(enum.IntEnum):
    """The likeliest cause of a NaN comes first."""

    NOT_FINITE = enum.auto()
    TOO_LARGE = enum.auto()
    EMPTY = enum.auto()
    ALL_ZERO = enum.auto()
    TOO_SMALL = enum.auto()
    FAR = enum.auto()
    CONSTANT = enum.auto()


_HARMFUL = (Trait.NOT_FINITE, Trait.TOO_LARGE, Trait.TOO_SMALL)
"""These matter even if many samples have them."""


@dataclasses.dataclass(frozen=True)
class Oddity:
    """One trait of one field, and the samples that have it."""

    trait: Trait
    field: str
    words: dict[int, str]
    """By the sample, as in "is 0 throughout"; for just those that were asked about."""
    count: int
    """Of all the samples that have the trait."""
    is_rare: bool


def _far_above(
    highs: npt.NDArray[np.float64], lows: npt.NDArray[np.float64], arrays: bool
) -> tuple[Rows, float, float]:
    """The few that a wide gap parts from the rest, and the range of the rest. A long tail with no
    such gap is usual."""
    order = np.argsort(-highs, kind="stable")
    few = int(_RARE * (len(highs) - 1)) + 1
    low = float(np.sort(lows)[few])
    for count in range(few, 0, -1):
        high = float(highs[order[count]])
        width = high - low if arrays and high > low else max(high - low, abs(high), abs(low))
        if width > 0 and float(highs[order[count - 1]]) - high >= _FAR * width:
            return order[:count], low, high
    return order[:0], 0.0, 0.0


def _traits(
    records: Records, samples: int, first: int
) -> Iterator[tuple[Trait, int, dict[int, str]]]:
    """Each trait with the number of samples that have it, and words for those from `first` on."""

    def said(rows: Records, column: Records, words: str) -> tuple[int, dict[int, str]]:
        ids, values = records["sample"][rows].tolist(), column[rows].tolist()
        return len(ids), {
            i: words.format(v) for i, v in zip(ids, values, strict=True) if i >= first
        }

    low, high, non_finite = records["min"], records["max"], records["non_finite"]
    has_values, is_array = low <= high, records["count"] > 1
    floats = has_values & (records["floating"] > 0)
    farthest = np.where(-low > high, low, high)
    nearest = np.where(low > 0, low, np.where(high < 0, high, farthest))
    yield Trait.NOT_FINITE, *said(non_finite > 0, non_finite, "holds {} NaN or Inf")
    too_large = floats & (abs(farthest) >= FLOAT16_OVERFLOW)
    yield Trait.TOO_LARGE, *said(too_large, farthest, "reaches {:.6g}, which is Inf in float16")
    too_small = floats & (nearest != 0) & (abs(nearest) <= FLOAT16_UNDERFLOW)
    yield Trait.TOO_SMALL, *said(too_small, nearest, "holds {:.3g}, which is 0 in float16")
    if samples < _FEWEST_ARRAYS:
        return
    filled = records["sample"][records["count"] > 0]
    if 2 * len(filled) > samples:
        lacking = set(range(first, samples)) - set(filled.tolist())
        yield Trait.EMPTY, samples - len(filled), dict.fromkeys(sorted(lacking), "is empty")
    constant = is_array & (low == high) & (non_finite == 0)
    if np.count_nonzero(is_array) >= _FEWEST_ARRAYS:
        yield Trait.ALL_ZERO, *said(constant & (low == 0), low, "is 0 throughout")
        # A mask that is all on has nothing odd about it.
        is_a_mask = not floats.any() and low.min() >= 0 and high.max() <= 1
        _, words = said(constant & (low != 0) & (not is_a_mask), low, "is {:.6g} throughout")
        yield Trait.CONSTANT, int(constant.sum()), words
    rows, arrays = np.flatnonzero(has_values), bool(is_array.any())
    for sign, ends, starts in ((1, high, low), (-1, low, high)):
        if len(rows) >= (_FEWEST_ARRAYS if arrays else _FEWEST_NUMBERS):
            far, *bounds = _far_above(sign * ends[rows], sign * starts[rows], arrays)
            least, most = sorted(sign * bound + 0.0 for bound in bounds)
            rest = f"far outside the usual {least:.6g} to {most:.6g}"
            yield Trait.FAR, *said(rows[far], ends, "reaches {:.6g}, " + rest)


def oddities(fields: dict[str, Records], samples: int, first: int) -> Iterator[Oddity]:
    """Of the samples from `first` on, held against all `samples`."""
    for field, records in fields.items():
        for trait, count, words in _traits(records, samples, first):
            is_rare = count - 1 <= _RARE * (samples - 1)
            is_new = count - len(words) < _TRAINED_ON
            if words and (trait in _HARMFUL or (is_rare and is_new)):
                yield Oddity(trait, field, words, count, is_rare)
