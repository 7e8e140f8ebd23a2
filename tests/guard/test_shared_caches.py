"""A Dataset's cache may outlive the worker or the loader in which it took in damage."""

import functools
import gc
import os

import numpy as np
import pytest
from machine import rot
from sureload.torch import DataLoader
from toy_datasets import Calls, SharedCache, row_sum, row_sum_or_zero

COUNT, BAD = 32, 21
ROWS = np.random.default_rng(0).integers(1, 256, (COUNT, 4096), np.uint8)
SOUND = {index: int(row.sum()) for index, row in enumerate(ROWS) if index != BAD}
OPTIONS = {"manifest": "manifest", "policy": {"on_bad": "skip", "budget": "none"}}

each_way = pytest.mark.parametrize(
    "read", [functools.partial(way, "data/rows") for way in (row_sum, row_sum_or_zero)]
)


@pytest.fixture(autouse=True)
def damaged_rows(cli, in_scratch_folder):
    os.mkdir("data")
    ROWS.tofile("data/rows")
    cli("index", "data", "--manifest", "manifest")
    rot("data/rows", BAD * 4096, b"\0")


def epoch(loader):
    return {i: x for batch in loader for i, x in zip(loader.last.ids, batch.tolist(), strict=True)}


@each_way
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"persistent_workers": True},
        pytest.param(
            {"persistent_workers": True, "multiprocessing_context": "spawn"}, marks=pytest.mark.slow
        ),
    ],
)
def test_sample_stays_rejected_in_other_workers(faults, read, options):
    dataset = SharedCache(read, range(COUNT))
    with DataLoader(dataset, 4, True, num_workers=2, seed=0, **OPTIONS | options) as loader:
        assert [epoch(loader) for _ in range(6)] == [SOUND] * 6
    assert dataset.cache[BAD] >= 0
    assert [(r["offset"], r["message"].count("cached")) for r in faults()] == [
        (BAD * 4096, min(number, 1)) for number in range(6)
    ]


@each_way
def test_sample_stays_rejected_in_later_loaders(read):
    dataset = SharedCache(read, range(COUNT))
    for workers in (2, 0, 0, 1):
        with DataLoader(dataset, 4, num_workers=workers, **OPTIONS) as loader:
            assert epoch(loader) == SOUND
    assert dataset.cache[BAD] >= 0


@each_way
def test_dataset_with_no_cache_gets_its_sample_back_once_the_file_is_restored(read):
    dataset = Calls(read, range(COUNT))
    assert epoch(DataLoader(dataset, 4, num_workers=2, **OPTIONS)) == SOUND
    ROWS.tofile("data/rows")
    assert epoch(DataLoader(dataset, 4, num_workers=2, **OPTIONS))[BAD] == ROWS[BAD].sum()


def test_policy_that_keeps_damage_is_not_bound_by_an_earlier_one():
    dataset = SharedCache(functools.partial(row_sum, "data/rows"), range(COUNT))
    assert epoch(DataLoader(dataset, 4, **OPTIONS)) == SOUND
    keep = {"rules": [{"reason": "checksum", "action": "keep"}]}
    assert len(epoch(DataLoader(dataset, 4, manifest="manifest", policy=keep))) == COUNT


def test_nothing_is_kept_open_for_a_dataset_that_is_gone():
    def descriptors_after_a_run():
        with DataLoader(Calls(int, range(4)), 4, log=None) as loader:
            epoch(loader)
        gc.collect()
        return len(os.listdir("/proc/self/fd"))

    first = descriptors_after_a_run()
    assert max(descriptors_after_a_run() for _ in range(5)) <= first
