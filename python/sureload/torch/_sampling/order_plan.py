"""Sets up the order of a pass that has a seed or is resumed, and saves what that takes."""

import contextlib

import torch

from sureload import _native
from sureload._stock_torch import generators
from sureload.torch._fetching.bookmark import StateKeeper
from sureload.torch._fetching.messages import PassInfo
from sureload.torch._sampling.loader_parts import LoaderParts
from sureload.torch._sampling.order import Order
from sureload.torch._sampling.saved_order import SavedOrder
from sureload.torch._sampling.saved_sampler import SavedSampler

_ORDER_POSITION, _WORKERS_POSITION = -1, -2


def key_of(seed: int, epoch: int) -> int:
    """Seeds the generators that a sampler draws that epoch's order from."""
    return _native.random_key(seed, epoch, _ORDER_POSITION, 0)


def save_generators(parts: LoaderParts, workers_stay: bool) -> SavedOrder:
    """For the start of an epoch."""
    states = {name: each.get_state() for name, each in parts.own_generators().items()}
    return SavedOrder(generators=states, workers_stay=workers_stay if states else None)


def save_order(parts: LoaderParts, order: Order, world_size: int, workers_stay: bool) -> SavedOrder:
    """What it takes to draw an unfinished pass's order again, or to go on to the next epoch."""
    # What an endless order knows of its start is of its first epoch.
    origin = None if parts.period or order.saved_sampler else order.origin
    comparable = world_size == 1 and not (order.draws_on or parts.period or order.saved_sampler)
    left_off = save_generators(parts, workers_stay)
    return SavedOrder(
        mid_epoch=True,
        origin=origin,
        digest=order.digest() if comparable else "",
        generators={name: s for name, s in left_off.generators.items() if name == "loader"},
        workers_stay=None if origin is None else not order.seed_drawn_between,
        left_off=left_off if left_off.generators else None,
    )


def restore_ended_sampler(parts: LoaderParts, saved: SavedSampler) -> None:
    """For a state from the end of an epoch. Some samplers make ready for the next one as they end,
    and others would take that state for the start of an empty one."""
    keeper = StateKeeper(parts.indices)
    if next(keeper.load_state(saved.state), None) is not None:
        keeper.load_state(saved.state)


def _draw_workers_seed(source: torch.Generator) -> None:
    torch.empty((), dtype=torch.int64).random_(generator=source)


def plan_order(
    parts: LoaderParts, info: PassInfo, seeded: bool, saved: SavedOrder, workers_stay: bool
) -> tuple[Order, torch.Generator]:
    """The order, started, and the generator for torch to seed the workers from."""
    if saved.mid_epoch and saved.sampler_epoch is not None:
        parts.set_sampler_epoch(saved.sampler_epoch)
    source, drawn_from = parts.generator or torch.default_generator, parts.order_generator()
    for_workers = torch.Generator(source.device)
    if seeded and (drawn_from is torch.default_generator or parts.generator_is_lent):
        key = key_of(info.seed, info.epoch)
        if drawn_from is not torch.default_generator:
            drawn_from.manual_seed(key)
        order = Order(parts, generators.Private(key))
        order.start()
        for_workers.manual_seed(
            _native.random_key(info.seed, info.epoch, _WORKERS_POSITION, info.rank)
        )
    else:
        order = Order(parts)
        if not saved.mid_epoch:
            _restore_generators(parts, saved)
        with contextlib.nullcontext() if saved.origin is None else generators.untouched():
            if saved.origin is not None:
                drawn_from.set_state(saved.origin)
            order.start()
            for_workers.set_state(source.get_state())
            if not (workers_stay if saved.workers_stay is None else saved.workers_stay):
                _draw_workers_seed(source)
                order.seed_drawn_between = order.drew_at_once
                if parts.workers and not seeded and not saved.mid_epoch:
                    order.start()
            if saved.origin is not None:
                order.pool()
        if saved.mid_epoch:
            _restore_generators(parts, saved)
    return order, for_workers


def _restore_generators(parts: LoaderParts, saved: SavedOrder) -> None:
    for name, generator in parts.own_generators().items():
        if name in saved.generators:
            generator.set_state(saved.generators[name])
