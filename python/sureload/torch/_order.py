"""Turns a pass over the user's sampler into tickets, one for each step."""

import dataclasses
import functools
import hashlib
import itertools
import numbers
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sized
from typing import Any

from sureload._findings import Finding
from sureload.torch._learning import Lessons

# Substitutes are drawn from the start of the epoch, up to this many indices. A sampler with no
# length may be endless.
_POOL_IF_SIZED = 1 << 21
_POOL_IF_ENDLESS = 1 << 14


@dataclasses.dataclass
class Ticket:
    """All that a worker needs for one step. Workers hold no state."""

    epoch: int
    step: int
    keys: list[Any]
    first: int
    """How many indices this rank's sampler gave before these."""
    rank: int
    world_size: int
    seed: int
    pool: str = ""
    """The file that holds the indices to draw substitutes from."""
    last: bool = False
    lessons: Lessons | None = None
    """None while they are being learnt."""
    blamed: dict[tuple[int, int], Finding] = dataclasses.field(default_factory=dict)
    """The slots and attempts that took a worker down."""

    def position(self, slot: int) -> int:
        return (self.first + slot) * self.world_size + self.rank


def sample_id(key: Any) -> int:
    """The dataset's index for the log, which needs a number, or a stand-in below zero."""
    if isinstance(key, numbers.Integral) or getattr(key, "ndim", None) == 0:
        return int(key)
    return -1 - int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=6).digest(), "big")


@functools.lru_cache(maxsize=2)
def read_pool(path: str) -> list[Any]:
    with open(path, "rb") as file:
        pool: list[Any] = pickle.load(file)
    return pool


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:
        os.unlink(path)


class Order:
    """One pass over `batches`, of which the start is read ahead."""

    def __init__(self, source: Iterable[Any], batches: Iterator[Any], batched: bool) -> None:
        self._rest = (list(batch) if batched else [batch] for batch in batches)
        self._head: list[list[Any]] = []
        self.pool: list[Any] = []
        sized = isinstance(getattr(source, "sampler", source), Sized)
        for keys in self._rest:
            self._head.append(keys)
            self.pool += keys
            if len(self.pool) >= (_POOL_IF_SIZED if sized else _POOL_IF_ENDLESS):
                break
        # Workers may outlive the epoch, so it reaches them as a private file, read only at need.
        descriptor, self.path = tempfile.mkstemp(prefix="sureload-order-")
        weakref.finalize(self, _remove, self.path, os.getpid())
        with open(descriptor, "wb") as file:
            pickle.dump(self.pool, file)

    def digest(self) -> str:
        ids = [sample_id(key) for key in self.pool[:1024]]
        return hashlib.blake2b(repr(ids).encode(), digest_size=8).hexdigest()

    def tickets(self, template: Ticket, skip: int) -> Iterator[Ticket]:
        first = 0
        batches = itertools.pairwise(itertools.chain(self._head, self._rest, [None]))
        for step, (keys, following) in enumerate(batches):
            assert keys is not None
            if step >= skip:
                yield dataclasses.replace(
                    template, step=step, keys=keys, first=first, last=following is None, blamed={}
                )
            first += len(keys)
