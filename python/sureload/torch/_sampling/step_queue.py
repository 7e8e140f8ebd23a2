"""Turns a pass's order into requests, and answers the fetchers' questions about it."""

import collections
import itertools
from collections.abc import Iterator
from typing import Any

from sureload import _native
from sureload.torch._fetching.bookmark import Bookmark
from sureload.torch._fetching.messages import Candidate, PassInfo, StepRequest, sample_id
from sureload.torch._judging.usual_forms import UsualForms
from sureload.torch._sampling.loader_parts import LoaderParts
from sureload.torch._sampling.order import Order


class StepQueue:
    """The steps of one pass, from step `skip` on. Unless it is `started`, torch's iterator starts
    the order, as it would the sampler."""

    def __init__(
        self, parts: LoaderParts, order: Order, info: PassInfo, started: bool, skip: int = 0
    ) -> None:
        self.order = order
        self.info = info
        self.usual_forms: UsualForms | None = None
        self.out: collections.deque[StepRequest] = collections.deque()
        """The requests that have not come back. A stream's are not kept."""
        self.started = started
        self.resume: tuple[list[Bookmark], int] | None = None
        self._parts = parts
        self._step = order.first_step
        self._first = order.first_step * parts.batch_size
        self._skip = skip
        self._ended = False

    def requests(self) -> Iterator[StepRequest]:
        """After a restart of the workers, those that were out come again."""
        if not self.started:
            self.order.start()
        # No generator, since a sampler that has raised may go on.
        return itertools.chain(list(self.out), iter(self.issue, None))

    def issue(self) -> StepRequest:
        while not self._ended and (keys := self.order.take()) is not None:
            epoch, step = self.locate(self._step)
            info = self.info if epoch == self.info.epoch else self.info._replace(epoch=epoch)
            first = self._first if step else 0
            request = StepRequest(info, self._step, keys, first, self.usual_forms)
            self._step, self._first = self._step + 1, first + len(keys)
            if request.step >= self._skip:
                if request.step - self._skip < max(self._parts.workers, 1):
                    request.resume = self.resume
                if not self._parts.streams:
                    self.out.append(request)
                return request
        raise StopIteration

    def locate(self, step: int) -> tuple[int, int]:
        """The epoch of one of the pass's steps, and its number there."""
        later, step = divmod(step, self._parts.period) if self._parts.period else (0, step)
        return self.info.epoch + later, step

    def end(self) -> None:
        """Issues no further request."""
        self._ended = True

    def take_back(self, step: int) -> StepRequest:
        """Earlier ones that are still out have raised."""
        while (request := self.out.popleft()).step != step:
            pass
        return request

    def needs_to_read_ahead(self, question: str) -> bool:
        return not self.order.has_pool and (question != "voters" or self._fixed_range() is None)

    def answer(self, question: str, number: int, step: int, *rest: Any) -> Any:
        """See Ask."""
        return self._voters() if question == "voters" else self._substitute(step, *rest)

    def _substitute(self, step: int, position: int, tried: list[Candidate]) -> Any:
        pool, epoch = self.order.pool(), self.locate(step)[0]
        drawn = _native.next_candidate(self.info.seed, epoch, len(pool), position, tried)
        return None if drawn is None else (drawn, pool[drawn[1]])

    def _fixed_range(self) -> int | None:
        """The dataset's length, if its indices vote whatever this rank's sampler yields."""
        keys = self.out[0].keys if self.out else ()
        plain = all(sample_id(key) >= 0 for key in keys)
        fixed = plain and (self.info.world_size > 1 or self._parts.covers_the_dataset())
        return self._parts.length if fixed and self._parts.length else None

    def _voters(self) -> list[Any]:
        """Ranks must ask the same samples. A lone rank leaves out those that its sampler does."""
        length = self._fixed_range()
        keys: Any = range(length) if length else sorted(self.order.pool(), key=sample_id)
        count = min(len(keys), _native.voting_rounds[-1])
        return [keys[_native.voter_id(len(keys), index)] for index in range(count)]
