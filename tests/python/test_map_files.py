"""The files that a `map` function opens get the guard's watch."""

import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pyarrow.parquet
import pytest
import real_formats as real
import sureload
import zarr
from machine import rot
from PIL import Image

COUNT, BAD = 12, 7


@pytest.fixture
def spec(cli):
    os.mkdir("data")
    for index in range(COUNT):
        Path(f"data/{index:02}.txt").write_text(str(index))
        real.write_image(f"data/{index}.jpg", index)
    np.repeat(np.arange(COUNT, dtype=np.uint8), 8192).tofile("data/rows")
    cli("index", "data", "--manifest", "manifest")
    return {"root": "data", "fields": {"n": {"path": "{n}.txt", "format": "text"}}}


def run(spec, read, epochs=1):
    def apply(sample, _):
        return {"x": read(int(sample["n"]))}

    with sureload.Loader(spec, 4, policy="skip", map=apply, threads=4) as loader:
        for _ in range(epochs):
            got = [id_ for _ in loader for id_ in loader.last.ids]
    records = [r for r in sureload.read_log() if "reason" in r]
    faults = [(r["event"], r["reason"], r["path"] and Path(r["path"]).name) for r in records]
    return sorted(set(range(COUNT)) - set(got)), faults, loader.stats


READERS = [lambda i: cv2.imread(f"data/{i}.jpg"), lambda i: np.array(Image.open(f"data/{i}.jpg"))]


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("reason", ["truncated", "missing", "checksum"])
def test_damaged_photo_is_rejected_by_name(spec, read, reason):
    victim = f"data/{BAD}.jpg"
    if reason == "checksum":
        rot(victim, 20, b"\7")
        spec["manifest"] = "manifest"
    else:
        os.truncate(victim, 1200) if reason == "truncated" else os.remove(victim)
    lost, faults, stats = run(spec, read)
    assert (lost, faults) == ([BAD], [("rejected", reason, f"{BAD}.jpg")])
    assert (stats.verified if reason == "checksum" else stats.examined) >= COUNT - 1


def test_damage_that_the_function_has_cached_stays_rejected(spec):
    os.truncate(f"data/{BAD}.jpg", 1200)
    cache = {}

    def read(index):
        if index not in cache:
            cache[index] = cv2.imread(f"data/{index}.jpg") is None
        return cache[index]

    assert run(spec, read, 2)[:2] == ([BAD], [("rejected", "truncated", f"{BAD}.jpg")] * 2)


@pytest.mark.parametrize("early", [True, False])
def test_view_of_a_damaged_page_costs_its_own_sample(spec, early):
    rot("data/rows", BAD * 8192 + 5000, b"\xff")

    def rows():
        return np.memmap("data/rows", mode="r").reshape(COUNT, -1)

    kept = rows() if early else None
    spec["manifest"] = "manifest"
    lost, faults, stats = run(spec, lambda i: (kept if early else rows())[i])
    assert (lost, faults) == ([BAD], [("rejected", "checksum", "rows")])
    assert stats.verified_once == 1 if early else stats.verified_once >= COUNT - 1


def test_calls_beside_one_that_touches_a_damaged_page_are_not_lost(spec):
    rot("data/rows", BAD * 8192 + 5000, b"\xff")
    rows = np.memmap("data/rows", mode="r").reshape(COUNT, -1)
    # NumPy lets go of the GIL for this.
    lost, faults, _ = run(spec | {"manifest": "manifest"}, lambda i: rows[i] * 1, 40)
    assert (lost, faults) == ([BAD], [("rejected", "checksum", "rows")] * 40)


def by_arrow(index, mapped=False):
    file = pyarrow.parquet.ParquetFile("data/rows.parquet", memory_map=mapped)
    return file.read_row_group(index)["x"].to_numpy()


@pytest.mark.parametrize("library", ["Arrow", "Arrow, mapped", "Zarr"])
def test_read_on_a_pool_that_calls_share_is_held_against_its_own_call(cli, spec, library):
    values = np.random.default_rng(0).integers(1 << 62, size=(COUNT, 20_000))
    table = pyarrow.table({"x": values.ravel()})
    pyarrow.parquet.write_table(table, "data/rows.parquet", row_group_size=20_000)
    array = zarr.create_array("data/rows.zarr", data=values, chunks=(1, 20_000))
    cli("index", "data", "--manifest", "manifest")
    os.remove(f"data/rows.zarr/c/{BAD}/0")
    rot("data/rows.parquet", os.path.getsize("data/rows.parquet") * (2 * BAD + 1) // 24, bytes(8))
    read = array.__getitem__ if library == "Zarr" else lambda i: by_arrow(i, library != "Arrow")
    lost, faults, _ = run(spec | {"manifest": "manifest"}, read, 5)
    fault = ("missing", "0") if library == "Zarr" else ("checksum", "rows.parquet")
    assert (lost, faults) == ([BAD], [("rejected", *fault)] * 5)


def test_garbage_in_the_page_cache_is_recovered(spec, mount):
    os.mkdir("disk")
    for index in range(COUNT):
        np.ones(3000, np.float32).tofile(f"disk/{index}.bin")
    mounted = mount(f"garbage:1:{BAD}.bin")
    assert np.isnan(np.fromfile(f"mount/{BAD}.bin", np.float32)).any()
    lost, faults, _ = run(spec, lambda i: np.fromfile(f"mount/{i}.bin", np.float32))
    assert (lost, faults) == ([], [("recovered", "non_finite", f"{BAD}.bin")])
    assert mounted.fired() == [("garbage", f"{BAD}.bin")]


BUSY_AT_EXIT = """
import threading, time, sureload

def apply(sample, _):
    while sample["n"] == "0" and stuck.is_set():
        busy.set()
        time.sleep(0.0001)
    return {"x": 0}

stuck, busy = threading.Event(), threading.Event()
spec = {"root": "data", "fields": {"n": {"path": "{n}.txt", "format": "text"}}}
loader = sureload.Loader(spec, 1, map=apply, threads=2, log=None)
list(loader)
stuck.set()
threading.Thread(target=lambda: [list(loader) for _ in range(99)], daemon=True).start()
print(busy.wait(30))
"""


def test_call_that_is_under_way_as_python_exits_aborts_nothing(spec):
    done = subprocess.run([sys.executable, "-c", BUSY_AT_EXIT], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr
