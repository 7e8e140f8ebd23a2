"""Files that read differently from one epoch to the next, or are away for a moment."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import sureload
from machine import rot
from sureload.torch import DataLoader

COUNT, VICTIM = 8, 5
PATH = f"data/{VICTIM}.npy"
KINDS = ["native", "guard", "guard with checked reads"]


class Files:
    def __init__(self, read):
        self.read = read

    def __len__(self):
        return COUNT

    def __getitem__(self, index):
        return {"x": self.read(f"data/{index}.npy")}


@pytest.fixture(autouse=True)
def data():
    os.mkdir("data")
    for i in range(COUNT):
        np.save(f"data/{i}.npy", np.full(2, i, "u1"))
    # A file is remembered only once the clock that stamps files has moved on.
    time.sleep(0.03)


def make(kind, workers=0, policy="skip", **settings):
    if kind == "native":
        spec = {"root": "data", "fields": {"x": {"path": "{n}.npy"}}, "prefetch": {"batches": 1}}
        return sureload.Loader(spec | settings, policy=policy)
    read = np.load if kind == "guard" else sureload.load
    return DataLoader(Files(read), policy=policy, num_workers=workers, **settings)


def values(loader):
    return [int(batch["x"][0, 0]) for batch in loader]


def spoil(value):
    rot(PATH, os.path.getsize(PATH) - 2, bytes([value] * 2))


def events():
    return [(r["event"], r["reason"]) for r in sureload.read_log() if "reason" in r]


@pytest.mark.parametrize(("kind", "workers"), [*((kind, 0) for kind in KINDS), (KINDS[2], 1)])
def test_other_bytes_under_the_same_time_are_rejected_until_the_first_return(kind, workers, cli):
    whole = list(range(COUNT))
    with make(kind, workers) as loader:
        assert values(loader) == whole
        spoil(99)
        assert values(loader) == values(loader) == whole[:VICTIM] + whole[VICTIM + 1 :]
        listed = cli("log", "--exclude-list")
        assert (listed.stdout, "read in two ways" in listed.stderr) == ("", True)
        assert "Bad on disk" not in cli("log").stdout
        spoil(VICTIM)
        assert values(loader) == whole
    assert events() == [("rejected", "checksum")] * 2


@pytest.mark.parametrize("kind", KINDS[:2])
def test_a_rule_may_keep_them_and_a_file_that_was_written_anew_is_no_fault(kind):
    with make(kind, policy={"rules": [{"reason": "checksum", "action": "keep"}]}) as loader:
        values(loader)
        spoil(99)
        np.save("data/6.npy", np.full(2, 66, "u1"))
        assert values(loader)[VICTIM:7] == [99, 66]
    assert events() == [("kept", "checksum")]


def test_a_file_that_the_manifest_lacks_is_remembered_too(cli):
    os.rename(PATH, "away")
    cli("index", "data", "--manifest", "m")
    os.rename("away", PATH)
    spec = {"root": "data", "manifest": "m", "fields": {"x": {"path": "{n}.npy"}}}
    rows = [{"n": str(n)} for n in range(COUNT)]
    with sureload.Loader(
        spec | {"prefetch": {"batches": 1}}, policy="skip", samples=rows
    ) as loader:
        assert VICTIM in values(loader)
        spoil(99)
        assert len(values(loader)) == COUNT - 1


def test_a_checked_read_remembers_with_no_loader():
    assert sureload.load(PATH)[0] == VICTIM
    spoil(99)
    with pytest.raises(sureload.BadSample, match="has read differently before"):
        sureload.load(PATH)


@pytest.mark.parametrize("guarded", [False, True])
def test_files_that_are_unpacked_to_one_name_with_one_time_are_no_fault(guarded):
    for path in Path("data").iterdir():
        os.utime(path, (1, 1))

    def read(path):
        shutil.copy2(path, "scratch.npy")
        time.sleep(0.01)
        return sureload.load("scratch.npy")

    if guarded:
        assert values(DataLoader(Files(read), policy="fail")) == list(range(COUNT))
    else:
        assert [read(f"data/{i}.npy")[0] for i in range(COUNT)] == list(range(COUNT))


@pytest.mark.parametrize("kind", KINDS[:2])
def test_a_listed_file_that_is_away_for_a_moment_is_waited_for(kind, cli):
    cli("index", "data", "--manifest", "m")
    with make(kind, manifest="m", io={"retries": 8, "backoff": 0.1}) as loader:
        batches = iter(loader)
        next(batches)
        # By another process, since the guard stands aside for what the program itself does.
        subprocess.run(["mv", PATH, "away"], check=True)
        with subprocess.Popen(["sh", "-c", f"sleep 0.5; mv away {PATH}"]):
            assert values(batches) == list(range(1, COUNT))
    assert events() == [("recovered", "missing")]
