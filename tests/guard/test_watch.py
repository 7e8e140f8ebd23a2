"""What the watch on files sees, what it leaves alone, and what it says of both."""

import concurrent.futures
import io
import json
import logging
import os
import sqlite3
import subprocess
import tarfile
import threading
from pathlib import Path

import cv2
import h5py
import lmdb
import numpy as np
import pytest
import real_formats as real
import sureload
import torch
from machine import bytes_read, rot
from PIL import Image
from sureload import _native, _watch
from sureload.torch import DataLoader
from torchvision.io import decode_image
from toy_datasets import Calls

SKIP = {"on_bad": "skip", "budget": "none"}


def guarded(read, arguments, **options):
    return DataLoader(Calls(read, arguments), **{"collate_fn": list, "policy": SKIP} | options)


def delivered(loader):
    return [id_ for _ in loader for id_ in loader.last.ids]


def named(records):
    return [(r["event"], r["reason"], r["path"]) for r in records]


def texts(count=8):
    Path("data").mkdir(exist_ok=True)
    for i in range(count):
        Path(f"data/{i}.txt").write_text(f"{i:03}")
    return [f"data/{i}.txt" for i in range(count)]


LATE_IMPORT = """
import sys, sureload, sureload.torch

class Volumes:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        import h5py
        return h5py.File(f"data/{index}.h5")["depth"][:]

if __name__ == "__main__":
    workers = {"num_workers": 1, "multiprocessing_context": sys.argv[1]} if sys.argv[1] else {}
    assert "h5py" not in sys.modules
    loader = sureload.torch.DataLoader(Volumes(), 4, manifest="manifest", policy="skip", **workers)
    print(len(next(iter(loader))), loader.stats.verified)
"""


@pytest.mark.parametrize("context", ["", "fork", "spawn", "forkserver"])
def test_library_that_the_first_sample_imports_is_watched(cli, python, faults, context):
    Path("data").mkdir()
    for i in range(4):
        real.write_h5(f"data/{i}.h5", i)
    cli("index", "data", "--manifest", "manifest")
    real.write_h5("data/0.h5", 9)
    assert python(LATE_IMPORT, context).stdout.split() == ["3", "3"]
    assert named(faults()) == [("rejected", "checksum", "data/0.h5")]


@pytest.mark.parametrize("workers", [0, 1])
def test_threads_that_samples_wait_for_are_watched(cli, faults, workers):
    paths = texts()
    cli("index", "data", "--manifest", "manifest")
    Path(paths[5]).write_text("999")
    with concurrent.futures.ThreadPoolExecutor(2) as pool:

        def read(path):
            return pool.submit(Path(path).read_text).result()

        assert 5 not in delivered(guarded(read, paths, manifest="manifest", num_workers=workers))
    assert named(faults()) == [("rejected", "checksum", paths[5])]


def test_the_training_loop_and_its_threads_are_left_alone_between_samples(cli, faults):
    paths = texts()
    cli("index", "data", "--manifest", "manifest")
    Path(paths[7]).write_text("999")
    with concurrent.futures.ThreadPoolExecutor(1) as training:
        for _ in guarded(lambda path: Path(path).read_text(), paths[:7], manifest="manifest"):
            theirs = training.submit(Path(paths[7]).read_text).result()
            assert theirs == Path(paths[7]).read_text() == "999"
    assert faults() == []


@pytest.mark.parametrize("read", [lambda f: f.read(), lambda f: np.fromfile(f, np.uint8).tobytes()])
def test_bytes_that_go_bad_between_the_open_and_the_read_do_not_reach_the_library(
    cli, faults, read
):
    paths, seen = texts(2), []
    cli("index", "data", "--manifest", "manifest")

    def get(path):
        with open(path, "rb") as file:
            if path == paths[1]:
                command = ["dd", f"of={path}", "conv=notrunc", "status=none"]
                subprocess.run(command, input=b"bad", check=True)
            seen.append(read(file))
            return seen[-1]

    assert list(guarded(get, paths, manifest="manifest")) == [[b"000"]]
    assert (b"bad" in seen, named(faults())) == (False, [("rejected", "checksum", paths[1])])


