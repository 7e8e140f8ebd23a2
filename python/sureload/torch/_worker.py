"""Loads one step of a map-style dataset, in a worker or in the main process."""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch

from sureload import _native
from sureload._errors import SpecError
from sureload._findings import Finding, Try
from sureload._reports import Extent, merge_extents
from sureload.torch import _generators
from sureload.torch._board import Board
from sureload.torch._learning import Forms, Lessons, compare
from sureload.torch._order import Ticket, read_pool, sample_id
from sureload.torch._trial import Options, Trial, Trier


@dataclasses.dataclass
class Report:
    """What became of a step. It travels beside the batch."""

    slots: list[list[Try]]
    keys: list[Any]
    """Of the samples that were delivered."""
    padding: bool = False
    extents: dict[str, Extent] = dataclasses.field(default_factory=dict)
    trials: list[Trial] = dataclasses.field(default_factory=list)
    """While learning, and without their samples."""
    learnt: str = ""


@dataclasses.dataclass(frozen=True)
class Collation:
    function: Callable[[Any], Any]
    batched: bool
    stacked: bool
    """The default function is used, so a batch's samples must agree."""
    same_sizes: bool
    """Any two samples may meet in a batch."""

    def apply(self, trials: list[Trial], report: Report) -> list[Any]:
        """The batch, if there is one, and then the report."""
        for trial in trials:
            for name, extent in trial.inspection.extents.items():
                report.extents[name] = merge_extents(report.extents.get(name), extent)
        samples = [trial.sample for trial in trials]
        return (
            [self.function(samples if self.batched else samples[0]), report] if trials else [report]
        )


def batch_shapes(trials: list[Trial], lessons: Lessons) -> Forms:
    """The shapes that most of the samples have. The dataset's commonest ones break a tie."""
    votes = collections.Counter(
        frozenset((keys, ("", form[1])) for keys, form in t.inspection.forms.items())
        for t in trials
    )
    usual = frozenset((keys, ("", form[1])) for keys, form in lessons.commonest.items())
    return dict(max(votes, key=lambda shapes: (votes[shapes], len(shapes & usual))))


def misfit(trial: Trial, shapes: Forms) -> Finding | None:
    forms = trial.inspection.forms
    if forms.keys() != shapes.keys():
        return Lessons(list(shapes)).faults(forms)[0]
    faults = (
        compare(k, form, (form[0], shapes[k][1]), "others in its batch")
        for k, form in forms.items()
    )
    return next(filter(None, faults), None)


def _require_samples(samples: Any, count: int) -> list[Any]:
    if not isinstance(samples, list) or len(samples) != count:
        raise SpecError(
            "__getitems__ must return a list with one sample for each index, or they cannot be "
            "checked and replaced one by one; do the batching in collate_fn"
        )
    return samples


class Worker(torch.utils.data.Dataset[list[Any]]):
    """The dataset that torch's loader sees. Its indices are tickets."""

    def __init__(self, dataset: Any, options: Options, collation: Collation, board: Board) -> None:
        self.dataset = dataset
        self.options = options
        self.collation = collation
        self.board = board

    def __getitem__(self, ticket: Ticket) -> list[Any]:
        in_main = torch.utils.data.get_worker_info() is None
        with (
            _generators.untouched() if self.options.seeded and in_main else contextlib.nullcontext()
        ):
            return _Step(self, ticket).run()


