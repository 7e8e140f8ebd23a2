"""Loads an IterableDataset, in a worker or in the main process."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import torch

from sureload import _native
from sureload._findings import Try
from sureload.torch import _generators, _learning
from sureload.torch._board import Board
from sureload.torch._order import Ticket
from sureload.torch._trial import Options, Trial, Trier, raise_if_all_failed
from sureload.torch._worker import Collation, Report, batch_shapes, misfit

_MOST_DROPPED_AT_ONCE = 100


class Stream(torch.utils.data.IterableDataset[list[Any]]):
    """The dataset that torch's loader sees. It yields whole steps."""

    def __init__(
        self,
        dataset: Any,
        options: Options,
        collation: Collation,
        board: Board,
        template: Ticket,
        batch_size: int,
        drop_last: bool,
    ) -> None:
        self.dataset = dataset
        self._options = options
        self._collation = collation
        self._board = board
        self._template = template
        self._batch_size = batch_size
        self._drop_last = drop_last

    def _trials(self, trier: Trier) -> Iterator[Trial]:
        info, template = torch.utils.data.get_worker_info(), self._template
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        items, end, error = iter(self.dataset), object(), None
        for number in itertools.count(worker, workers):
            key = _native.random_key(template.seed, self._board.epoch, template.position(number), 0)
            shield = (
                _generators.untouched()
                if self._options.seeded and not info
                else contextlib.nullcontext()
            )
            with shield, self._board.working(number, 0, 0):
                trial = trier.load(
                    functools.partial(next, items, end),
                    Try(0, number, str(number)),
                    key,
                    doubted=True,
                )
            if trial.sample is end:
                # A generator is over once it has raised, and the rest of the epoch would be lost.
                if error is not None:
                    error.where = (
                        "by the dataset's iterator, which cannot go on; yield None to drop an item"
                    )
                    error.reraise()
                return
            error = trial.error if hasattr(items, "gi_frame") else None
            yield trial

    def __iter__(self) -> Iterator[list[Any]]:
        checker, collation = self._options.checker, self._collation
        trials = self._trials(Trier(self._options, None, self._board.opened))
        # A stream cannot be read twice, so its first items are held back while they vote.
        held = list(itertools.islice(trials, _learning.FIRST_ROUND))
        raise_if_all_failed(held, at_least=min(len(held), _learning.FIRST_ROUND))
        inspections = [checker.inspect(t.sample, None) for t in held if not t.inspection.faults]
        seen = [inspection.observation() for inspection in inspections if not inspection.faults]
        checker.require_fields(seen)
        lessons = _learning.learn(
            seen if checker.enabled else [], collation.stacked, collation.same_sizes
        )
        trier = Trier(self._options, lessons, self._board.opened)

        report = Report([], [], learnt=f"learnt from {len(held)} items: {lessons}")
        batch: list[Trial] = []
        trials = itertools.chain(iter(held), trials)
        del held
        for trial in trials:
            if not trial.inspection.faults:
                trial.inspection = checker.inspect(trial.sample, lessons)
            if trial.inspection.faults and trial.watch is not None:
                trial.watch.refresh(trial.inspection.faults[0])
            trier.judge(trial)
            report.slots.append([trial.tried])
            batch += [trial] if trial.passed else []
            if len(batch) == self._batch_size:
                batch = self._fitting(batch, trier, lessons)
            if len(batch) == self._batch_size:
                yield self._step(batch, report)
                batch, report = [], Report([], [])
            elif not trial.passed and (
                len(report.slots) - len(batch) >= _MOST_DROPPED_AT_ONCE
                or trial.tried.rejections[0].action == "fail"
            ):
                # The policy must hear of these before a batch is full, which may be never.
                yield self._step([], Report([s for s in report.slots if s[0].rejections], []))
                report.slots = [slot for slot in report.slots if not slot[0].rejections]
        if self._drop_last:
            batch, report.slots = [], [slot for slot in report.slots if slot[0].rejections]
        if report.slots:
            yield self._step(self._fitting(batch, trier, lessons), report)

    def _fitting(self, batch: list[Trial], trier: Trier, lessons: _learning.Lessons) -> list[Trial]:
        if len(batch) > 1 and self._collation.stacked and self._options.checker.enabled:
            shapes = batch_shapes(batch, lessons)
            for trial in batch:
                if fault := misfit(trial, shapes):
                    trier.reject_late(trial, fault)
        return [trial for trial in batch if trial.passed]

    def _step(self, batch: list[Trial], report: Report) -> list[Any]:
        for (tried,) in report.slots:
            if tried.rejections and tried.rejections[0].action == "replace":
                tried.rejections[0].action = "skip"
        return self._collation.apply(
            batch, dataclasses.replace(report, keys=[t.tried.id for t in batch])
        )
