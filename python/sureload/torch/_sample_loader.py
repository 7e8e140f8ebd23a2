"""Calls the dataset under watch, and doubts the storage before it has a sample judged."""

import collections
import ctypes
import dataclasses
import os
import re
from collections.abc import Callable, Set
from typing import Any, Protocol

from sureload import _findings, _native
from sureload._errors import is_no_fault_of_a_sample
from sureload._findings import Finding, Try, add_reads
from sureload.torch import _decoders, _generators, _leaves, _watch
from sureload.torch._activity import Entry
from sureload.torch._blame import blame, ending_of
from sureload.torch._checks import Ruling
from sureload.torch._options import Options
from sureload.torch._traced_call import TracedCall
from sureload.torch._trial import ASKED_FOR, Failure, Trial

_MOST_FALSE_ALARMS = 3

Get = Callable[[Any], Any]


class Votes(Protocol):
    def by_design(self, non_finite: list[str], may_vote: bool) -> Set[str]:
        """Which of a sample's fields that are not finite may be so."""


@dataclasses.dataclass
class Loading:
    """Some calls of the dataset in a row. The native loop reads and fills it."""

    scan: _native.Scan | None
    first_slot: int = 0
    last: bool = False
    """No second try will follow."""
    earlier: _native.Watch | None = None
    watcher: _native.Watcher | None = None
    activity: int = 0
    samples: list[Any] = dataclasses.field(default_factory=list)
    traces: dict[int, Any] = dataclasses.field(default_factory=dict)
    notes: list[Try] = dataclasses.field(default_factory=list)
    trials: dict[int, Trial] = dataclasses.field(default_factory=dict)
    """For the calls that used files or raised."""
    ended: bool = False
    """A stream had no more."""

    def trial(self, index: int) -> Trial:
        if index not in self.trials:
            self.trials[index] = Trial(Try(), self.samples[index])
        return self.trials[index]


