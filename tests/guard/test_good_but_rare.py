"""Samples that differ from the rest in their rows or their dtype, and NaN that is common."""

import re
from pathlib import Path

import numpy as np
import pytest
import sureload
import torch
from sureload.torch import DataLoader
from torch.utils import data
from toy_datasets import Calls


class Stream(data.IterableDataset):
    def __init__(self, function, arguments):
        self.function, self.arguments = function, arguments

    def __iter__(self):
        return map(self.function, self.arguments)


class Together(Calls):
    def __getitems__(self, indices):
        return [self[index] for index in indices]


def pasted(error, name):
    return eval(f"dict({re.search(rf'pass ({name}=({{.*}}|list))', str(error))[1]})")


ROWS = {
    "tensor": lambda more: {"boxes": torch.ones(1 + more, 4), "labels": torch.ones(1 + more)},
    "array": lambda more: np.ones((2 + more, 5)),
    "none": lambda more: torch.ones(1 - more, 4),
    "no width": lambda more: torch.tensor([[1.0] * 4] * (1 - more)),
    "with masks": lambda more: (torch.ones(1 + more, 30, 30), torch.ones(1 + more)),
    "numbers": lambda more: {"labels": [3] * (1 + more)},
    "lists": lambda more: {"boxes": [[1.0] * 4] * (3 + more)},
    "dicts": lambda more: {"objects": [{"area": 1.0}] * (1 - more)},
    "captions": lambda more: {"captions": ["a cat"] * (5 + more)},
}


@pytest.mark.parametrize("kind", [Calls, Stream])
@pytest.mark.parametrize("rows", ROWS)
def test_rare_number_of_rows_stops_the_run_and_both_offers_work(faults, kind, rows):
    dataset = kind(lambda i: ROWS[rows](i == 42), range(64))
    with pytest.raises(sureload.SpecError, match="number of rows") as stop:
        list(DataLoader(dataset, 8, policy="replace"))
    assert faults() == []
    assert sum(map(len, DataLoader(dataset, 8, **pasted(stop.value, "collate_fn")))) == 64
    loader = DataLoader(dataset, 8, **pasted(stop.value, "policy"))
    assert (len(list(loader)), loader.stats.rejected) == (8, 1)


@pytest.mark.parametrize(
    ("usual", "odd", "options"),
    [
        ([(1, 4)], [(4,)], {}),
        ([(1, 4)], [(1, 3)], {}),
        ([(100, 4)], [(1, 4)], {}),
        ([(1, 500)], [(2, 500)], {}),
        ([(1, 4), (8, 8)], [(2, 4), (8, 7)], {}),
        ([(1, 4)], [(2, 4)], {"checks": {0: {"shape": [1, 4]}}}),
    ],
)
def test_other_shapes_are_rejected(faults, usual, odd, options):
    dataset = Calls(lambda i: tuple(map(torch.ones, odd if i == 42 else usual)), range(64))
    assert len(list(DataLoader(dataset, 8, shuffle=True, **options))) == 8
    assert {(r["id"], r["reason"]) for r in faults()} == {(42, "shape")}


def test_rows_that_a_missing_file_took_are_a_rejection(faults):
    def read(index):
        try:
            return torch.tensor(
                [[float(word) for word in Path(f"{index}.txt").read_text().split()]]
            )
        except OSError:
            return torch.ones(0, 2)

    for index in set(range(32)) - {20}:
        Path(f"{index}.txt").write_text("1 2")
    assert len(list(DataLoader(Calls(read, range(32)), 8, shuffle=True))) == 4
    assert {(r["id"], r["reason"]) for r in faults()} == {(20, "missing")}


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("kind", [Calls, Together, Stream])
def test_dtypes_that_torch_casts_are_delivered_as_stock_does_with_no_workers(faults, kind, workers):
    def read(index):
        rare = index in (8, 21)
        return (
            torch.tensor([0 if rare else index / 64]),
            np.array([7], np.uint8) if rare else np.array([300]),
            0 if rare else np.float32(0.5),
        )

    dataset = kind(read, range(64))
    guarded, stock = DataLoader(dataset, 8, num_workers=workers), data.DataLoader(dataset, 8)
    torch.testing.assert_close(list(guarded), list(stock), rtol=0, atol=0)
    assert faults() == []


@pytest.mark.parametrize("size", [40, 400])
@pytest.mark.parametrize("loader", ["whole", "stream", "one rank's part"])
def test_common_nan_is_never_delivered_and_the_stop_prints_its_rule(loader, size):
    def read(index):
        return {"depths": [torch.tensor([np.nan if index % 5 < 2 else 1.0])]}

    def make(**options):
        if loader == "stream":
            return DataLoader(Stream(read, range(size)), 4, **options)
        whole = range(size if loader == "whole" else 8 * size)
        sampler = data.SubsetRandomSampler(range(size))
        return DataLoader(Calls(read, whole), 4, sampler=sampler, **options)

    with pytest.raises(sureload.PolicyError) as stop:
        for batch in make():
            assert batch["depths"][0].isfinite().all()
    allowed = make(**pasted(stop.value, "checks"))
    assert sum(int(batch["depths"][0].isnan().sum()) for batch in allowed) == size * 2 // 5
    assert sum(record["event"] == "stop" for record in sureload.read_log()) == 1