def test_second_try_is_verified_if_the_file_went_bad_after_the_first(cli, faults):
    path, other = texts(2)
    cli("index", "data", "--manifest", "manifest")
    seen = []

    def read(path):
        if path == other:
            return "good"
        seen.append(Path(path).read_text())
        if len(seen) == 1:
            command = ["dd", f"of={path}", "conv=notrunc", "status=none"]
            subprocess.run(command, input=b"bad", check=True)
            raise ValueError("by chance")
        return seen[-1]

    assert list(guarded(read, [path, other], manifest="manifest")) == [["good"]]
    assert (seen, Path(path).read_text()) == (["000"], "bad")
    assert [(f["reason"], f["path"]) for f in faults()] == [("checksum", path)]


def test_sample_may_rewrite_a_file_of_the_manifest_which_is_unverified_from_then_on(cli, faults):
    (path,) = texts(1)
    cli("index", "data", "--manifest", "manifest")

    def read(index):
        before = Path(path).read_text()
        if index == 1:
            Path(f"./{path}").write_text("new")
        return before

    loader = guarded(read, range(3), manifest="manifest", num_workers=1)
    assert ([list(loader) for _ in range(2)][1], faults()) == ([["new"]] * 3, [])
    assert loader.stats.verified == 1


def test_each_map_that_a_dataset_holds_on_to_is_verified(cli):
    os.mkdir("data")
    for i in range(100):
        np.save(f"data/{i}.npy", np.full(9, i))
    cli("index", "data", "--manifest", "manifest")
    rot("data/90.npy", 130, b"\1")
    held = []

    def read(index):
        held.append(np.load(f"data/{index}.npy", mmap_mode="r"))
        return index

    loader = guarded(read, range(100), manifest="manifest")
    assert (len(list(loader)), loader.stats.verified_once, loader.stats.verified) == (99, 99, 0)
    assert [int(array[0]) for array in held] == [i for i in range(100) if i != 90]


@pytest.mark.parametrize("manifest", [None, "manifest"])
@pytest.mark.parametrize("ending", ["npz", "h5"])
def test_one_member_of_a_big_file_costs_about_that_member(cli, ending, manifest):
    Path("data").mkdir()
    members = {f"m{i}": np.full(1 << 16, i, np.float32) for i in range(64)}
    path = f"data/big.{ending}"
    if ending == "npz":
        np.savez(path, **members)
    else:
        with h5py.File(path, "w") as file:
            file.update(members)
    cli("index", "data", "--manifest", "manifest")

    def read(name):
        with (np.load if ending == "npz" else h5py.File)(path) as file:
            return file[name][:]

    loader = guarded(read, list(members)[:16], manifest=manifest)
    size, before = os.path.getsize(path), bytes_read()
    assert [len(delivered(loader)) for _ in range(2)] == [16, 16]
    assert 0.5 < (bytes_read() - before) / size < 0.75
    assert (loader.stats.verified, loader.stats.examined) == ((32, 0) if manifest else (0, 32))


def test_big_file_that_is_read_whole_is_verified_each_time(cli):
    Path("data").mkdir()
    np.save("data/a.npy", np.ones(3 << 20, np.float32))
    cli("index", "data", "--manifest", "manifest")
    loader = guarded(np.load, ["data/a.npy"], manifest="manifest")
    assert delivered(loader) == [0]
    rot("data/a.npy", 0, Path("data/a.npy").read_bytes()[:-1] + b"\0")
    with pytest.raises(sureload.BadSample, match="differs from the manifest"):
        delivered(loader)


@pytest.mark.parametrize("write", [real.write_records, lambda path, _: np.save(path, np.ones(999))])
def test_file_that_is_opened_for_update_is_not_padded(faults, write):
    for name in "ab":
        write(f"{name}.npy", 0)
    os.truncate("b.npy", 1000)

    def read(path):
        array = np.load(path, mmap_mode="r+")
        array.view(np.uint8)[0] = 7
        return len(array)

    assert delivered(guarded(read, ["a.npy", "b.npy"])) == [0]
    assert (os.path.getsize("b.npy"), np.load("a.npy").view(np.uint8)[0]) == (1000, 7)
    assert named(faults()) == [("rejected", "truncated", "b.npy")]


