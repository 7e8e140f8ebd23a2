"""Saves a guard's state, and loads one if it fits."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from sureload._cursor import Stage, Start
from sureload._errors import SpecError
from sureload._findings import logger
from sureload._saved_state import DAMAGED, START_AFRESH
from sureload.torch._epochs.bookmarks import Bookmarks
from sureload.torch._epochs.checkpoint import Checkpoint
from sureload.torch._epochs.guard import Guard, Progress
from sureload.torch._fetching.bookmark import Bookmark, StateKeeper
from sureload.torch._sampling import order_plan
from sureload.torch._sampling.saved_order import SavedOrder
from sureload.torch._sampling.saved_sampler import SavedSampler
from sureload.torch._streams import hugging_face


def save(guard: Guard) -> dict[str, Any]:
    guard.settle()
    guard.seed()
    cursor, parts = guard.cursor, guard.parts
    place, latest = cursor.place(), cursor.latest
    if cursor.loaded is not None:
        saved = (
            guard.loaded
            if place.position == cursor.loaded.position
            else guard.loaded.for_next_epoch()
        )
        saved = dataclasses.replace(
            saved, in_the_loop=saved.in_the_loop and cursor.start is Start.EMPTY
        )
    elif place.position and latest and latest.order:
        order = SavedOrder()
        if not parts.streams:
            order = order_plan.save_order(
                parts, latest.order, guard.session.place[1], guard.workers_stay
            )
        saved = Checkpoint(order, latest.bookmarks, latest.order.saved_sampler)
    else:
        saved = _between_epochs(guard, latest if latest and latest.complete else None)
    order = dataclasses.replace(saved.order, sampler_epoch=place.sampler_epoch)
    return (
        guard.session.save(parts.order_settings())
        | dataclasses.replace(saved, order=order).stored()
    )


def _between_epochs(guard: Guard, finished: Progress | None) -> Checkpoint:
    parts, order = guard.parts, finished.order if finished else None
    in_the_loop = finished is not None and finished.stage is not Stage.ENDED
    if order is not None and in_the_loop and (parts.own_generators() or parts.saves_sampler):
        order.find_end()
    saved = order_plan.save_generators(parts, guard.workers_stay)
    if not parts.is_torchdatas or order is None:
        return Checkpoint(saved)
    # Workers start each epoch from a new copy of the dataset, and Hugging Face's from its start.
    carries_on = not parts.workers and not hugging_face.is_stream(parts.dataset)
    of_dataset = StateKeeper(parts.dataset).save_state() if carries_on else None
    of_sampler = order.sampler_state() if parts.saves_sampler else None
    return Checkpoint(
        saved,
        Bookmarks([Bookmark(of_dataset)], rank=guard.session.place[0]) if of_dataset else None,
        SavedSampler(of_sampler) if of_sampler else None,
        in_the_loop and guard.cursor.start is Start.FOLLOWING,
    )


def _misfit_of(guard: Guard, marks: Bookmarks | None) -> str:
    """Why the workers cannot go on from the middle of an epoch, or ""."""
    parts = guard.parts
    if marks is not None and len(marks.workers) != max(parts.workers, 1):
        return "the state was saved mid-epoch with another num_workers"
    if parts.streams and not (marks and any(each != Bookmark() for each in marks.workers)):
        return "a stream with no state_dict cannot resume mid-epoch"
    return ""


def load(guard: Guard, given: Mapping[str, Any]) -> None:
    parts, length = guard.parts, guard.log.identity[1]
    state, saved = Checkpoint.split(given, parts.streams)
    if not state:
        return
    guard.settle()
    mid_epoch = type(state.get("position")) is int and state["position"] > 0
    if mid_epoch and (misfit := _misfit_of(guard, saved.bookmarks)):
        guard.cannot_resume(f"{misfit}; {START_AFRESH}")
        state = {k: v for k, v in state.items() if k != "checksum"} | {"position": 0}
        saved = saved.for_next_epoch()
    # That the state is of another dataset says more than that a setting differs.
    settings = parts.order_settings() if state.get("samples") == length else {}
    try:
        guard.session.load(state, settings, saved.order.sampler_epoch)
    except SpecError as error:
        if str(error).startswith(DAMAGED):
            raise
        guard.cannot_resume(str(error))
        return
    guard.loaded = saved
    if saved.in_the_loop and state["epoch"]:
        guard.cursor.set_epoch(state["epoch"] - 1)
    if (claim := guard.seed_claim) is not None:
        claim.has_a_state = True
        claim.seeds.note_use(claim, parts, state["seed"], state["epoch"])
    if state["samples"] != length:
        message = "the state was saved with %d samples; epoch %d starts with %d"
        logger.warning(message, state["samples"], state["epoch"], length)


def bookmarks_for(guard: Guard, saved: Bookmarks | None) -> Bookmarks | None:
    """Those of a pass that begins, if the dataset needs any."""
    parts, rank = guard.parts, guard.session.place[0]
    if not parts.streams and not parts.saves_dataset:
        return None
    if saved is None or len(saved.workers) != max(parts.workers, 1):
        return Bookmarks([Bookmark()] * max(parts.workers, 1), rank=rank)
    if saved.rank == rank or not parts.streams:
        return dataclasses.replace(saved, workers=saved.workers[:])
    logger.warning(
        "the stream's state is rank %d's, so rank %d reads its own stream from the epoch's start "
        "up to that place; to resume at once, save and load a state for each rank",
        saved.rank,
        rank,
    )
    return Bookmarks([each.from_the_start() for each in saved.workers], saved.turn, rank)
