"""Builds a past step of a guarded DataLoader again."""

import contextlib
from typing import Any

import torch

from sureload import _native
from sureload._errors import SpecError
from sureload._findings import logger
from sureload._replay import order_as_logged, warn_of_changed_files
from sureload.torch import _generators, _order_plan
from sureload.torch._feed import Feed
from sureload.torch._guard import Guard
from sureload.torch._map_fetcher import DEATHS_TO_BLAME
from sureload.torch._order import Order


def replay(guard: Guard, epoch: int, step: int, run: str | None) -> Any:
    """Uses workers of its own, and leaves the position, the log and the generators alone."""
    parts = guard.parts
    if not guard.options.seeded or parts.streams:
        raise SpecError("replay needs a map-style dataset, and a loader with a seed=")
    if parts.period:
        raise SpecError("a loader that keeps one endless iterator cannot replay a step")
    guard.take_logged_seed(run)
    past = guard.session.find_step("torch", epoch, step, run)
    info = guard.pass_info(epoch)

    def draw() -> tuple[Order, torch.Generator]:
        with _generators.untouched(parts.indices, parts.generator):
            order, generator = _order_plan.plan_order(parts, info, True, {}, workers_stay=False)
            order.pool()
        return order, generator

    order, generator = order_as_logged(
        parts.samplers(), epoch, past, draw, lambda drawn, logged: drawn[0].matches(logged)
    )
    feed = Feed(parts, order, info, started=True, skip=step)
    feed.census = guard.census
    try:
        ticket = feed.issue()
    except StopIteration:
        raise SpecError(f"epoch {epoch} has no step {step}") from None
    feed.end()
    ticket.strikes = {
        (position // info.world_size - ticket.first, attempt): [finding] * DEATHS_TO_BLAME
        for position, attempt, _, finding in (past.rejections if past else [])
    }
    pool = guard.new_pool(persistent_workers=False)
    with contextlib.closing(pool), _generators.untouched(parts.dataset):
        pool.start(feed, generator)
        *batch, report = pool.next()
    for slot, tries in report.eventful.items() if past else ():
        for tried in tries:
            if tried.rejections and (slot, tried.attempt) not in ticket.strikes:
                now = _native.describe(tried.rejections[0])
                logger.warning("sample %s passed then, but not now: %s", tried.name, now)
                warn_of_changed_files(tried.files, past)
    for files in report.files.values():
        warn_of_changed_files(files, past)
    if not batch:
        raise SpecError(f"epoch {epoch}, step {step} has no batch: no sample is left in it")
    guard.remember(epoch, step, list(ticket.keys) if report.keys is None else report.keys, report)
    return batch[0]