def test_what_samples_write_and_what_is_no_data_is_left_alone(faults):
    sqlite3.connect("labels.db", isolation_level=None).execute("create table t as select 5 as x")
    Path("1.npy").write_bytes(b"\x93NUMPY\1\0")

    def read(index):
        try:
            np.load(f"{index}.npy")
        except OSError:
            np.save(f"{index}.npy", np.ones(3))
        os.mkfifo(f"pipe{index}")
        threading.Thread(target=Path(f"pipe{index}").write_text, args=("hi",)).start()
        label = sqlite3.connect("labels.db").execute("select x from t").fetchone()[0]
        said = Path(f"pipe{index}").read_text(), len(Path("/proc/self/status").read_text()) > 0
        return np.load(f"{index}.npy").sum(), label, said, len(Path(json.__file__).read_text()) > 0

    assert list(guarded(read, range(2))) == [[(3, 5, ("hi", True), True)]] * 2
    assert faults() == []


def encoded_photos():
    files = []
    for seed in range(6):
        real.write_image(file := io.BytesIO(), seed, format="JPEG", quality=95)
        files.append(file.getvalue())
    files[4] = files[4][:1200] + bytes(500) + files[4][1700:]
    return files


DECODERS = {
    "Pillow": lambda data: np.array(Image.open(io.BytesIO(data))),
    "Pillow, lazy": lambda data: Image.open(io.BytesIO(data)),
    "Pillow, a file object": lambda data: Image.open(io.BufferedReader(io.BytesIO(data))),
    "OpenCV": lambda data: cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR),
    "torchvision": lambda data: decode_image(torch.frombuffer(bytearray(data), dtype=torch.uint8)),
}


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("decoder", DECODERS)
def test_image_from_a_database_is_examined_and_no_file_is_blamed(faults, decoder):
    with lmdb.open("store") as store:
        with store.begin(write=True) as writing:
            for index, file in enumerate(encoded_photos()):
                writing.put(b"%d" % index, file)

        def read(index):
            with store.begin() as reading:
                return DECODERS[decoder](reading.get(b"%d" % index))

        assert np.asarray(read(4)).size == 64 * 64 * 3
        loader = guarded(read, range(6))
        assert delivered(loader) == [0, 1, 2, 3, 5]
    (record,) = faults()
    assert (record["path"], "from memory" in record["message"]) == (None, True)
    assert loader.stats.examined == 5


def test_image_in_a_file_of_another_name_is_blamed_on_that_file(faults):
    for index, file in enumerate(encoded_photos()):
        Path(f"{index}.bin").write_bytes(file)
    loader = guarded(lambda i: cv2.imdecode(np.fromfile(f"{i}.bin", np.uint8), 1), range(6))
    assert delivered(loader) == [0, 1, 2, 3, 5]
    assert [record["path"] for record in faults()] == ["4.bin"]


