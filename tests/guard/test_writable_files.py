"""To have a file open for writing excuses only what the program itself has written."""

import contextlib
import functools
import os
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import lmdb
import numpy as np
import pytest
import sureload
from machine import rot
from paged_file import BAD, COUNT, PAGE, PAGES, by_pread, load
from sureload.torch import DataLoader
from toy_datasets import Calls


def test_table_of_readers_that_lmdb_keeps_changing_is_no_damage(cli, faults):
    with lmdb.open("data") as store, store.begin(write=True) as writing:
        for index in range(COUNT):
            writing.put(b"%d" % index, PAGES[index].tobytes())
    cli("index", "data", "--manifest", "manifest")

    def read(index, store):
        with store.begin() as reading:
            return reading.get(b"%d" % index)

    def open_and_read(index):
        with lmdb.open("data") as store:
            return read(index, store)

    assert load(open_and_read, num_workers=2)[0] == []
    with lmdb.open("data") as store:
        assert load(lambda index: read(index, store))[0] == []
    assert faults() == []


class Lazy:
    def __init__(self, open_file):
        self.open_file, self.read = open_file, None

    def __call__(self, index):
        self.read = self.read or self.open_file()
        return self.read(index)


def write_containers():
    with lmdb.open("data") as store, store.begin(write=True) as writing:
        for index in range(COUNT):
            writing.put(b"%d" % index, PAGES[index].tobytes())
    with h5py.File("data/rows.h5", "w") as file:
        file.create_dataset("x", data=PAGES, chunks=(1, PAGE))
    with contextlib.closing(sqlite3.connect("data/rows.db")) as db, db:
        db.execute("create table t(id integer primary key, x)")
        db.executemany("insert into t values(?, ?)", enumerate(map(bytes, PAGES)))


def writable_lmdb(**options):
    store = lmdb.open("data", **options)
    return lambda index: store.begin().get(b"%d" % index)


def writable_sqlite():
    db = sqlite3.connect("data/rows.db")
    return lambda index: db.execute("select x from t where id = ?", [index]).fetchone()[0]


WRITABLE = [
    ("data.mdb", writable_lmdb),
    ("data.mdb", lambda: writable_lmdb(writemap=True, map_size=1 << 25)),
    ("rows.h5", lambda: h5py.File("data/rows.h5", "r+", locking=False)["x"].__getitem__),
    ("rows.db", writable_sqlite),
]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(("name", "open_file"), WRITABLE)
def test_file_that_is_opened_for_writing_and_only_read_is_verified(cli, name, open_file, workers):
    write_containers()
    cli("index", "data", "--manifest", "manifest")
    path = Path("data", name)
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(PAGES[BAD, 2000:2020].tobytes()))
        file.write(bytes(4))
    lost, _ = load(Lazy(open_file), num_workers=workers)
    assert BAD in lost and len(lost) <= 2


def test_to_open_a_file_for_writing_alone_excuses_nothing(pages):
    rot(pages, BAD * PAGE, b"\0")

    def read(index):
        os.close(os.open(pages, os.O_WRONLY))
        return by_pread(index)

    assert load(read)[0] == [BAD]


@contextlib.contextmanager
def writing_to_the_first_page(descriptor):
    written, done = threading.Event(), threading.Event()

    def keep_writing():
        while not done.is_set():
            os.pwrite(descriptor, bytes(8), 0)
            # A file's time moves only with the kernel's tick, which a short read may not span.
            os.utime(descriptor, ns=(time.time_ns(),) * 2)
            written.set()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(keep_writing)
        assert written.wait(60)
        try:
            yield
        finally:
            done.set()


@pytest.mark.parametrize("mapped", [False, True])
def test_write_beside_a_read_ahead_excuses_only_its_own_blocks(pages, mapped):
    rot(pages, BAD * PAGE, b"\0")

    def read(index):
        with writing_to_the_first_page(writer.fileno()):
            file = Path(pages).open("rb", 0)  # noqa: SIM115
        with file:
            if mapped:
                return bytes(np.memmap(file, np.uint8, "r", index * PAGE, (PAGE,)))
            return os.pread(file.fileno(), PAGE, index * PAGE)

    with open(pages, "r+b", 0) as writer:
        options = {"manifest": "manifest", "policy": "skip", "io": {"backoff": 0.001}}
        for _ in range(5):
            assert list(DataLoader(Calls(read, [BAD, 1]), None, **options)) == [PAGES[1].tobytes()]


def test_mapped_file_that_the_program_keeps_writing_is_not_blamed(pages, faults):
    rows = np.memmap(pages, np.uint8, "r").reshape(-1, PAGE)
    dataset = Calls(lambda index: bytes(rows[index]), [1])
    with open(pages, "r+b", 0) as writer, writing_to_the_first_page(writer.fileno()):
        for _ in range(5):
            loader = DataLoader(dataset, None, manifest="manifest", io={"backoff": 0.001})
            assert list(loader) == [PAGES[1].tobytes()]
    assert [record for record in faults() if record["event"] != "recovered"] == []


def test_sound_hdf5_file_that_init_opens_for_writing_loads(cli, faults):
    write_containers()
    cli("index", "data", "--manifest", "manifest")
    with h5py.File("data/rows.h5", "r+") as file:
        assert (load(file["x"].__getitem__)[0], faults()) == ([], [])


def test_database_that_is_open_for_writing_is_not_excused_for_anothers_write(cli):
    write_containers()
    cli("index", "data", "--manifest", "manifest")
    offset = Path("data/rows.db").read_bytes().index(PAGES[BAD, 2000:2020].tobytes())
    query = writable_sqlite()

    def read(index):
        if index == 20:
            command = ["dd", "of=data/rows.db", "bs=1", f"seek={offset}", "conv=notrunc"]
            subprocess.run([*command, "status=none"], input=bytes(4), check=True)
        return query(index)

    assert load(read)[0] == [BAD]


@pytest.mark.parametrize("early", [True, False])
def test_cut_lmdb_is_named_and_kills_nobody(cli, early):
    write_containers()
    cli("index", "data", "--manifest", "manifest")
    os.truncate("data/data.mdb", 1 << 20)
    open_file = functools.partial(writable_lmdb, readonly=True, lock=False)
    with pytest.raises(sureload.Error, match=r"data\.mdb has 1048576 bytes, but had"):
        load(open_file() if early else Lazy(open_file))


def test_hdf5_file_that_is_open_for_writing_gives_no_rows_from_a_failed_read(cli):
    os.mkdir("data")
    with h5py.File("data/rows.h5", "w") as file:
        offset = file.create_dataset("x", data=PAGES).id.get_offset()
    cli("index", "data", "--manifest", "manifest")
    rot("data/rows.h5", offset + BAD * PAGE, b"\0")
    stops = pytest.raises(sureload.PolicyError, match="open it only for reading")
    with h5py.File("data/rows.h5", "r+") as file, stops:
        load(file["x"].__getitem__)
