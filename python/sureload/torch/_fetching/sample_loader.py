"""Calls the dataset under watch, and doubts the storage before it has a sample judged."""

import collections
import ctypes
import dataclasses
import functools
import os
import re
from collections.abc import Callable
from types import FrameType
from typing import Any

from sureload import _decoders, _native, _watch
from sureload._errors import is_no_fault_of_a_sample, note_place
from sureload._findings import Finding, Reads, Try
from sureload._held_damage import HeldDamage
from sureload._stock_torch import generators
from sureload._turns import Turn
from sureload.torch._fetching.activity import Activity
from sureload.torch._fetching.messages import Seeded, name_of, sample_id
from sureload.torch._fetching.options import FetchOptions
from sureload.torch._judging import leaves
from sureload.torch._judging.blame import blame, ending_of
from sureload.torch._judging.checks import Ruling
from sureload.torch._judging.swaps import SwapTrace
from sureload.torch._judging.traced_call import TracedCall
from sureload.torch._judging.trial import ASKED_FOR, OPENED, Failure, Trial

_MOST_FALSE_ALARMS = 3
_CUT_OR_BLANK = ("truncated", "empty", "wrong_format")

Get = Callable[[Any], Any]


@dataclasses.dataclass
class Loading(_watch.Calls):
    """Some calls of the dataset in a row."""

    trials: dict[int, Trial] = dataclasses.field(default_factory=dict)
    """For the calls that raised, or whose use of files there is something to say about."""
    plain: dict[int, tuple[_native.Watch, list[str], Reads]] = dataclasses.field(
        default_factory=dict
    )
    """The watch, files and reads of the other calls that used files. A Trial would cost more."""
    ended: bool = False
    """A stream had no more."""

    def files(self) -> list[str]:
        read = {index: plain[1] for index, plain in self.plain.items()}
        read |= {index: trial.tried.files for index, trial in self.trials.items()}
        return [name for index in sorted(read) for name in read[index]]

    def trial(self, index: int) -> Trial:
        if index not in self.trials:
            trial = self.trials[index] = Trial(Try(), self.samples[index])
            if index in self.plain:
                trial.watch, trial.tried.files, trial.tried.reads = self.plain.pop(index)
        return self.trials[index]