class SampleLoader:
    """`entry` is this worker's place in the ActivityTable, or None in the main process."""

    def __init__(self, options: Options, entry: Entry | None) -> None:
        self._options = options
        self._entry = entry
        self._address = 0 if entry is None else ctypes.addressof(entry)
        files = options.files
        self.watcher = files.watcher(self._address, entry is not None) if files else None
        self._often_absent: set[str] = set()
        self._false_alarms = files.false_alarms if files else collections.Counter()
        self.attempt = 0
        self.unseen = 0
        """Calls whose reads could not be watched, since this was last reset."""

    def announce(self, step: int, attempt: int, samples: int = 1) -> None:
        self.attempt = attempt
        if (entry := self._entry) is not None:
            entry.step, entry.attempt, entry.samples = step, attempt, samples

    def load(self, get: Get, items: list[Any], loading: Loading, streams: bool = False) -> Loading:
        """Calls `get` for each item, with no checks. A stream stops at its first exception."""
        loading.watcher, loading.activity = self.watcher, self._address
        outer, _findings.current.notes = _findings.current.notes, loading.notes
        try:
            if self.watcher is None:
                _call_each(get, items, loading, streams)
            else:
                complete = _watch.install()
                with _decoders.wrapped as imported:
                    _call_each(get, items, loading, streams)
                if not complete or imported != _decoders.imported():
                    self.unseen += len(loading.samples)
        finally:
            _findings.current.notes = outer
        for index, trace in loading.traces.items():
            self._absorb(loading.trial(index), *trace)
        return loading

    def _absorb(self, trial: Trial, watch: Any, outcome: Any, notes: tuple[Try, ...]) -> None:
        tried = trial.tried
        if watch is not None:
            tried.files, absent, tried.findings, trial.verdicts, tried.reads, outsider = outcome
            trial.watch, trial.absent = watch, dict(absent)
            if outsider and self._options.files and self._options.files.manifest:
                self._options.files.manifest._warn_of_outsider(outsider)
        for note in notes:
            if isinstance(note, _decoders.RawRead):
                trial.raw_types[note.path] = note.dtype
            tried.name = note.name or tried.name
            tried.files += note.files
            tried.findings += note.findings
            tried.reads = add_reads(tried.reads, note.reads)

    def accept(self, trial: Trial) -> None:
        """For a sample that is delivered."""
        if trial.watch is not None:
            trial.watch.remember()
            self._often_absent.update(map(ending_of, trial.absent))
            trial.watch = None

    def doubt(self, trial: Trial, symptom: Finding) -> list[Finding]:
        """Reads the sample's files past the cache, once. Gives those whose bytes changed."""
        if trial.watch is None or trial.doubted:
            return []
        trial.doubted = True
        return trial.watch.doubt(symptom)

    def stood_in_for(self, trial: Trial) -> str | None:
        """An absent file in whose place the sample may have read another of its kind."""
        for name in trial.lacking(ASKED_FOR):
            ending, own = ending_of(name), os.path.basename(name)
            others = (file for file in trial.tried.files if os.path.basename(file) != own)
            if self._false_alarms[ending] < _MOST_FALSE_ALARMS and ending in map(ending_of, others):
                return name
        return None

    def _object_to_swap(self, trial: Trial, get: Get, item: Any, slot: int) -> None:
        """Many datasets, such as timm's, catch an error and quietly give the next sample."""
        if trial.loading_fault() or (name := self.stood_in_for(trial)) is None:
            return
        traced = TracedCall(get, name)
        with _generators.untouched():
            self.load(traced, [item], Loading(None, slot))
        # A cache that is looked up by one index, and its source by another, differ in their names.
        alike = _unnumbered(name) in map(_unnumbered, trial.tried.files)
        if traced.started_over or (traced.reindexed and alike):
            message = "does not exist, and the dataset gave another sample in its place"
            trial.verdicts.append(Finding("missing", message, path=name, reads=2))
        else:
            self._false_alarms[ending_of(name)] += 1

    def _rule_on(self, trial: Trial, votes: Votes, may_vote: bool) -> tuple[Any, list[Ruling]]:
        policy = self._options.policy
        if fault := trial.loading_fault():
            others = [verdict for verdict in trial.verdicts[1:] if verdict.path != fault.path]
            return None, [(policy.judge(each, False), None) for each in (fault, *others)]
        scan = _native.Scan(_leaves.TYPES)
        scan.add(trial.sample)
        non_finite = scan.non_finite()
        return self._options.checker.apply(
            trial.sample, non_finite, votes.by_design(non_finite, may_vote), policy
        )

    def judge(self, trial: Trial, votes: Votes, again: tuple[Get, Any, int] | None) -> Trial:
        """Checks the sample, and gives the trial that counts. `again` is what it takes to load it a
        second time: the function, its item and the slot."""
        if again is not None and trial.absent:
            self._object_to_swap(trial, *again)
        sample, rulings = self._rule_on(trial, votes, may_vote=False)
        changed = self.doubt(trial, _deciding(rulings)[0]) if rulings else []
        # Only NaN that the storage stands by is worth a vote.
        if not (changed and again) and any(f.reason == "non_finite" for f, _ in rulings):
            sample, rulings = self._rule_on(trial, votes, may_vote=True)
        if not rulings:
            return trial
        symptom, symptom_leaf = _deciding(rulings)
        # Reads of our own have been through all this, and a sample that is kept needs no luck.
        settled = symptom.reads > 1 or symptom.reason == "timeout" or symptom.event != "rejected"
        if again is not None and (changed or not settled):
            first, trial = trial, self.reload(trial, *again)
            sample, rulings = self._rule_on(trial, votes, may_vote=True)
            if all(finding.event != "rejected" for finding, _ in rulings):
                self._explain_second_try(first, (symptom, symptom_leaf), changed, trial)
            if rulings:
                self.doubt(trial, rulings[0][0])
        for finding, leaf in rulings:
            self._record(trial, finding, leaf)
        trial.sample = sample
        vars(trial).pop("forms", None)
        return trial

    def reload(self, first: Trial, get: Get, item: Any, slot: int) -> Trial:
        """The second try, on the bytes that were read past the cache."""
        traced = TracedCall(get)
        scan = _native.Scan(_leaves.TYPES)
        loading = Loading(scan, slot, last=True, earlier=first.watch)
        trial = self.load(traced if first.failure and first.watch else get, [item], loading).trial(
            0
        )
        tried = trial.tried
        tried.attempt, tried.id = first.tried.attempt, first.tried.id
        tried.name = tried.name or first.tried.name
        tried.findings += _others(first.tried.findings, tried.findings)
        if trial.failure is not None:
            trial.failure.files = traced.files
        return trial

    def _explain_second_try(
        self, first: Trial, ruling: Ruling, changed: list[Finding], second: Trial
    ) -> None:
        """Says why a sample passed the second time. Only on evidence is the storage blamed."""
        findings = second.tried.findings
        failed_reads = [v for v in first.verdicts if v.reason in ("unreadable", "missing")]
        failed_reads += [
            Finding("missing", "does not exist", path=name)
            for name in first.absent
            if name in second.tried.files
        ]
        recovered = changed + [
            dataclasses.replace(fault, event="recovered", action="", reads=max(fault.reads, 2))
            for fault in failed_reads
        ]
        for finding in recovered:
            findings += _others([finding], findings)
        symptom, leaf = ruling
        let_through = any(f.event == "kept" and f.reason == symptom.reason for f in findings)
        if not recovered and not let_through:
            named = blame(first, symptom, leaf, self._often_absent)
            findings.append(dataclasses.replace(named, event="retried", action=""))

    def reject(self, trial: Trial, fault: Finding, leaf: Any = None) -> None:
        """For a sample that passed by itself, but cannot be delivered after all."""
        self.doubt(trial, fault)
        self._record(trial, self._options.policy.judge(fault, False), leaf)

    def _record(self, trial: Trial, ruling: Finding, leaf: Any) -> None:
        tried = trial.tried
        named = blame(trial, ruling, leaf, self._often_absent)
        if ruling.event != "rejected":
            # What was done follows from the symptom, so that is the reason to give.
            same = named.reason == ruling.reason
            tried.findings.append(named if same else dataclasses.replace(ruling, files=tried.files))
        else:
            # The policy is about the cause, now that it is known.
            action = ruling.action if ruling.action == "fail" else ""
            tried.rejections.append(
                self._options.policy.judge(dataclasses.replace(named, action=action), False)
            )
        if tried.rejections:
            # Nothing was repaired or kept if nothing is delivered, nor recovered from a symptom.
            blamed = {rejection.path for rejection in tried.rejections}
            tried.findings = [
                finding
                for finding in tried.findings
                if finding.event == "recovered"
                and finding.path not in blamed
                and finding.reason in ("unreadable", "timeout", "checksum", "missing")
            ]


def _call_each(get: Get, items: list[Any], loading: Loading, streams: bool) -> None:
    while len(loading.samples) < len(items):
        try:
            _native.fetch(get, items, loading)
        except BaseException as error:
            if streams and isinstance(error, StopIteration):
                loading.ended = True
                return
            if is_no_fault_of_a_sample(error):
                raise
            loading.trial(len(loading.samples) - 1).failure = Failure.of(error)
            if streams:
                return


def _unnumbered(path: str) -> str:
    return re.sub(r"\d+", "", path)


def _deciding(rulings: list[Ruling]) -> Ruling:
    return next((ruling for ruling in rulings if ruling[0].event == "rejected"), rulings[0])


def _others(findings: list[Finding], known: list[Finding]) -> list[Finding]:
    """The recoveries of files that `known` has none of."""
    paths = {finding.path for finding in known if finding.event == "recovered"}
    return [f for f in findings if f.event == "recovered" and f.path not in paths]
