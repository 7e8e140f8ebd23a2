"""Classes of torchvision's datasets: one that loses all its samples, and numbers that shift."""

from pathlib import Path

import pytest
import sureload
import torch
from PIL import Image
from sureload.torch import DataLoader, install
from torch.utils import data
from torchvision import datasets, transforms
from toy_datasets import Items


def folder(root, names, size=1, cut=(), **options):
    for name in names.split():
        Path(root, name).mkdir(parents=True, exist_ok=True)
        for index in range(size):
            path = Path(root, name, f"{index}.png")
            Image.new("RGB", (4, 4)).save(path)
            if (name, index) in cut:
                path.write_bytes(path.read_bytes()[:30])
    return datasets.ImageFolder(root, transforms.ToTensor(), **options)


def test_class_that_loses_all_its_samples_stops_the_run():
    photos = folder("photos", "cat dog fox", 3, cut=[("dog", 0), ("dog", 2)])
    loader = DataLoader(photos, 2, shuffle=True)
    assert len(list(loader)) == 5 and loader.stats.rejected >= 2
    without_the_sound_dog = data.Subset(data.Subset(photos, range(8, -1, -1)), [0, 3, 5, 7, 8])
    with pytest.raises(sureload.PolicyError, match='"dog" has lost all of its 2'):
        list(DataLoader(without_the_sound_dog, 2, shuffle=True))


@pytest.mark.parametrize(
    "targets",
    [list(range(12)), [0.5] * 3 + [1.5] * 9, [[0]] * 3 + [[1, 2]] * 9, [0, 0, 0, 1], None],
)
def test_targets_that_are_no_classes_stop_nothing(targets):
    dataset = Items(12, dict.fromkeys(range(3)))
    dataset.targets = targets
    assert sum(map(len, DataLoader(dataset, 4, policy="skip"))) == 9
    dataset.targets = torch.tensor([0] * 3 + [1] * 9)
    with pytest.raises(sureload.PolicyError, match="lost all"):
        list(DataLoader(dataset, 4, policy="skip"))


@pytest.mark.parametrize("kind", [DataLoader, data.DataLoader])
def test_sibling_folders_that_number_a_class_differently_are_refused(kind):
    train, held_out = folder("data/train", "cat dog fox"), folder("data/val", "cat fox")
    with install():
        kind(train)
        with pytest.raises(sureload.SpecError, match=r'"fox" has the number 1 in .*val, but 2'):
            kind(data.Subset(held_out, [1]))


def test_numbers_that_were_seen_to_or_are_unrelated_are_left_alone():
    def labels(dataset, **options):
        return [int(label) for _, label in DataLoader(dataset, **options)]

    assert labels(folder("data/train", "cat dog fox")) == [0, 1, 2]
    assert labels(folder("elsewhere/val", "cat fox")) == [0, 1]
    assert labels(folder("data/other", "ant bee dog")) == [0, 1, 2]
    assert labels(folder("data/val", "cat fox"), checks=None) == [0, 1]
    assert labels(folder("data/val", "cat fox", target_transform=lambda i: 2 * i)) == [0, 2]
    renumbered = folder("data/val", "cat fox")
    renumbered.samples = [(path, 2 * label) for path, label in renumbered.samples]
    Path("data/val/dog").mkdir()
    assert labels(renumbered) == labels(folder("data/val", "cat fox", allow_empty=True)) == [0, 2]
