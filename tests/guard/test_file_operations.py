"""On sound data, a program's files behave under the guard as they do without it."""

import contextlib
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import file_programs
import h5py
import numpy as np
import pytest
import sureload
import torch
from sureload.torch import DataLoader
from toy_datasets import Calls

SEEDS = int(os.environ.get("SURELOAD_PARITY_SEEDS", "150"))


def files_here():
    def describe(path):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.read_bytes()
        return content, status.st_nlink, status.st_mode

    return {path.name: describe(path) for path in Path().iterdir()}


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_file_operations_give_stocks_results(cli, tmp_path, monkeypatch, seed):
    """A file of the manifest that another process writes to is damaged, so with one, none does."""
    indexed, workers = seed % 3 == 1, int(seed % 4 == 2)
    start, samples = file_programs.draw_program(seed, others_write=not indexed)
    if workers:
        # A worker is meant to differ in what it shares with its parent.
        start, samples = [], [[("sample", each) for each in start], *samples]
    seen = {}
    for name in ("stock", "guarded"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        file_programs.write_files()
        make, options = torch.utils.data.DataLoader, {"num_workers": workers}
        if name == "guarded":
            make, options = DataLoader, options | {"policy": "fail", "log": tmp_path / "log"}
        if name == "guarded" and indexed:
            options["manifest"] = tmp_path / "manifest"
            cli("index", ".", "--manifest", options["manifest"])
        with contextlib.closing(file_programs.Program(start, samples)) as dataset:
            loader = make(dataset, None, **options)
            results = [line for sample in loader for line in sample]
        seen[name] = results, files_here()
    assert seen["guarded"][0] == seen["stock"][0]
    assert seen["guarded"][1] == seen["stock"][1]
    assert [record for record in sureload.read_log(tmp_path / "log") if "reason" in record] == []
    assert loader.stats.verified + loader.stats.unverified > 0


def is_locked(path):
    probe = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    return b"BlockingIO" in subprocess.run([sys.executable, "-c", probe, path], stderr=-1).stderr


def test_doubting_a_database_keeps_the_processes_locks_on_it(faults):
    with contextlib.closing(sqlite3.connect("labels", isolation_level=None)) as setup:
        setup.executescript("pragma journal_mode=wal; create table t as select 5 as x")
    reading = sqlite3.connect("file:labels?mode=ro", uri=True)

    def read(index):
        reading.execute("pragma shrink_memory")
        return reading.execute("select x from t").fetchone()[0] // index

    assert read(1) == 5 and is_locked("labels")
    assert len(list(DataLoader(Calls(read, [1, 0, 0, 0, 1]), policy="skip"))) == 2
    assert {os.path.basename(r["path"] or r["files"][0]) for r in faults()} == {"labels"}
    assert is_locked("labels")
    reading.close()


@pytest.mark.parametrize("manifest", [None, "manifest"])
def test_hdf5_files_behind_links_load(cli, faults, manifest):
    os.mkdir("data")
    for i in range(4):
        with h5py.File(f"blob{i}", "w") as file:
            file["x"] = np.full(30_000, i)
        os.symlink(f"../blob{i}", f"data/{i}.h5")
    cli("index", "data", "--manifest", "manifest")
    with h5py.File("data/3.h5") as kept:

        def read(index):
            with h5py.File(f"data/{index}.h5") as file:
                return file["x"][0] + kept["x"][-1]

        with DataLoader(Calls(read, range(3)), 3, manifest=manifest) as loader:
            assert next(iter(loader)).tolist() == [3, 4, 5]
    assert (loader.stats.verified, faults()) == (6 if manifest else 0, [])


def test_listed_database_that_the_loop_writes_to_is_counted_as_unverified(cli, faults):
    os.mkdir("data")
    writing = sqlite3.connect("data/state.db", isolation_level=None)
    writing.execute("create table t as select 0 as x")
    cli("index", "data", "--manifest", "manifest")

    def read(_):
        with contextlib.closing(sqlite3.connect("file:data/state.db?mode=ro", uri=True)) as db:
            return db.execute("select x from t").fetchone()[0]

    loader, seen = DataLoader(Calls(read, range(4)), None, manifest="manifest"), []
    for value in loader:
        seen.append(value)
        writing.execute("update t set x = x + 1")
    assert (seen, faults()) == ([0, 1, 2, 3], [])
    assert (loader.stats.verified, loader.stats.unverified) == (1, 3)
    writing.close()


def test_pipe_opens_as_soon_as_its_writer_has_and_counts_as_unverified(faults):
    os.mkfifo("questions"), os.mkfifo("answers")

    def ask(word):
        command = ["sh", "-c", "exec tr a-z A-Z > answers < questions"]
        with subprocess.Popen(command), open("answers") as answers:
            Path("questions").write_text(word)
            return answers.read()

    loader = DataLoader(Calls(ask, ["yes", "no"]), None, io={"timeout": 20})
    assert (list(loader), faults(), loader.stats.unverified) == (["YES", "NO"], [], 2)


@pytest.mark.parametrize("mode", ["rb", "r+b"])
def test_each_worker_has_its_own_position_in_an_inherited_file(cli, mode):
    os.mkdir("data")
    Path("data/records").write_bytes(bytes(range(100)))
    cli("index", "data", "--manifest", "manifest")
    with open("data/records", mode, 0) as file, open("log", "wb", 0) as log:
        file.seek(10)
        dataset = Calls(lambda _: log.write(b"x") and file.read(1)[0], range(6))
        loader = DataLoader(dataset, None, num_workers=2, manifest="manifest")
        assert (list(loader), file.tell()) == ([10, 10, 11, 11, 12, 12], 10)
    assert Path("log").read_bytes() == b"x" * 6
