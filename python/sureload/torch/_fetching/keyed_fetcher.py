"""Loads single samples of a map-style dataset by their keys: for a slot, or for a vote."""

import dataclasses
import functools
import operator
import os
from typing import Any

import torch

from sureload import _native
from sureload._errors import bad_sample
from sureload._findings import Finding, Try
from sureload._stock_torch import generators
from sureload.torch._fetching.activity import VOTER, WHOLE_BATCH, Activity
from sureload.torch._fetching.fetcher import BaseFetcher, scan_of
from sureload.torch._fetching.messages import Ask, Seeded, StepRequest, name_of, sample_id
from sureload.torch._fetching.options import FetchOptions
from sureload.torch._fetching.sample_loader import Loading
from sureload.torch._judging import leaves
from sureload.torch._judging.classes import within_subsets
from sureload.torch._judging.collation import Collation
from sureload.torch._judging.trial import Failure, Trial
from sureload.torch._judging.usual_forms import UsualForms, VoterForms, is_split

DEATHS_TO_BLAME = 2
_MOST_READY_MADE = 5


class KeyedFetcher(BaseFetcher):
    _can_replay = True

    def __init__(
        self,
        dataset: Any,
        options: FetchOptions,
        collation: Collation,
        activity: Activity | None,
        ask: Ask,
    ) -> None:
        super().__init__(options, collation, activity)
        self.ask = ask
        self._dataset = dataset
        self._get_item = functools.partial(operator.getitem, dataset)
        # Subset has a `__getitems__` that only loops, and would hide which sample reads which file.
        inner = within_subsets(dataset)
        own = getattr(type(inner), "__getitem__", None)
        one_by_one = options.seeded and own not in (None, torch.utils.data.Dataset.__getitem__)
        has_getitems = collation.batched and bool(getattr(inner, "__getitems__", None))
        self._by_getitems = has_getitems and not one_by_one
        # Whether `__getitems__` gives a whole batch, and not a list of samples.
        self._ready_made = False
        self._any_loaded = False
        self.request: StepRequest

    def _get(self, key: Any) -> Any:
        if not self._by_getitems:
            return self._dataset[key]
        made = self._dataset.__getitems__([key])
        self._ready_made = self._ready_made or not (isinstance(made, list) and len(made) == 1)
        return made if self._ready_made else made[0]

    def _get_seeded(self, item: Seeded) -> Any:
        generators.seed_all(item.seed)
        return self._get(item.key)

    def call_for(self, slot: int, attempt: int, key: Any) -> tuple[Any, Any, int]:
        """The function that loads a sample, its argument, and the slot."""
        if not self.options.seeded:
            return self._get, key, slot
        info = self.request.info
        seed = _native.random_key(info.seed, info.epoch, self.request.position(slot), attempt)
        return self._get_seeded, Seeded(key, seed), slot

    def collate(self, trials: list[Trial], keys: list[Any]) -> Any:
        if self._ready_made:
            return self.collation.function(self._make_batch(keys, trials[0].tried))
        samples = [trial.sample for trial in trials]
        return self.collation.apply(
            samples if self.collation.stacked else leaves.copy_containers(samples, 4)
        )

    def _make_batch(self, keys: list[Any], first: Try) -> Any:
        """Has `__getitems__` put together samples that passed one by one, and checks that too."""
        call = self._dataset.__getitems__, keys, WHOLE_BATCH
        for _ in range(_MOST_READY_MADE):
            self.loader.announce(self.request.step, 0, len(keys))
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
        known_faults = self.request.known_faults.get((slot, attempt), [])
        tried = Try(attempt, sample_id(key), name_of(key))
        if len(known_faults) >= DEATHS_TO_BLAME:
            tried.rejections.append(self.options.policy.judge(known_faults[-1], False))
            return Trial(tried)
        for known in known_faults:
            if known.reason == "timeout" and known.path and self.loader.watcher:
                self.loader.watcher.note_hang(os.path.join(os.getcwd(), known.path))
        call = self.call_for(slot, attempt, key)
        self.loader.announce(self.request.step, attempt)
        if loaded is None:
            scan = _native.Scan(leaves.TYPES)
            loaded = self.loader.load(call[0], [call[1]], Loading(scan, slot)).trial(0)
        loaded.tried.attempt, loaded.tried.id = attempt, tried.id
        loaded.tried.name = loaded.tried.name or tried.name
        self.loader.recall_damage(loaded)
        trial = self.loader.judge(loaded, call)
        self.loader.note_damage(trial)
        if trial.failure is not None and not self._any_loaded:
            self.usual_forms()
        self._any_loaded |= trial.failure is None
        if known_faults and trial.passed:
            trial.tried.findings.append(_survived(known_faults[0]))
        return trial

    def _load_voter(self, number: int, key: Any) -> Trial | None:
        if (VOTER, number) in self.request.known_faults:
            return None
        self.loader.announce(self.request.step, number)
        call = self._get_seeded, Seeded(key, _native.voter_key(number)), VOTER
        trial = self.loader.load(call[0], [call[1]], Loading(scan_of([]), VOTER)).trial(0)
        trial.tried.id, trial.tried.name = sample_id(key), trial.tried.name or name_of(key)
        self.loader.recall_damage(trial)
        self.loader.note_damage(trial)
        self.note_recoveries(trial.tried, trial.tried.findings)
        self.loader.loadings.pop()  # All voters together may not fit in memory.
        return trial

    def _hold_vote(self) -> UsualForms:
        keys = self.ask("voters", self.request.info.number, self.request.step) or []
        voters: list[VoterForms] = []
        failures, attempt = [], self.loader.attempt
        with generators.untouched(self._dataset):
            for number, key in enumerate(keys):
                if number == _native.voting_rounds[0] and not is_split(voters):
                    break
                if (trial := self._load_voter(number, key)) is None:
                    continue
                if (fault := trial.loading_fault()) is None:
                    voters.append(self.voter_forms(trial))
                elif trial.failure is not None:
                    failures.append((trial.failure, fault, trial.tried.name))
        self.loader.announce(self.request.step, attempt)
        if failures and len(failures) == min(len(keys), _native.voting_rounds[0]) and not voters:
            _raise_as_bug(*failures[0])
        return UsualForms.of(voters)


def _survived(known: Finding) -> Finding:
    """A read that hung was the storage's fault. Anything else may have come from outside."""
    if known.reason == "timeout" and known.path:
        return dataclasses.replace(known, event="recovered", reads=2)
    return dataclasses.replace(known, event="retried", path="", files=[])


def _raise_as_bug(failure: Failure, fault: Finding, name: str) -> None:
    """What every sample raises is no fault of theirs, and its own traceback says most about it."""
    if fault.path and fault is not failure.fault:
        message = f"{fault.message}; every sample that was tried has failed"
        raise bad_sample(dataclasses.replace(fault, message=message))
    failure.portable.reraise(f"for the sample {name}, as for all that were tried")
