"""Gives each loader under one `install(seed=)` a seed of its own.

Loaders get their seeds in the order in which they were built, and the first gets the seed itself.
A loader that continues an earlier one, as when a framework reloads it, takes over that one's.
"""

import dataclasses
import enum
import gc
import hashlib
import itertools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from sureload.torch._sampling.loader_parts import LoaderParts

_MOST_LOOKED_UP = 256


class Series(enum.Enum):
    """Loaders are counted apart where some runs or ranks have them and others do not."""

    PLAIN = "plain"
    SHARDED = "sharded"
    """Ranks split one order, so a loader that only one of them has must not shift this count."""
    VALIDATION = "validation"
    """Lightning builds these before the training loaders, but only for its sanity check."""


@dataclasses.dataclass(frozen=True)
class _Use:
    """A seed's latest pass."""

    claim: "SeedClaim"
    dataset: str
    length: int
    epoch: int
    claims_before: int
    """How many loaders had been built when its loader first began a pass."""


class Claimant(Protocol):
    """The attachment of a loader that has a claim."""

    loader: Callable[[], Any]

    def parts(self) -> LoaderParts: ...
    def is_under_way(self) -> bool: ...


class SeedClaim:
    """One loader's right to a seed, which the loaders that a framework makes of it share."""

    def __init__(self, seeds: "LoaderSeeds", number: int) -> None:
        self.seeds = seeds
        self.number = number
        self.seed: int | None = None
        """None until the first pass, or until a state is loaded."""
        self.has_a_state = False
        self.validates = False
        self.follows_a_trainer = False
        """A framework tells it each epoch, the first one included."""
        self.attachments: list[weakref.ref[Claimant]] = []

    def _living(self) -> list[Claimant]:
        attachments = (reference() for reference in self.attachments)
        return [each for each in attachments if each is not None and each.loader() is not None]

    def parts(self) -> LoaderParts | None:
        """Of its latest loader that still exists."""
        living = self._living()
        return living[-1].parts() if living else None

    @property
    def is_alive(self) -> bool:
        return bool(self._living())

    @property
    def is_under_way(self) -> bool:
        return any(each.is_under_way() for each in self._living())

    def series(self, parts: LoaderParts) -> Series:
        if self.validates:
            return Series.VALIDATION
        return Series.SHARDED if parts.is_sharded else Series.PLAIN


class LoaderSeeds:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._built = 0
        self._waiting: list[SeedClaim] = []
        self._uses: dict[tuple[Series, int], _Use] = {}

    def new_claim(self) -> SeedClaim:
        self._built += 1
        self._waiting.append(SeedClaim(self, self._built))
        return self._waiting[-1]

    def _seeds_of(self, series: Series) -> Iterator[int]:
        if series is not Series.VALIDATION:
            yield self._seed
        for number in itertools.count(1):
            text = f"{self._seed} {series.value} {number}".encode()
            yield int.from_bytes(hashlib.blake2b(text, digest_size=6).digest(), "big")

    def possible(self) -> set[int]:
        """The seeds that the loaders of an earlier run may have had."""
        firsts = (itertools.islice(self._seeds_of(series), _MOST_LOOKED_UP) for series in Series)
        return set(itertools.chain.from_iterable(firsts))

    def seed_for(self, claim: SeedClaim, parts: LoaderParts, epoch: int | None) -> int:
        """The seed that it has, or would get now. `epoch` is None if nobody has told it one."""
        if claim.seed is not None:
            return claim.seed
        if any(each.number < claim.number and each.is_alive for each in self._waiting):
            gc.collect()  # A dropped loader must not count only until the collector happens to run.
        self._waiting = [each for each in self._waiting if each.seed is None and each.is_alive]
        reserved: set[tuple[Series, int]] = set()
        for earlier in self._waiting:
            if earlier.number < claim.number and (its_parts := earlier.parts()) is not None:
                reserved.add(self._pick(earlier, its_parts, epoch, reserved))
        return self._pick(claim, parts, epoch, reserved)[1]

    def _pick(
        self,
        claim: SeedClaim,
        parts: LoaderParts,
        epoch: int | None,
        reserved: set[tuple[Series, int]],
    ) -> tuple[Series, int]:
        series = claim.series(parts)
        # A loader that is told no epoch starts at 0, and would repeat the one that it continued.
        if epoch is not None:
            uses = [(key, use) for key, use in self._uses.items() if key[0] is series]
            for key, use in sorted(uses, key=lambda each: each[1].length != parts.length):
                if key not in reserved and _continues(claim, parts, epoch, use):
                    return key
        # In the state of an earlier release, every loader has the first one's seed.
        keys = reserved | {
            key
            for key, use in self._uses.items()
            if not (use.claim.has_a_state and use.claim.number > claim.number)
        }
        taken = {seed for of, seed in keys if of is series or series is not Series.SHARDED}
        return series, next(seed for seed in self._seeds_of(series) if seed not in taken)

    def note_use(self, claim: SeedClaim, parts: LoaderParts, seed: int, epoch: int) -> None:
        """For each pass that begins, and each state that is loaded."""
        claim.seed, key = seed, (claim.series(parts), seed)
        last = self._uses.get(key)
        before = last.claims_before if last and last.claim is claim else self._built
        self._uses[key] = _Use(claim, type(parts.dataset).__name__, parts.length, epoch, before)


def _continues(claim: SeedClaim, parts: LoaderParts, epoch: int, use: _Use) -> bool:
    """Whether the loader was built to take the place of the one that used the seed last."""
    if claim.number <= use.claims_before or type(parts.dataset).__name__ != use.dataset:
        return False
    if parts.length != use.length and epoch <= use.epoch:
        return False  # Only from one epoch to a later one does a dataset grow or shrink.
    # Within one epoch it may be a second loader, unless the first is gone.
    if use.claim.is_under_way or (epoch == use.epoch and not parts.skipped):
        if use.claim.is_alive:
            gc.collect()
        return not use.claim.is_alive
    return True
