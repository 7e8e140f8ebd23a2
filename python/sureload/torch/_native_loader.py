"""The Loader behind `native=True`, which treats samplers and iterators as the guard does."""

import contextlib
import dataclasses
import itertools
import json
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

import torch

from sureload import _native
from sureload._fixed_order import try_copy
from sureload._loader import Loader, Order
from sureload._saved_state import plain_state
from sureload.torch import _generators, _order_plan
from sureload.torch._native_obstacles import Obstacle

_MOST_REPEATS = 16
"""A sampler that goes on for this many times its length, or the dataset's, counts as endless."""


def _whole_order(sampler: Iterable[Any], samples: int) -> list[int]:
    name = type(sampler).__name__
    most = _MOST_REPEATS * max(samples, len(sampler) if isinstance(sampler, Sized) else 0)
    order = list(itertools.islice(sampler, most + 1))
    if len(order) > most:
        raise Obstacle(f"the sampler {name} has not ended after {most} indices")
    for place, key in enumerate(order):
        index = key if type(key) is int or not hasattr(key, "tolist") else key.tolist()
        if not isinstance(index, numbers.Integral) or not -samples <= int(index) < samples:
            raise Obstacle(f"the sampler {name} yields {key!r}, which is no index of the dataset")
        order[place] = int(index) % samples
    return order


def require_whole_order(sampler: Iterable[Any], dataset: Any) -> None:
    """Runs a copy of the sampler, and raises Obstacle. If none can be run, the pass will tell."""

    def obstacle_in(twin: Iterable[Any], _: list[Any]) -> Obstacle | None:
        try:
            _whole_order(twin, len(dataset))
        except Obstacle as obstacle:
            return obstacle
        return None

    if obstacle := try_copy(sampler, dataset, obstacle_in):
        raise obstacle


@dataclasses.dataclass
class _Pass:
    """What it takes to go on with a pass after another one has used the engine."""

    epoch: int
    interruptions: int
    order: Order | None
    digest: str
    state: str = ""


class FolderLoader(Loader):
    """Several of its iterators may be alive. They share one engine, which goes back to an
    iterator's position when that one is asked for a batch."""

    def __init__(self, *arguments: Any, seeds_sampler: bool, **options: Any) -> None:
        """With `seeds_sampler`, the seed takes the place of the global generators for the order."""
        super().__init__(*arguments, **options)
        self._seeds_sampler = seeds_sampler
        self._order: Order | None = None
        self._passes: dict[int, _Pass] = {}
        self._current: _Pass | None = None
        self._origins: dict[int, torch.Tensor] = {}
        """By the epoch, the state of the sampler's generator that its order was drawn from."""

    @property
    def is_iterated(self) -> bool:
        return bool(self._passes)

    def take_over(self, other: "FolderLoader") -> None:
        """Goes on where a loader with other steps or samples would have."""
        if other._session.resuming:
            self.load_state_dict(other.state_dict())
        elif other._session.chosen or other._session.passes:
            self.set_epoch(other.next_epoch())

    def next_epoch(self) -> int:
        return self._session.next_epoch()

    @property
    def _generator(self) -> torch.Generator | None:
        generator = getattr(self._sampler, "generator", None)
        return generator if isinstance(generator, torch.Generator) else None

    def _require_own_part(self, order: Order) -> None:
        """As under stock torch, ranks may overlap."""

    def _draw(self, engine: _native.Engine, epoch: int, again: bool) -> list[int]:
        assert self._sampler is not None
        with contextlib.ExitStack() as stack:
            if (generator := self._generator) is None:
                if self._seeds_sampler:
                    stack.enter_context(_generators.Private(_order_plan.key_of(engine.seed, epoch)))
            elif again:
                stack.enter_context(_generators.untouched(generator))
                generator.set_state(self._origins.get(epoch, generator.get_state()))
            else:
                self._origins[epoch] = generator.get_state()
            return _whole_order(self._sampler, len(self._dataset))

    def _set_order(self, engine: _native.Engine, order: Order) -> None:
        super()._set_order(engine, order)
        self._order = order

    def _leave_current(self, engine: _native.Engine) -> None:
        if self._current is not None:
            self._current.state = engine.save()

    def _begin_pass(self) -> int:
        with self._session.core() as engine:
            self._leave_current(engine)
            self._current = None
            number = super()._begin_pass()
            self._current = self._passes[number] = _Pass(
                engine.epoch, self._session.interruptions, self._order, self._order_digest
            )
        return number

    def _batches(self, number: int) -> Iterator[dict[str, Any]]:
        try:
            yield from super()._batches(number)
        finally:
            del self._passes[number]

    def _poll(self, engine: _native.Engine, number: int) -> tuple[Any, ...] | None:
        own, other = self._passes[number], self._current
        if own.interruptions != self._session.interruptions:
            self._session.require_pass(number)
        if own is not other:
            finished = json.loads(own.state)["epoch"] > own.epoch
            # The next pass follows the last epoch that was finished, whatever was peeked at since.
            if finished and other is not None and engine.epoch > other.epoch > own.epoch:
                return ()
            self._leave_current(engine)
            engine.restore(own.state)
            self._current, self._session.pass_epoch = own, own.epoch
            self._order_digest = own.digest
            if finished:
                return ()
            if own.order is not None:
                self._set_order(engine, own.order)
        return super()._poll(engine, self._session.passes)

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        if (generator := self._generator) is None:
            return state
        states = {"now": generator.get_state()}
        if state["position"] and state["epoch"] in self._origins:
            states["origin"] = self._origins[state["epoch"]]
        return state | {"sampler": _order_plan.seal_generators(states)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        state = plain_state(state)
        states = _order_plan.unseal_generators(state.pop("sampler", {}))
        super().load_state_dict(state)
        if (generator := self._generator) is not None and "now" in states:
            generator.set_state(states["now"])
        if "origin" in states:
            self._origins[state["epoch"]] = states["origin"]
