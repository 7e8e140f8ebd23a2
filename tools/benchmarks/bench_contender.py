"""One loader on one workload, in a process of its own.

For each number of seconds read from stdin it loads for that long, and prints what it measured.
"""

import collections
import json
import os
import pathlib
import shutil
import sys
import time
from collections.abc import Iterator
from typing import Any

import bench_recipes
import bench_server
import psutil

BATCH_SIZES = {
    "imagenet": 64,
    "resized": 64,
    "shards": 64,
    "sweeps": 8,
    "cameras": 4,
    "kitti": 8,
    "hdf5": 8,
    "laz": 8,
} | bench_recipes.BATCH_SIZES
_PATTERNS = {"imagenet": "*/*", "resized": "*/*", "kitti": "rgb/*"}
_WARM_UP = 0.7

_TAIL = [{"normalize": "imagenet"}, "chw"]
_RANGES = {"0..2": [-250, 250], "3": [0, 255], "4": [0, 31]}
_FIELDS: dict[str, dict[str, Any]] = {
    "imagenet": {
        "image": {
            "path": "{c}/{n}.JPEG",
            "transform": [{"random_resized_crop": 224}, "hflip", *_TAIL],
        },
        "label": {"class": "{c}"},
    },
    "resized": {
        "image": {
            "path": "{c}/{n}.JPEG",
            "transform": [{"resize": 256}, {"random_crop": 224}, "hflip", *_TAIL],
        },
        "label": {"class": "{c}"},
    },
    "shards": {
        "image": {
            "path": "{n}.jpg",
            "transform": [{"random_resized_crop": 224}, "hflip", *_TAIL],
        },
        "label": {"path": "{n}.cls"},
    },
    "sweeps": {
        "points": {
            "path": "{n}.bin",
            "format": "raw",
            "dtype": "float32",
            "columns": 5,
            "check": {"range": _RANGES},
            "collate": "concat",
        }
    },
    "cameras": {
        "images": {
            "paths": [f"{{n}}/{c}.jpg" for c in range(6)],
            "transform": [{"resize": [270, 480]}, {"center_crop": [224, 480]}, *_TAIL],
        }
    },
    "kitti": {
        "rgb": {"path": "rgb/{n}.png"},
        "depth": {"path": "depth/{n}.png", "color": "stored", "check": {"min_nonzero": 0.01}},
    },
    "hdf5": {
        "rgb": {"path": "{n}.h5", "key": "rgb"},
        "depth": {
            "path": "{n}.h5",
            "key": "depth",
            "check": {"range": [0, 100], "min_nonzero": 0.01},
        },
    },
    "laz": {"points": {"path": "{n}.laz", "check": {"range": [-250, 250]}, "collate": "concat"}},
}


def _native(folder: pathlib.Path, workload: str, variant: str, cache: str = "") -> Any:
    import sureload

    if workload in bench_recipes.SPECS:
        data = bench_recipes.FOLDERS[workload]
        recipe = bench_recipes.SPECS[workload] | {"root": data, "manifest": f"{data}.manifest"}
        return sureload.Loader(recipe, BATCH_SIZES[workload], shuffle=True, drop_last=True)
    if variant == "image_folder":
        import bench_torch
        import sureload.torch
        import torchvision

        photos = torchvision.datasets.ImageFolder(folder / workload, bench_torch.PILLOW)
        checksums = folder / f"{workload}.manifest"
        return sureload.torch.DataLoader(
            photos, BATCH_SIZES[workload], True, drop_last=True, manifest=checksums, native=True
        )
    fields = _FIELDS[workload]
    if variant == "reduce":
        fields["images"]["reduce"] = True
    root = folder / ("damaged" if variant == "damaged" else workload)
    manifest = None if variant == "unverified" else folder / f"{workload}.manifest"
    if variant == "unsought":
        manifest = folder / "unsought.manifest"
        shutil.copy(folder / f"{workload}.manifest", manifest)
    spec: dict[str, Any] = {"root": root, "manifest": manifest, "fields": fields}
    if variant == "http":
        spec["root"] = bench_server.start(root, delay=0.03)
    if variant == "cached":
        spec["cache"] = {"path": folder / cache, "bytes": "20GiB", "store": "decoded"}
    if workload == "shards":
        spec["shards"] = "*.tar"
    return sureload.Loader(spec, BATCH_SIZES[workload], shuffle=True, drop_last=True)


def _batches(
    folder: pathlib.Path, workload: str, kind: str, variant: str, workers: int
) -> Iterator[Any]:
    paths, size = (
        sorted((folder / workload).glob(_PATTERNS.get(workload, "*"))),
        BATCH_SIZES[workload],
    )
    if kind == "sureload":
        loader = _native(folder, workload, variant, f"{workload}.warm")
        if variant == "cached":
            collections.deque(loader, 0)
            collections.deque(loader, 0)
    elif kind == "decoded":
        import bench_decoded

        loader = getattr(bench_decoded, variant)(paths, workload, size, workers)
    elif kind == "recipe" and variant == "dali":
        import bench_recipes_dali

        loader = bench_recipes_dali.batches(folder, workload, size, workers)
    elif kind == "recipe":
        import bench_recipes_torch

        loader = bench_recipes_torch.loader(folder, workload, variant, size, workers)
    elif kind == "peer":
        import bench_peers

        loader = getattr(bench_peers, variant)(paths, size, workers)
    elif kind == "webdataset":
        import bench_torch

        loader = bench_torch.shard_loader(paths, size, workers)
    else:
        import bench_torch

        loader = bench_torch.loader(paths, variant, size, workers)
    while True:
        yield from loader


def _load_for(batches: Iterator[Any], seconds: float) -> tuple[int, float]:
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        next(batches)
        count += 1
    return count, time.perf_counter() - start


def _cpu_seconds(processes: list[Any]) -> float:
    return float(sum(sum(process.cpu_times()[:2]) for process in processes))


def _first_epoch(folder: pathlib.Path, workload: str, variant: str) -> dict[str, float]:
    """All of it, from a new loader and an empty cache."""
    start, before = time.perf_counter(), time.process_time()
    with _native(folder, workload, variant, f"{workload}.cold") as loader:
        samples = sum(BATCH_SIZES[workload] for _ in loader)
        seconds, cpu = time.perf_counter() - start, time.process_time() - before
        memory = psutil.Process().memory_full_info().pss
    if variant == "cached":
        shutil.rmtree(folder / f"{workload}.cold")
    return {"rate": samples / seconds, "cpu": cpu / samples, "memory": memory}


def main(folder: str, workload: str, kind: str, variant: str, workers: str) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    batches = _batches(pathlib.Path(folder), workload, kind, variant, int(workers))
    for line in sys.stdin:
        if kind == "epoch":
            print(json.dumps(_first_epoch(pathlib.Path(folder), workload, variant)), file=replies)
            continue
        # What was prefetched while the others ran must not count.
        next(batches)
        # Nor may writing out what it has prepared disturb them.
        os.sync()
        _load_for(batches, _WARM_UP)
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        before = _cpu_seconds(processes)
        count, seconds = _load_for(batches, float(line))
        samples = count * BATCH_SIZES[workload]
        cpu = (_cpu_seconds(processes) - before) / samples
        memory = sum(process.memory_full_info().pss for process in processes)
        print(json.dumps({"rate": samples / seconds, "cpu": cpu, "memory": memory}), file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
