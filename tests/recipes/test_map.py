"""A function between the transforms and collation."""

import collections
import gc
import pickle
import threading
import time

import numpy as np
import pytest
import sureload
import torch
from recipe_tools import faults, same

NO_BUDGET = {"budget": "none"}


def number(sample):
    return int(sample["p"][0])


def jitter(sample, rng):
    sample["p"] += rng.random()
    return sample


def outline():
    return [(f["event"], f["id"], f["field"], f["reason"]) for f in faults()]


def map_threads():
    deadline = time.monotonic() + 10
    while (
        left := [t for t in threading.enumerate() if t.name == "sureload-map"]
    ) and time.monotonic() < deadline:
        time.sleep(0.01)
    return left


def test_what_it_returns_is_collated(points):
    def function(sample, rng):
        n = number(sample)
        return {
            "n": n,
            "text": f"no. {n}",
            "raw": b"\xff",
            "t": torch.ones(2, 3).T * n,
            "rows": [[n, 0.5]] * n,
            "pad": np.arange(n),
        }

    outputs = {"rows": {"collate": "concat"}, "pad": {"collate": "pad", "pad_value": -1}}
    loader = sureload.Loader(points(3), 3, map=function, outputs=outputs)
    (batch,) = loader
    assert {name: np.asarray(value).tolist() for name, value in batch.items()} == {
        "n": [0, 1, 2],
        "text": ["no. 0", "no. 1", "no. 2"],
        "raw": [b"\xff"] * 3,
        "t": [[[n] * 2] * 3 for n in range(3)],
        "rows": [[1, 0.5], [2, 0.5], [2, 0.5]],
        "rows_offsets": [0, 0, 1, 3],
        "pad": [[-1, -1], [0, -1], [0, 1]],
        "pad_lengths": [0, 1, 2],
    }
    assert set(loader.last.fields) >= {"n", "t", "rows"}


def test_fields_may_vary_before_it_and_keep_their_collation():
    for i in range(1, 9):
        np.save(f"{i}.npy", np.ones((i, 2)))
    fields = {"a": {"path": "{n}.npy"}, "b": {"path": "{n}.npy", "collate": "concat"}}
    (batch,) = sureload.Loader({"fields": fields}, 8, map=lambda s, _: s | {"a": s["a"].sum()})
    same(batch["a"], np.arange(1, 9) * 2)
    assert batch["b"].shape == (36, 2)


def test_rng_goes_by_position_and_not_by_threads_or_ranks(points):
    spec = points(12, bad=[4])
    options = {"map": jitter, "shuffle": True, "policy": NO_BUDGET}
    loader = sureload.Loader(spec, 12, threads=1, **options)
    (first,), (second,) = loader, loader
    assert len(set(np.r_[first["p"][:, 0], second["p"][:, 0]] % 1)) == 24
    (half,) = pickle.loads(
        pickle.dumps(sureload.Loader(spec, 6, threads=5, rank=1, world_size=2, **options))
    )
    same(half["p"], first["p"][1::2])
    same(loader.replay(0, 0)["p"], first["p"])


def test_it_runs_in_parallel_and_on_python_threads(points):
    meeting = threading.Barrier(3, timeout=30)
    names = set()

    def function(sample, rng):
        names.add(threading.current_thread().name)
        meeting.wait()
        return sample

    assert (
        len(
            list(
                sureload.Loader(
                    points(3), 3, threads=3, map=function, policy="fail", sampler=[0, 1, 2]
                )
            )
        )
        == 1
    )
    assert names == {"sureload-map"}


def divide(sample):
    return 1 // 0


def refuse(sample):
    raise sureload.BadSample("too dark", "sparse", field="p")


class Panic(BaseException):
    pass


def panic(sample):
    raise Panic


