"""Peers that read pixels which were decoded beforehand, as sureload's decoded cache does."""

import pathlib
from collections.abc import Iterator
from typing import Any

import bench_torch
import numpy as np
import torch
from bench_data import CAMERAS
from bench_peers import MEAN, STD
from PIL import Image
from torchvision.transforms import v2

_FLOATS = [
    v2.ToDtype(torch.float32, scale=True),
    v2.Normalize(bench_torch.MEAN, bench_torch.STD, inplace=True),
]
_TRANSFORMS = {
    "imagenet": v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), *_FLOATS]),
    "cameras": v2.Compose(_FLOATS),
}


def _photo(path: pathlib.Path) -> Any:
    return np.asarray(Image.open(path).convert("RGB"))


def _cameras(folder: pathlib.Path) -> Any:
    views = [Image.open(folder / f"{c}.jpg") for c in range(CAMERAS)]
    small = [np.asarray(view.resize((480, 270), Image.Resampling.BILINEAR)) for view in views]
    return np.stack(small)[:, 23:247]


class MemoryMap(torch.utils.data.Dataset[Any]):
    def __init__(self, paths: list[pathlib.Path], workload: str) -> None:
        file = pathlib.Path(f"{workload}.pixels")
        places = file.with_suffix(".npy")
        if not places.exists():
            rows = []
            with file.open("wb") as out:
                for pixels in map(_photo if workload == "imagenet" else _cameras, paths):
                    rows.append((out.tell(), *pixels.shape))
                    out.write(pixels.tobytes())
            np.save(places, rows)
        self.places, self.transform = np.load(places), _TRANSFORMS[workload]
        self.pixels = np.asarray(np.memmap(file, mode="c"))

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> Any:
        start, *shape = self.places[index]
        pixels = torch.from_numpy(self.pixels[start : start + np.prod(shape)].reshape(shape))
        return self.transform(pixels.movedim(-1, -3)), index % 100


def memory_map(paths: list[pathlib.Path], workload: str, batch_size: int, workers: int) -> Any:
    return bench_torch.shuffled(MemoryMap(paths, workload), batch_size, workers)


def ffcv(paths: list[pathlib.Path], workload: str, batch_size: int, workers: int) -> Iterator[Any]:
    from ffcv import DatasetWriter, Loader, fields, loader, transforms
    from ffcv.fields import decoders

    file = pathlib.Path(f"{workload}.beton")
    if not file.exists():
        columns = {"image": fields.RGBImageField("raw"), "label": fields.IntField()}
        samples = bench_torch.Files(paths, lambda path: (_photo(path), int(path.parent.name[1:])))
        # A page must hold the largest photo.
        DatasetWriter(f"{file}.part", columns, 1 << 25, 2).from_indexed_dataset(samples)
        pathlib.Path(f"{file}.part").rename(file)
    image = [
        decoders.RandomResizedCropRGBImageDecoder((224, 224)),
        transforms.RandomHorizontalFlip(),
        transforms.NormalizeImage(MEAN, STD, np.float32),
        transforms.ToTensor(),
        transforms.ToTorchImage(),
    ]
    pipelines = {"image": image, "label": [decoders.IntDecoder(), transforms.ToTensor()]}
    batches = Loader(
        str(file), batch_size, workers, order=loader.OrderOption.RANDOM, pipelines=pipelines
    )
    while True:
        yield from batches
