"""PyTorch datasets for each workload, written as their users would, with no checks."""

import pathlib
from collections.abc import Callable
from typing import Any

import cv2
import h5py
import laspy
import numpy as np
import torch
import torchvision
from bench_data import CAMERAS
from PIL import Image
from torchvision import transforms
from torchvision.transforms import v2

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_FACTOR = np.array([1 / (255 * s) for s in STD], np.float32)[:, None, None]
_OFFSET = np.array([-m / s for m, s in zip(MEAN, STD, strict=True)], np.float32)[:, None, None]

NORMALIZE = [transforms.ToTensor(), transforms.Normalize(MEAN, STD, inplace=True)]
PILLOW = transforms.Compose(
    [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), *NORMALIZE]
)
_TENSORS = v2.Compose(
    [
        v2.RandomResizedCrop(224),
        v2.RandomHorizontalFlip(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(MEAN, STD, inplace=True),
    ]
)
_RESIZED = transforms.Compose(
    [
        transforms.Resize(256),
        transforms.RandomCrop(224),
        transforms.RandomHorizontalFlip(),
        *NORMALIZE,
    ]
)
_CAMERA = transforms.Compose(
    [transforms.Resize((270, 480)), transforms.CenterCrop((224, 480)), *NORMALIZE]
)


def random_box(height: int, width: int) -> tuple[int, int, int, int]:
    image = torch.empty(1).expand(1, height, width)
    top, left, h, w = transforms.RandomResizedCrop.get_params(image, [0.08, 1], [3 / 4, 4 / 3])
    return top, left, h, w


def photo_with_pillow(path: pathlib.Path) -> Any:
    return PILLOW(Image.open(path).convert("RGB")), int(path.parent.name[1:])


def resized_photo(path: pathlib.Path) -> Any:
    return _RESIZED(Image.open(path).convert("RGB")), int(path.parent.name[1:])


def photo_with_torchvision(path: pathlib.Path) -> Any:
    return _TENSORS(torchvision.io.decode_image(str(path), "RGB")), int(path.parent.name[1:])


def photo_with_opencv(path: pathlib.Path) -> Any:
    """OpenCV's linear resize is not antialiased, so this does less work than the others."""
    image: Any = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    top, left, h, w = random_box(*image.shape[:2])
    image = cv2.resize(image[top : top + h, left : left + w], (224, 224))
    image = cv2.flip(image, 1) if np.random.rand() < 0.5 else image
    planes = np.stack(cv2.split(image)).astype(np.float32)
    planes *= _FACTOR
    planes += _OFFSET
    return torch.from_numpy(planes), int(path.parent.name[1:])


def sweep(path: pathlib.Path) -> Any:
    return torch.from_numpy(np.fromfile(path, np.float32).reshape(-1, 5))


def cameras(folder: pathlib.Path) -> Any:
    return torch.stack([_CAMERA(Image.open(folder / f"{c}.jpg")) for c in range(CAMERAS)])


def kitti(path: pathlib.Path) -> Any:
    depth = cv2.imread(str(path.parent.parent / "depth" / path.name), cv2.IMREAD_UNCHANGED)
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), depth


def scene(path: pathlib.Path) -> Any:
    with h5py.File(path) as file:
        return file["rgb"][...], file["depth"][...]


def cloud(path: pathlib.Path) -> Any:
    """The workers fill the cores, so laspy's own threads would add nothing."""
    return torch.from_numpy(laspy.read(path, laz_backend=laspy.LazBackend.Lazrs).xyz)


class Files(torch.utils.data.Dataset[Any]):
    def __init__(self, paths: list[pathlib.Path], read: Callable[[pathlib.Path], Any]) -> None:
        self.paths, self.read = paths, read

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Any:
        return self.read(self.paths[index])


def shuffled(
    dataset: Any, batch_size: int, workers: int, collate: Callable[..., Any] | None = None
) -> Any:
    return torch.utils.data.DataLoader(
        dataset,
        batch_size,
        True,
        num_workers=workers,
        persistent_workers=workers > 0,
        collate_fn=collate,
        drop_last=True,
    )


def loader(paths: list[pathlib.Path], reader: str, batch_size: int, workers: int) -> Any:
    cv2.setNumThreads(0)
    dataset = Files(paths, globals()[reader])
    collate = torch.cat if reader in ("sweep", "cloud") else None
    return shuffled(dataset, batch_size, workers, collate)


def shard_loader(shards: list[pathlib.Path], batch_size: int, workers: int) -> Any:
    """It shuffles the shards, and then 1,000 samples at a time, as its manual advises."""
    import webdataset

    dataset = webdataset.WebDataset(list(map(str, shards)), shardshuffle=len(shards)).shuffle(1000)
    dataset = dataset.decode("pil").to_tuple("jpg", "cls").map_tuple(PILLOW, int)
    return torch.utils.data.DataLoader(
        dataset.batched(batch_size, partial=False).repeat(), None, num_workers=workers
    )
