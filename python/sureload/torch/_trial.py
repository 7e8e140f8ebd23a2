"""Tries one sample: loads it under protection, checks it, and puts its faults to the policy."""

import contextlib
import dataclasses
import errno
import functools
import pickle
import traceback
from collections.abc import Callable
from typing import Any

from torch._utils import ExceptionWrapper

from sureload import _findings, _native
from sureload._errors import BadSample, Error
from sureload._findings import Finding, Try
from sureload._manifest import Manifest
from sureload.torch import _generators, _hooks, _outage
from sureload.torch._checks import Checker, Inspection
from sureload.torch._file_watch import FileWatch
from sureload.torch._learning import Lessons
from sureload.torch._leaves import field_name, flatten, is_image

_KEEPABLE_FILES = ("checksum", "suspect", "truncated", "corrupt", "empty")


@functools.lru_cache(maxsize=16)
def parse_policy(text: str) -> _native.Policy:
    return _native.Policy.from_json(text)


@dataclasses.dataclass(frozen=True)
class Options:
    """The guard's own arguments, as workers need them."""

    checker: Checker
    policy: str
    """As JSON."""
    manifest: Manifest | None
    checked_reads: bool
    seeded: bool

    def decide(
        self, fault: Finding, keep: bool = False, drop_rows: bool = False, fill: bool = False
    ) -> tuple[str, float]:
        return parse_policy(self.policy).decide(fault.field, fault.reason, keep, drop_rows, fill)

    def reject(self, tried: Try, fault: Finding) -> None:
        fault.action = fault.action if fault.action == "fail" else self.decide(fault)[0]
        tried.rejections.insert(0 if fault.action == "fail" else len(tried.rejections), fault)


@dataclasses.dataclass
class Trial:
    tried: Try
    sample: Any = None
    inspection: Inspection = dataclasses.field(default_factory=Inspection)
    error: Any = None
    """What the dataset raised, in torch's ExceptionWrapper."""
    watch: FileWatch | None = None

    @property
    def passed(self) -> bool:
        return not self.tried.rejections


def raise_if_all_failed(trials: list[Trial], at_least: int) -> None:
    """What every sample raises is a bug, and its own traceback says most about it."""
    if trials and len(trials) >= at_least and all(trial.error for trial in trials):
        trials[0].error.reraise()


def _wrap_current_error(sample: str) -> Any:
    """The exception in a form that can cross to the main process."""
    wrap: Any = ExceptionWrapper
    wrapped = wrap(where=f"for the sample {sample}, as for all that were tried")
    try:
        pickle.dumps(wrapped.exc_type)
    except (pickle.PicklingError, AttributeError):
        # The queue would drop the whole result. The traceback still names the real type.
        wrapped.exc_type = RuntimeError
    return wrapped


def _is_no_fault_of_the_sample(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC)
    if isinstance(error, RuntimeError) and "can't allocate memory" in str(error):
        return True
    ours = isinstance(error, Error) and not isinstance(error, BadSample)
    return ours or isinstance(error, MemoryError | ImportError)


