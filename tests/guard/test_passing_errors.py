"""Errors that stop the run and blame no sample, and waits that end."""

import errno
import multiprocessing
import re
import traceback
from pathlib import Path

import pytest
import sureload
import torch
from sureload.torch import DataLoader
from sureload.torch._fetching import activity
from sureload.torch._sampling.step_queue import StepQueue
from sureload.torch._workers.monitor import Monitor
from toy_datasets import Calls, Items


class Mapped(torch.utils.data.IterableDataset):
    def __init__(self, function):
        self.function = function

    def __iter__(self):
        return map(self.function, range(12))


@pytest.mark.parametrize(
    "error", [MemoryError(), OSError(errno.EMFILE, "full"), ImportError("x")], ids=repr
)
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("where", ["sample", "seeded", "stream", "collate_fn", "checks"])
def test_error_that_passes_through_names_its_sample_and_files(where, workers, error):
    def stop(number):
        if number == 7:
            raise type(error)(*error.args)
        return number

    def read(number):
        Path(f"{number}.txt").read_text()
        return number if where in ("collate_fn", "checks") else stop(number)

    for number in range(12):
        Path(f"{number}.txt").write_text("text")
    options = {
        "seeded": {"seed": 0},
        "collate_fn": {"collate_fn": lambda numbers: list(map(stop, numbers))},
        "checks": {"checks": lambda number: stop(number) >= 0},
    }.get(where, {})
    dataset = Mapped(read) if where == "stream" else Calls(read, range(12))
    with pytest.raises(type(error)) as raised:
        list(DataLoader(dataset, 3, num_workers=workers, **options))
    named = "the sample 7, which read 7.txt"
    if where in ("collate_fn", "checks"):
        named = "the samples 6, 7, 8, which read 6.txt, 7.txt, 8.txt"
    assert named in "".join(traceback.format_exception(raised.value))
    assert [named in r["message"] for r in sureload.read_log() if "message" in r] == [True]


def test_error_of_a_native_loaders_map_names_its_sample_and_files(points):
    def grow(sample, _):
        if sample["p"][0] == 3:
            raise MemoryError
        return sample

    with pytest.raises(MemoryError) as raised:
        list(sureload.Loader(points(6), 2, map=grow))
    assert re.search(r"the sample 003, which read \S*003\.bin", raised.value.__notes__[0])


def one_bad(**options):
    return DataLoader(Items(odd={5: None}), 4, num_workers=2, policy="replace", **options)


@pytest.mark.parametrize("persistent", [False, True])
def test_exception_in_the_monitor_stops_the_run_and_its_workers(monkeypatch, persistent):
    loader, others = one_bad(persistent_workers=persistent), multiprocessing.active_children()
    with monkeypatch.context() as patch:
        patch.setattr(StepQueue, "answer", lambda *_: 1 / 0)
        with pytest.raises(sureload.OutageError, match="watches the workers") as raised:
            list(loader)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    assert set(multiprocessing.active_children()) <= set(others)
    assert len(list(loader)) == 10
    loader.close()


@pytest.mark.slow
def test_worker_gives_up_on_a_monitor_that_shows_no_sign_of_life(monkeypatch):
    monkeypatch.setattr(activity, "LONGEST_SILENCE", 0.5)
    monkeypatch.setattr(Monitor, "_watch", lambda self: None)
    with pytest.raises(sureload.OutageError, match="stopped answering"):
        list(one_bad())


@pytest.mark.slow
def test_worker_waits_past_that_deadline_while_the_main_process_trains(monkeypatch):
    monkeypatch.setattr(activity, "LONGEST_SILENCE", 0.5)
    answer, rounds = Monitor._answer, []

    def answer_late(self):
        rounds.append(None)
        if len(rounds) > 40:
            answer(self)

    monkeypatch.setattr(Monitor, "_answer", answer_late)
    monkeypatch.setattr("sureload.torch._workers.monitor._TICK_WHILE_ASKED", 0.05)
    assert len(list(one_bad())) == 10 and len(rounds) > 40
