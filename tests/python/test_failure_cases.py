from pathlib import Path

import numpy as np
import pytest
import sureload


@pytest.fixture
def example(root, python):
    return lambda name, *arguments: python(root / f"examples/failures/{name}.py", *arguments).stdout


@pytest.fixture
def mirror(mount):
    """Mounts 12 sweeps, of which 05.bin has a garbage tail when first read. Gives their sum."""
    Path("disk").mkdir()
    sweeps = np.random.default_rng(0).integers(0, 99, (12, 4000, 5)).astype(np.float32)
    for number, sweep in enumerate(sweeps):
        sweep.tofile(f"disk/{number:02}.bin")
    mounted = mount("garbage:1:05.bin")
    yield sweeps.sum(dtype=float)
    assert mounted.fired() == [("garbage", "05.bin")]


def events():
    records = [r for r in sureload.read_log() if "reason" in r]
    return [(r["event"], r["reason"], r["path"].rpartition("/")[2]) for r in records]


def test_garbage_tail(example, mirror):
    assert example("garbage_tail", "mount").splitlines() == [
        *["stock: sum nan, first bad row 22000"] * 2,
        f"sureload: sum {mirror}, first bad row None",
    ]
    assert events() == [("recovered", "non_finite", "05.bin")]


def test_garbage_tail_through_the_native_loader(mirror):
    assert np.isnan(np.fromfile("mount/05.bin", np.float32)).any()
    field = {"path": "mount/{n}.bin", "format": "raw", "dtype": "float32"}
    assert sum(b["p"].sum(dtype=float) for b in sureload.Loader({"fields": {"p": field}})) == mirror
    assert events() == [("recovered", "non_finite", "05.bin")]
    assert not np.isnan(np.fromfile("mount/05.bin", np.float32)).any()


def test_garbage_tail_through_a_checked_read(mirror, caplog):
    assert np.isnan(np.fromfile("mount/05.bin", np.float32)).any()
    assert (sureload.fromfile("mount/05.bin", "f4") == np.fromfile("disk/05.bin", "f4")).all()
    assert "recovered: mount/05.bin" in caplog.text


def test_stack_mismatch(example):
    stock, guarded = example("stack_mismatch").splitlines()
    assert "stack expects each tensor to be equal size" in stock
    assert "[1, 11]" in stock
    assert guarded == "sureload: 5 batches"
    assert set(events()) == {("rejected", "truncated", "0029.png")}


def test_empty_target(example):
    stock, guarded, verdict, sample, lead, *_ = example("empty_target").splitlines()
    assert "numel() == 0" in stock
    assert guarded == "sureload: {'sparse': 1} same batch: True"
    assert verdict.startswith("Verdict: the step raises RuntimeError because of the sample")
    assert sample.endswith(": sample 17")
    assert "depth is 0 throughout" in lead


def test_inf_in_half(example):
    assert example("inf_in_half").splitlines()[:5] == [
        "stock: 2 NaN steps",
        "sureload: 0 NaN steps, rejecting ['non_finite', 'overflow']",
        "Verdict: the loss is not finite with the sample at place 2, but only in float16.",
        "  epoch 0, step 5, place 2: sample 22",
        "    x reaches 70000, which is Inf in float16, unlike the 22 others",
    ]


def test_nan_in_model(example):
    stock, explained, verdict, *rest = example("nan_in_model").splitlines()
    assert stock == "stock: NaN at step 6"
    assert explained.startswith("sureload: no fault found by these checks")
    assert verdict.endswith("with every part of the batch that was tried, but only in float16.")
    assert "Inf is made by `mm` in float16, in the module energy (Energy)" in rest[1]
