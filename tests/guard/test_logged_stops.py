"""Whatever stops a run is in its log."""

import os
import shutil
from pathlib import Path

import pytest
import sureload
import torch
from sureload.torch import DataLoader
from toy_datasets import Calls, Items, broken


def stops():
    return [record["error"] for record in sureload.read_log() if record["event"] == "stop"]


def raising(kind):
    def function(*_):
        raise kind("on purpose")

    return function


class Sampler:
    __iter__ = raising(ZeroDivisionError)


@pytest.mark.parametrize(
    ("error", "dataset", "options"),
    [
        (KeyError, Calls(lambda _: broken(), range(8)), {}),
        (KeyError, Calls(lambda _: broken(), range(8)), {"num_workers": 1}),
        (MemoryError, Items(odd={9: raising(MemoryError)}), {}),
        (KeyError, Items(), {"collate_fn": lambda _: broken()}),
        (ZeroDivisionError, Items(), {"sampler": Sampler(), "num_workers": 1}),
        (sureload.OutageError, Items(), {"collate_fn": lambda _: os._exit(1), "num_workers": 1}),
        (sureload.SpecError, Items(), {"checks": {"depth": {"finite": False}}}),
        (sureload.PolicyError, Items(odd={9: None}), {}),
    ],
)
def test_stop_is_logged_once(error, dataset, options):
    with pytest.raises(error):
        list(DataLoader(dataset, 4, **options))
    assert stops() == [error.__name__]
    assert sureload.read_log()[0]["loader"] == "torch"


@pytest.mark.parametrize("error", [MemoryError, KeyError])
def test_exception_from_map_is_named_in_the_log(points, error):
    with pytest.raises(error):
        list(sureload.Loader(points(8), 4, shuffle=True, map=raising(error)))
    (stop,) = (record for record in sureload.read_log() if record["event"] == "stop")
    assert error.__name__ in stop["error"] + stop["message"]


def test_interrupt_and_a_loop_that_is_left_are_no_stop():
    with pytest.raises(KeyboardInterrupt):
        list(DataLoader(Items(odd={9: raising(KeyboardInterrupt)}), 4))
    with DataLoader(Items(), 4) as loader:
        batches = iter(loader)
        next(batches)
    with pytest.raises(RuntimeError, match="has ended"):
        next(batches)
    assert stops() == []


def test_manifest_of_the_original_is_refused_for_a_copy_with_the_argument(cli):
    Path("data/a").mkdir(parents=True)
    for index in range(4):
        Path(f"data/a/{index}.txt").write_text(str(index))
    cli("index", "data", "--manifest", "manifest")
    shutil.copytree("data", "copy")
    dataset = Calls(lambda i: torch.tensor(int(Path(f"copy/a/{i}.txt").read_text())), range(4))
    with pytest.raises(sureload.SpecError, match="its copy"):
        sureload.read_bytes("copy/a/0.txt", manifest="manifest")
    with pytest.raises(sureload.SpecError, match="its copy") as stop:
        next(iter(DataLoader(dataset, 2, manifest="manifest")))
    manifest = eval(str(stop.value).partition("manifest=")[2].partition(", or give")[0])
    loader = DataLoader(dataset, 2, manifest=manifest)
    assert (len(list(loader)), loader.stats.verified) == (2, 4)
