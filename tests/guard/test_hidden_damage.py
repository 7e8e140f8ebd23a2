"""Damage that a Dataset's own ways could hide: caches, crops, threads, and reads in __init__."""

import concurrent.futures
import ctypes
import os
import pickle
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import cv2
import numpy as np
import pytest
import real_formats as real
import soundfile
import sureload
import tifffile
import torch
import zarr
from machine import rot
from PIL import Image
from sureload import _native
from sureload.torch import DataLoader, install
from toy_datasets import Calls

COUNT, BAD = 12, 7


def lost(read, epochs=1, **options):
    options = {"policy": "skip", "collate_fn": list} | options
    with DataLoader(Calls(read, range(COUNT)), 4, **options) as loader:
        got = [{id_ for _ in loader for id_ in loader.last.ids} for _ in range(epochs)]
    return [sorted(set(range(COUNT)) - each) for each in got]


def named(records):
    return [(r["event"], r["reason"], r["path"]) for r in records]


@pytest.fixture
def photos():
    for index in range(COUNT):
        real.write_image(f"{index}.jpg", index)
    os.truncate(f"{BAD}.jpg", 1200)


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_sample_that_comes_from_a_cache_stays_rejected(photos, faults, options):
    cache = {}
    Path("always.txt").write_text("read each time")

    def read(index):
        if index not in cache:
            cache[index] = cv2.imread(f"{index}.jpg") is not None
        return cache[index], Path("always.txt").read_text()

    assert lost(read, 3, **options) == [[BAD]] * 3
    assert named(faults()) == [("rejected", "truncated", f"{BAD}.jpg")] * 3


def test_sample_loads_again_once_its_file_is_restored(photos):
    loader = DataLoader(Calls(lambda i: cv2.imread(f"{i}.jpg") is None, [BAD, 0]), policy="skip")
    assert len(list(loader)) == 1
    real.write_image(f"{BAD}.jpg", BAD)
    assert len(list(loader)) == 2


def test_cache_that_its_library_finds_cut_is_written_anew(faults):
    def read(index):
        try:
            return torch.load(f"{index}.pt")
        except (FileNotFoundError, RuntimeError):
            real.write_pt(f"{index}.pt", index)
            return torch.load(f"{index}.pt")

    assert (lost(read), faults()) == ([[]], [])
    os.truncate(f"{BAD}.pt", 900)
    assert (lost(read), named(faults())) == ([[]], [("recovered", "truncated", f"{BAD}.pt")])


def test_missing_file_is_named_though_a_second_try_draws_another(cli):
    turns = iter(range(99))
    for index in set(range(99)) - {BAD}:
        np.save(f"{index}.npy", np.ones(2))
    assert lost(lambda _: np.load(f"{next(turns)}.npy")) == [[BAD]]
    assert cli("log", "sureload-logs", "--exclude-list").stdout == f"{BAD}.npy\n"


class Pool(threading.local):
    """A worker has none of its parent's threads."""

    def submit(self, *call):
        if vars(self).get("pid") != os.getpid():
            self.pool, self.pid = concurrent.futures.ThreadPoolExecutor(1), os.getpid()
        return self.pool.submit(*call)


@pytest.mark.parametrize("workers", [0, 2])
def test_photo_that_is_read_ahead_costs_its_own_sample(photos, faults, workers):
    pool, coming = Pool(), {}

    def read(index):
        for wanted in {index, (index + 1) % COUNT} - coming.keys():
            coming[wanted] = pool.submit(lambda i: np.array(Image.open(f"{i}.jpg")), wanted)
        concurrent.futures.wait(coming.values())
        return coming.pop(index).result()

    assert lost(read, num_workers=workers) == [[BAD]]
    assert named(faults()) == [("rejected", "truncated", f"{BAD}.jpg")]


@pytest.mark.parametrize("older", [True, False])
def test_error_that_a_dataset_takes_from_its_thread_and_hides_still_rejects(photos, older):
    pool = Pool()
    if older:
        pool.submit(int).result()

    def read(index):
        future = pool.submit(Path(f"{index}.jpg").read_bytes)
        try:
            return future.result()
        except OSError:
            return b"blank"

    assert lost(read) == [[BAD]]