@pytest.mark.parametrize(
    ("odd", "field", "reason"),
    [
        (divide, None, "exception"),
        (panic, None, "exception"),
        (refuse, "p", "sparse"),
        (lambda s: None, None, "exception"),
        (lambda s: {"p": s["p"] * np.nan}, "p", "non_finite"),
        (lambda s: {"p": s["p"][:1]}, "p", "shape"),
        (lambda s: {"p": s["p"].astype("u1")}, "p", "dtype"),
        (lambda s: {"p": None}, "p", "dtype"),
        (lambda s: {"p": [[1], [2, 3]]}, "p", "dtype"),
        (lambda s: {"q": s["p"]}, "p", "missing"),
        (lambda s: s | {"q": 1}, "q", "shape"),
    ],
)
def test_its_faults_are_rejections_that_blame_no_file(points, cli, odd, field, reason):
    loader = sureload.Loader(
        points(40), 8, policy="replace", map=lambda s, _: odd(s) if number(s) == 7 else s
    )
    values = np.concatenate([batch["p"] for batch in loader])
    assert (values.shape, 7 in values) == ((40, 2), False)
    loader.close()
    (record,) = faults()
    assert (record["event"], record["id"], record["field"], record["reason"]) == (
        "rejected",
        7,
        field,
        reason,
    )
    assert (record["path"], record["files"]) == (None, ["007.bin"])
    assert odd is not divide or "1 // 0" in record["traceback"]
    assert "007.bin" not in cli("log", "sureload-logs", "--exclude-list").stdout


def test_outputs_take_rules_and_repairs(points):
    options = {"map": lambda s, _: {"q": s["p"]}, "outputs": {"q": {"check": {"range": [0, 2]}}}}
    (batch,) = sureload.Loader(
        points(4),
        4,
        policy={"rules": [{"reason": "range", "action": "fill", "value": 1}]},
        **options,
    )
    same(batch["q"][:, 0], [0, 1, 2, 1])
    assert outline() == [("repaired", 3, "q", "range")]
    with pytest.raises(sureload.SpecError, match=r"outputs.q: map returns no such key"):
        list(sureload.Loader(points(4), **options | {"map": jitter}))


def test_a_chance_fault_is_retried_on_the_same_input(points):
    calls = collections.Counter()

    def function(sample, rng):
        sample["p"] += 100
        calls[number(sample)] += armed
        if calls[number(sample)] == 1 and number(sample) == 103:
            raise OSError("by chance")
        return sample

    armed = 0
    loader = sureload.Loader(points(8), 8, map=function, sampler=range(8))
    list(loader)
    armed = 1
    (batch,) = loader
    same(batch["p"][:, 0], np.arange(100, 108))
    assert outline() == [("retried", 3, None, "exception")]


def test_the_storage_is_doubted_before_the_function(points):
    def function(sample, rng):
        if number(sample) == 99:
            np.full(2, 3, np.float32).tofile("points/003.bin")
            raise ValueError("no such class")
        return sample

    loader = sureload.Loader(points(8), 8, map=function, sampler=range(8))
    list(loader)
    np.full(2, 99, np.float32).tofile("points/003.bin")
    (batch,) = loader
    same(batch["p"][:, 0], range(8))
    assert [(f["event"], f["path"]) for f in faults()] == [("recovered", "003.bin")]


@pytest.mark.parametrize("hangs", [1, 2])
def test_a_hang_costs_a_sample_only_if_it_repeats(points, hangs):
    release, left = threading.Event(), [0]

    def function(sample, rng):
        if number(sample) == 3 and left[0] > 0:
            left[0] -= 1
            release.wait()
        return sample

    with sureload.Loader(
        points(40),
        8,
        threads=1,
        map=function,
        policy="replace",
        sample_timeout=0.5,
        sampler=range(8),
    ) as loader:
        list(loader)
        left[0] = hangs
        (batch,) = loader
    release.set()
    assert (left, 3 in batch["p"]) == ([0], hangs == 1)
    assert outline() == [("retried" if hangs == 1 else "rejected", 3, None, "timeout")]


def test_hung_threads_are_bounded(points):
    release = threading.Event()
    loader = sureload.Loader(
        points(40), threads=8, map=lambda *_: release.wait(), sample_timeout=0.05
    )
    with loader, pytest.raises(sureload.OutageError, match="calls of map have hung"):
        list(loader)
    release.set()
    assert loader.stats.rejected == 0


