import gc
import json
import logging
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import sureload
import torch
from machine import open_files, thread_names


def values(batches):
    return [int(value) for batch in batches for value in batch["p"][:, 0]]


def test_batches_are_writable_and_outlive_the_loader(tmp_path):
    for i in range(40):
        np.save(tmp_path / f"{i:02}.npy", np.full((100, 500), i, np.float32))
    loader = sureload.Loader({"fields": {"p": {"path": "{n}.npy"}}}, batch_size=4)
    batches = list(loader)
    batches[0]["p"] -= 1
    list(loader)
    del loader
    gc.collect()
    assert not batches[0]["p"].flags.owndata
    joined = np.concatenate([batch["p"] for batch in batches])
    assert (joined == np.array([-1, 0, 1, 2, *range(4, 40)])[:, None, None]).all()


def test_last_stats_and_warnings(points, caplog):
    loader = sureload.Loader(points(8, bad=[5]), batch_size=4, output="torch", policy="replace")
    assert len(loader) == 2
    *_, batch = loader
    assert isinstance(batch["p"], torch.Tensor)
    assert (loader.last.epoch, loader.last.step) == (0, 1)
    assert loader.last.replaced == [False, True, False, False]
    assert loader.last.names == [f"{i:03}" for i in loader.last.ids]
    stats = loader.stats
    assert (stats.delivered, stats.rejected, stats.reasons) == (8, 1, {"non_finite": 1})
    assert stats["unverified"] == 9
    assert stats.storage_wait + stats.decode_wait > 0 < stats.consumer_wait
    assert caplog.records[0].levelno == logging.WARNING
    assert "005.bin" in caplog.records[0].message
    assert [r["event"] for r in sureload.read_log()] == ["start", "rejected", "epoch"]


def test_each_pass_is_the_next_epoch_unless_one_is_chosen(points):
    loader = sureload.Loader(points(20), batch_size=4, shuffle=True)
    iter(loader)
    first, second = values(loader), values(loader)
    assert sorted(first) == sorted(second)
    assert first != second
    next(iter(loader))
    assert (loader.state_dict()["epoch"], loader.state_dict()["position"]) == (2, 4)
    stale = iter(loader)
    next(stale)
    assert loader.last.epoch == 3
    loader.set_epoch(3)
    assert len(values(loader)) == 20
    loader.sampler.set_epoch(0)
    assert values(loader) == first
    with pytest.raises(RuntimeError, match="iterated anew"):
        next(stale)


def test_state_resumes_mid_epoch_on_another_world_size(points):
    spec = points(24, bad=[7])
    loader = sureload.Loader(spec, batch_size=4, shuffle=True, seed=5)
    batches = iter(loader)
    next(batches)
    state = json.loads(json.dumps(loader.state_dict()))
    copy = pickle.loads(pickle.dumps(loader))
    rest = values(batches)
    assert values(copy) == rest
    for rank in range(2):
        half = sureload.Loader(spec, batch_size=2, shuffle=True, rank=rank, world_size=2)
        half.load_state_dict(state)
        half.set_epoch(0)
        assert values(half) == rest[rank::2]
    # The resumed loaders met the bad sample again, but the log tells of it once.
    assert sum(r["event"] == "rejected" for r in sureload.read_log()) == 1
    with pytest.raises(ValueError, match="another dataset: it had 24 samples, and this one has 25"):
        sureload.Loader(points(25)).load_state_dict(state)


def test_rank_is_found_late_from_the_launcher(points, monkeypatch):
    loader = sureload.Loader(points(6))
    assert len(loader) == 6
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert values(loader) == [1, 3, 5]


def test_substitutes_come_only_from_the_sampler(points):
    loader = sureload.Loader(
        points(30, bad=[2]), batch_size=3, sampler=[2, 9, 2, 2, 11], policy="replace"
    )
    assert len(loader) == 2
    for _ in range(3):
        assert set(values(loader)) == {9, 11}
    assert loader.stats.rejected == 9
    weighted = torch.utils.data.WeightedRandomSampler([0] * 29 + [1], 4)
    assert values(sureload.Loader(points(30), sampler=weighted)) == [29] * 4


def test_sampler_is_told_the_epoch_and_resumes(points):
    def make(**options):
        sampler = torch.utils.data.DistributedSampler(range(12), num_replicas=1, rank=0)
        return sureload.Loader(points(12), batch_size=2, sampler=sampler, **options)

    loader = make()
    first = values(loader)
    batches = iter(loader)
    start = values([next(batches)])
    state = loader.state_dict()
    rest = values(batches)
    assert start + rest != first
    resumed = make()
    resumed.load_state_dict(state)
    assert values(resumed) == rest
    with pytest.raises(ValueError, match="with a sampler on 1 rank"):
        make(rank=0, world_size=2).load_state_dict(state)