def test_thread_of_the_loop_that_meets_damage_once_costs_no_sample(photos, faults):
    pool, errands = Pool(), [f"{BAD}.jpg"]
    pool.submit(int).result()

    def read(index):
        if index == 2 and errands:
            assert pool.submit(cv2.imread, errands.pop()).result() is None
        return index

    assert (lost(read), named(faults())) == ([[]], [("retried", "truncated", f"{BAD}.jpg")])


@pytest.mark.parametrize("workers", [0, 1])
def test_lost_chunk_of_a_zarr_array_is_not_filled_in(cli, faults, workers):
    array = zarr.create_array("data", data=np.ones((COUNT, 9)), chunks=(1, 9))
    cli("index", "data", "--manifest", "manifest")
    os.remove(f"data/c/{BAD}/0")
    assert lost(array.__getitem__, manifest="manifest", num_workers=workers) == [[BAD]]
    assert named(faults()) == [("rejected", "missing", f"data/c/{BAD}/0")]


def sweep(seed, dtype=np.float32):
    return np.random.default_rng(seed).uniform(-60, 60, (3000, 4)).astype(dtype)


def from_an_open_file(path):
    with open(path, "rb") as file:
        return np.fromfile(file, np.float32, 12_000)


RAW_READERS = {
    "fromfile": lambda path: np.fromfile(path, np.float32),
    "file object": from_an_open_file,
    "frombuffer": lambda path: np.frombuffer(Path(path).read_bytes(), np.float32),
}


def cropped(values):
    with np.errstate(invalid="ignore"):
        points = values.reshape(-1, 4)
        return points[(abs(points[:, :3]) < 50).all(1) & ~np.isnan(points[:, 3])]


@pytest.mark.parametrize("reader", RAW_READERS)
def test_garbage_tail_is_found_before_the_crop_hides_it(faults, reader):
    for index in range(COUNT):
        sweep(index).tofile(f"{index}.bin")
    rot(f"{BAD}.bin", 48_000 - 1600, np.random.default_rng(0).bytes(1600))
    assert lost(lambda index: cropped(RAW_READERS[reader](f"{index}.bin"))) == [[BAD]]
    assert named(faults()) == [("rejected", "suspect", f"{BAD}.bin")]


def test_garbage_tail_in_the_page_cache_is_read_again(mount, faults):
    os.mkdir("disk")
    sweep(0).tofile("disk/0.bin")
    mounted = mount("noise:1:0.bin")
    assert abs(cropped(np.fromfile("mount/0.bin", np.float32))).max() > 1e30
    dataset = Calls(lambda path: cropped(np.fromfile(path, np.float32)), ["mount/0.bin"])
    np.testing.assert_array_equal(next(iter(DataLoader(dataset, None))), cropped(sweep(0)))
    assert mounted.fired() == [("noise", "0.bin")]
    assert named(faults()) == [("recovered", "suspect", "mount/0.bin")]


@pytest.mark.parametrize("seed", range(20))
def test_random_bytes_are_told_from_odd_but_valid_floats(seed):
    rng = np.random.default_rng(seed)
    for dtype in (np.float32, np.float64):
        values = sweep(seed, dtype).ravel()
        start = rng.integers(len(values) - 256)
        values[start : start + 256] = np.frombuffer(rng.bytes(256 * values.itemsize), dtype)
        assert start <= _native.find_random_bytes(values) < start + 256

    def with_column(bits):
        points = sweep(seed)
        points.view(np.uint32)[:, 4 - bits.shape[1] :] = bits
        return points

    colours = rng.integers(0, 1 << 24, (3000, 1), np.uint32)
    holes = rng.random((3000, 1)) < 0.05
    valid = {
        "colours": with_column(colours),
        "opaque colours": with_column(colours | 0xFF000000),
        "a double": with_column(rng.uniform(1e9, 2e9, (3000, 1)).view(np.uint32)),
        "a hash": with_column(rng.integers(0, 1 << 32, (3000, 2), np.uint32)),
        "probabilities": np.exp(-rng.uniform(0, 100, 9000)).astype(np.float32),
        "masses": 10 ** rng.uniform(-30, 35, 9000),
    }
    for mark in (np.nan, np.inf, 9.97e36, -3.4e38, 1e20):
        valid[f"holes of {mark}"] = np.where(holes, np.float32(mark), sweep(seed))
    assert [name for name, x in valid.items() if _native.find_random_bytes(x) is not None] == []


def test_floats_of_the_other_byte_order_are_no_garbage():
    sweep(0).byteswap().tofile("big_endian.bin")
    assert lost(lambda _: np.fromfile("big_endian.bin", np.float32).byteswap()) == [[]]


