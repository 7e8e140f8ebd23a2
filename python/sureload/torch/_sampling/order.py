"""One pass over the user's sampler. It is read when stock torch would read it, and further only
once a substitute is needed."""

import collections
import contextlib
import hashlib
import itertools
import threading
from collections.abc import Iterator, Sized
from typing import Any

import torch

from sureload.torch._fetching.bookmark import StateKeeper
from sureload.torch._fetching.messages import sample_id
from sureload.torch._sampling.loader_parts import LoaderParts
from sureload.torch._sampling.saved_sampler import SavedSampler

# Substitutes are drawn from the start of the epoch, up to this many indices. A sampler with no
# length may be endless.
_POOL_IF_SIZED = 1 << 21
_POOL_IF_ENDLESS = 1 << 14
_DIGESTED = 1024
_WATCHED_READS = 64


class Order:
    """The sampler is used within `shield`, if there is one."""

    def __init__(self, parts: LoaderParts, shield: Any = None) -> None:
        self._indices, self._batched = parts.indices, parts.collation.batched
        self._generator = parts.order_generator()
        self._shield = shield
        sized = isinstance(getattr(parts.indices, "sampler", parts.indices), Sized)
        self._limit = 0 if parts.streams else _POOL_IF_SIZED if sized else _POOL_IF_ENDLESS
        self._period = parts.period
        self._watches = shield is None and not parts.streams
        # A worker's question is answered on another thread.
        self._lock = threading.RLock()
        self._source: Iterator[Any] = iter(())
        self._ahead: collections.deque[Any] = collections.deque()
        self._error: Exception | None = None
        self._head: list[Any] = []
        self._held = 0
        self._pool: list[Any] | None = None
        self._digest: str | None = None
        self._saves_sampler = parts.saves_sampler
        self.saved_sampler: SavedSampler | None = None
        self.first_step = 0
        """Later than 0 only after a state that torchdata saved."""
        self.exhausted = False
        self.origin: torch.Tensor | None = None
        """The state from which the sampler began to draw, if it drew from a torch generator."""
        self.drew_at_once = False
        """The sampler drew its order in `__iter__`, and not at its first index."""
        self.seed_drawn_between = False
        """torch drew the workers' seed after that, and before the sampler's first index."""
        self.draws_on = False
        """The sampler draws from the global generator, between the training's own draws."""

    def start(self) -> None:
        """torch calls `iter` on a sampler more than once, and uses the last."""
        before = self._generator.get_state()
        with self._shield or contextlib.nullcontext():
            self._source = iter(self._indices)
        self.drew_at_once = self._watches and self._drew_since(before)
        self.seed_drawn_between = False
        self.origin = before if self.drew_at_once else None

    def sampler_state(self) -> bytes | None:
        return StateKeeper(self._indices, self._source).save_state(self._source)

    def restore(self, saved: SavedSampler) -> None:
        """Takes the place of `start`."""
        with self._shield or contextlib.nullcontext():
            self._source = StateKeeper(self._indices).load_state(saved.state)
        self.saved_sampler, self._saves_sampler, self._watches = saved, False, False
        self.origin, self.first_step = None, saved.steps - len(saved.keys)
        for keys in saved.keys:
            self._hold(keys)

    def _drew_since(self, state: torch.Tensor) -> bool:
        return not torch.equal(state, self._generator.get_state())

    def _next_shielded(self) -> Any:
        with self._shield:
            return next(self._source)

    def _read(self) -> bool:
        if self.exhausted or self._error is not None:
            return False
        watched = self._watches and len(self._head) < _WATCHED_READS and self._held < _DIGESTED
        before = self._generator.get_state() if watched else None
        try:
            keys = next(self._source) if self._shield is None else self._next_shielded()
        except StopIteration:
            self.exhausted = True
            return False
        except Exception as error:
            self._error = error  # It is raised at its own step.
            return False
        if before is not None and self._drew_since(before):
            self.draws_on |= bool(self._head) and self._generator is torch.default_generator
            self.origin = before if self.origin is None and not self._head else self.origin
        if not self._batched:
            keys = [keys]
        elif type(keys) is list or not isinstance(keys, Sized):
            keys = list(keys)  # The sampler may use its list again.
        if self._saves_sampler:
            self._saves_sampler, state = False, self.sampler_state()
            self.saved_sampler = None if state is None else SavedSampler(state, 1, [keys])
        self._hold(keys)
        return True

    def _hold(self, keys: Any) -> None:
        self._ahead.append(keys)
        if self._held < self._limit:
            self._head.append(keys)
            self._held += len(keys)
            if len(self._head) == self._period:
                self._limit = self._held

    def take(self) -> Any | None:
        """The next step's keys, or None at the end."""
        with self._lock:
            if self._ahead or self._read():
                return self._ahead.popleft()
            if self._error is not None:
                error, self._error = self._error, None
                raise error
            return None

    @property
    def over(self) -> bool:
        """Whether it is known to have nothing more to give."""
        return self.exhausted and not self._ahead

    def find_end(self) -> None:
        """Lets a sampler that has given its last index finish, with the draws that it makes."""
        with self._lock:
            if not self._ahead:
                self._read()

    def _read_up_to(self, count: int) -> None:
        with self._lock:
            while self._held < min(count, self._limit) and self._read():
                pass

    @property
    def has_pool(self) -> bool:
        return self._pool is not None

    def pool(self) -> list[Any]:
        """The keys that substitutes are drawn from."""
        with self._lock:
            if self._pool is None:
                self._read_up_to(self._limit)
                self._pool = list(itertools.chain.from_iterable(self._head))
            return self._pool

    def _digest_of(self, count: int) -> str:
        keys = itertools.islice(itertools.chain.from_iterable(self._head), count)
        return hashlib.blake2b(repr(list(map(sample_id, keys))).encode(), digest_size=8).hexdigest()

    def digest(self) -> str:
        """Of the first indices. If fewer have been read so far, it starts with their number."""
        with self._lock:
            if not self.exhausted and self._held < _DIGESTED:
                return f"{self._held}:{self._digest_of(self._held)}"
            self._digest = self._digest or self._digest_of(_DIGESTED)
            return self._digest

    def matches(self, digest: str) -> bool:
        count, _, text = digest.rpartition(":")
        self._read_up_to(int(count or _DIGESTED))
        return self._digest_of(int(count or _DIGESTED)) == text