class Trier:
    """`on_open` hears of each file before it is read."""

    def __init__(
        self, options: Options, lessons: Lessons | None, on_open: Callable[[str], None]
    ) -> None:
        self._options = options
        self._lessons = lessons
        self._on_open = on_open

    def run(self, fetch: Callable[[], Any], tried: Try, key: int) -> Trial:
        """`key` seeds the generators, if the loader has a seed."""
        first = trial = self._once(fetch, tried, key, doubted=False)
        assert first.watch is not None
        faults = first.inspection.faults
        # A fault that our own reads raised has been through all this already.
        if faults and not (faults[0].reads > 1 and not first.watch.verdicts):
            changed = first.watch.refresh(faults[0])
            if faults[0].reason != "timeout":
                trial = self._once(
                    fetch, Try(tried.attempt, tried.id, tried.name), key, doubted=True
                )
                trial.tried.findings[:0] = self._recoveries(first, trial, changed)
        trial.watch = first.watch
        if trial.inspection.faults:
            _outage.raise_if_storage_is_gone(tried.files)
        else:
            _outage.remember(tried.files)
        if trial.inspection.faults:
            self.judge(trial)
        return trial

    def peek(self, fetch: Callable[[], Any]) -> Trial | None:
        """Loads with no checks and no second try. Gives None if that fails."""
        trial = self.load(fetch, Try(), 0, doubted=False)
        return None if trial.inspection.faults else trial

    def adopt(self, sample: Any, tried: Try) -> Trial:
        """Inspects a sample that has been loaded already."""
        return Trial(tried, sample, self._options.checker.inspect(sample, self._lessons))

    def reject_late(self, trial: Trial, fault: Finding) -> None:
        """For a sample that passed by itself, but does not fit its batch."""
        trial.inspection.faults = trial.inspection.unbatchable = [fault]
        if trial.watch is not None:
            trial.watch.refresh(fault)
        self.judge(trial)

    @staticmethod
    def _recoveries(first: Trial, second: Trial, changed: list[Any]) -> list[Finding]:
        recovered = {f.path: f for f in first.tried.findings if f.event == "recovered"}
        if not second.inspection.faults:
            symptom = first.inspection.faults[0]
            for file in changed:
                recovered.setdefault(file.path, file.locate(symptom, "recovered"))
            if not changed and not any(f.event == "kept" for f in second.tried.findings):
                recovered[""] = dataclasses.replace(symptom, event="recovered", action="", reads=2)
        return list(recovered.values())

    def _once(self, fetch: Callable[[], Any], tried: Try, key: int, doubted: bool) -> Trial:
        trial = self.load(fetch, tried, key, doubted)
        if not trial.inspection.faults:
            trial.inspection = self._options.checker.inspect(trial.sample, self._lessons)
        return trial

    def load(self, fetch: Callable[[], Any], tried: Try, key: int, doubted: bool) -> Trial:
        """Loads with no checks. A file's fault is kept only once the storage is `doubted`."""

        def keeps(reason: str) -> bool:
            keepable = doubted and reason in _KEEPABLE_FILES
            return keepable and self._options.decide(Finding(reason, ""), keep=True)[0] == "keep"

        watch = FileWatch(tried, self._options.manifest, keeps, self._on_open)
        trial = Trial(tried, watch=watch)
        if self._options.seeded:
            _generators.seed_all(key)
        outer, _findings.current.tried = _findings.current.tried, tried
        try:
            with (
                _hooks.watching(watch) if self._options.checked_reads else contextlib.nullcontext()
            ):
                trial.sample = fetch()
                # Pillow decodes late, which must not be in the collate function.
                for leaf in flatten(trial.sample).values():
                    if is_image(leaf):
                        leaf.load()
        except Exception as error:
            if _is_no_fault_of_the_sample(error):
                raise
            trial.error = _wrap_current_error(tried.name)
            if isinstance(error, BadSample):
                fault = dataclasses.replace(error._finding)
            else:
                fault = Finding("exception", f"{type(error).__name__}: {error}")
            fault.traceback = traceback.format_exc()
            trial.inspection.faults = [fault]
        finally:
            _findings.current.tried = outer
        if watch.verdicts:
            stack = trial.inspection.faults[0].traceback if trial.error else ""
            trial.inspection.faults = [dataclasses.replace(watch.verdicts[0], traceback=stack)]
        elif trial.error is None and trial.sample is None:
            trial.inspection.faults = [Finding("exception", "the dataset returned None")]
        return trial

    def _remedy(self, trial: Trial, fault: Finding, keep: bool, repair: bool) -> tuple[str, Any]:
        """The first action that can be done and, if that is a repair, the mended sample."""
        possible = {"drop_rows": repair, "fill": repair}
        while True:
            action, value = self._options.decide(fault, keep, **possible)
            if action not in possible:
                return action, None
            mended = self._options.checker.repair(trial.sample, fault, action, value)
            if mended is not None:
                return action, mended
            possible[action] = False

    def judge(self, trial: Trial) -> None:
        """Keeps, repairs or rejects, and checks again after each repair."""
        options, tried = self._options, trial.tried
        kept: set[tuple[str, str]] = set()
        repaired: set[tuple[str, str]] = set()
        pending = list(trial.inspection.faults)
        while pending:
            fault = pending.pop(0)
            kind = fault.field, fault.reason
            loaded = bool(trial.inspection.forms)
            batchable = loaded and not any(fault is f for f in trial.inspection.unbatchable)
            if kind in kept and batchable:
                continue
            action, mended = self._remedy(trial, fault, batchable, loaded and kind not in repaired)
            shapes = {field_name(keys): form[1] for keys, form in trial.inspection.forms.items()}
            named = trial.watch.blame(fault, shapes.get(fault.field)) if trial.watch else fault
            if mended is not None:
                repaired.add(kind)
                tried.findings.append(dataclasses.replace(named, event="repaired", action=action))
                trial.sample = mended
                trial.inspection = options.checker.inspect(mended, self._lessons)
                pending = list(trial.inspection.faults)
            elif action == "keep":
                kept.add(kind)
                tried.findings.append(dataclasses.replace(named, event="kept", action=action))
            elif trial.passed or action == "fail":
                options.reject(
                    tried,
                    dataclasses.replace(named, action="fail" if action == "fail" else named.action),
                )
        if not trial.passed:
            tried.findings = [f for f in tried.findings if f.event == "recovered"]
