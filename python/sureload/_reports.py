"""What a loader tells about itself."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

_FLOAT16_OVERFLOW = 65520.0

Extent = tuple[float, float, int]
"""The least and greatest finite values, and the number of the others."""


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

    @property
    def fits_float16(self) -> bool:
        return self.non_finite == 0 and max(-self.min, self.max) < _FLOAT16_OVERFLOW

    def __str__(self) -> str:
        text = f"from {self.min:.6g} to {self.max:.6g}" if self.min <= self.max else "no numbers"
        if self.non_finite:
            return f"{text}, and {self.non_finite} NOT FINITE"
        return f"{text}, {'fits' if self.fits_float16 else 'TOO LARGE for'} float16"


@dataclasses.dataclass(frozen=True)
class BatchInfo:
    """A delivered batch. Each list has an item for each of its samples."""

    epoch: int
    step: int
    ids: list[Any]
    replaced: list[bool]
    padding: list[bool]
    """True for samples that only even out the ranks. Leave them out of metrics."""
    _extents: dict[str, Extent] = dataclasses.field(repr=False, compare=False)
    _name_of: Callable[[int], str] = dataclasses.field(repr=False, compare=False)
    _files_of: Callable[[int], list[str]] = dataclasses.field(repr=False, compare=False)
    uninspected: list[str] = dataclasses.field(default_factory=list, repr=False)
    """The fields that were delivered with no look inside, as their type allows none."""

    @functools.cached_property
    def names(self) -> list[str]:
        return [self._name_of(slot) for slot in range(len(self.ids))]

    @functools.cached_property
    def files(self) -> list[list[str]]:
        return [self._files_of(slot) for slot in range(len(self.ids))]

    @functools.cached_property
    def fields(self) -> dict[str, FieldSummary]:
        """As they were delivered, whatever was done to the batch since."""
        return {name: FieldSummary(*extent) for name, extent in self._extents.items()}


class Explanation:
    """The last few batches, oldest first. Print it."""

    def __init__(self, batches: Iterable[BatchInfo]) -> None:
        self.batches = list(batches)

    @property
    def clean(self) -> bool:
        """Whether every value was seen to be finite, and would stay so as float16."""
        return self._finite and not any(batch.uninspected for batch in self.batches)

    @property
    def _finite(self) -> bool:
        return all(field.fits_float16 for b in self.batches for field in b.fields.values())

    def __str__(self) -> str:
        if not self.batches:
            return "No batch has been delivered yet."
        lines = []
        for batch in self.batches:
            lines.append(f"epoch {batch.epoch}, step {batch.step}")
            lines += [f"  {name}: {field}" for name, field in batch.fields.items()]
            lines += [f"  {name}: NOT INSPECTED" for name in batch.uninspected]
            for name, files, replaced in zip(batch.names, batch.files, batch.replaced, strict=True):
                note = " (a substitute)" if replaced else ""
                lines.append(f"  sample {name}{note}{': ' if files else ''}{', '.join(files)}")
        if self.clean:
            lines.append(
                "These batches were clean: every value is finite and fits float16. "
                "A NaN in their steps arose after loading."
            )
        elif self._finite:
            lines.append("What could be inspected is finite and fits float16; the rest is unknown.")
        else:
            lines.append("These batches held values that are not finite, or not so as float16.")
        return "\n".join(lines).encode(errors="backslashreplace").decode()

    __repr__ = __str__