class SampleLoader:
    """`activity` is this worker's, or None in the main process."""

    def __init__(self, options: FetchOptions, activity: Activity | None) -> None:
        self._options = options
        self._activity = activity
        self._address = 0 if activity is None else ctypes.addressof(activity)
        files = options.files
        self.watcher = files.watcher(self._address) if files else None
        self._often_absent: set[str] = set()
        self._false_alarms = files.false_alarms if files else collections.Counter()
        self._held = files.held_damage if files else HeldDamage()
        self._swap: SwapTrace | None = None
        self.loadings: list[Loading] = []
        """Those of the present step."""
        self.attempt = 0
        self.unseen = 0
        """Calls whose reads could not be watched, since this was last reset."""
        self.outsider = ""
        """The first file outside the manifest's root, since this was last reset."""

    def announce(self, step: int, attempt: int, samples: int = 1) -> None:
        self.attempt = attempt
        if (activity := self._activity) is not None:
            activity.step, activity.attempt, activity.samples = step, attempt, samples

    def load(self, get: Get, items: list[Any], loading: Loading, streams: bool = False) -> Loading:
        """Calls `get` for each item, with no checks. A stream stops at its first exception."""
        loading.watcher, loading.activity = self.watcher, self._address
        self.loadings.append(loading)
        if self.watcher is None:
            with loading:
                self._call_each(get, items, loading, streams)
            return loading
        complete = _watch.install()
        with loading, _decoders.wrapped as imported, Turn(alone=False):
            self._call_each(get, items, loading, streams)
            if loading.trials:
                self._settle_disturbances(None if streams else get, items, loading)
        if not complete or imported != _decoders.imported():
            self.unseen += len(loading.samples)
        return loading

    def _call_each(self, get: Get, items: list[Any], loading: Loading, streams: bool) -> None:
        while len(loading.samples) < len(items):
            loading.on_absence = None if streams or loading.last else self._trace_from_here
            try:
                try:
                    _native.fetch(get, items, loading)
                finally:
                    loading.on_absence = None
                    if loading.traces or self._swap:
                        self._take_traces(loading)
            except BaseException as error:
                if streams and isinstance(error, StopIteration):
                    loading.ended = True
                    return
                trial = loading.trial(index := len(loading.samples) - 1)
                if is_no_fault_of_a_sample(error):
                    key = items[index].key if type(items[index]) is Seeded else items[index]
                    name = trial.tried.name or name_of(key)
                    note_place(error, f"the sample {name}", trial.tried.files)
                    raise
                trial.failure = Failure.of(error)
                if not trial.seen.verdicts and (verdict := self._held.verdict_behind(error)):
                    trial.seen.verdicts = [verdict]
                if streams:
                    return

    def _settle_disturbances(self, get: Get | None, items: list[Any], loading: Loading) -> None:
        """Repeats alone the calls that may have met another loader's damage, or left theirs to it.
        Where that cannot be, the damage counts as theirs."""
        for index, first in [(i, t) for i, t in loading.trials.items() if t.seen.crowded]:
            if first.seen.disturbance is None:
                continue
            trial, alone = first, False
            if get is not None:
                slot = loading.first_slot + index
                again = dataclasses.replace(
                    loading, first_slot=slot, samples=[], trials={}, plain={}
                )
                with Turn(alone=True) as alone:
                    self._call_each(get, [items[index]], again, False)
                trial = loading.trials[index] = again.trial(0)
                loading.samples[index] = trial.sample
                trial.tried.findings += _others(first.tried.findings, trial.tried.findings)
            if (
                trial.seen.disturbance
                and trial.seen.crowded
                and not alone
                and not trial.seen.verdicts
            ):
                trial.seen.verdicts = [trial.seen.disturbance]

    def _take_traces(self, loading: Loading) -> None:
        if (swap := self._swap) is not None:
            swap.stop()
            # Tracing is slow, so a kind of file that may be absent is soon left alone.
            self._false_alarms[ending_of(swap.absent)] += not swap.took_another
            self._swap, loading.trial(len(loading.samples) - 1).swap = None, swap
        code = _watch.module_files() if loading.traces else frozenset()
        for index, (watch, outcome, notes) in loading.traces.items():
            eventful = notes or index in loading.trials or len(outcome or ()) > 2
            if watch is not None and not eventful and code.isdisjoint(outcome[0]):
                loading.plain[index] = watch, outcome[0], outcome[1]
            else:
                self._absorb(loading.trial(index), *loading.outcome(index), notes)
        loading.traces.clear()

    def _trace_from_here(self, absence: tuple[str, FrameType | None]) -> None:
        absent, frame = absence
        if self._swap is None and self._false_alarms[ending_of(absent)] < _MOST_FALSE_ALARMS:
            self._swap = SwapTrace(absent)
            self._swap.start(frame)

    def _absorb(
        self, trial: Trial, watch: Any, seen: _watch.Outcome, notes: tuple[Try, ...]
    ) -> None:
        tried, trial.watch, trial.seen = trial.tried, watch, seen
        tried.files, tried.findings, tried.reads = seen.files, seen.findings, seen.reads
        self.outsider = self.outsider or seen.outsider
        for verdict in seen.verdicts[:] if trial.sample is not None else ():
            if verdict.path in seen.used_aside and self._held.leave_to_its_future(verdict):
                seen.verdicts.remove(verdict)
                seen.absent.pop(verdict.path, None)
        for note in notes:
            if isinstance(note, _decoders.RawRead):
                trial.raw_types[note.path] = note.dtype
            tried.name = note.name or tried.name
            tried.files += note.files

    def may_have_cached_damage(self, keys: list[Any]) -> bool:
        suspects = self._held.samples()
        return bool(suspects) and not suspects.isdisjoint(map(sample_id, keys))

    def recall_damage(self, trial: Trial) -> None:
        if not trial.seen.verdicts and (
            held := self._held.verdict_on(trial.tried.id, trial.tried.files, trial.seen.absent)
        ):
            trial.seen.verdicts = [held]

    def note_damage(self, trial: Trial) -> None:
        """A Dataset that raised nothing for a damaged file may keep what it made of that."""
        if trial.seen.verdicts and trial.failure is None and trial.watch is not None:
            self._held.note(trial.tried.id, trial.seen.verdicts[0], trial.tried.files)

    def accept(self, trial: Trial) -> None:
        """For a sample that is delivered."""
        if trial.watch is not None:
            trial.watch.remember()
            self._often_absent.update(map(ending_of, trial.seen.absent))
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
            in_doubt = trial.swap is not None or (
                trial.seen.absent[name] == OPENED
                and self._false_alarms[ending] < _MOST_FALSE_ALARMS
            )
            if in_doubt and ending in map(ending_of, others):
                return name
        return None

    def _object_to_swap(self, trial: Trial, get: Get, item: Any, slot: int) -> None:
        if trial.loading_fault() or (name := self.stood_in_for(trial)) is None:
            return
        if (swap := trial.swap) is None:
            swap = SwapTrace(name)
            with generators.untouched():
                self.load(functools.partial(swap.repeat, get), [item], Loading(None, slot, True))
            self._false_alarms[ending_of(name)] += not swap.took_another
        # A cache that is looked up by one index, and its source by another, differ in their names.
        alike = _unnumbered(name) in map(_unnumbered, trial.tried.files)
        if swap.started_over or (swap.reindexed and alike):
            message = "does not exist, and the dataset gave another sample in its place"
            trial.seen.verdicts.append(Finding("missing", message, path=name, reads=2))

    def _rule_on(self, trial: Trial) -> tuple[Any, list[Ruling]]:
        policy = self._options.policy
        if fault := trial.loading_fault():
            others = [verdict for verdict in trial.seen.verdicts[1:] if verdict.path != fault.path]
            return None, [(policy.judge(each, False), None) for each in (fault, *others)]
        scan = _native.Scan(leaves.TYPES)
        scan.add(trial.sample)
        return self._options.checker.apply(trial.sample, scan.non_finite(), policy)

    def judge(self, trial: Trial, again: tuple[Get, Any, int] | None) -> Trial:
        """Checks the sample, and gives the trial that counts. `again` is what it takes to load it a
        second time: the function, its item and the slot."""
        if again is not None and trial.seen.absent:
            self._object_to_swap(trial, *again)
        sample, rulings = self._rule_on(trial)
        if not rulings:
            return trial
        symptom, symptom_leaf = _deciding(rulings)
        changed = self.doubt(trial, symptom)
        if again is not None and (changed or _deserves_second_try(trial, symptom)):
            first, trial = trial, self.reload(trial, *again)
            first_sample, first_rulings = sample, rulings
            sample, rulings = self._rule_on(trial)
            if all(finding.event != "rejected" for finding, _ in rulings):
                named = blame(first, symptom, symptom_leaf, self._often_absent)
                if not changed and _has_only_avoided(named.path, first, trial):
                    trial, sample, rulings = first, first_sample, first_rulings
                else:
                    _explain_second_try(first, symptom, named, changed, trial)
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
        scan = _native.Scan(leaves.TYPES)
        loading = Loading(scan, slot, last=True, earlier=first.watch)
        loading.gives_cut_files = _may_mend_its_file(first)
        self.load(traced if first.failure and first.watch else get, [item], loading)
        trial = loading.trial(0)
        tried = trial.tried
        tried.attempt, tried.id = first.tried.attempt, first.tried.id
        tried.name = tried.name or first.tried.name
        tried.findings += _others(first.tried.findings, tried.findings)
        if trial.failure is not None:
            trial.failure.files = traced.files
        return trial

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


