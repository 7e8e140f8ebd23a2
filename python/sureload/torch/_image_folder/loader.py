"""The Loader behind `native=True`, which treats samplers and iterators as the guard does."""

import contextlib
import itertools
import numbers
import weakref
from collections.abc import Iterable, Mapping, Sized
from typing import Any

import torch

from sureload import _native
from sureload._cursor import Pass, Stage, Start
from sureload._fixed_order import try_copy
from sureload._loader import Loader, Order
from sureload._saved_state import plain_state
from sureload._stock_torch import generators
from sureload.torch._image_folder.obstacles import Obstacle
from sureload.torch._sampling import order_plan
from sureload.torch._sampling.saved_order import SavedOrder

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


class FolderLoader(Loader):
    """Several of its iterators may be alive. They share one engine, which goes back to an
    iterator's position when that one is asked for a batch."""

    def __init__(self, *arguments: Any, seeds_sampler: bool, **options: Any) -> None:
        """With `seeds_sampler`, the seed takes the place of the global generators for the order."""
        super().__init__(*arguments, **options)
        self._seeds_sampler = seeds_sampler
        self.skipped = 0
        """Steps that the next pass leaves out at its start."""
        self._orders: weakref.WeakKeyDictionary[Pass, tuple[Order, str]] = (
            weakref.WeakKeyDictionary()
        )
        """Each pass's order, and its digest."""
        self._current: Pass | None = None
        """The pass at whose position the engine is."""
        self._origins: dict[int, torch.Tensor] = {}
        """By the epoch, the state of the sampler's generator that its order was drawn from."""

    def take_over(self, other: "FolderLoader") -> None:
        """Goes on where a loader with other steps or samples would have."""
        cursor = other._session.cursor
        if cursor.loaded is not None:
            self.load_state_dict(other.state_dict())
        elif cursor.start is Start.CHOSEN or cursor.has_begun:
            self.set_epoch(cursor.next_epoch)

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
                    stack.enter_context(generators.Private(order_plan.key_of(engine.seed, epoch)))
            elif self._seeds_sampler and getattr(self._sampler, "generator_is_lent", False):
                generator.manual_seed(order_plan.key_of(engine.seed, epoch))
            elif again:
                stack.enter_context(generators.untouched(generator))
                generator.set_state(self._origins.get(epoch, generator.get_state()))
            else:
                self._origins[epoch] = generator.get_state()
            return _whole_order(self._sampler, len(self._dataset))

    def _set_order(self, engine: _native.Engine, own: Pass, order: Order) -> None:
        super()._set_order(engine, own, order)
        self._orders[own] = order, self._order_digest

    def _begin_pass(self, own: Pass) -> None:
        super()._begin_pass(own)
        position = self.skipped * self._settings.batch_size * self._session.place[1]
        if position > own.position and own.stage is Stage.RUNNING:
            self._session.cursor.advance(own, own.epoch, position)
            self._current = None

    def _make_room(self, own: Pass) -> None:
        self._current = own

    def _return_to(self, engine: _native.Engine, own: Pass) -> None:
        if own is not self._current:
            self._current = own
            engine.restore(engine.save(own.epoch, own.position))
            engine.seek(own.epoch, False)
            if own in self._orders:
                order, self._order_digest = self._orders[own]
                self._set_order(engine, own, order)

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        if (generator := self._generator) is None:
            return state
        states = {"now": generator.get_state()}
        if state["position"] and state["epoch"] in self._origins:
            states["origin"] = self._origins[state["epoch"]]
        return state | SavedOrder(generators=states).sealed_as("sampler")

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        state = plain_state(state)
        states = SavedOrder.unseal(state.pop("sampler", {})).generators
        super().load_state_dict(state)
        if (generator := self._generator) is not None and "now" in states:
            generator.set_state(states["now"])
        if "origin" in states:
            self._origins[state["epoch"]] = states["origin"]