def test_tar_stream_that_dies_of_an_image_names_its_member_after_the_earlier_batches():
    with tarfile.open("shard.tar", "w") as archive:
        for index, file in enumerate(encoded_photos()):
            Path(f"{index}.jpg").write_bytes(file[: len(file) // 2] if index == 4 else file)
            archive.add(f"{index}.jpg")

    class Members(torch.utils.data.IterableDataset):
        def __iter__(self):
            with tarfile.open("shard.tar") as archive:
                for member in archive:
                    file = archive.extractfile(member)
                    # Pillow 13.1 calls this, and does not expect the error that tarfile's raises.
                    file.fileno = io.BytesIO().fileno
                    yield np.array(Image.open(file))

    batches = iter(DataLoader(Members(), 2))
    assert [len(next(batches)) for _ in range(2)] == [2, 2]
    with pytest.raises(OSError, match=r"cannot go on: JPEG.*member 4\.jpg.*shard\.tar"):
        next(batches)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["native", "alone", "fork", "spawn"])
def test_file_that_reads_differently_later_is_noticed_with_no_manifest(cli, kind):
    for i in range(4):
        np.save(f"{i}.npy", np.full(3, i))
    if kind == "native":
        loader = sureload.Loader({"fields": {"x": {"path": "{n}.npy"}}}, 4, policy="skip")
    else:
        workers = {} if kind == "alone" else {"num_workers": 1, "multiprocessing_context": kind}
        loader = DataLoader(
            Calls(np.load, [f"{i}.npy" for i in range(4)]), 4, policy="skip", **workers
        )
    list(loader)
    loader.close()
    rot("2.npy", 0, Path("3.npy").read_bytes())
    np.save("1.npy", np.full(4, 1)[:3] + 8)
    assert delivered(loader) == [0, 1, 3]
    loader.close()
    (record,) = [r for r in sureload.read_log() if "reason" in r]
    assert (*named([record])[0], record["reads"] > 1) == ("rejected", "checksum", "2.npy", True)
    assert cli("log", "sureload-logs", "--exclude-list").stdout == ""


def test_totals_say_what_was_verified_examined_or_neither(cli, caplog):
    caplog.set_level(logging.INFO)
    paths = texts(4)
    cli("index", "data", "--manifest", "manifest")
    real.write_h5("data/new.h5", 0)
    Path("data/new.txt").write_text("x")
    real.write_h5("data/early.h5", 0)
    with h5py.File("data/early.h5") as early:

        def read(path):
            others = real.read_h5("data/new.h5"), Path("data/new.txt").read_text()
            return Path(path).read_text(), others, early["depth"][:]

        loader = guarded(read, paths, manifest="manifest")
        list(loader)
    line = "reads: 4 verified by checksum, 4 examined by a codec, 8 neither"
    assert line in caplog.text
    assert line in cli("log", "sureload-logs").stdout
    assert (loader.stats.verified, loader.stats.examined, loader.stats.unverified) == (4, 4, 12)
    assert loader.last.files[0][-1] == os.path.abspath("data/early.h5")


def test_manifest_that_verified_nothing_is_a_warning(cli, caplog):
    texts(1)
    cli("index", "data", "--manifest", "manifest")
    loader = DataLoader(range(4), manifest="manifest")
    list(loader), list(loader)
    assert caplog.text.count("has verified nothing: no sample was seen to read a file") == 1
    assert "its manifest verified nothing" in cli("log", "sureload-logs").stdout


def test_watch_that_cannot_be_installed_warns_once_and_counts(monkeypatch, caplog):
    monkeypatch.setattr(_native, "hook_libc", lambda: "libx.so: Permission denied")
    monkeypatch.setattr(_watch, "_warned", False)
    loader = DataLoader(range(6), 2)
    list(loader), list(loader)
    assert caplog.text.count("cannot all be watched (libx.so: Permission denied)") == 1
    assert loader.stats.unverified == 12


def test_code_that_a_sample_imports_is_no_data(cli, caplog, monkeypatch):
    paths = texts(2)
    cli("index", "data", "--manifest", "manifest")
    Path("late_module.py").write_text("import pathlib; Path = pathlib.Path")
    monkeypatch.syspath_prepend(os.getcwd())
    loader = guarded(
        lambda p: __import__("late_module").Path(p).read_text(), paths, manifest="manifest"
    )
    assert [loader.last.files for _ in loader] == [[[path]] for path in paths]
    assert (loader.stats.unverified, "outside" in caplog.text) == (0, False)


def test_unchecked_reads_install_nothing(monkeypatch):
    monkeypatch.delattr(_native, "hook_libc")
    stock = np.fromfile
    loader = guarded(
        lambda _: np.fromfile is stock and not _native.is_watched(), [0], checked_reads=False
    )
    assert list(loader) == [[True]]


def test_python_need_not_have_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    assert [batch.tolist() for batch in DataLoader([1, 2], 2)] == [[1, 2]]
