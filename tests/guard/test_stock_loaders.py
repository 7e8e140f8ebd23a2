"""`install`, on loaders of torch's own class and its subclasses."""

import copy
import gc
import itertools
import pickle

import pytest
import sureload
import sureload.torch
import timm.data.loader
import tiny
import torch
from sureload.torch import install
from torch.utils import data
from torch.utils.data import DataLoader as ImportedEarly
from toy_datasets import Calls, Counting, Items, Noisy

NAN = torch.tensor([0, torch.nan])


class Repeat:
    def __init__(self, sampler):
        self.sampler = sampler

    def __iter__(self):
        while True:
            yield from self.sampler


def endless(base):
    class Endless(base):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            object.__setattr__(self, "batch_sampler", Repeat(self.batch_sampler))
            self.iterator = None

        def __len__(self):
            return len(self.batch_sampler.sampler)

        def __iter__(self):
            if self.iterator is None:
                self.iterator = self._get_iterator()
            for _ in range(len(self)):
                yield next(self.iterator)

    return Endless


def epochs(loader, count=1):
    return [[batch.tolist() for batch in loader] for _ in range(count)]


def ids(loader):
    return [int(row[0]) for batch in loader for row in batch]


KINDS = [ImportedEarly, endless(ImportedEarly), timm.data.loader.MultiEpochsDataLoader]


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_clean_batches_and_draws_are_stock(kind, workers):
    def run():
        tiny.seed_all()
        batches = epochs(kind(Noisy(), 4, shuffle=True, num_workers=workers), 3)
        return batches, torch.rand(1).item()

    stock = run()
    with install() as handle:
        assert run() == stock
    gc.collect()
    assert [loader.stats.delivered for loader in handle.loaders] == [66]
    totals = [r for r in sureload.read_log() if r["event"] == "epoch"]
    assert [(r["epoch"], r["delivered"]) for r in totals] == [(0, 22), (1, 22), (2, 22)]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", [*KINDS, endless(sureload.torch.DataLoader)])
def test_bad_sample_is_replaced_once_in_each_epoch(kind, workers, faults):
    with install():
        loader = kind(Items(20, {7: NAN}), 4, shuffle=True, num_workers=workers)
        for epoch in range(3):
            assert set(ids(loader)) == set(range(20)) - {7}
            assert (loader.last.epoch, loader.last.step) == (epoch, 4)
    assert loader.stats.delivered == 60
    assert {(r["epoch"], r["id"]) for r in faults()} == {(0, 7), (1, 7), (2, 7)}


def test_loader_built_before_the_call_is_guarded_from_its_next_pass():
    loader = ImportedEarly(Items(8, {1: NAN}), 4, shuffle=True)
    with install() as handle:
        assert 1 not in ids(loader) and all(batch.isfinite().all() for batch in loader)
    assert handle.loaders == [loader]


def test_workers_that_were_started_before_the_call_give_way():
    loader = ImportedEarly(Items(8, {1: NAN}), 4, True, num_workers=1, persistent_workers=True)
    assert len(ids(loader)) == 8
    with install(policy="skip"):
        assert len(ids(loader)) == len(ids(loader)) == 7


def test_iterator_that_was_started_before_the_call_is_warned_of_once(caplog):
    batches = iter(ImportedEarly(Items(8), 2))
    next(batches)
    with install():
        assert len(ids(ImportedEarly(Items(8), 2))) == 8 and "NOT" not in caplog.text
        assert len(ids(batches)) == 6
    assert caplog.text.count("before install(), so it is NOT guarded") == 1


def test_after_uninstall_new_loaders_are_stock_and_old_ones_guarded():
    with install(policy="skip"):
        old = ImportedEarly(Items(8, {1: NAN}), 4, shuffle=True)
    new = ImportedEarly(Items(8, {1: NAN}), 4, shuffle=True)
    assert (len(ids(old)), len(ids(new))) == (7, 8)
    assert not hasattr(new, "stats") and not hasattr(new, "state_dict")
    assert type(iter(new)).__module__.startswith("torch.")


def test_nothing_is_guarded_twice(faults):
    calls = []
    dataset = Calls(lambda i: calls.append(i) or Items(odd={1: NAN})[i], range(8))
    with install(policy="fail") as outer, install(policy="fail") as inner:
        own = sureload.torch.DataLoader(Items(8, {1: NAN}), 4, shuffle=True, policy="skip")
        assert len(ids(own)) == 7
        stock = ImportedEarly(dataset, 2, sampler=[4, 2, 6, 0])
        assert ids(stock) == calls == [4, 2, 6, 0]
    assert (outer.loaders, inner.loaders) == ([], [stock])
    assert len(faults()) == 1


@pytest.mark.parametrize(
    "order",
    [
        lambda dataset: {},
        lambda dataset: {"sampler": range(8)},
        lambda dataset: {"sampler": data.DistributedSampler(dataset, 1, 0, shuffle=False)},
        lambda dataset: {"sampler": timm.data.loader.OrderedDistributedSampler(dataset, 1, 0)},
    ],
)
def test_loader_that_goes_in_order_has_the_policy_for_evaluation(order):
    dataset = Items(8, {5: NAN})
    with install(), pytest.raises(sureload.PolicyError, match='evaluation="skip"'):
        ids(ImportedEarly(dataset, 2, **order(dataset)))
    with install(evaluation="skip"):
        loader = ImportedEarly(dataset, 2, **order(dataset))
        assert ids(loader) == ids(loader) == [0, 1, 2, 3, 4, 6, 7]


