"""Datasets and readers that others wrote, on files that their libraries wrote."""

import json
import os
import warnings
from pathlib import Path

import datasets
import numpy as np
import pytest
import real_formats as real
import safetensors.torch
import sureload
import tifffile
import timm.data
import torch
import torchvision
from PIL import Image
from sureload.torch import DataLoader
from torchvision.transforms import PILToTensor
from toy_datasets import Calls

COUNT, VICTIM = 12, 7


def beside_a_photo(dataset):
    class Beside:
        def __len__(self):
            return COUNT

        def __getitem__(self, index):
            photo = np.array(Image.open(f"data/photos/{index}.jpg"))
            return photo, dataset[index], np.array(Image.open(f"data/photos/{index}.jpg"))

    return Beside()


def written(pattern, write=real.write_image):
    paths = [pattern.format(i) for i in range(COUNT)]
    Path(paths[0]).parent.mkdir(parents=True, exist_ok=True)
    for seed, path in enumerate(paths):
        write(path, seed)
    return paths


def image_folder():
    paths = written("data/train/cat/{:02}.jpg")
    return torchvision.datasets.ImageFolder("data/train", PILToTensor()), paths


def coco():
    paths = written("data/coco/{:02}.jpg")
    images = [{"id": i, "file_name": Path(path).name} for i, path in enumerate(paths)]
    boxes = [{"id": i, "image_id": i, "bbox": [1.0, 2, 3, 4]} for i in range(COUNT)]
    Path("coco.json").write_text(json.dumps({"images": images, "annotations": boxes}))
    return torchvision.datasets.CocoDetection("data/coco", "coco.json", PILToTensor()), paths


def voc():
    root = Path("data/VOCdevkit/VOC2012")
    written(f"{root}/JPEGImages/{{}}.jpg")
    masks = written(
        f"{root}/SegmentationClass/{{}}.png",
        lambda path, seed: Image.fromarray(real.picture(seed)).quantize(21).save(path),
    )
    (root / "ImageSets/Segmentation").mkdir(parents=True)
    (root / "ImageSets/Segmentation/train.txt").write_text("\n".join(map(str, range(COUNT))))
    to_tensor = {"transform": PILToTensor(), "target_transform": PILToTensor()}
    return torchvision.datasets.VOCSegmentation("data", **to_tensor), masks


def timm_dataset():
    paths = written("data/train/cat/{:02}.png")
    return timm.data.ImageDataset("data/train", transform=PILToTensor()), paths


def hugging_face():
    paths = written("data/images/{}.jpg")
    table = datasets.Dataset.from_dict({"image": paths, "label": list(range(COUNT))})
    return table.cast_column("image", datasets.Image()).with_format("torch"), paths


def reading(ending, write, read):
    def make():
        paths = written(f"data/own/{{}}.{ending}", write)
        return type("Own", (), {"__getitem__": lambda _, i: read(paths[i])})(), paths

    return make