def test_real_sweeps_hold_no_random_bytes(real):
    paths = [path for path in real.rglob("*.bin") if "damaged" not in path.parts]
    assert len(paths) > 2
    assert {_native.find_random_bytes(np.fromfile(path, np.float32)) for path in paths} == {None}


def write_lzw(path, seed):
    Image.fromarray(real.picture(seed, 128)).save(path, compression="tiff_lzw")


def write_laz(path, seed):
    cloud = real.laspy.create(point_format=3)
    cloud.x, cloud.y, cloud.z = np.random.default_rng(seed).uniform(0, 99, (3, 9000))
    cloud.write(path, laz_backend=real.ONE_THREAD)


def write_flac(path, seed):
    soundfile.write(path, np.random.default_rng(seed).uniform(-0.5, 0.5, 20_000), 16000)


@pytest.mark.parametrize("manifest", [None, "manifest"])
@pytest.mark.parametrize(
    ("ending", "write", "read"),
    [
        ("tif", write_lzw, cv2.imread),
        ("tif", write_lzw, tifffile.imread),
        ("laz", write_laz, real.read_las),
        ("flac", write_flac, lambda path: Path(path).read_bytes()),
    ],
)
def test_what_index_rejects_the_guard_rejects(cli, faults, ending, write, read, manifest):
    os.mkdir("data")
    for index in range(COUNT):
        write(f"data/{index}.{ending}", index)
    rot(victim := f"data/{BAD}.{ending}", 12_288, bytes(4096))
    (found,) = cli("index", "data", "--manifest", "manifest", "--json", status=1).lines
    assert lost(lambda index: read(f"data/{index}.{ending}"), manifest=manifest) == [[BAD]]
    (record,) = faults()
    assert (record["reason"], os.path.samefile(record["path"], victim)) == (found["reason"], True)


def test_guard_and_check_agree_on_real_files(cli, real, faults):
    """A file that is only not ours to read may well be its library's."""
    paths = [str(path) for path in sorted(real.rglob("*")) if path.is_file()]
    paths = [path for path in paths if "/imagenet/" not in path and not path.endswith("lfs.bin")]
    verdicts = cli("check", real, "--json", status=1).lines
    not_damage = ("unsupported", "too_large", "wrong_format", "non_finite")
    rejected = {str(real / r["path"]) for r in verdicts if r["event"] == "rejected"}
    damaged = {str(real / r["path"]) for r in verdicts if r["reason"] not in not_damage}
    dataset = Calls(lambda path: len(Path(path).read_bytes()), paths)
    list(DataLoader(dataset, 64, policy={"on_bad": "skip", "budget": "none"}))
    ours = {record["path"] for record in faults()}
    assert (len(damaged) > 20, damaged - ours, ours - rejected) == (True, set(), set())


def test_large_photo_is_examined_though_samples_read_little_of_its_kind(faults):
    noise = np.random.default_rng(0).integers(0, 256, (900, 900, 3), np.uint8)
    Image.fromarray(noise).save("0.jpg", quality=95)
    Path("1.jpg").write_bytes(Path("0.jpg").read_bytes()[:-99_999] + b"\xff\xd9")
    calls = [lambda: Image.open("0.jpg").size, lambda: cv2.imread("1.jpg").shape[:2]]
    assert len(list(DataLoader(Calls(lambda call: call(), calls), policy="skip"))) == 1
    assert named(faults()) == [("rejected", "truncated", "1.jpg")]


READER = """
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
int (*volatile table[])(const char*, int, ...) = {open};
int by_table(const char* path) { return close(table[0](path, O_RDONLY)); }
int by_freopen(const char* path) { FILE* f = freopen(path, "r", tmpfile()); return f && fclose(f); }
int by_plugin(const char* path) {
  return ((int (*)(const char*))dlsym(dlopen("./plugin.so", RTLD_NOW), "by_table"))(path);
}
int finds_its_own() { return dlsym(RTLD_DEFAULT, "by_table") == (void*)by_table; }
"""


