"""What goes between the main process and the fetchers."""

import dataclasses
import hashlib
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

from sureload._explaining.measures import NO_MEASURES, Measures
from sureload._findings import NO_READS, Finding, Reads, Try
from sureload._reports import BatchInfo, Reading
from sureload.torch._fetching.bookmark import Bookmark
from sureload.torch._judging.usual_forms import UsualForms

Candidate = tuple[int, int]
"""An attempt, and a place in this rank's order."""


class Seeded(NamedTuple):
    """A sample's key, and the seed of its draws."""

    key: Any
    seed: int


class PassInfo(NamedTuple):
    number: int
    """Tells a pass from one that was abandoned."""
    epoch: int
    rank: int
    world_size: int
    seed: int


@dataclasses.dataclass(slots=True, eq=False)
class StepRequest:
    """All that a fetcher needs for one step."""

    info: PassInfo
    step: int
    keys: Any
    """As the sampler gave them, or in a list if it gave one."""
    first: int
    """How many indices this rank's sampler gave before these."""
    usual_forms: UsualForms | None = None
    known_faults: dict[tuple[int, int], list[Finding]] = dataclasses.field(default_factory=dict)
    """By slot and attempt, what took a worker down, or what the log says in a replay."""

    resume: tuple[list[Bookmark], int] | None = None
    """In each worker's first request of a resumed pass: all bookmarks, and whose turn it is."""

    def position(self, slot: int) -> int:
        return (self.first + slot) * self.info.world_size + self.info.rank


@dataclasses.dataclass(slots=True)
class StepReport:
    """What became of a step. It travels beside the batch."""

    step: int
    slots: int = 0
    eventful: dict[int, list[Try]] = dataclasses.field(default_factory=dict)
    """The tries of the slots that were not simply delivered."""
    keys: list[Any] | None = None
    """Of the samples that were delivered, unless they are the request's."""
    replaced: frozenset[int] = frozenset()
    padding: bool = False
    names: dict[int, str] = dataclasses.field(default_factory=dict)
    files: dict[int, list[str]] = dataclasses.field(default_factory=dict)
    """These two and `replaced` go by the place in the batch."""
    reads: Reads = NO_READS
    reading: Reading = Reading.EACH
    measures: Measures = NO_MEASURES
    fingerprint: int = 0
    """Of the collated batch, if the step can be replayed."""
    uninspected: list[str] = dataclasses.field(default_factory=list)
    usual_forms: UsualForms | None = None
    """If a vote was held."""
    notes: list[Try] = dataclasses.field(default_factory=list)
    """Findings that belong to no slot."""
    warning: str = ""
    outsider: str = ""
    """A file that was read outside the manifest's root."""
    worker: int = 0
    bookmark: Bookmark | None = None
    """That worker's, after this batch."""
    lost_shards: int = 0
    lost_records: int = 0

    def describe(self, epoch: int, step: int, keys: list[Any]) -> BatchInfo:
        return BatchInfo(
            epoch,
            step,
            keys,
            [place in self.replaced for place in range(len(keys))],
            [self.padding] * len(keys),
            self.measures,
            lambda place: self.names.get(place) or name_of(keys[place]),
            lambda place: self.files.get(place, []),
            self.uninspected,
            self.reading,
        )


Ask = Callable[..., Any]
"""How a fetcher asks what only the sampler's order can tell. It takes the question, the pass's
number and the step. "voters" gives their keys. "substitute" also takes a slot's position and the
candidates tried, and gives the next one with its key. Both give None once the pass is over."""


def sample_id(key: Any) -> int:
    """The dataset's index for the log, which needs a number, or a stand-in below zero."""
    if isinstance(key, int | numbers.Integral) or getattr(key, "ndim", None) == 0:
        return int(key)
    return -1 - int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=6).digest(), "big")


def name_of(key: Any) -> str:
    number = sample_id(key)
    return str(number if number >= 0 else key)
