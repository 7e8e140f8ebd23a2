"""A class keeps its number, and its samples."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sureload
import sureload.torch
import torch
import torchvision
from saving import batches, noise, put, refusal, rejections


def folders(root, kinds, count=1, **keys):
    for kind in kinds:
        for n in range(count):
            put(f"{root}/{kind}/{n}.png", noise(4, 4))
    fields = {"image": {"path": "{kind}/{n}.png"}, "label": {"class": "{kind}", **keys}}
    return {"root": root, "fields": fields}


def test_an_empty_folder_keeps_its_number_as_in_torchvision(cli, write_spec):
    spec = folders("data", ["ant", "fox"])
    Path("data/cat").mkdir()
    put("data/dog/Thumbs.db", "")
    theirs = torchvision.datasets.ImageFolder("data", allow_empty=True)
    assert batches(spec)[0]["label"].tolist() == theirs.targets == [0, 3]
    cli("index", write_spec(**spec, manifest="m"))
    assert sureload.Loader(spec | {"manifest": "m"}).classes["label"] == theirs.classes


def test_a_folder_of_other_things_is_no_class():
    spec = folders(".", ["cat", "zebra"])
    put("notes/plan.txt", "")
    Path("sureload-logs").mkdir()
    for _ in range(2):
        assert batches(spec)[0]["label"].tolist() == [0, 1]


@pytest.mark.parametrize("make", [sureload.Loader, sureload.Dataset])
def test_two_loaders_may_not_number_a_class_differently(make):
    kinds = ["cat", "dog", "fox"]
    make(folders("train", kinds))
    with pytest.raises(sureload.SpecError, match=r'"fox" has the number 1.*\["cat","dog","fox"\]'):
        make(folders("val", ["cat", "fox"]))
    assert make(folders("val", ["cat", "fox"], classes=kinds)).classes["label"] == kinds
    make(folders("plants", ["ash", "birch", "elm", "fox"]))


@pytest.mark.parametrize(("train", "val"), [([1.0, 2.0, 3.0], [2, 3]), (["Cat", "Dog"], ["dog"])])
def test_another_spelling_does_not_hide_another_number(train, val):
    spec = {"fields": {"label": {"class": "{kind}"}}}
    sureload.Loader(spec, samples=[{"kind": kind} for kind in train])
    assert "writes its name differently" in refusal(spec, samples=[{"kind": kind} for kind in val])


def test_files_deeper_in_a_classs_folder_are_not_left_out():
    spec = folders("data", ["ant", "fox"])
    put("data/cat/more/0.png", noise(4, 4))
    assert '`path: "{kind}/{n**}.png"`' in refusal(spec)
    assert batches(spec | {"listing": "found"})[0]["label"].tolist() == [0, 2]
    spec["fields"]["image"]["path"] = "{kind}/{n**}.png"
    assert batches(spec)[0]["label"].tolist() == torchvision.datasets.ImageFolder("data").targets


def test_the_guard_compares_the_folders_of_a_concatenation():
    folders("train", ["cat", "dog", "fox"])
    folders("val", ["cat", "fox"])
    both = torch.utils.data.ConcatDataset(map(torchvision.datasets.ImageFolder, ["train", "val"]))
    with pytest.raises(sureload.SpecError, match='"fox" has the number 1'):
        next(iter(sureload.torch.DataLoader(both, collate_fn=list)))


def test_pinning_the_classes_of_one_loader_alone_is_not_enough():
    sureload.Loader(folders("val", ["cat", "fox"]))
    train = folders("train", ["cat", "dog", "fox"], classes=["cat", "dog", "fox"])
    assert "in both" in refusal(train)
    sureload.Loader(folders("val", ["cat", "fox"], classes=["fox", "cat"]))
    assert len(batches(train)) == 1


@pytest.mark.parametrize(
    "twins", [("Cat", "cat"), ("caf\u00e9", "cafe\u0301"), ("Ärger", "ärger"), ("1", "1.0")]
)
def test_names_that_differ_only_in_case_or_form_are_refused(twins):
    assert "differ only in case" in refusal(folders("data", twins))
    assert batches(folders("data", twins, classes=twins))[0]["label"].sum() == 1


@pytest.mark.parametrize("blank", [None, np.nan, np.float32("nan"), pd.NA, "", "  "])
def test_a_blank_is_missing(blank):
    rows = [{"kind": kind} for kind in ("cat", "dog", blank, "cat")]
    spec = {"fields": {"label": {"class": "{kind}"}}}
    assert batches(spec, samples=rows, policy="skip")[0]["label"].tolist() == [0, 1, 0]
    assert rejections() == [("2", "missing")]


@pytest.mark.parametrize("world_size", [1, 4])
def test_a_class_that_has_lost_all_its_samples_stops_the_run(world_size):
    spec = folders("data", [f"{kind:02}" for kind in range(30)], 8)

    def epoch():
        for rank in range(world_size):
            batches(spec, shuffle=True, rank=rank, world_size=world_size)

    for n in range(7):
        put(f"data/07/{n}.png", "<html>")
    epoch()
    assert len(set(rejections())) == 7
    put("data/07/7.png", "<html>")
    with pytest.raises(sureload.PolicyError, match='the class "07" has lost all of its 8 samples'):
        epoch()
    put("gone.txt", "\n".join(f"07/{n}" for n in range(8)))
    spec["exclude"] = "gone.txt"
    epoch()
