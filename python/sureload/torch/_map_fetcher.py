"""Loads the steps of a map-style dataset, in a worker or in the main process."""

import dataclasses
import functools
import operator
import os
from typing import Any

import torch

from sureload import _native
from sureload._errors import bad_sample, is_no_fault_of_a_sample
from sureload._findings import Finding, Try
from sureload.torch import _generators, _leaves
from sureload.torch._activity import VOTER, WHOLE_BATCH, Entry
from sureload.torch._casting import widen_first
from sureload.torch._census import Ballot, Census, is_split
from sureload.torch._fetcher import BaseFetcher, scan_of
from sureload.torch._messages import Asker, Ticket, name_of, sample_id
from sureload.torch._options import Collation, Options
from sureload.torch._sample_loader import Loading
from sureload.torch._step_filler import StepFiller
from sureload.torch._trial import Failure, Trial

DEATHS_TO_BLAME = 2
_MOST_READY_MADE = 5


def _has_own_getitems(dataset: Any) -> bool:
    # Subset has one that only loops, and would hide which sample reads which file.
    while type(dataset) is torch.utils.data.Subset:
        dataset = dataset.dataset
    return bool(getattr(dataset, "__getitems__", None))


def _has_getitem(dataset: Any) -> bool:
    while type(dataset) is torch.utils.data.Subset:
        dataset = dataset.dataset
    return getattr(type(dataset), "__getitem__", None) not in (
        None,
        torch.utils.data.Dataset.__getitem__,
    )