def test_python_rows_hold_arrays_and_lists(points):
    spec = points(4)
    spec["fields"] = {
        "p": {"paths": "{sweeps}", "join": "concat", "format": "raw", "dtype": np.float32},
        "boxes": {"value": "{boxes}", "collate": "concat"},
        "token": {"value": "{token}"},
        "label": {"value": "{label}"},
    }
    boxes = np.arange(6, dtype=np.float32).reshape(3, 2).T
    rows = [
        {"sweeps": ["003.bin", Path("001.bin")], "boxes": boxes, "token": "01", "label": 4},
        {
            "sweeps": np.array(["000.bin"] * 2),
            "boxes": boxes[:0],
            "token": "2",
            "label": np.int8(5),
        },
    ]
    (batch,) = sureload.Loader(spec, batch_size=2, samples=rows, policy="fail")
    assert batch["p"].tolist() == [[3, 3, 1, 1], [0, 0, 0, 0]]
    np.testing.assert_array_equal(batch["boxes"], boxes, strict=True)
    assert batch["boxes_offsets"].tolist() == [0, 2, 2]
    assert (batch["token"], batch["label"].tolist()) == (["01", "2"], [4, 5])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"batch_size": 0}, "batch_size must be"),
        ({"rank": 2, "world_size": 2}, "rank must be"),
        ({"policy": "skp"}, 'did you mean "skip"'),
        ({"policy": {"rules": [{"field": "q", "action": "skip"}]}}, "no field"),
        ({"samples": [{"m": 1}]}, "no row of samples has that key"),
        ({"sampler": [3]}, "the sampler gave the index 3"),
        ({"sampler": [0], "shuffle": True}, "not both"),
    ],
)
def test_wrong_arguments_are_value_errors(points, arguments, message):
    with pytest.raises(ValueError, match=message):
        list(sureload.Loader(points(3), **arguments))


def test_stops_are_typed(points):
    with pytest.raises(sureload.PolicyError, match=r"001\.bin"):
        list(sureload.Loader(points(3, bad=[1]), policy="fail"))
    loader = sureload.Loader(points(3))
    shutil.rmtree("points")
    with pytest.raises(sureload.OutageError, match="is gone"):
        list(loader)


def test_pinning_goes_through_torch(points, monkeypatch):
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: False)
    with pytest.warns(UserWarning, match="no accelerator"):
        list(sureload.Loader(points(1), pin_memory=True))
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: ("pinned", tensor.tolist()))
    assert list(sureload.Loader(points(1), pin_memory=True)) == [{"p": ("pinned", [[0, 0]])}]


def test_abandoned_loaders_and_iterators_leak_nothing(points):
    def held():
        gc.collect()
        return sum("sureload" in name for name in thread_names()), len(open_files())

    spec = points(50)
    before = held()
    for _ in range(100):
        next(iter(sureload.Loader(spec, batch_size=2)))
    assert held() == before
    with sureload.Loader(spec | {"io": {"concurrency": 2}}, batch_size=2, threads=2) as loader:
        for _ in range(100):
            next(iter(loader))
        assert before[0] < held()[0] <= before[0] + 5
    del loader
    assert held() == before


def test_fork_after_start(points, python):
    script = f"""
import os, sys, sureload
spec = {points(20)!r}
started, fresh = sureload.Loader(spec), sureload.Loader(spec)
batches = iter(started)
held = next(batches)
if os.fork() == 0:
    try:
        next(batches)
    except sureload.Error as error:
        print(error)
    print(len(list(fresh)), held["p"].tolist())
    sys.exit()
print(os.wait()[1], len(list(batches)))
"""
    lines = python(script).stdout.splitlines()
    assert "before a fork" in lines[0]
    assert lines[1:] == ["20 [[0.0, 0.0]]", "0 19"]


def test_exit_with_live_loaders_and_daemon_threads(points, python):
    script = f"""
import threading, sureload
spec = {points(20)!r}
running = threading.Semaphore(0)
def spin(work):
    work()
    running.release()
    while True:
        work()
loader, dataset = sureload.Loader(spec, log=None), sureload.Dataset(spec)
for work in (lambda: list(loader), lambda: dataset[0], lambda: sureload.read_bytes("script.py")):
    threading.Thread(target=spin, args=[work], daemon=True).start()
    running.acquire()
live = iter(sureload.Loader(spec))
next(live)
"""
    for _ in range(5):
        assert python(script).stderr == ""
    assert [r["delivered"] for r in sureload.read_log() if r["event"] == "epoch"] == [1] * 5


def test_other_threads_run_and_ctrl_c_works_during_a_wait(points, python):
    # A checksum failure that looks like a mount under load makes the loader back off for an hour.
    spec = points(2) | {"manifest": "m", "io": {"backoff": 3600}}
    python(Path(sureload.__file__).with_name("__main__.py"), "index", "points", "--manifest", "m")
    Path("points/001.bin").write_bytes(bytes(8))
    script = f"""
import os, signal, threading, sureload
batches = iter(sureload.Loader({spec!r}))
next(batches)
threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    next(batches)
except KeyboardInterrupt:
    print("interrupted")
"""
    assert python(script).stdout == "interrupted\n"


def test_log_reader_takes_the_golden_file_and_a_torn_line(root):
    golden = (root / "tests/golden/v1.jsonl").read_text()
    Path("a.jsonl").write_text(golden + '{"v":1,"run":"dr')
    assert sureload.read_log(".") == [json.loads(line) for line in golden.splitlines()]
    Path("a.jsonl").write_text("damaged\n" + golden)
    with pytest.raises(ValueError, match=r"a\.jsonl:1"):
        sureload.read_log(".")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_dataset_works_in_workers(points, method):
    dataset = sureload.Dataset(points(6))
    assert dataset[-1]["p"].tolist() == [5, 5]
    stock = torch.utils.data.DataLoader(dataset, 2, num_workers=2, multiprocessing_context=method)
    assert values(stock) == list(range(6))


def test_dataset_repairs_or_raises(points):
    spec = points(3, bad=[1])
    with pytest.raises(sureload.BadSample) as caught:
        sureload.Dataset(spec)[1]
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.reason, error.path, error.field) == ("non_finite", "001.bin", "p")
    repaired = sureload.Dataset(spec, policy={"rules": [{"action": "fill", "value": 9}]})
    assert [sample["p"][0] for sample in repaired] == [0, 9, 2]