@pytest.mark.slow
@pytest.mark.parametrize("way", ["by_table", "by_freopen", "by_plugin"])
def test_each_way_in_which_c_code_opens_a_file_is_watched(photos, way):
    compile_ = ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-x", "c", "-", "-o", "reader.so"]
    subprocess.run(compile_, input=READER, text=True, check=True)
    shutil.copy("reader.so", "plugin.so")
    library = ctypes.CDLL(os.path.abspath("reader.so"))

    def read(index):
        assert library.finds_its_own()
        return getattr(library, way)(f"{(index + BAD) % COUNT}.jpg".encode())

    assert lost(read) == [[0]]


@pytest.fixture
def labels(cli):
    os.mkdir("data")
    for index in range(COUNT):
        np.save(f"data/{index}.npy", np.ones(3))
    Path("data/labels.pkl").write_bytes(pickle.dumps(list(range(99))))
    np.arange(99_999).tofile("data/boxes.raw")
    cli("index", "data", "--manifest", "manifest")


def test_kinds_of_file_that_no_sample_opened_are_named(labels, cli, caplog):
    assert lost(lambda i: np.load(f"data/{i}.npy"), 2, manifest="manifest") == [[], []]
    said = "never verified, as no sample opened such a file: "
    assert caplog.text.count(f"{said}labels.pkl, boxes.raw. If the Dataset") == 1
    assert f"{said}boxes.raw, labels.pkl" in cli("log", "sureload-logs").stdout


def read_or_default():
    try:
        return pickle.loads(Path("data/labels.pkl").read_bytes())
    except OSError:
        return [0] * COUNT


@pytest.mark.parametrize("start", [read_or_default, lambda: np.array(np.memmap("data/boxes.raw"))])
def test_damage_that_init_takes_in_under_install_stops_the_run(labels, caplog, start):
    def run():
        with install(manifest="manifest"):
            values = start()
            dataset = Calls(lambda i: (np.load(f"data/{i}.npy"), values[i]), range(COUNT))
            return len(list(torch.utils.data.DataLoader(dataset, shuffle=True)))

    assert run() == COUNT
    assert ("labels.pkl" in caplog.text) != ("boxes.raw" in caplog.text)
    for name in ("labels.pkl", "boxes.raw"):
        rot(f"data/{name}", 50, b"\xee")
    with pytest.raises(
        sureload.PolicyError, match=r"(pkl|raw) differs from the manifest.*__init__"
    ):
        run()
    assert Path("data/labels.pkl").read_bytes()[50] == 0xEE


def test_damage_that_init_does_not_touch_costs_only_its_samples(labels):
    rot("data/boxes.raw", BAD * 40_960, b"\xee")
    with install(manifest="manifest", policy="skip"):
        boxes = np.memmap("data/boxes.raw", mode="r")
        dataset = Calls(lambda i: boxes[i * 40_960] + boxes[0], range(COUNT))
        assert len(list(torch.utils.data.DataLoader(dataset, shuffle=True))) == COUNT - 1


@pytest.mark.slow
def test_run_verifies_what_is_read_before_torch_is_imported(labels):
    Path("train.py").write_text(
        "import sys; print(sorted({'numpy', 'torch'} & set(sys.modules)), flush=True)\n"
        "open('data/labels.pkl', 'rb').read()"
    )
    command = [sys.executable, "-m", "sureload", "run", "--manifest", "manifest", "train.py"]
    assert subprocess.run(command, capture_output=True, check=True).stdout == b"[]\n"
    rot("data/labels.pkl", 50, b"\xee")
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "sureload: data/labels.pkl differs from the manifest's checksum" in done.stderr


MANY_FILES = """
import mmap, os, sureload.torch, toy_datasets

def memory(column):
    return int(open("/proc/self/statm").read().split()[column]) * mmap.PAGESIZE

def read(count):
    for number in range(count):
        os.link("file", name := f"{number}")
        with open(name, "rb") as file:
            file.read()
        os.path.exists(f"{number}.absent"), os.remove(name)
    return memory(1) >> 20

class Endless(toy_datasets.Calls):
    def __len__(self):
        return 10**9

open("file", "wb").write(bytes(range(256)) * 40)
before = memory(0)
batches = iter(sureload.torch.DataLoader(Endless(read, [5_000, 40_000]), None))
few, many = next(batches), next(batches)
print(many - few, memory(0) - before >> 30)
"""


def test_memory_grows_neither_with_the_files_of_a_sample_nor_with_the_length(python):
    megabytes_held, gigabytes_mapped = map(int, python(MANY_FILES).stdout.split())
    assert (megabytes_held < 10, gigabytes_mapped) == (True, 0)
