"""Loads the steps of an IterableDataset, in a worker or in the main process."""

import functools
import itertools
import json
from collections.abc import Iterator
from typing import Any

from sureload import _native
from sureload._errors import is_no_fault_of_a_sample
from sureload._findings import Try, add_reads
from sureload._reports import Reading
from sureload.torch._fetching.activity import Activity
from sureload.torch._fetching.bookmark import Bookmark, has_state
from sureload.torch._fetching.fetcher import BaseFetcher, scan_of
from sureload.torch._fetching.messages import StepRequest
from sureload.torch._fetching.options import FetchOptions
from sureload.torch._fetching.sample_loader import Loading
from sureload.torch._judging import leaves
from sureload.torch._judging.collation import Collation
from sureload.torch._judging.misfits import Misfit
from sureload.torch._judging.trial import Trial
from sureload.torch._judging.usual_forms import UsualForms
from sureload.torch._streams import hugging_face
from sureload.torch._streams.items import UNTRACEABLE, Item, Stop, StreamItems
from sureload.torch._streams.lost_shards import stop_for
from sureload.torch._streams.reader import StreamReader

_MOST_BAD_AT_ONCE = 100


class StreamFetcher(BaseFetcher):
    """A bad item keeps its place in the batch if it is to be replaced, or if there are several
    ranks. Each rank then takes the steps that it would with no guard. Otherwise it is dropped for
    the next one."""

    def __init__(
        self,
        dataset: Any,
        items: Iterator[Any],
        options: FetchOptions,
        collation: Collation,
        activity: Activity | None,
        always_resumes: bool,
    ) -> None:
        """With `always_resumes`, a stream that has no state is read again up to its bookmark."""
        super().__init__(options, collation, activity)
        self._reader = StreamReader(
            dataset, items, self.loader, options.seeded, activity is not None
        )
        self._resumes = always_resumes or has_state(dataset) or has_state(items)
        self._items = StreamItems(self._reader, self.loader, options)
        self._places: list[Trial] = []
        """Of the batch that is being filled."""
        self._dropped: list[Try] = []
        self._spare: Trial | None = None
        """The last good item, for a stream that ends in a batch of bad ones."""
        self._fatal: tuple[Trial, str] | None = None

    @property
    def _has_peers(self) -> bool:
        return self._reader.info.world_size > 1

    @functools.cached_property
    def _sifts(self) -> str:
        """Where each row comes out at once, or batches are to get shorter, the item is judged."""
        action = json.loads(self.options.policy.to_json())["on_bad"]
        if hugging_face.yields_each_row_at_once(self._reader.dataset) or (
            self._has_peers and action == "skip"
        ):
            return "no"
        repeats = self._has_peers or (action == "replace" and self.options.chooses_action)
        return "repeat" if repeats else "drop"

    def _describe_step(self, request: StepRequest) -> str:
        return f"the batch of the stream's items up to {max(self._reader.calls, default=0)}"

    def _hold_vote(self) -> UsualForms:
        items = self._items
        items.look_ahead(len(items.ahead) + _native.voting_rounds[-1] - self._reader.taken)
        trials = [*self._places, *(item.trial for item in items.ahead)]
        return UsualForms.of([self.voter_forms(t) for t in trials if t.loading_fault() is None])

    def _step(self, request: StepRequest) -> list[Any]:
        reader, items, size = self._reader, self._items, len(request.keys)
        reader.info, self.report.worker = request.info, reader.worker
        reader.sifts = self._sifts
        if request.resume is not None:
            self._resume(request.resume[0][reader.worker])
            # torch asks worker 0 first, so those whose turn is past give nothing once.
            if reader.worker < request.resume[1]:
                return []
        if self._fatal is not None:
            (trial, where), self._fatal = self._fatal, None
            assert trial.failure is not None
            trial.failure.portable.reraise(where)
        if not (items.are_in_doubt or self._places or reader.ended):
            loading = reader.read(size, scan := _native.Scan(leaves.TYPES))
            good = not (loading.ended or items.are_in_doubt or self._unmatched)
            if (
                good
                and self.is_plainly_good(loading, scan)
                and (batch := self._collate_plainly(loading, scan))
            ):
                return batch
            items.hold(loading)
        batch = self._go_item_by_item(size)
        if not (batch or self.report.slots or any(self.report.reads) or self._fatal):
            raise StopIteration
        return batch

    def _resume(self, bookmark: Bookmark) -> None:
        """What it passes over has been delivered or logged before."""
        self._reader.resume(bookmark)
        items, good = self._items, None
        for _ in range(bookmark.skip):
            items.look_ahead(1)
            if not items.ahead:
                break
            items.judge(item := items.ahead[0])
            if item.stop is Stop.DEAD:
                break  # The data has been damaged since, and the next step says so.
            items.ahead.popleft()
            good = item.trial if item.trial.passed else good
            self.loader.loadings.clear()
        if good is not None:
            self._keep_spare(good.sample, good.tried.id)
        items.placeless, items.losses.shards, items.losses.records = [], 0, 0

    def _collate_plainly(self, loading: Loading, scan: _native.Scan) -> list[Any]:
        """Gives nothing if the collate function refuses."""
        samples, reader = loading.samples, self._reader
        self._keep_spare(samples[-1], reader.id_of(reader.taken - 1))
        try:
            # A stream cannot be read again, so the user's function must leave the samples whole.
            given = samples if self.collation.stacked else leaves.copy_containers(samples, 2)
            batch = self.collation.apply(given, uniform=True)
        except Exception as error:
            if is_no_fault_of_a_sample(error):
                raise
            self._spare = None
            return []
        self._items.note_plain(loading)
        self.report.slots = len(samples)
        self._note_delivery(list(reader.calls), set())
        self.deliver_plainly(loading, scan, samples[0])
        return [batch]

    def _keep_spare(self, sample: Any, id_: int) -> None:
        """It is a copy, where the user's code gets at the item and may change it."""
        if self._has_peers or '"replace"' in self.options.policy_json:
            own = sample if self.collation.stacked else leaves.copy_values(sample)
            self._spare = Trial(Try(0, id_, str(id_)), own)

    def deliver(self, trials: dict[int, Trial], scan: _native.Scan, first_sample: Any) -> None:
        super().deliver(trials, scan, first_sample)
        self.report.reading = Reading.STREAM
        if self._reader.read_ahead.of_files:
            self.report.files.clear()  # They are of the items that went into its buffer.

    def _note_delivery(self, ids: list[int], substitutes: set[int]) -> None:
        reader, report = self._reader, self.report
        repeats = {place for place, id_ in enumerate(ids) if reader.lost and reader.is_repeat(id_)}
        report.keys, report.replaced = ids, frozenset(substitutes | repeats)
        if self._resumes:
            done = reader.taken - len(self._items.ahead)
            again_from = reader.number_of(self._spare.tried.id) if self._spare else done
            report.bookmark = reader.bookmark(done, again_from)

    def _go_item_by_item(self, size: int) -> list[Any]:
        items = self._items
        self.match_rules([item.trial.sample for item in items.ahead])
        batch: list[Any] = []
        while not batch and not self._must_report():
            items.look_ahead(size - len(self._places))
            if items.ahead:
                self._take(items.ahead.popleft())
            if (len(self._places) == size or items.are_over) and not self._must_report():
                batch = self._try_to_collate(size)
            if items.are_over:
                break
        if not batch:
            # A rejection that stops the run must be logged, though its batch is not full.
            stops = [
                t for t in self._places if not t.passed and (self._fatal or self._must_report())
            ]
            self._places = [trial for trial in self._places if all(trial is not t for t in stops)]
            self._drop(*stops)
            self._report([], {})
        return batch

    def _must_report(self) -> bool:
        """The policy must hear of some faults before a batch is full, which may be never."""
        tries = (*self._dropped[-1:], *self._items.placeless)
        stops = any(r.action == "fail" for tried in tries for r in tried.rejections)
        return stops or self._fatal is not None or len(self._dropped) >= _MOST_BAD_AT_ONCE

    def _take(self, item: Item) -> None:
        self._items.judge(item)
        trial = item.trial
        if trial.passed:
            self._places.append(trial)
            return
        rejection, where = trial.tried.rejections[0], f"item {trial.tried.id}"
        cause = _native.describe(rejection)
        if item.stop is Stop.DEAD:
            remedy = "To drop an item, catch the exception and yield None"
            self._fatal = (
                trial,
                f"by the dataset's iterator at {where}, and it cannot go on: {cause}. {remedy}",
            )
        elif item.stop is Stop.UNTRACEABLE:
            stop_for(rejection, UNTRACEABLE.format(rejection.reason))
        elif item.failures_in_a_row and item.failures_in_a_row % _native.voting_rounds[0] == 0:
            # That is a bug, or an iterator that is broken for good, and no fault of the items.
            first = self._reader.id_of(
                self._reader.number_of(trial.tried.id) - item.failures_in_a_row
            )
            self._dropped = [tried for tried in self._dropped if tried.id <= first]
            self._places = [each for each in self._places if each.tried.id <= first]
            self._fatal = trial, f"for {where}, as for all that were tried in a row: {cause}"
            return
        if self._keeps_its_place(trial):
            self._places.append(trial)
        else:
            self._drop(trial)

    def _keeps_its_place(self, trial: Trial) -> bool:
        rejections = trial.tried.rejections
        rejections.sort(key=lambda rejection: ("fail", "replace", "skip").index(rejection.action))
        if self._has_peers or rejections[0].action != "replace":
            return self._has_peers and rejections[0].action != "fail"
        # A lone rank has nobody to keep in step with, and its outputs may be matched to its items.
        return self.options.chooses_action or self.options.has_rule_for(rejections[0])

    def _drop(self, *trials: Trial) -> None:
        self._dropped += [trial.tried for trial in trials]

    def _reject_misfits(self, misfits: list[Misfit]) -> None:
        for misfit in misfits:
            self.reject_misfit(misfit)
            if not self._keeps_its_place(misfit.trial):
                self._places = [trial for trial in self._places if trial is not misfit.trial]
                self._drop(misfit.trial)

    def _find_donor(self) -> Trial | None:
        """For a batch with no good item. A later item is the same one in a resumed run."""
        items = self._items
        for place in range(_MOST_BAD_AT_ONCE):
            items.look_ahead(place + 1)
            if place >= len(items.ahead):
                break
            items.judge(item := items.ahead[place])
            if item.stop is Stop.UNTRACEABLE:
                break
            if item.trial.passed:
                return item.trial
        return self._spare

    def _find_substitutes(self, good: list[Trial]) -> dict[int, Trial]:
        """By place. A batch that `skip` would empty gets one, as padding."""
        wanted = [
            i
            for i, t in enumerate(self._places)
            if not t.passed and t.tried.rejections[0].action == "replace"
        ]
        self.report.padding = not good and not wanted
        donors = good or [donor for donor in [self._find_donor()] if donor is not None]
        chosen = zip(wanted or [0] * self.report.padding, itertools.cycle(donors[::-1]))
        return {
            place: Trial(
                Try(1, donor.tried.id, donor.tried.name, files=donor.tried.files),
                leaves.copy_values(donor.sample),
            )
            for place, donor in chosen
        }

    def _try_to_collate(self, size: int) -> list[Any]:
        """Gives nothing if it had to drop items, and there are more to take their places."""
        enabled, over = self.options.checker.enabled, self._items.are_over
        least = 1 if over and not self.collation.drop_last else size
        if enabled and len(self._places) >= least:
            self._reject_misfits(self.misfits.find([t for t in self._places if t.passed], []))
        while len(self._places) >= least and not self._must_report():
            good = [trial for trial in self._places if trial.passed]
            substitutes = self._find_substitutes(good)
            if not good and not substitutes:
                stop_for(
                    self._places[-1].tried.rejections[0],
                    ". No good item is there to take its place",
                )
                break
            trials = [
                substitutes.get(i, t)
                for i, t in enumerate(self._places)
                if t.passed or i in substitutes
            ]
            if good:
                self._keep_spare(good[-1].sample, good[-1].tried.id)
            try:
                batch = self.collation.apply(leaves.copy_containers([t.sample for t in trials]))
            except Exception as error:
                may_blame = enabled and good and not is_no_fault_of_a_sample(error)
                if not (misfits := self.misfits.uncollatable(good) if may_blame else []):
                    self._places = []
                    raise
                self._spare = None
                self._reject_misfits(misfits)
                continue
            self._report(trials, substitutes)
            return [batch]
        if over or len(self._places) >= size:
            self._drop(*(trial for trial in self._places if not trial.passed))
            self._places = []
        return []

    def _report(self, delivered: list[Trial], substitutes: dict[int, Trial]) -> None:
        report, items = self.report, self._items
        slots = [[tried] for tried in (*items.placeless, *self._dropped) if tried.rejections]
        for tried in (*items.placeless, *self._dropped):
            report.reads = add_reads(report.reads, tried.reads)
            for rejection in tried.rejections:
                rejection.action = "skip" if rejection.action == "replace" else rejection.action
        report.lost_shards, report.lost_records = items.losses.shards, items.losses.records
        self._dropped, items.placeless, items.losses.shards, items.losses.records = [], [], 0, 0
        for place, trial in enumerate(self._places if delivered else ()):
            slots.append(
                [trial.tried, substitutes[place].tried] if place in substitutes else [trial.tried]
            )
            report.reads = (
                report.reads if trial.passed else add_reads(report.reads, trial.tried.reads)
            )
        slots.sort(key=lambda tries: tries[0].id)
        report.slots = len(slots)
        report.eventful = {
            i: tries for i, tries in enumerate(slots) if tries[0].findings or tries[0].rejections
        }
        if delivered:
            self._places, samples = [], [trial.sample for trial in delivered]
            replaced = {place for place, trial in enumerate(delivered) if trial.tried.attempt}
            self._note_delivery([trial.tried.id for trial in delivered], replaced)
            self.deliver(dict(enumerate(delivered)), scan_of(samples), samples[0])
