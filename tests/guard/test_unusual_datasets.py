"""Datasets, samplers and samples that are built in less common ways."""

import collections
import itertools
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sureload
import torch
from sureload.torch import DataLoader
from toy_datasets import Calls

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


class Forgiving(torch.utils.data.IterableDataset):
    """Reads `parts` files an item. It skips an item with a bad one, or puts -1 in its place."""

    def __init__(self, parts, skips):
        self.parts, self.skips = parts, skips
        for item, part in itertools.product(range(6), range(parts)):
            np.save(f"{item}-{part}.npy", np.full(100, item))

    def read(self, name):
        try:
            return int(np.load(name)[0])
        except OSError:
            return -1

    def __iter__(self):
        for item in range(6):
            values = [self.read(f"{item}-{part}.npy") for part in range(self.parts)]
            if not (self.skips and -1 in values):
                yield min(values)


@pytest.mark.parametrize("skips", [False, True])
@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("damaged", [0, 2, 4, 5])
def test_stream_that_swallows_an_error_loses_that_item_alone(faults, damaged, parts, skips):
    stream = Forgiving(parts, skips)
    os.truncate(f"{damaged}-0.npy", 200)
    items = [item for batch in DataLoader(stream, 2) for item in batch.tolist()]
    assert items == [item for item in range(6) if item != damaged]
    assert [(r["reason"], r["path"]) for r in faults()] == [("truncated", f"{damaged}-0.npy")]


class ReadyMade(Calls):
    def __getitems__(self, indices):
        return {"x": torch.tensor([self.function(len(indices))] * len(indices))}


def test_ready_made_batch_is_checked_again_when_it_is_made_again(faults):
    values = iter([np.nan, np.nan, 1.0])
    dataset = ReadyMade(lambda size: next(values) if size > 1 else 1.0, range(4))
    (batch,) = DataLoader(dataset, 4, collate_fn=lambda made: made)
    assert batch["x"].tolist() == [1] * 4
    assert [(r["event"], r["reason"]) for r in faults()] == [("retried", "non_finite")]


def test_ready_made_batch_that_is_never_good_stops_the_run():
    dataset = ReadyMade(lambda size: np.nan if size > 1 else 1.0, range(4))
    with pytest.raises(sureload.BadSample, match="none of them alone"):
        list(DataLoader(dataset, 4, collate_fn=lambda made: made))


def test_sample_may_run_a_guarded_loader_in_a_worker():
    dataset = Calls(lambda count: sum(DataLoader(range(count), None)), [3, 4])
    assert list(DataLoader(dataset, None, num_workers=1)) == [3, 6]


def test_sampler_is_read_on_its_own_thread_for_a_substitute(faults):
    database = sqlite3.connect(":memory:")
    database.execute("create table ids (id)")
    database.executemany("insert into ids values (?)", [(i,) for i in range(40)])
    sampler = (row[0] for row in database.execute("select id from ids"))
    dataset = Calls(lambda i: 1 / (i - 1), range(40))
    loader = DataLoader(dataset, 4, sampler=sampler, num_workers=1, policy="replace")
    assert len(list(loader)) == 10
    assert [r["id"] for r in faults()] == [1]
    database.close()


class Record:
    __slots__ = ("fields",)

    def __init__(self, **fields):
        self.fields = fields

    def __getattr__(self, name):
        return self.fields[name]


def test_object_with_a_getattr_of_its_own_is_checked(faults):
    def read(index):
        return Record(x=np.nan if index == 3 else 1.0, text=collections.UserString("a caption"))

    loader = DataLoader(Calls(read, range(20)), 20, collate_fn=len, policy="skip")
    assert list(loader) == [19]
    assert [(r["id"], r["reason"]) for r in faults()] == [(3, "non_finite")]


@pytest.mark.parametrize(
    ("options", "warnings"), [({"seed": 1}, 1), ({"seed": 1, "num_workers": 1}, 0), ({}, 0)]
)
def test_a_seed_that_other_threads_can_disturb_is_warned_of_once(options, warnings, caplog):
    loader = DataLoader(range(4), 2, **options)
    with ThreadPoolExecutor(1) as prefetcher:
        for _ in range(2):
            assert len(prefetcher.submit(list, loader).result()) == 2
    assert caplog.text.count("draw from the global generators") == warnings


def test_closed_loader_holds_no_threads():
    np.save("a.npy", np.ones(3))
    closed, threads = [], []
    for _ in range(4):
        with DataLoader(Calls(np.load, ["a.npy"])) as loader:
            list(loader)
        closed.append(loader)
        threads.append(len(os.listdir("/proc/self/task")))
    assert threads[-1] <= threads[0] + 2