@pytest.mark.parametrize(
    ("error", "from_id"), [(KeyError, 0), (ImportError, 39), (MemoryError, 39)]
)
def test_a_bug_stops_the_run_with_its_own_exception(points, error, from_id):
    def function(sample, rng):
        if number(sample) >= from_id:
            raise error("mine")
        return sample

    loader = sureload.Loader(points(40), 8, map=function)
    with pytest.raises(error, match="mine") as raised:
        list(loader)
    assert raised.traceback[-1].name == "function"
    assert loader.stats.rejected == 0


def test_nan_that_many_samples_have_stops_the_run_until_a_rule_allows_it(points):
    def masked(sample, _):
        return sample | {"mask": [0, -np.inf if number(sample) % 2 else 0.0]}

    rule = {"mask": {"check": {"finite": False}}}
    with pytest.raises(sureload.PolicyError) as caught:
        for batch in sureload.Loader(points(40), 8, shuffle=True, map=masked):
            assert np.isfinite(batch["mask"]).all()
    assert f"outputs={rule}".replace("'", '"') in str(caught.value)
    loader = sureload.Loader(points(40), 8, map=masked, outputs=rule)
    assert sum(np.isinf(batch["mask"]).sum() for batch in loader) == 20


def test_whole_numbers_among_fractions_are_cast_as_torch_would(points):
    loader = sureload.Loader(points(400), 8, map=lambda s, _: {"y": number(s) % 40 and 0.5})
    targets = np.concatenate([batch["y"] for batch in loader])
    assert (targets.dtype, (targets == 0).sum(), loader.stats.rejected) == (np.float64, 10, 0)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda s, _: {"v": np.ones(number(s))}, r'outputs=\{"v": \{"collate": "pad"'),
        (lambda s, _: {"v": number(s) % 2 or np.uint8(5)}, "Return one dtype"),
        (lambda s, _: {f"k{number(s) % 2}": 1}, "the keys that it returns vary"),
    ],
)
def test_outputs_that_really_vary_stop_the_run_with_advice(points, function, message):
    with pytest.raises(sureload.SpecError, match=message):
        list(sureload.Loader(points(40), 8, map=function))


def test_its_threads_end_with_the_loader_and_start_again(points):
    gc.collect()
    loader = sureload.Loader(points(40), 8, map=jitter)
    for _ in range(2):
        next(iter(loader))
        loader.close()
        assert map_threads() == []
    next(iter(loader))
    del loader
    gc.collect()
    assert map_threads() == []


LATE = """
import atexit, threading, time
atexit.register(time.sleep, {linger})  # It runs last.
import sureload
from sureload._turns import turns

take, taken, calls = turns.take, threading.Event(), []
loader = sureload.Loader({spec!r}, 2, threads=2, map=lambda s, _: calls.append(None) or s)
next(batches := iter(loader))
time.sleep(0.5)  # The next batches get ready.
turns.take = lambda alone: taken.set() or time.sleep({delay}) or take(alone)
next(batches)
assert taken.wait(30)
"""
"""A thread has taken a sample from the queue, and is held up before it calls the function."""


def test_close_waits_for_a_call_that_is_about_to_begin(points, python):
    script = LATE.format(spec=points(400), linger=0, delay=0.2)
    script += "loader.close(); made = len(calls); time.sleep(0.5); print(len(calls) - made)"
    assert python(script).stdout == "0\n"


def test_call_that_begins_while_the_process_exits_raises_nothing(points, python):
    script = LATE.format(spec=points(400), linger=1.5, delay=1.5)
    assert python(script).stderr == ""


def test_a_process_exits_while_it_is_at_work(points, python):
    script = f"""
import time, sureload
loader = sureload.Loader({points(400)!r}, 2, map=lambda s, _: time.sleep(0.003) or s)
print(next(iter(loader))["p"].shape)
"""
    result = python(script)
    assert (result.stdout, result.stderr) == ("(2, 2)\n", "")
