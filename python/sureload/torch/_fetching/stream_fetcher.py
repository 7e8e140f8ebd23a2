"""Loads the steps of an IterableDataset, in a worker or in the main process."""

import collections
from collections.abc import Iterator
from typing import Any

import torch

from sureload import _native
from sureload._errors import is_no_fault_of_a_sample
from sureload._findings import Try, add_reads
from sureload._stock_torch import generators
from sureload._watch import Outcome
from sureload.torch._fetching.activity import Activity
from sureload.torch._fetching.fetcher import BaseFetcher, scan_of
from sureload.torch._fetching.messages import StepRequest
from sureload.torch._fetching.options import FetchOptions
from sureload.torch._fetching.sample_loader import Loading
from sureload.torch._judging import leaves
from sureload.torch._judging.blame import ending_of
from sureload.torch._judging.collation import Collation
from sureload.torch._judging.misfits import Misfit
from sureload.torch._judging.trial import Trial
from sureload.torch._judging.usual_forms import UsualForms

_MOST_DROPPED_AT_ONCE = 100


def _endings(files: list[str]) -> collections.Counter[str]:
    return collections.Counter(map(ending_of, files))


class StreamFetcher(BaseFetcher):
    """A bad item is dropped for the next. Items are held back only while they vote."""

    def __init__(
        self,
        items: Iterator[Any],
        options: FetchOptions,
        collation: Collation,
        activity: Activity | None,
    ) -> None:
        super().__init__(options, collation, activity)
        worker = torch.utils.data.get_worker_info() if activity is not None else None
        self._first_id, self._id_step = (worker.id, worker.num_workers) if worker else (0, 1)
        self._items = items
        self._taken = 0
        self._ended = False
        # Items that are yet to be judged, and those that passed.
        self._ahead: collections.deque[Trial] = collections.deque()
        self._batch: list[Trial] = []
        self._dropped: list[Try] = []
        self._last_files: list[str] = []
        self._failures_in_a_row = 0
        self._fatal: tuple[Trial, str] | None = None
        self._damaged_end: Trial | None = None
        self._request: StepRequest

    def _next_seeded(self, number: int) -> Any:
        info = self._request.info
        position = self._id_of(number) * info.world_size + info.rank
        generators.seed_all(_native.random_key(info.seed, info.epoch, position, 0))
        return next(self._items)

    def _id_of(self, number: int) -> int:
        return self._first_id + number * self._id_step

    def _load(self, count: int, scan: _native.Scan) -> Loading:
        self.loader.announce(self._id_of(self._taken), 0)
        loading = Loading(scan, last=True)
        if self.options.seeded:
            numbers = list(range(self._taken, self._taken + count))
            self.loader.load(self._next_seeded, numbers, loading, streams=True)
        else:
            self.loader.load(next, [self._items] * count, loading, streams=True)
        if loading.ended:
            self._ended = True
            self._note_the_end(loading.trial(len(loading.samples) - 1))
            del loading.trials[len(loading.samples) - 1]
            loading.samples.pop()
        self._taken += len(loading.samples)
        return loading

    def _note_the_end(self, end: Trial) -> None:
        """The call that finds no more items may have passed over damaged files."""
        self.report.reads = add_reads(self.report.reads, end.tried.reads)
        if end.seen.verdicts:
            end.tried.id = self._id_of(self._taken)
            self._damaged_end = end

    def _hold(self, loading: Loading) -> None:
        first = self._taken - len(loading.samples)
        for index in range(len(loading.samples)):
            trial = loading.trial(index)
            trial.tried.id = self._id_of(first + index)
            self._ahead.append(trial)
        if self._damaged_end is not None:
            self._ahead.append(self._damaged_end)
            self._damaged_end = None

    def _look_ahead(self, count: int) -> None:
        while len(self._ahead) < count and not self._ended:
            self._hold(self._load(count - len(self._ahead), scan_of([])))

    def _hold_vote(self) -> UsualForms:
        self._look_ahead(len(self._ahead) + _native.voting_rounds[-1] - self._taken)
        trials = [*self._batch, *self._ahead]
        voters = [self.voter_forms(trial) for trial in trials if trial.loading_fault() is None]
        return UsualForms.of(voters)

    def _step(self, request: StepRequest) -> list[Any]:
        self._request, size = request, len(request.keys)
        if self._fatal is not None:
            (trial, where), self._fatal = self._fatal, None
            assert trial.failure is not None
            trial.failure.portable.reraise(where)
        if not (self._ahead or self._batch or self._ended):
            scan = _native.Scan(leaves.TYPES)
            loading = self._load(size, scan)
            count = len(loading.samples)
            fits = count == size or (self._ended and count > 0 and not self.collation.drop_last)
            good = fits and not self._damaged_end and self.is_plainly_good(loading, scan)
            if good and not self._unmatched and (batch := self._collate_plainly(loading, scan)):
                return batch
            self._hold(loading)
        batch = self._go_item_by_item(size)
        if not batch and not self.report.slots and self._fatal is None:
            raise StopIteration
        return batch

    def _collate_plainly(self, loading: Loading, scan: _native.Scan) -> list[Any]:
        """Gives nothing if the collate function refuses."""
        samples = loading.samples
        try:
            # A stream cannot be read again, so the user's function must leave the samples whole.
            given = samples if self.collation.stacked else leaves.copy_containers(samples, 2)
            batch = self.collation.apply(given, uniform=True)
        except Exception as error:
            if is_no_fault_of_a_sample(error):
                raise
            return []
        self.report.slots = len(samples)
        self.report.keys = [self._id_of(n) for n in range(self._taken - len(samples), self._taken)]
        self._failures_in_a_row = 0
        if loading.plain:
            loading.trial(max(loading.plain))  # `deliver` takes the last files from a trial.
        self.deliver_plainly(loading, scan, samples[0])
        return [batch]

    def _go_item_by_item(self, size: int) -> list[Any]:
        self.match_rules([trial.sample for trial in self._ahead])
        batch: list[Any] = []
        while not batch and not self._must_report():
            self._look_ahead(size - len(self._batch))
            if self._ahead:
                self._judge(self._ahead.popleft())
            over = self._ended and not self._ahead
            if len(self._batch) == size or over:
                batch = self._try_to_collate(size, over)
            if over:
                break
        delivered, self._batch = (self._batch, []) if batch else ([], self._batch)
        self._report(delivered)
        return batch

    def _must_report(self) -> bool:
        """The policy must hear of some faults before a batch is full, which may be never."""
        stops = any(r.action == "fail" for tried in self._dropped[-1:] for r in tried.rejections)
        return stops or self._fatal is not None or len(self._dropped) >= _MOST_DROPPED_AT_ONCE

    def _judge(self, trial: Trial) -> None:
        trial.tried.name = trial.tried.name or str(trial.tried.id)
        self._split_off_skipped_files(trial)
        self.loader.judge(trial, None)
        self._failures_in_a_row = self._failures_in_a_row + 1 if trial.failure else 0
        if trial.passed:
            self._batch.append(trial)
            return
        self._drop(trial)
        if trial.failure is None:
            return
        self._look_ahead(1)
        cause = _native.describe(trial.tried.rejections[0])
        if trial.failure.ended_a_generator and not self._ahead:
            # The rest of the epoch would be lost with no sign.
            self._fatal = (
                trial,
                (
                    f"by the dataset's iterator at item {trial.tried.id}, and it cannot go on: "
                    f"{cause}. To drop an item, catch the exception and yield None"
                ),
            )
        elif self._failures_in_a_row == _native.voting_rounds[0]:
            # That is a bug, or an iterator that is broken for good, and no fault of the items.
            del self._dropped[-self._failures_in_a_row :]
            self._failures_in_a_row = 0
            where = f"for item {trial.tried.id}, as for all that were tried in a row: {cause}"
            self._fatal = trial, where

    def _split_off_skipped_files(self, trial: Trial) -> None:
        """A stream may pass over a damaged file by itself. The item that it gave instead is good if
        it has read as many sound files of each kind as its neighbours do."""
        damaged = {verdict.path for verdict in trial.seen.verdicts}
        if not damaged or "" in damaged or trial.failure or trial.sample is None:
            return
        self._look_ahead(2)
        others = [t.tried.files for t in (*self._batch, *self._ahead) if not t.loading_fault()]
        usual = _endings(others[0] if others else self._last_files)
        sound = [name for name in trial.tried.files if name not in damaged]
        if usual and _endings(sound) >= usual:
            tried = Try(0, trial.tried.id, trial.tried.name)
            skipped = Trial(tried, watch=trial.watch, seen=Outcome(verdicts=trial.seen.verdicts))
            self._drop(self.loader.judge(skipped, None))
            trial.seen.verdicts, trial.tried.files = [], sound

    def deliver(self, trials: dict[int, Trial], scan: _native.Scan, first_sample: Any) -> None:
        self._last_files = trials[max(trials)].tried.files if trials else []
        super().deliver(trials, scan, first_sample)

    def _drop(self, trial: Trial) -> None:
        for rejection in trial.tried.rejections:
            rejection.action = "skip" if rejection.action == "replace" else rejection.action
        trial.tried.rejections.sort(key=lambda rejection: rejection.action != "fail")
        self._dropped.append(trial.tried)

    def _drop_misfits(self, misfits: list[Misfit]) -> None:
        for misfit in misfits:
            self.reject_misfit(misfit)
            self._drop(misfit.trial)
        self._batch = [trial for trial in self._batch if trial.passed]

    def _try_to_collate(self, size: int, over: bool) -> list[Any]:
        """Gives nothing if it had to drop items, and there are more to take their places."""
        enabled = self.options.checker.enabled
        least = 1 if over and not self.collation.drop_last else size
        if enabled and len(self._batch) >= least:
            self._drop_misfits(self.misfits.find(self._batch, []))
        while len(self._batch) >= least:
            samples = [trial.sample for trial in self._batch]
            try:
                return [self.collation.apply(leaves.copy_containers(samples))]
            except Exception as error:
                may_blame = enabled and not is_no_fault_of_a_sample(error)
                if not (misfits := self.misfits.uncollatable(self._batch) if may_blame else []):
                    self._batch = []
                    raise
            self._drop_misfits(misfits)
        if over:
            self._batch = []
        return []

    def _report(self, delivered: list[Trial]) -> None:
        report = self.report
        tries = sorted([*self._dropped, *(t.tried for t in delivered)], key=lambda each: each.id)
        for tried in self._dropped:
            report.reads = add_reads(report.reads, tried.reads)
        self._dropped = []
        report.slots = len(tries)
        report.eventful = {
            slot: [tried] for slot, tried in enumerate(tries) if tried.findings or tried.rejections
        }
        report.keys = [trial.tried.id for trial in delivered]
        if delivered:
            samples = [trial.sample for trial in delivered]
            self.deliver(dict(enumerate(delivered)), scan_of(samples), samples[0])
