"""What reports call a loader, and the fields of a tuple."""

import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest
import sureload
import torch
import torchvision
from sureload.torch import DataLoader
from sureload.torch._judging.tuple_names import tuple_names
from torch.utils.data import ConcatDataset, Dataset, Subset


class Pairs(Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        image, boxes = torch.rand(3), np.full(4, np.nan if index == 5 else 1.0)
        return image.float(), {"boxes": boxes}, index


class Wrapped(Pairs):
    def __getitem__(self, index):
        row, target = {}, {}
        if index:
            return self.transform(row["pixels"]) / 255, torch.tensor(self.labels[index]), target
        return self.transform(row["pixels"]), self.labels[index], row, self.load_mask(index)


class Opaque(Pairs):
    def __getitem__(self, index):
        return super().__getitem__(index)


def test_names_come_from_what_the_dataset_returns():
    assert tuple_names(Pairs()) == ("image", "", "index")
    assert tuple_names(Wrapped()) == ("pixels", "labels", "", "load_mask")
    assert tuple_names(Opaque()) == tuple_names(range(3)) == ()
    assert tuple_names(Subset(ConcatDataset([Pairs(), Pairs()]), [0])) == tuple_names(Pairs())
    assert tuple_names(torchvision.datasets.FakeData()) == ("img", "target")


def test_source_that_cannot_be_had_gives_no_names():
    names = {"Pairs": Pairs}
    exec("class Typed(Pairs):\n def __getitem__(self, i): a = b = 1.0; return a, b", names)
    loader = DataLoader(names["Typed"](), 4)
    list(loader)
    assert "  field 0: from 1 to 1" in str(loader.explain())


class Named(Pairs):
    def __getitem__(self, index):
        image, target, _ = super().__getitem__(index)
        return image, target


def test_messages_and_reports_give_the_name_and_rules_keep_the_place(cli, caplog):
    policy = {"rules": [{"field": "1.boxes", "action": "skip"}]}
    list(DataLoader(Named(), 4, policy=policy))
    assert [r["field"] for r in sureload.read_log() if "reason" in r] == ["1.boxes"]
    assert "target.boxes (1.boxes): 4 of 4" in caplog.text
    assert "target.boxes (1.boxes)" in cli("log", "sureload-logs", "--html", "page.html").stdout
    assert "target.boxes (1.boxes)" in Path("page.html").read_text()


def make(kind, spec):
    return DataLoader(range(4), 2) if kind == "guard" else sureload.Loader(spec, 2)


@pytest.mark.parametrize("kind", ["guard", "native"])
def test_two_loaders_of_one_function_are_told_apart(cli, points, kind):
    spec, line = points(4), inspect.currentframe().f_lineno
    first = make(kind, spec)
    second = pickle.loads(pickle.dumps(make(kind, spec)))
    list(first), list(second)
    summary = cli("log", "sureload-logs", "--html", "page.html").stdout
    for loader, at in ((first, line + 1), (second, line + 2)):
        words = f"in make, from test_labels.py:{at} in test_two_loaders"
        assert words in str(loader.explain()).splitlines()[1]
        assert words in summary and words in Path("page.html").read_text()