def with_torchvision_io(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return torchvision.io.read_image(path)


CASES = {
    "ImageFolder": image_folder,
    "CocoDetection": coco,
    "VOCSegmentation": voc,
    "timm": timm_dataset,
    "datasets": hugging_face,
    "h5py": reading("h5", real.write_h5, real.read_h5),
    "rasterio": reading("tif", real.write_geotiff, real.read_geotiff),
    "tifffile": reading("tif", real.write_tiff, tifffile.imread),
    "Pillow's JPEG 2000": reading("jp2", real.write_image, real.read_image),
    "OpenEXR": reading("exr", real.write_exr, real.read_exr),
    "pydicom": reading("dcm", real.write_slice, real.read_slice),
    "laspy": reading("laz", real.write_las, real.read_las),
    "soundfile": reading("wav", real.write_audio, real.read_audio),
    "PyAV": reading("mp4", real.write_video, real.read_video),
    "safetensors": reading("safetensors", real.write_safetensors, safetensors.torch.load_file),
    "torch.load": reading("pt", real.write_pt, torch.load),
    "torchvision.io": reading("jpg", real.write_image, with_torchvision_io),
}


def flip_a_bit(path):
    content = bytearray(Path(path).read_bytes())
    content[len(content) // 2] ^= 1
    Path(path).write_bytes(content)


def cut(path):
    os.truncate(path, os.path.getsize(path) // 2)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("library", CASES)
def test_clean_data_is_stocks_and_damage_names_its_file_alone(cli, faults, library, workers):
    written("data/photos/{}.jpg")
    inner, paths = CASES[library]()
    dataset, victim = beside_a_photo(inner), paths[VICTIM]
    cli("index", "data", "--manifest", "manifest", status=None)
    stock = list(torch.utils.data.DataLoader(dataset, 4, num_workers=workers))
    for manifest in ("manifest", None):
        with DataLoader(dataset, 4, num_workers=workers, manifest=manifest) as loader:
            torch.testing.assert_close(list(loader), stock, rtol=0, atol=0)
        stats = loader.stats
        mapped = COUNT if manifest and library in ("safetensors", "torchvision.io") else 0
        assert stats.verified_once == mapped
        checked = stats.verified + mapped if manifest else stats.examined
        assert (checked >= 2 * COUNT, stats.unverified - stats.examined, faults()) == (True, 0, [])

    whole = Path(victim).read_bytes()
    for damage, manifest, reason in (
        (flip_a_bit, "manifest", "checksum"),
        (cut, None, "truncated"),
        (os.remove, None, "missing"),
    ):
        damage(victim)
        with DataLoader(
            dataset, 4, num_workers=workers, manifest=manifest, policy="skip"
        ) as loader:
            ids = [id_ for _ in loader for id_ in loader.last.ids]
        assert ids == [i for i in range(COUNT) if i != VICTIM]
        listed = cli("log", "sureload-logs", "--exclude-list").stdout.split()
        (record,) = faults()
        assert (record["event"], record["reason"], "also" in record) == ("rejected", reason, False)
        assert [os.path.abspath(p) for p in (record["path"], *listed)] == [
            os.path.abspath(victim)
        ] * 2
        Path(victim).write_bytes(whole)


def test_hugging_face_table_of_embedded_images_is_examined_in_its_own_batches(faults):
    files = [Path(path).read_bytes() for path in written("data/{}.jpg")]
    files[VICTIM] = files[VICTIM][:-300] + b"\xff\xd9"
    table = datasets.Dataset.from_dict({"image": [{"bytes": file, "path": None} for file in files]})
    table = table.cast_column("image", datasets.Image()).with_format("torch")
    assert table[VICTIM]["image"].shape == (3, 64, 64)
    assert sum(len(batch["image"]) for batch in DataLoader(table, 4, policy="skip")) == COUNT - 1
    assert [(r["id"], r["reason"], r["path"]) for r in faults()] == [(VICTIM, "truncated", None)]


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("verified", [True, False])
@pytest.mark.parametrize("fault", ["garbage", "eio", "hang"])
@pytest.mark.parametrize("library", ["ImageFolder", "h5py"])
def test_faults_of_a_mount_are_recovered(cli, mount, faults, library, fault, verified, workers):
    _, paths = CASES[library]()
    os.rename("data", "disk")
    cli("index", "disk", "--manifest", "manifest")
    name = paths[VICTIM].removeprefix("data/")
    mounted = mount(f"{fault}:1:{name}")
    if fault == "garbage":
        assert Path("mount", name).read_bytes() != Path("disk", name).read_bytes()

    def dataset(root):
        if library == "ImageFolder":
            return torchvision.datasets.ImageFolder(f"{root}/train", PILToTensor())
        return Calls(real.read_h5, [path.replace("data", root, 1) for path in paths])

    manifest = sureload.Manifest("manifest", root="mount") if verified else None
    loader = DataLoader(
        dataset("mount"), 4, num_workers=workers, manifest=manifest, io={"timeout": 1}
    )
    truth = list(torch.utils.data.DataLoader(dataset("disk"), 4))
    torch.testing.assert_close(list(loader), truth, rtol=0, atol=0)
    assert mounted.fired() == [(fault, name)]
    assert [(r["event"], r["path"]) for r in faults()] == [("recovered", f"mount/{name}")]
