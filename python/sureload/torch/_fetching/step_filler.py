"""Takes a step of a map-style dataset sample by sample, once the batch as a whole is in doubt. The
native SlotFiller says which samples to try."""

import dataclasses
import functools
from typing import Any

from sureload import _native
from sureload._errors import is_no_fault_of_a_sample
from sureload._findings import Finding, add_reads
from sureload.torch._fetching.fetcher import scan_of
from sureload.torch._fetching.keyed_fetcher import KeyedFetcher
from sureload.torch._fetching.messages import Candidate, PassInfo
from sureload.torch._fetching.sample_loader import Loading
from sureload.torch._judging.misfits import Misfit
from sureload.torch._judging.trial import Trial

_MOST_COLLATIONS = 10


def _from_the_batch(
    info: PassInfo, keys: list[Any], donors: list[int], position: int, last_attempt: int
) -> Any:
    """The next candidate, and its key. All slots are shuffled, bad ones too, so that a replay draws
    the same although it knows of some faults earlier."""
    draw = functools.partial(_native.random_key, info.seed, info.epoch, position)
    for attempt, slot in enumerate(sorted(range(len(keys)), key=draw), 1):
        if attempt > last_attempt and slot in donors:
            return (attempt, -1 - slot), keys[slot]
    return None


class StepFiller:
    """`loading` holds the first tries, if they can be used. `refusal` is what the collate function
    has raised for them."""

    def __init__(
        self,
        fetcher: KeyedFetcher,
        keys: list[Any],
        loading: Loading | None,
        refusal: Finding | None = None,
    ) -> None:
        self._fetcher = fetcher
        self._loading = loading
        self._refusal = refusal
        self._keys = list(keys)
        self._tries: list[list[Trial]] = [[] for _ in keys]
        request, ask = fetcher.request, fetcher.ask
        drawn: dict[int, Any] = {}
        self._donors: list[int] = []
        """The slots whose samples may be substitutes, if those come from the same batch."""
        donors = self._donors

        def draw(position: int, tried: list[Candidate]) -> Candidate | None:
            if not tried:
                return 0, position // request.info.world_size
            if donors:
                answer = _from_the_batch(request.info, keys, donors, position, tried[-1][0])
            else:
                answer = ask("substitute", request.info.number, request.step, position, tried)
            if answer:
                drawn[answer[0][1]] = answer[1]
            return answer[0] if answer else None

        self._draw, self._drawn = draw, drawn
        positions = [request.position(slot) for slot in range(len(keys))]
        self._filler = _native.SlotFiller(positions, draw, request.info.world_size > 1)

    def run(self) -> list[Any]:
        for slot, key in enumerate(self._keys):
            self._filler.first(slot)
            loaded = self._loading.trial(slot) if self._loading else None
            self._tries[slot].append(self._fetcher.try_sample(slot, 0, key, loaded))
        self._reject_misfits()
        self._settle(range(len(self._keys)))
        batch = self._collate()
        self._report()
        return batch

    def _passed(self) -> dict[int, Trial]:
        return {slot: tries[-1] for slot, tries in enumerate(self._tries) if tries[-1].passed}

    def _reject_misfits(self) -> None:
        fetcher = self._fetcher
        for reloading in (True, False) if fetcher.compares_samples else ():
            passed = self._passed()
            misfits = fetcher.misfits.find(list(passed.values()), [])
            # An odd shape may have come from bad pages, and then the batch is compared anew.
            if not (reloading and [m for m in misfits if self._reload_if_changed(passed, m)]):
                for misfit in misfits:
                    fetcher.reject_misfit(misfit)
                return

    def _reload_if_changed(self, passed: dict[int, Trial], misfit: Misfit) -> bool:
        fetcher = self._fetcher
        if not fetcher.loader.doubt(misfit.trial, misfit.fault):
            return False
        slot = next(slot for slot, trial in passed.items() if trial is misfit.trial)
        second = fetcher.loader.reload(misfit.trial, *fetcher.call_for(slot, 0, self._keys[slot]))
        self._tries[slot][-1] = fetcher.try_sample(slot, 0, self._keys[slot], second)
        return True

    def _find_donors(self, slots: Any) -> None:
        """A batch that has no good sample gets just one from elsewhere, which fits any budget."""
        self._donors[:] = [slot for slot, tries in enumerate(self._tries) if tries[0].passed]
        rejections = [self._tries[slot][-1].tried.rejections for slot in slots if not self._donors]
        for own in [own for own in rejections if any(r.action == "replace" for r in own)][1:]:
            for rejection in own:
                rejection.action = "skip" if rejection.action == "replace" else rejection.action

    def _settle(self, slots: Any) -> None:
        if self._fetcher.collation.substitutes_within:
            self._find_donors(slots)
        for slot in slots:
            self._fill(slot, self._filler.settle(slot, self._tries[slot][-1].tried))
        self._fill(0, self._filler.refill())

    def _fill(self, slot: int, candidate: Candidate | None) -> None:
        fetcher = self._fetcher
        while candidate is not None:
            key = self._drawn[candidate[1]]
            trial = fetcher.try_sample(slot, candidate[0], key)
            compared, others = trial.passed and fetcher.compares_samples, self._passed().values()
            misfits = fetcher.misfits.find([trial], list(others)) if compared else []
            if misfits and not trial.seen.absent and fetcher.misfits.varies(misfits[0]):
                fetcher.note_recoveries(trial.tried, trial.tried.findings)
                candidate = self._filler.pass_over(slot)
                continue
            if misfits:
                fetcher.reject_misfit(misfits[0])
            self._tries[slot].append(trial)
            self._keys[slot] = key
            candidate = self._filler.settle(slot, trial.tried)

    def _stops_the_run(self) -> bool:
        ends = (self._filler.rejections(slot)[-1] for slot in range(len(self._keys)))
        return any(rejections and rejections[0].action != "skip" for rejections in ends)

    def _collate(self) -> list[Any]:
        fetcher = self._fetcher
        for left in reversed(range(_MOST_COLLATIONS)):
            passed = self._passed()
            trials = list(passed.values())
            if not passed or self._stops_the_run():
                break
            try:
                return [fetcher.collate(trials, [self._keys[slot] for slot in passed])]
            except Exception as error:
                may_blame = left and fetcher.compares_samples and not is_no_fault_of_a_sample(error)
                if not (misfits := fetcher.misfits.uncollatable(trials) if may_blame else []):
                    raise
            self._refusal = None
            for misfit in misfits:
                fetcher.reject_misfit(misfit)
            self._settle([slot for slot, trial in passed.items() if not trial.passed])
        return []

    def _report(self) -> None:
        report, passed = self._fetcher.report, self._passed()
        if self._refusal and len(self._keys) == sum(len(t) for t in self._tries) == len(passed):
            # Loaded again, the same samples were taken.
            message = f"collate_fn refused its batch: {self._refusal.message}"
            retried = dataclasses.replace(self._refusal, message=message, event="retried")
            self._tries[0][0].tried.findings.append(retried)
        for slot, tries in enumerate(self._tries):
            for trial, rejections in zip(tries, self._filler.rejections(slot), strict=True):
                trial.tried.rejections = rejections
                if rejections:
                    report.reads = add_reads(report.reads, trial.tried.reads)
            if len(tries) > 1 or tries[0].tried.findings or not tries[0].passed:
                report.eventful[slot] = [trial.tried for trial in tries]
        trials = list(passed.values())
        report.keys = [self._keys[slot] for slot in passed]
        report.replaced = frozenset(i for i, trial in enumerate(trials) if trial.tried.attempt)
        report.padding = self._filler.padded
        if trials:
            samples = [trial.sample for trial in trials]
            self._fetcher.deliver(dict(enumerate(trials)), scan_of(samples), samples[0])