class MapFetcher(BaseFetcher):
    def __init__(
        self,
        dataset: Any,
        options: Options,
        collation: Collation,
        entry: Entry | None,
        asker: Asker,
    ) -> None:
        super().__init__(options, collation, entry)
        self.asker = asker
        self._dataset = dataset
        self._has_getitems = collation.batched and _has_own_getitems(dataset)
        self._by_getitems = self._has_getitems and not (options.seeded and _has_getitem(dataset))
        # Whether `__getitems__` gives a whole batch, and not a list of samples.
        self._ready_made = False
        self._any_loaded = False
        self.ticket: Ticket

    def _get(self, key: Any) -> Any:
        if not self._by_getitems:
            return self._dataset[key]
        made = self._dataset.__getitems__([key])
        self._ready_made = self._ready_made or not (isinstance(made, list) and len(made) == 1)
        return made if self._ready_made else made[0]

    def _get_seeded(self, item: tuple[Any, int]) -> Any:
        _generators.seed_all(item[1])
        return self._get(item[0])

    def call_for(self, slot: int, attempt: int, key: Any) -> tuple[Any, Any, int]:
        """The function that loads a sample, its argument, and the slot."""
        if not self.options.seeded:
            return self._get, key, slot
        info = self.ticket.info
        seed = _native.random_key(info.seed, info.epoch, self.ticket.position(slot), attempt)
        return self._get_seeded, (key, seed), slot

    def _step(self, ticket: Ticket) -> list[Any]:
        self.ticket = ticket
        keys = ticket.keys if type(ticket.keys) is list else list(ticket.keys)
        self.report.slots = len(keys)
        self.loader.announce(ticket.step, 0)
        scan = _native.Scan(_leaves.TYPES)
        if ticket.strikes or self.loader.may_have_cached_damage(keys):
            return StepFiller(self, keys, None).run()
        if self._by_getitems and not self.options.seeded:
            loading, given = self._load_together(ticket.keys, scan)
        else:
            loading = self._load_each(keys, scan)
            given = loading.samples
        self.match_rules(loading.samples)
        if self._ready_made and self.options.seeded:
            return StepFiller(self, keys, loading).run()
        whole = loading.first_slot == WHOLE_BATCH
        if not self.is_plainly_good(loading, scan) and not (
            whole and self._passes_whole(loading, scan)
        ):
            return StepFiller(self, keys, None if whole else loading).run()
        first = loading.samples[0] if loading.samples else None
        if whole and self.collation.stacked and not self._ready_made and not scan.uniform:
            given = widen_first(given)
        try:
            batch = self.collation.function(given if self.collation.batched else given[0])
        except Exception as error:
            if is_no_fault_of_a_sample(error) or not keys:
                raise
            # A function of the user's may have taken the samples apart.
            intact = self.collation.stacked and not whole
            refusal = Failure.of(error).fault
        else:
            self._any_loaded = True
            self.deliver_plainly(loading, scan, first)
            return [batch]
        return StepFiller(self, keys, loading if intact else None, refusal).run()

    def _load_each(self, keys: list[Any], scan: _native.Scan) -> Loading:
        if not self.options.seeded:
            get = functools.partial(operator.getitem, self._dataset)
            return self.loader.load(get, keys, Loading(scan))
        items = [self.call_for(slot, 0, key)[1] for slot, key in enumerate(keys)]
        return self.loader.load(self._get_seeded, items, Loading(scan))

    def _load_together(self, keys: Any, scan: _native.Scan) -> tuple[Loading, Any]:
        """Gives the samples, with all files under the first, and what `__getitems__` returned."""

        def get(keys: Any) -> Any:
            made = self._dataset.__getitems__(keys)
            self._ready_made = not (isinstance(made, list) and len(made) == len(keys))
            for sample in [made] if self._ready_made else made:
                scan.add(sample)
            return made

        self.loader.announce(self.ticket.step, 0, len(keys))
        loading = self.loader.load(get, [keys], Loading(None, WHOLE_BATCH))
        self.loader.announce(self.ticket.step, 0)
        made = loading.samples[0]
        if made is not None and not self._ready_made:
            loading.samples = list(made)
        return loading, made

    def _passes_whole(self, loading: Loading, scan: _native.Scan) -> bool:
        """Checks samples that came in one call. After a fault, each is loaded again by itself."""
        whole = loading.trials.get(0)
        if scan.lacks_sample or (whole and (whole.failure or whole.verdicts)):
            return False
        non_finite, checker = scan.non_finite(), self.options.checker
        policy = self.options.policy
        if any(checker.apply(sample, non_finite, policy)[1] for sample in loading.samples):
            return False
        trials = [Trial(Try(), sample) for sample in loading.samples]
        trials[0].absent = whole.absent if whole else {}
        if checker.enabled and not self._ready_made and self.misfits.find(trials, []):
            return False
        if whole is not None and whole.tried.findings:
            key = next(iter(self.ticket.keys))
            self.report.eventful[0] = [Try(0, sample_id(key), name_of(key), whole.tried.findings)]
        return True

    def collate(self, trials: list[Trial], keys: list[Any]) -> Any:
        if self._ready_made:
            return self.collation.function(self._make_batch(keys, trials[0].tried))
        samples = [trial.sample for trial in trials]
        return self.collation.apply(
            samples if self.collation.stacked else _leaves.copy_containers(samples, 4)
        )

    def _make_batch(self, keys: list[Any], first: Try) -> Any:
        """Has `__getitems__` put together samples that passed one by one, and checks that too."""
        call = self._dataset.__getitems__, keys, WHOLE_BATCH
        for _ in range(_MOST_READY_MADE):
            self.loader.announce(self.ticket.step, 0, len(keys))
            loading = self.loader.load(call[0], [keys], Loading(scan_of([]), WHOLE_BATCH))
            trial = self.loader.judge(loading.trial(0), call)
            if trial.passed:
                first.findings += [f for f in trial.tried.findings if f.event == "retried"]
                return trial.sample
            fault = trial.tried.rejections[0]
            first.findings.append(dataclasses.replace(fault, event="retried", action=""))
        message = f"{fault.message}; __getitems__ gives that for {keys}, but for none of them alone"
        raise bad_sample(dataclasses.replace(fault, message=message))

    @property
    def compares_samples(self) -> bool:
        return self.options.checker.enabled and not self._ready_made

    def try_sample(self, slot: int, attempt: int, key: Any, loaded: Trial | None = None) -> Trial:
        """Loads a sample unless that is done, and judges it."""
        strikes = (self.ticket.strikes or {}).get((slot, attempt), [])
        tried = Try(attempt, sample_id(key), name_of(key))
        if len(strikes) >= DEATHS_TO_BLAME:
            tried.rejections.append(self.options.policy.judge(strikes[-1], False))
            return Trial(tried)
        for strike in strikes:
            if strike.reason == "timeout" and strike.path and self.loader.watcher:
                self.loader.watcher.note_hang(_absolute(strike.path))
        call = self.call_for(slot, attempt, key)
        self.loader.announce(self.ticket.step, attempt)
        if loaded is None:
            scan = _native.Scan(_leaves.TYPES)
            loaded = self.loader.load(call[0], [call[1]], Loading(scan, slot)).trial(0)
        loaded.tried.attempt, loaded.tried.id = attempt, tried.id
        loaded.tried.name = loaded.tried.name or tried.name
        self.loader.recall_damage(loaded)
        trial = self.loader.judge(loaded, call)
        self.loader.note_damage(trial)
        if trial.failure is not None and not self._any_loaded:
            self.census()
        self._any_loaded |= trial.failure is None
        if strikes and trial.passed:
            trial.tried.findings.append(_survived(strikes[0]))
        return trial

    def _load_voter(self, number: int, key: Any) -> Trial | None:
        if (VOTER, number) in (self.ticket.strikes or {}):
            return None
        self.loader.announce(self.ticket.step, number)
        call = self._get_seeded, (key, _native.voter_key(number)), VOTER
        trial = self.loader.load(call[0], [call[1]], Loading(scan_of([]), VOTER)).trial(0)
        trial.tried.id, trial.tried.name = sample_id(key), trial.tried.name or name_of(key)
        self.loader.recall_damage(trial)
        self.loader.note_damage(trial)
        self.note_recoveries(trial.tried, trial.tried.findings)
        return trial

    def _hold_vote(self) -> Census:
        keys = self.asker.voters(self.ticket.info.number, self.ticket.step) or []
        ballots: list[Ballot] = []
        failures, attempt = [], self.loader.attempt
        with _generators.untouched(self._dataset):
            for number, key in enumerate(keys):
                if number == _native.voting_rounds[0] and not is_split(ballots):
                    break
                if (trial := self._load_voter(number, key)) is None:
                    continue
                if (fault := trial.loading_fault()) is None:
                    ballots.append(self.ballot(trial))
                elif trial.failure is not None:
                    failures.append((trial.failure, fault, trial.tried.name))
        self.loader.announce(self.ticket.step, attempt)
        if failures and len(failures) == min(len(keys), _native.voting_rounds[0]) and not ballots:
            _raise_as_bug(*failures[0])
        return Census.of(ballots)


def _absolute(path: str) -> str:
    """As the watch spells it."""
    return os.path.join(os.getcwd(), path)


def _survived(strike: Finding) -> Finding:
    """A read that hung was the storage's fault. Anything else may have come from outside."""
    if strike.reason == "timeout" and strike.path:
        return dataclasses.replace(strike, event="recovered", reads=2)
    return dataclasses.replace(strike, event="retried", path="", files=[])


def _raise_as_bug(failure: Failure, fault: Finding, name: str) -> None:
    """What every sample raises is no fault of theirs, and its own traceback says most about it."""
    if fault.path and fault is not failure.fault:
        message = f"{fault.message}; every sample that was tried has failed"
        raise bad_sample(dataclasses.replace(fault, message=message))
    failure.portable.reraise(f"for the sample {name}, as for all that were tried")