def _may_mend_its_file(trial: Trial) -> bool:
    """A Dataset may write a cache anew when its library finds it cut, but not at our EIO."""
    refused = trial.failure is not None and trial.failure.refusal and trial.seen.verdicts
    return bool(refused) and all(verdict.reason in _CUT_OR_BLANK for verdict in trial.seen.verdicts)


def _deserves_second_try(trial: Trial, symptom: Finding) -> bool:
    # A sample that is kept needs no luck.
    if symptom.reason == "timeout" or symptom.event != "rejected":
        return False
    # Reads of our own have had their retries. But a thread that is older than the sample may have
    # been at other work.
    of_a_stranger = trial.seen.used_aside.get(symptom.path) == _watch.STRANGER
    # A pool may also have been finishing the reads of a sample that had failed.
    doubtful = of_a_stranger or trial.seen.disturbance is not None
    return symptom.reads <= 1 or doubtful or _may_mend_its_file(trial)


def _has_only_avoided(path: str, first: Trial, second: Trial) -> bool:
    """Whether the second try passed by not reading the file at fault. It may have drawn another, or
    have taken the damage from a cache."""
    used = path in second.tried.files or path in second.seen.absent
    mended = os.path.join(os.getcwd(), path) in second.seen.written
    return (
        bool(path)
        and not used
        and not mended
        and first.seen.used_aside.get(path) != _watch.STRANGER
    )


def _explain_second_try(
    first: Trial, symptom: Finding, named: Finding, changed: list[Finding], second: Trial
) -> None:
    """Says why a sample passed the second time. Only on evidence is the storage blamed."""
    findings = second.tried.findings
    failed_reads = [
        verdict
        for verdict in first.seen.verdicts
        if verdict.reason in ("unreadable", "missing")
        or os.path.join(os.getcwd(), verdict.path) in second.seen.written
    ]
    failed_reads += [
        Finding("missing", "does not exist", path=name)
        for name in first.seen.absent
        if name in second.tried.files
    ]
    recovered = changed + [
        dataclasses.replace(fault, event="recovered", action="", reads=max(fault.reads, 2))
        for fault in failed_reads
    ]
    for finding in recovered:
        findings += _others([finding], findings)
    let_through = any(f.event == "kept" and f.reason == symptom.reason for f in findings)
    if not recovered and not let_through:
        findings.append(dataclasses.replace(named, event="retried", action=""))


def _unnumbered(path: str) -> str:
    return re.sub(r"\d+", "", path)


def _deciding(rulings: list[Ruling]) -> Ruling:
    return next((ruling for ruling in rulings if ruling[0].event == "rejected"), rulings[0])


def _others(findings: list[Finding], known: list[Finding]) -> list[Finding]:
    """The recoveries of files that `known` has none of."""
    paths = {finding.path for finding in known if finding.event == "recovered"}
    return [f for f in findings if f.event == "recovered" and f.path not in paths]
