"""Loads a step of a map-style dataset in one go, and leaves a doubtful one to StepFiller."""

import functools
from typing import Any

import torch

from sureload import _native
from sureload._errors import is_no_fault_of_a_sample
from sureload._findings import Try
from sureload._reports import Reading
from sureload.torch._fetching.activity import WHOLE_BATCH
from sureload.torch._fetching.bookmark import Bookmark, StateKeeper
from sureload.torch._fetching.keyed_fetcher import KeyedFetcher
from sureload.torch._fetching.messages import StepRequest, name_of, sample_id
from sureload.torch._fetching.sample_loader import Loading
from sureload.torch._fetching.step_filler import StepFiller
from sureload.torch._judging import leaves
from sureload.torch._judging.collation import widen_first
from sureload.torch._judging.trial import Failure, Trial


class MapFetcher(KeyedFetcher):
    def _step(self, request: StepRequest) -> list[Any]:
        self.request = request
        keys = request.keys if type(request.keys) is list else list(request.keys)
        self.report.slots = len(keys)
        self.loader.announce(request.step, 0)
        scan = _native.Scan(leaves.TYPES)
        if request.known_faults or self.loader.may_have_cached_damage(keys):
            return StepFiller(self, keys, None).run()
        if self._by_getitems and not self.options.seeded:
            loading, given = self._load_together(request.keys, scan)
        else:
            loading = self._load_each(keys, scan)
            given = loading.samples
        if self._unmatched:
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
            if whole and len(keys) > 1:
                self.report.reading = Reading.TOGETHER
            self.deliver_plainly(loading, scan, first)
            return [batch]
        return StepFiller(self, keys, loading if intact else None, refusal).run()

    def _load_each(self, keys: list[Any], scan: _native.Scan) -> Loading:
        if not self.options.seeded:
            return self.loader.load(self._get_item, keys, Loading(scan))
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

        self.loader.announce(self.request.step, 0, len(keys))
        loading = self.loader.load(get, [keys], Loading(None, WHOLE_BATCH))
        self.loader.announce(self.request.step, 0)
        made = loading.samples[0]
        if made is not None and not self._ready_made:
            loading.samples = list(made)
        return loading, made

    def _passes_whole(self, loading: Loading, scan: _native.Scan) -> bool:
        """Checks samples that came in one call. After a fault, each is loaded again by itself."""
        whole = loading.trials.get(0)
        if scan.lacks_sample or (whole and (whole.failure or whole.seen.verdicts)):
            return False
        non_finite, checker = scan.non_finite(), self.options.checker
        policy = self.options.policy
        if any(checker.apply(sample, non_finite, policy)[1] for sample in loading.samples):
            return False
        trials = [Trial(Try(), sample) for sample in loading.samples]
        trials[0].seen.absent = whole.seen.absent if whole else {}
        if checker.enabled and not self._ready_made and self.misfits.find(trials, []):
            return False
        if whole is not None and whole.tried.findings:
            key = next(iter(self.request.keys))
            self.report.eventful[0] = [Try(0, sample_id(key), name_of(key), whole.tried.findings)]
        return True


class StatefulMapFetcher(MapFetcher):
    """Under torchdata's loader, which saves the state of each worker's copy of the dataset."""

    @functools.cached_property
    def _keeper(self) -> StateKeeper:
        return StateKeeper(self._dataset)

    def _step(self, request: StepRequest) -> list[Any]:
        worker = torch.utils.data.get_worker_info() if self._activity else None
        self.report.worker, keeper = worker.id if worker else 0, self._keeper
        if request.resume is not None:
            # torch asks worker 0 first, so that one takes over from the one whose turn it is.
            bookmarks, turn = request.resume
            if (state := bookmarks[(self.report.worker + turn) % len(bookmarks)].state) is not None:
                keeper.load_state(state, iterate=False)
        batch = super()._step(request)
        self.report.bookmark = Bookmark(keeper.save_state())
        return batch
