"""The datasets on which the guarded DataLoader's cost is measured, as their users write them."""

import dataclasses
import functools
import pathlib
import shutil
from collections.abc import Callable
from typing import Any

import bench_torch
import containers
import numpy as np
import torch
from PIL import Image
from torchvision import datasets, transforms

MEMBERS = 200
RECORDS = 2500


@dataclasses.dataclass(frozen=True)
class Workload:
    label: str
    make: Callable[[pathlib.Path], Any]
    """Is given the benchmark's folder."""
    options: dict[str, Any]
    manifest: str = ""
    """The data's folder within the benchmark's, if it is to have a manifest."""
    first_epoch: bool = False
    """Each turn gets a new loader, which remembers no file."""


class Calls(torch.utils.data.Dataset[Any]):
    def __init__(self, size: int, get: Callable[[int], Any]) -> None:
        self.size, self.get = size, get

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> Any:
        return self.get(index)


def write_files(folder: pathlib.Path) -> None:
    members: dict[str, Any] = {f"a{i}": np.full((64, 1024), i, np.float32) for i in range(MEMBERS)}
    (folder / "npz").mkdir()
    np.savez(folder / "npz/shard.npz", **members)
    np.save(folder / "large.npy", np.ones(50_000_000, np.float32))


def _records(kind: containers.Container, folder: pathlib.Path) -> Any:
    own = folder / _name_of(kind)
    shutil.rmtree(own, ignore_errors=True)
    (own / kind.file).parent.mkdir(parents=True)
    rows = np.random.default_rng(0).integers(0, 256, (RECORDS, containers.ROW), np.uint8)
    return containers.Samples(kind, own, kind.write(own / kind.file, rows), keeps_open=True)


def _name_of(kind: containers.Container) -> str:
    return f"records-{containers.CONTAINERS.index(kind)}"


def _tensors(_: pathlib.Path) -> Any:
    return torch.utils.data.TensorDataset(torch.randn(51_200, 32), torch.randint(10, (51_200,)))


def _tokens(_: pathlib.Path) -> Any:
    rows = np.random.default_rng(0).integers(0, 50_000, (2048, 1024)).tolist()
    return Calls(len(rows), lambda i: {"input_ids": rows[i], "attention_mask": [1] * 1024})


def _windows(folder: pathlib.Path) -> Any:
    np.random.default_rng(0).integers(0, 50_000, 8194 * 512, np.uint16).tofile(
        folder / "tokens.bin"
    )
    tokens = np.memmap(folder / "tokens.bin", np.uint16, "r")
    return Calls(8192, lambda i: torch.from_numpy(tokens[i * 512 :][:1024].astype(np.int64)))


def _to_tensors(samples: list[dict[str, list[int]]]) -> Any:
    return {name: torch.tensor([sample[name] for sample in samples]) for name in samples[0]}


def _cifar(_: pathlib.Path) -> Any:
    images = np.random.default_rng(0).integers(0, 256, (2560, 32, 32, 3), np.uint8)
    steps = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()]
    augment = transforms.Compose([*steps, *bench_torch.NORMALIZE])
    return Calls(len(images), lambda i: (augment(Image.fromarray(images[i])), i % 10))


def _photos(folder: pathlib.Path) -> Any:
    whole = datasets.ImageFolder(folder / "imagenet", bench_torch.PILLOW)
    return torch.utils.data.Subset(whole, range(0, len(whole), 5))


def _members(folder: pathlib.Path) -> Any:
    def get(index: int) -> Any:
        with np.load(folder / "npz/shard.npz") as shard:
            return shard[f"a{index % MEMBERS}"]

    return Calls(10 * MEMBERS, get)


def large_samples(folder: pathlib.Path) -> Any:
    return Calls(16, lambda _: np.load(folder / "large.npy"))


_WORKERS = {"batch_size": 64, "num_workers": 2}
_ALONE = {"batch_size": 64}

WORKLOADS = [
    Workload("`TensorDataset`, batch 256", _tensors, {"batch_size": 256}),
    Workload("Lists of 1,024 tokens", _tokens, {"batch_size": 32, "collate_fn": _to_tensors}),
    Workload("Windows of 1,024 tokens from a map, batch 8", _windows, {"batch_size": 8}),
    Workload("CIFAR-sized images, augmented", _cifar, {"batch_size": 128}),
    Workload("`ImageFolder`, manifest", _photos, _ALONE, "imagenet"),
    Workload("`ImageFolder`, manifest, 2 workers", _photos, _WORKERS, "imagenet"),
    Workload("`ImageFolder`, no manifest, later epochs", _photos, _ALONE),
    Workload("`ImageFolder`, no manifest, later epochs, 2 workers", _photos, _WORKERS),
    Workload("`ImageFolder`, no manifest, first epoch", _photos, _ALONE, first_epoch=True),
    Workload("One member of a 50 MiB npz", _members, {"batch_size": 32}),
    Workload("One member of a 50 MiB npz, manifest", _members, {"batch_size": 32}, "npz"),
    *(
        Workload(
            f"Records: {kind.label}", functools.partial(_records, kind), _ALONE, _name_of(kind)
        )
        for kind in containers.CONTAINERS
    ),
]
