"""Builds a past step of a guarded DataLoader again."""

import contextlib
import dataclasses
from typing import Any

import torch

from sureload import _native
from sureload._errors import SpecError
from sureload._findings import logger
from sureload._log import read_log
from sureload._replay import order_as_logged, warn_of_changed_files, warn_of_no_fingerprint
from sureload._stock_torch import generators
from sureload.torch._epochs.guard import Guard
from sureload.torch._fetching.keyed_fetcher import DEATHS_TO_BLAME
from sureload.torch._sampling import order_plan
from sureload.torch._sampling.loader_parts import LoaderParts
from sureload.torch._sampling.order import Order
from sureload.torch._sampling.saved_order import SavedOrder
from sureload.torch._sampling.step_queue import StepQueue


def _parts_as_logged(guard: Guard, past: _native.PastStep | None) -> LoaderParts:
    """A log's `start` record says whether its substitutes came from their own batches."""
    parts, collation = guard.parts, guard.parts.collation
    if past and past.rejections and collation.substitutes_within:
        starts = (r for r in read_log(guard.session.log) if r["event"] == "start")
        within = False
        for start in starts:
            if start["run"] == past.run and start["time"] <= past.began:
                within = "substitutes" in start
        collation = dataclasses.replace(collation, substitutes_within=within)
    settings = parts.settings | {"persistent_workers": False}
    return dataclasses.replace(parts, collation=collation, settings=settings)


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
        with generators.untouched(parts.indices, parts.generator):
            order, generator = order_plan.plan_order(
                parts, info, True, SavedOrder(), workers_stay=False
            )
            order.pool()
        return order, generator

    order, generator = order_as_logged(
        parts.samplers(), epoch, past, draw, lambda drawn, logged: drawn[0].matches(logged)
    )
    queue = StepQueue(parts, order, info, started=True, skip=step)
    queue.usual_forms = guard.usual_forms
    try:
        request = queue.issue()
    except StopIteration:
        raise SpecError(f"epoch {epoch} has no step {step}") from None
    queue.end()
    request.known_faults = {
        (position // info.world_size - request.first, attempt): [finding] * DEATHS_TO_BLAME
        for position, attempt, _, finding in (past.rejections if past else [])
    }
    pool = guard.new_pool(_parts_as_logged(guard, past))
    with contextlib.closing(pool), generators.untouched(parts.dataset):
        pool.start(queue, generator)
        *batch, report = pool.next()
    for slot, tries in report.eventful.items() if past else ():
        for tried in tries:
            if tried.rejections and (slot, tried.attempt) not in request.known_faults:
                now = _native.describe(tried.rejections[0])
                logger.warning("sample %s passed then, but not now: %s", tried.name, now)
                warn_of_changed_files(tried.files, past)
    for files in report.files.values():
        warn_of_changed_files(files, past)
    if not batch:
        raise SpecError(f"epoch {epoch}, step {step} has no batch: no sample is left in it")
    with guard.session as ledger:
        delivered = ledger.delivered_at(epoch, step, past)
    if not delivered:
        warn_of_no_fingerprint(past)
    elif delivered != report.fingerprint:
        logger.warning(
            "the batch differs from the one that was delivered at epoch %d, step %d: the Dataset "
            "or the collate_fn keeps a state or a generator of its own, which seed= does not "
            "reach, or the code or a file has changed",
            epoch,
            step,
        )
    guard.remember(epoch, step, list(request.keys) if report.keys is None else report.keys, report)
    return batch[0]
