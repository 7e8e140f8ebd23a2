"""Files that are written during a run read as they do under stock torch."""

import fcntl
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from sureload.torch import DataLoader
from toy_datasets import Calls

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def load(read):
    (sample,) = DataLoader(Calls(read, [0]), None, policy="fail")
    return sample


def save_and_rename(path, value):
    np.save("part.npy", np.full(2, value))
    os.replace("part.npy", path)


def copy_in_another_process(path, value):
    np.save("part.npy", np.full(2, value))
    subprocess.run(["cp", "--remove-destination", "part.npy", path], check=True)


@pytest.mark.parametrize("write", [save_and_rename, copy_in_another_process])
def test_file_that_is_replaced_within_a_sample_is_read_anew(faults, write):
    def read(_):
        return [write("now.npy", value) or int(np.load("now.npy")[0]) for value in (1, 2)]

    assert (load(read), faults()) == ([1, 2], [])


@pytest.mark.parametrize("write", [save_and_rename, copy_in_another_process])
def test_dataset_may_mend_its_own_cache(faults, write):
    np.save("cache.npy", np.zeros(100))
    os.truncate("cache.npy", 200)

    def read(_):
        with pytest.raises(OSError, match="cache"):
            np.load("cache.npy")
        write("cache.npy", 5)
        return np.load("cache.npy").tolist()

    assert (load(read), faults()) == ([5, 5], [])


def by_map():
    mapped = np.memmap("labels.dat", np.uint8, "r")
    return lambda: int(mapped[0])


def by_handle():
    descriptor = os.open("labels.dat", os.O_RDONLY)
    return lambda: os.pread(descriptor, 1, 0)[0]


@pytest.mark.parametrize("keep", [by_map, by_handle])
@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_what_a_dataset_keeps_open_shows_later_writes(keep, options):
    Path("labels.dat").write_bytes(b"\0")
    kept, seen = [], []

    def read(_):
        kept[:] = kept or [keep()]
        return kept[0]()

    with DataLoader(Calls(read, [0]), None, **options) as loader:
        for epoch in range(3):
            with open("labels.dat", "r+b") as file:
                file.write(bytes([epoch]))
            seen += loader
    assert seen == [0, 1, 2]


WRITER = """
import fcntl, sys
with open("note.txt", "w") as file:
    fcntl.{}(file, fcntl.LOCK_EX)
    print("half", end="", file=file, flush=True)
    print(flush=True)
    sys.stdin.read()
    file.write(" whole")
"""


@pytest.mark.parametrize("lock", ["flock", "lockf"])
def test_lock_waits_for_the_writer(lock):
    command = [sys.executable, "-c", WRITER.format(lock)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()

        def read(_):
            with open("note.txt") as file:
                threading.Timer(0.1, writer.stdin.close).start()
                getattr(fcntl, lock)(file, fcntl.LOCK_SH)
                return file.read()

        assert load(read) == "half whole"
