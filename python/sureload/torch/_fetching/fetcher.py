"""What the fetchers of map-style datasets and of streams share."""

import contextlib
import dataclasses
import functools
import json
import weakref
from typing import Any

from sureload import _native
from sureload._errors import SpecError, note_place
from sureload._findings import Finding, Try, add_reads
from sureload._stock_torch import generators
from sureload.torch._fetching.activity import Activity
from sureload.torch._fetching.collate_watch import CollateWatch, twice_if_unsure
from sureload.torch._fetching.messages import StepReport, StepRequest, name_of
from sureload.torch._fetching.options import FetchOptions
from sureload.torch._fetching.sample_loader import Loading, SampleLoader
from sureload.torch._judging import leaves
from sureload.torch._judging.collation import Collation
from sureload.torch._judging.misfits import Misfit, MisfitFinder
from sureload.torch._judging.trial import OPENED, Trial
from sureload.torch._judging.undo import Undoing
from sureload.torch._judging.usual_forms import UsualForms, VoterForms


class BaseFetcher:
    """Makes the steps of one pass in one process. Each is a list of the batch, if there is one, and
    then its StepReport."""

    _can_replay = False

    def __init__(
        self, options: FetchOptions, collation: Collation, activity: Activity | None
    ) -> None:
        self.options = options
        self.loader = SampleLoader(options, activity)
        self._collate_watch: CollateWatch | None = None
        if collation.is_the_users:
            if self.loader.watcher is not None:
                self._collate_watch = CollateWatch(collation.function, self.loader.watcher)
            undoing = Undoing(self._collate_watch or collation.function)
            function = functools.partial(twice_if_unsure, undoing)
            collation = dataclasses.replace(collation, function=function)
        self.collation = collation
        if activity is not None and options.files is not None:
            # A worker may have maps of its own.
            options.files.verify_maps()
        self.report = StepReport(0)
        self._activity = activity
        manifest = options.files and options.files.manifest
        self._is_bare = not (activity or options.seeded or manifest or self._collate_watch)
        self._usual_forms: UsualForms | None = None
        self._unmatched = set(options.checker.fields)
        # So that a fetcher, and the iterator of a stream with it, goes as soon as its pass does.
        own = weakref.proxy(self)
        self.misfits = MisfitFinder(collation, lambda: own.usual_forms())

    def fetch(self, request: StepRequest) -> list[Any]:
        self.report = StepReport(request.step)
        self._usual_forms = self._usual_forms or request.usual_forms
        files, report = self.options.files, self.report
        try:
            batch = self._step(request) if self._is_bare else self._step_within_guards(request)
        except Exception as error:
            read = (name for loading in self.loader.loadings for name in loading.files())
            note_place(error, self._describe_step(request), read)
            raise
        finally:
            self.loader.loadings.clear()
        if files and files.manifest:
            report.warning = files.watcher().take_warning()
            report.outsider, self.loader.outsider = self.loader.outsider, ""
        if self.loader.unseen:
            report.reads = add_reads(report.reads, (0, 0, self.loader.unseen, 0))
            self.loader.unseen = 0
        return [*batch, report]

    def _step_within_guards(self, request: StepRequest) -> list[Any]:
        files = self.options.files
        with contextlib.ExitStack() as stack:
            if self._activity is not None:
                stack.enter_context(self._activity.at_work())
            elif self.options.seeded:
                stack.enter_context(generators.untouched())
            if files and files.manifest:
                stack.enter_context(files.guarding_maps())
            if self._collate_watch:
                stack.enter_context(self._collate_watch.step(self.report))
            batch = self._step(request)
            if batch and self.options.seeded and self._can_replay:
                self.report.fingerprint = _native.fingerprint(leaves.TYPES, batch[0])
            return batch

    def _step(self, request: StepRequest) -> list[Any]:
        """The batch in a list, or an empty one."""
        raise NotImplementedError

    def _describe_step(self, request: StepRequest) -> str:
        return f"the batch of the samples {', '.join(map(name_of, request.keys))}"

    def _hold_vote(self) -> UsualForms:
        raise NotImplementedError

    def usual_forms(self) -> UsualForms:
        if self._usual_forms is None:
            self._usual_forms = self.report.usual_forms = self._hold_vote()
        return self._usual_forms

    def voter_forms(self, trial: Trial) -> VoterForms:
        return VoterForms(
            trial.forms,
            frozenset(self.options.checker.names_in(trial.sample) if self._unmatched else ()),
            bool(trial.lacking(OPENED)),
        )

    def match_rules(self, samples: list[Any]) -> None:
        """Raises if a rule names a field that neither these samples nor the voters have."""
        for sample in samples if self._unmatched else ():
            if self._unmatched and sample is not None:
                self._unmatched -= self.options.checker.names_in(sample)
        if self._unmatched and any(sample is not None for sample in samples):
            matched = self.options.checker.fields - self._unmatched
            self.options.checker.require_fields(self.usual_forms().names | matched)
            self._unmatched.clear()

    def is_plainly_good(self, loading: Loading, scan: _native.Scan) -> bool:
        """Whether the scan of a whole batch leaves no doubt."""
        checker = self.options.checker
        if (
            scan.lacks_sample
            or checker.looks_at_each
            or (checker.all_must_fit and checker.may_not_fit(scan))
        ):
            return False
        for trial in loading.trials.values():
            if trial.failure or trial.seen.verdicts or trial.tried.findings:
                return False
            if trial.seen.absent and (trial.lacking(OPENED) or self.loader.stood_in_for(trial)):
                return False
        if checker.enabled and self.collation.stacked and (scan.holds_none or not scan.uniform):
            return False
        non_finite = scan.non_finite()
        return not (non_finite and checker.unexcused(non_finite))

    def deliver_plainly(self, loading: Loading, scan: _native.Scan, first_sample: Any) -> None:
        """Reports on a batch whose samples are all as they were loaded."""
        report = self.report
        for place, (watch, files, reads) in loading.plain.items():
            watch.remember()
            report.reads = add_reads(report.reads, reads)
            if files:
                report.files[place] = files
        self.deliver(loading.trials, scan, first_sample)

    def deliver(self, trials: dict[int, Trial], scan: _native.Scan, first_sample: Any) -> None:
        """Reports on a batch. `trials` go by their place in it, and may leave out plain ones."""
        report = self.report
        report.measures, report.uninspected = scan.measures(), scan.uninspected()
        for place, trial in trials.items():
            tried = trial.tried
            self.loader.accept(trial)
            report.reads = add_reads(report.reads, tried.reads)
            if tried.files:
                report.files[place] = tried.files
            if tried.name:
                report.names[place] = tried.name
        self.misfits.note_batch(scan.form, first_sample)

    def reject_misfit(self, misfit: Misfit) -> None:
        # A file is not at fault for having one of the sizes that the dataset is made of.
        leaf = None if self.misfits.is_common(misfit) else misfit.leaf
        self.loader.reject(misfit.trial, misfit.fault, leaf)
        trial = misfit.trial
        # Damage to a file would have become the reason.
        rejection = trial.tried.rejections[-1]
        if rejection.reason != "shape" or trial.lacking(OPENED):
            return
        if not self.options.has_rule_for(rejection) and (rows := self.misfits.varying_rows(misfit)):
            rule = {"field": rejection.field, "reason": "shape", "action": "replace"}
            raise SpecError(
                f"the number of rows in {rows} varies, so the default collate function cannot "
                f"batch the samples: in {trial.tried.name}, {rejection.field} {rejection.message}. "
                "If such samples are valid, pass collate_fn=list, or a function that batches them. "
                f"To do without them, pass policy={json.dumps({'rules': [rule]})}"
            )

    def note_recoveries(self, tried: Try, findings: list[Finding]) -> None:
        """For a sample that was loaded for no slot."""
        if recovered := [finding for finding in findings if finding.event == "recovered"]:
            self.report.notes.append(Try(0, tried.id, tried.name, recovered))


def scan_of(samples: list[Any]) -> _native.Scan:
    scan = _native.Scan(leaves.TYPES)
    for sample in samples:
        scan.add(sample)
    return scan
