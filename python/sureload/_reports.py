"""What a loader tells about itself."""

import dataclasses
import enum
import functools
from collections.abc import Callable
from typing import Any

from sureload._explaining.measures import FLOAT16_OVERFLOW, Measures, by_field


@dataclasses.dataclass(frozen=True)
class Stats:
    """Totals for this rank, over all epochs. `stats["rejected"]` works too.

    `dict(stats)` holds only numbers, for a logger: each reason is a key, as in `rejected_corrupt`.
    """

    delivered: int = 0
    rejected: int = 0
    recovered: int = 0
    repaired: int = 0
    kept: int = 0
    retried: int = 0
    """Samples that failed by chance, and passed a second try with no byte changed."""
    reasons: dict[str, int] = dataclasses.field(default_factory=dict)
    verified: int = 0
    """Reads that matched the manifest."""
    unverified: int = 0
    """Files that were read with no checksum to compare."""
    examined: int = 0
    """Those of the unverified reads that a codec found whole."""
    cache_hits: int = 0
    """Files that the decoded cache had for a field."""
    cache_misses: int = 0
    storage_wait: float = 0.0
    """Seconds that your loop waited for a batch while files were being read."""
    decode_wait: float = 0.0
    """Seconds that it waited while they were being decoded."""
    consumer_wait: float = 0.0
    """Seconds that the loader waited for your loop to come back."""
    verified_once: int = 0
    """Files that matched the manifest before their use, and whose reads were not verified as they
    happened: mapped ones, and large ones with no block checksums."""
    lost: int = 0
    """Records of a stream that were lost with a damaged shard, where their number is known. Each
    such shard also counts once as rejected."""

    @property
    def cache_hit_rate(self) -> float:
        """From 0 to 1. It is left out of `dict(stats)`, whose numbers can be added up."""
        return self.cache_hits / max(self.cache_hits + self.cache_misses, 1)

    def _numbers(self) -> dict[str, float]:
        totals = {name: value for name, value in vars(self).items() if name != "reasons"}
        return totals | {f"rejected_{reason}": count for reason, count in self.reasons.items()}

    def keys(self) -> list[str]:
        return list(self._numbers())

    def __getitem__(self, key: str) -> Any:
        return getattr(self, key) if key in ("reasons", "cache_hit_rate") else self._numbers()[key]


@dataclasses.dataclass(frozen=True)
class FieldSummary:
    """One field of one batch. `min` and `max` are of the finite values."""

    min: float
    max: float
    non_finite: int
    floating: bool = True

    @property
    def fits_float16(self) -> bool:
        """Always so for whole numbers, such as token ids, which mixed precision leaves alone."""
        in_range = self.non_finite == 0 and max(-self.min, self.max) < FLOAT16_OVERFLOW
        return in_range or not self.floating

    def __str__(self) -> str:
        text = f"from {self.min:.6g} to {self.max:.6g}" if self.min <= self.max else "no numbers"
        if self.non_finite:
            return f"{text}, and {self.non_finite} NOT FINITE"
        return text if self.fits_float16 else f"{text}, TOO LARGE for float16"


class Reading(enum.Enum):
    """How a batch's samples were loaded, and so what its `files` say of one of them."""

    EACH = enum.auto()
    TOGETHER = enum.auto()
    """In one call, all of whose files are under the first sample."""
    STREAM = enum.auto()
    """A stream may have read a file for another item than the one that it gave next."""


@dataclasses.dataclass(frozen=True)
class BatchInfo:
    """A delivered batch. Each list has an item for each of its samples."""

    epoch: int
    step: int
    ids: list[Any]
    replaced: list[bool]
    padding: list[bool]
    """True for samples that only even out the ranks. Leave them out of metrics."""
    _measures: Measures = dataclasses.field(repr=False, compare=False)
    _name_of: Callable[[int], str] = dataclasses.field(repr=False, compare=False)
    _files_of: Callable[[int], list[str]] = dataclasses.field(repr=False, compare=False)
    uninspected: list[str] = dataclasses.field(default_factory=list, repr=False)
    """The fields that were delivered with no look inside, as their type allows none."""
    _reading: Reading = dataclasses.field(default=Reading.EACH, repr=False, compare=False)

    @functools.cached_property
    def names(self) -> list[str]:
        return [self._name_of(slot) for slot in range(len(self.ids))]

    @functools.cached_property
    def files(self) -> list[list[str]]:
        return [self._files_of(slot) for slot in range(len(self.ids))]

    @functools.cached_property
    def fields(self) -> dict[str, FieldSummary]:
        """As they were delivered, whatever was done to the batch since."""
        return {
            name: FieldSummary(
                float(own["min"].min()),
                float(own["max"].max()),
                int(own["non_finite"].sum()),
                bool(own["floating"].any()),
            )
            for name, own in by_field([self._measures]).items()
        }