def test_stream_has_the_policy_for_training():
    with install():
        assert ids(ImportedEarly(Counting({3: NAN}), 4)) == [i for i in range(20) if i != 3]


def test_wrong_arguments_are_refused_at_once():
    for wrong in ({"policy": "replce"}, {"evaluation": "x"}, {"checks": 3}, {"seed": -1}):
        with pytest.raises(sureload.SpecError):
            install(**wrong)
    assert not hasattr(ImportedEarly(Items()), "stats")


def test_argument_that_cannot_apply_is_warned_of(caplog):
    with install(sample_timeout=5):
        assert len(ids(ImportedEarly(Items(), 4))) == 40
    assert "has no workers, and so no sample_timeout" in caplog.text


def test_borrowed_collate_function_does_not_lose_arguments_silently(caplog):
    first = sureload.torch.DataLoader(Items(), 4, policy="fail")
    sureload.torch.DataLoader(Items(), 4, collate_fn=first.collate_fn)
    assert "at their defaults and not that one's: policy" in caplog.text


def test_subclass_with_an_iterator_of_its_own_is_warned_of(caplog):
    class Own(ImportedEarly):
        def _get_iterator(self):
            return data.dataloader._SingleProcessDataLoaderIter(self)

    with install():
        assert len(ids(Own(Items(8, {1: NAN}), 4))) == 8
    assert "Own builds an iterator of its own, so it is NOT guarded" in caplog.text


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copy_has_a_guard_of_its_own(duplicate):
    with install(policy="skip"):
        loader = ImportedEarly(Items(8, {1: NAN}), 4, shuffle=True)
    ids(loader)
    other = duplicate(loader)
    assert len(ids(other) + ids(other)) == 14
    assert (loader.stats.rejected, other.stats.rejected) == (1, 2)
    assert other.state_dict()["epoch"] == 2


@pytest.mark.parametrize("duplicate", [copy.copy, lambda x: copy.deepcopy(copy.copy(x))])
def test_copy_is_listed_and_has_its_own_epoch(duplicate):
    with install(seed=0) as handle:
        loader = ImportedEarly(Items(8), 4, shuffle=True)
        other = duplicate(loader)
        other.set_epoch(5)
        assert ids(loader) != ids(other)
    assert (loader.last.epoch, other.last.epoch) == (0, 5)
    assert (handle.loaders[0], handle.loaders[-1]) == (loader, other)


@pytest.mark.parametrize("change", ["batch", "length", "order"])
@pytest.mark.parametrize("seed", [None, 0])
def test_state_that_does_not_fit_is_refused(change, seed):
    def resume():
        loader = ImportedEarly(Items(12), 2, sampler=list(range(11, -1, -1)))
        next(iter(loader))
        other = ImportedEarly(
            Items(13 if change == "length" else 12),
            4 if change == "batch" else 2,
            sampler=list(range(11, -1, -1)) if change != "order" else [1, 0, *range(11, 1, -1)],
        )
        other.load_state_dict(loader.state_dict())
        return ids(other), ids(other)

    with install(seed=seed), pytest.raises(sureload.SpecError):
        resume()


def test_dropped_loader_completes_its_log_and_leaves_its_stats():
    with install() as handle:
        assert len(list(itertools.islice(ImportedEarly(Items(), 4, shuffle=True), 3))) == 3
    gc.collect()
    (remains,) = handle.loaders
    assert (remains.stats.delivered, remains.last.step) == (12, 2)
    assert [r["delivered"] for r in sureload.read_log() if r["event"] == "epoch"] == [12]


def test_with_a_seed_the_samplers_epoch_counts():
    def make(epoch=None):
        dataset = Noisy()
        dataset.use_own = False
        sampler = data.DistributedSampler(dataset, 1, 0)
        sampler.set_epoch(epoch or 0)
        return ImportedEarly(dataset, 4, sampler=sampler)

    with install(seed=0):
        loader, whole = make(), []
        for epoch in range(3):
            loader.sampler.set_epoch(epoch)
            whole += epochs(loader)
    with install(seed=0):
        assert [epochs(make(epoch))[0] for epoch in range(3)] == whole
        assert epochs(make())[0] not in whole


def test_loader_inside_a_sample_changes_nothing(faults):
    def nested(index):
        inner = ImportedEarly(Items(4), 4)
        return next(iter(inner)).sum(0) * index

    for workers in (0, 1):
        with install():
            loader = ImportedEarly(Calls(nested, range(6)), 2, num_workers=workers)
            assert ids(loader) == [6 * i for i in range(6)]
    assert faults() == []


def test_stats_are_a_flat_dict_of_numbers():
    loader = sureload.torch.DataLoader(Items(8, {1: NAN, 2: None}), 4, policy="skip")
    ids(loader)
    flat = dict(loader.stats)
    assert all(type(value) in (int, float) for value in flat.values())
    assert (flat["delivered"], flat["rejected"], flat["rejected_non_finite"]) == (6, 2, 1)
    assert loader.stats["reasons"] == loader.stats.reasons
