"""When one worker dies, the others may be in the middle of the user's code."""

import multiprocessing
import os
import signal
import time
from pathlib import Path

import pytest
import sureload
from sureload.torch import DataLoader
from sureload.torch._workers import monitor
from toy_datasets import Calls, hang

pytestmark = pytest.mark.slow

ALL = list(range(16))


def await_file(name):
    while not Path(name).exists():
        time.sleep(0.01)


def die_once_the_other_is_busy():
    if not Path("died").exists():
        await_file("busy")
        Path("died").touch()
        os.kill(os.getpid(), signal.SIGKILL)


def outlast_the_death():
    if not Path("busy").exists():
        Path("busy").touch()
        await_file("died")
        time.sleep(0.5)


def cached(index):
    """What the second worker does for sample 4 spans the death of the first."""
    cache = Path(f"{index}.txt")
    if not cache.exists():
        with cache.open("w") as file:
            if index == 4:
                outlast_the_death()
            file.write(str(index))
    return int(cache.read_text() or -1)


def epoch(read=int, **options):
    def load(index):
        if index == 0:
            die_once_the_other_is_busy()
        return read(index)

    options = {"collate_fn": list, "num_workers": 2, "timeout": 20, "policy": "replace"} | options
    with DataLoader(Calls(load, ALL), 4, **options) as loader:
        delivered = [sample for batch in loader for sample in batch]
    assert Path("died").exists()
    return delivered


@pytest.mark.parametrize("checked_reads", [True, False])
def test_a_sample_finishes_the_cache_that_it_is_writing(checked_reads, caplog):
    assert epoch(cached, checked_reads=checked_reads) == ALL
    assert "restarting the workers, for a sample of step 0: its worker died: Killed" in caplog.text


def test_so_does_collate_fn():
    assert epoch(collate_fn=lambda samples: list(map(cached, samples))) == ALL


def test_so_does_worker_init_fn():
    assert epoch(worker_init_fn=lambda worker: worker == 1 and cached(4)) == ALL
    assert cached(4) == 4


def test_a_lock_that_a_sound_worker_holds_is_released():
    lock = multiprocessing.Lock()

    def read(index):
        with lock:
            return cached(index)

    assert epoch(read) == ALL


def test_a_worker_that_waits_for_a_substitute_holds_up_no_restart():
    def read(index):
        if index == 4:
            outlast_the_death()
        return None if index == 4 else index

    delivered = epoch(read)
    assert (len(delivered), set(delivered)) == (16, set(ALL) - {4})


def stuck(index):
    if index == 4 and not Path("busy").exists():
        Path("busy").touch()
        hang()
    return index


def test_a_worker_that_is_stuck_after_the_death_stops_the_run(monkeypatch):
    monkeypatch.setattr(monitor, "LONGEST_WAIT", 0.5)
    with pytest.raises(sureload.OutageError, match=r"died: Killed.*stuck for 0.5 s.*lock"):
        epoch(stuck)
    assert not multiprocessing.active_children()


def test_under_sample_timeout_it_is_started_again_too():
    assert epoch(stuck, sample_timeout=1.5) == ALL
