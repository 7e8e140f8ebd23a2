"""Loaders that run at once in a process share its libraries' thread pools."""

import contextlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import sureload
import torch
from machine import rot
from sureload.torch import DataLoader
from toy_datasets import Calls

COUNT, BAD = 12, 7
SPEC = {"root": "data", "fields": {"n": {"path": "{n}.txt", "format": "text"}}}
SOUND = [index for index in range(COUNT) if index != BAD]


@pytest.fixture
def pool(cli):
    os.mkdir("data")
    for index in range(COUNT):
        Path(f"data/{index:02}.txt").write_text(str(index))
        Path(f"data/{index}.chunk").write_bytes(bytes([index + 1]) * 100)
    cli("index", "data", "--manifest", "manifest")
    with ThreadPoolExecutor(1) as threads:
        yield threads


def chunk(index):
    """Gives -1 for one that is absent, as Zarr gives its fill value."""
    try:
        return Path(f"data/{index}.chunk").read_bytes()[0] - 1
    except FileNotFoundError:
        return -1


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, read):
        self.read = read

    def __iter__(self):
        return map(self.read, range(COUNT))


def make(kind, read, manifest, log=None):
    options = {"policy": "skip", "log": log}
    if kind == "map":
        spec = SPEC | ({"manifest": manifest} if manifest else {})
        return sureload.Loader(
            spec, 4, map=lambda sample, _: {"x": read(int(sample["n"]))}, threads=2, **options
        )
    dataset = Calls(lambda i: {"x": read(i)}, range(COUNT))
    dataset = Stream(dataset.__getitem__) if kind == "stream" else dataset
    return DataLoader(dataset, 4, manifest=manifest, **options)


def values(loader):
    return [int(x) for batch in loader for x in batch["x"]]


@contextlib.contextmanager
def running_beside(kind, pool, manifest):
    """Its first sample starts the pool's thread. Gives the lengths of its epochs."""
    started, over, lengths = threading.Event(), threading.Event(), []

    def keep_busy(index):
        pool.submit(started.set).result()
        time.sleep(0.01)
        return index

    def run():
        with make(kind, keep_busy, manifest) as loader:
            while not over.is_set():
                lengths.append(len(values(loader)))

    with ThreadPoolExecutor(1) as beside:
        running = beside.submit(run)
        try:
            assert started.wait(30)
            yield lengths
        finally:
            over.set()
        running.result()


@pytest.mark.parametrize("reason", ["missing", "checksum"])
@pytest.mark.parametrize("others_manifest", [None, "manifest"])
@pytest.mark.parametrize("other", ["map", "guard"])
@pytest.mark.parametrize("kind", ["map", "guard", "stream"])
def test_damage_that_a_pool_meets_costs_its_own_sample(pool, kind, other, others_manifest, reason):
    victim = f"data/{BAD}.chunk"
    rot(victim, 20, b"\0") if reason == "checksum" else os.remove(victim)

    def read(index):
        time.sleep(0.005)
        return pool.submit(chunk, index).result()

    with (
        running_beside(other, pool, others_manifest) as lengths,
        make(kind, read, "manifest", "log") as loader,
    ):
        assert [values(loader) for _ in range(2)] == [SOUND] * 2
    assert set(lengths) == {COUNT}
    records = [r for r in sureload.read_log("log") if r.get("event") == "rejected"]
    assert [(r["reason"], Path(r["path"]).name) for r in records] == [(reason, f"{BAD}.chunk")] * 2


def test_function_may_run_a_loader_whose_calls_must_be_alone(pool):
    rot(f"data/{BAD}.chunk", 20, b"\0")

    def count(_):
        with make("map", lambda i: pool.submit(chunk, i).result(), "manifest") as inner:
            return len(values(inner))

    with DataLoader(Calls(count, range(2)), 2, log=None) as outer:
        assert next(iter(outer)).tolist() == [COUNT - 1] * 2


def test_worker_that_is_forked_beside_a_guarded_map_survives_its_traps(pool, cli):
    np.repeat(np.arange(COUNT, dtype=np.uint8), 8192).tofile("data/rows")
    cli("index", "data", "--manifest", "with-rows")
    rot("data/rows", BAD * 8192, b"\xff")
    rows = np.memmap("data/rows", mode="r").reshape(COUNT, -1)
    dataset = Calls(lambda i: {"x": int(rows[i].max())}, range(COUNT))
    options = {"manifest": "with-rows", "policy": "skip", "num_workers": 1, "log": "log"}
    # Its calls overlap, so the traps are in place all the time.
    with running_beside("map", pool, "with-rows"), DataLoader(dataset, 4, **options) as loader:
        assert [values(loader) for _ in range(3)] == [SOUND] * 3
    assert [r["reason"] for r in sureload.read_log("log") if "reason" in r] == ["checksum"] * 3
