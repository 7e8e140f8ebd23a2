"""Which files DataLoader(native=True) reads, and what it makes of odd ones."""

import os
from pathlib import Path

import numpy as np
import pytest
import sureload
import tifffile
import torch
from PIL import Image
from recipe_tools import faults
from sureload.torch import DataLoader
from torchvision import datasets
from torchvision import transforms as v1

ODD_NAMES = ["a\\b", "a/b", "{path}", " a ", "[1]", "#a", "~", "a\nb", "é", os.fsdecode(b"\xff")]


def write(path, level, size=(4, 4)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, (level,) * 3).save(path)


def assert_reads_as_stock(folder, **options):
    with DataLoader(folder, native=True, **options) as loader:
        ours = [images[0] for images, _ in loader]
    torch.testing.assert_close(ours, [image for image, _ in folder])
    return loader


@pytest.mark.parametrize("with_manifest", [False, True])
def test_odd_names_are_read_as_listed(cli, with_manifest):
    for level, name in enumerate(ODD_NAMES):
        write(f"data/c/{name}.png", level)
        write(f"data/{name}/x.png", 100 + level)
    if with_manifest:
        cli("index", "data", "--manifest", "manifest")
    folder = datasets.ImageFolder("data", v1.PILToTensor())
    loader = assert_reads_as_stock(folder, manifest="manifest" if with_manifest else None)
    assert loader.stats.verified == len(folder) * with_manifest


def test_odd_roots_are_read_as_listed():
    for level, name in enumerate(ODD_NAMES):
        write(f"top/{name}/c/x.png", level)
    for name in ODD_NAMES:
        assert_reads_as_stock(datasets.ImageFolder(Path("top", name), v1.PILToTensor()))


@pytest.mark.parametrize("root", ["link/../train", "link/..//train/", "./link/../val/../train"])
def test_a_path_that_goes_up_from_a_link_is_followed(root):
    write("disk/train/c/x.png", 1), write("train/c/x.png", 2)
    write("disk/val/x.png", 3), write("val/x.png", 4)
    Path("link").symlink_to("disk/val")
    folder = datasets.ImageFolder(root, v1.PILToTensor())
    folder.samples += [("link/../val/x.png", 0), (Path("train/c/x.png"), 0), folder.samples[0]]
    assert [int(image.max()) for image, _ in folder] == [1, 3, 2, 1]
    assert_reads_as_stock(folder)


def test_a_manifest_of_a_root_with_a_backslash_is_refused(cli):
    write("a\\b/c/x.png", 1)
    os.symlink("a\\b", "link")
    cli("index", "link", "--manifest", "manifest")
    folder = datasets.ImageFolder("a\\b", v1.PILToTensor())
    with pytest.raises(sureload.SpecError, match="has a backslash"):
        DataLoader(folder, native=True, manifest=sureload.Manifest("manifest", root="a\\b"))


def test_single_images_may_differ_in_size():
    for number in range(30):
        write(f"data/c/{number}.png", number, (4, 4 + (number == 20)))
    assert_reads_as_stock(datasets.ImageFolder("data", v1.PILToTensor()))


def test_a_format_that_only_pillow_reads_is_refused_by_name():
    write("data/c/a.png", 1), write("data/c/b.tga", 2)
    loader = datasets.folder.default_loader
    folder = datasets.DatasetFolder("data", loader, (".png", ".tga"), v1.PILToTensor())
    with pytest.raises(sureload.SpecError, match=r"data/c/b\.tga is in the format TGA"):
        DataLoader(folder, native=True)
    assert [int(images.max()) for images, _ in DataLoader(folder, native="auto")] == [1, 2]
    assert faults() == []


def test_a_tiff_that_pillow_cannot_read_is_not_clipped():
    Path("data/c").mkdir(parents=True)
    tifffile.imwrite("data/c/a.tif", np.full((4, 4, 3), 0.5, np.float32), photometric="rgb")
    with pytest.raises(sureload.SpecError, match=r"a\.tif is a TIFF with .* SampleFormat 3"):
        DataLoader(datasets.ImageFolder("data", v1.ToTensor()), native=True)


def test_a_damaged_tiff_is_left_to_the_policy():
    write("data/c/good.tif", 1)
    whole = Path("data/c/good.tif").read_bytes()
    cuts = range(0, len(whole), 3)
    for cut in cuts:
        Path(f"data/c/{cut}.tif").write_bytes(whole[:cut])
    folder = datasets.ImageFolder("data", v1.PILToTensor())
    with DataLoader(folder, native=True, policy={"on_bad": "skip", "budget": "none"}) as loader:
        assert [int(images.max()) for images, _ in loader] == [1]
    assert len(faults()) == len(cuts)