class _Step:
    def __init__(self, worker: Worker, ticket: Ticket) -> None:
        self._worker = worker
        self._ticket = ticket
        self._trier = Trier(worker.options, ticket.lessons, worker.board.opened)
        self._slots: list[list[Trial]] = [[] for _ in ticket.keys]
        self._keys = list(ticket.keys)
        # For each slot, the attempts made and their places in the pool.
        self._places = [[(0, ticket.first + slot)] for slot in range(len(ticket.keys))]
        self._must_agree = worker.collation.stacked and worker.options.checker.enabled
        self._shapes: Forms | None = None

    def run(self) -> list[Any]:
        ticket, collation = self._ticket, self._worker.collation
        self._try_all()
        if ticket.lessons is None:
            trials = [dataclasses.replace(slot[0], sample=None, watch=None) for slot in self._slots]
            return [Report([], [], trials=trials)]
        if self._must_agree and self._passed():
            self._shapes = batch_shapes(self._passed(), ticket.lessons)
            for trial in self._passed():
                self._require_fit(trial)
        for slot in range(len(self._slots)):
            self._replace(slot)
        skipped = all(
            not s[-1].passed and s[-1].tried.rejections[0].action == "skip" for s in self._slots
        )
        # Ranks must take equally many steps, so a batch that was skipped whole gets a substitute.
        padding = skipped and ticket.world_size > 1 and bool(self._slots)
        if padding:
            self._replace(0, even_if_skipped=True)
        keys = [key for key, slot in zip(self._keys, self._slots, strict=True) if slot[-1].passed]
        report = Report([[trial.tried for trial in slot] for slot in self._slots], keys, padding)
        return collation.apply(self._passed(), report)

    def _passed(self) -> list[Trial]:
        return [slot[-1] for slot in self._slots if slot[-1].passed]

    def _try_all(self) -> None:
        """A dataset's `__getitems__` is used if it can be. If all is not well, each goes alone."""
        worker, ticket = self._worker, self._ticket
        together: Any = getattr(worker.dataset, "__getitems__", None)
        # Subset has one that only loops, and would hide which sample reads which file.
        inner = worker.dataset
        while type(inner) is torch.utils.data.Subset:
            inner = inner.dataset
        if (
            getattr(inner, "__getitems__", None)
            and worker.collation.batched
            and not (worker.options.seeded or ticket.blamed)
        ):
            with worker.board.working(ticket.step, -1, 0, len(ticket.keys)):
                whole = self._trier.peek(functools.partial(together, ticket.keys))
            if whole is not None:
                _require_samples(whole.sample, len(ticket.keys))
                trials = [
                    self._trier.adopt(sample, self._new_try(0, key))
                    for key, sample in zip(ticket.keys, whole.sample, strict=True)
                ]
                if all(
                    trial.sample is not None and not trial.inspection.faults for trial in trials
                ):
                    self._slots = [[trial] for trial in trials]
                    trials[0].tried.findings, trials[0].tried.unverified = (
                        whole.tried.findings,
                        whole.tried.unverified,
                    )
                    return
        for slot, key in enumerate(ticket.keys):
            self._try(slot, 0, key)

    @staticmethod
    def _new_try(attempt: int, key: Any) -> Try:
        number = sample_id(key)
        return Try(attempt, number, str(number if number >= 0 else key))

    def _fetch(self, key: Any) -> Any:
        dataset = self._worker.dataset
        if getattr(type(dataset), "__getitem__", None) in (
            None,
            torch.utils.data.Dataset.__getitem__,
        ) and hasattr(dataset, "__getitems__"):
            return _require_samples(dataset.__getitems__([key]), 1)[0]
        return dataset[key]

    def _try(self, slot: int, attempt: int, key: Any) -> None:
        ticket, tried = self._ticket, self._new_try(attempt, key)
        if blame := ticket.blamed.get((slot, attempt)):
            trial = Trial(tried)
            self._worker.options.reject(tried, dataclasses.replace(blame))
        else:
            seed = _native.random_key(ticket.seed, ticket.epoch, ticket.position(slot), attempt)
            with self._worker.board.working(ticket.step, slot, attempt):
                trial = self._trier.run(functools.partial(self._fetch, key), tried, seed)
            if attempt > 0 and self._must_agree and trial.passed:
                self._shapes = self._shapes or batch_shapes([trial], Lessons())
                # Where sizes vary by design, a substitute of another size is not a bad sample.
                if misfit(trial, self._shapes) and not self._worker.collation.same_sizes:
                    return
                self._require_fit(trial)
        self._slots[slot].append(trial)
        self._keys[slot] = key

    def _require_fit(self, trial: Trial) -> None:
        if self._shapes is not None and trial.passed and (fault := misfit(trial, self._shapes)):
            self._trier.reject_late(trial, fault)

    def _replace(self, slot: int, even_if_skipped: bool = False) -> None:
        ticket = self._ticket
        while not self._slots[slot][-1].passed:
            deciding = self._slots[slot][-1].tried.rejections[0]
            if even_if_skipped and deciding.action == "skip" and len(self._slots[slot]) > 1:
                deciding.action = "replace"
            if deciding.action == "fail" or (deciding.action == "skip" and not even_if_skipped):
                return
            pool = read_pool(ticket.pool)
            drawn = _native.next_candidate(
                ticket.seed, ticket.epoch, len(pool), ticket.position(slot), self._places[slot]
            )
            if drawn is None:
                deciding.action = "replace"
                return
            self._places[slot].append(drawn)
            self._try(slot, drawn[0], pool[drawn[1]])
