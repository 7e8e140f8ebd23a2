"""The loaders of the damage benchmark, each as its users write it. All give lists of samples."""

import collections
import dataclasses
import functools
import hashlib
import pathlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

BATCH_SIZE = 4


@dataclasses.dataclass(frozen=True)
class Job:
    root: pathlib.Path
    names: list[str]
    manifest: pathlib.Path

    @property
    def paths(self) -> list[str]:
        return [str(self.root / name) for name in self.names]

    @property
    def raw(self) -> bool:
        return self.names[0].endswith(".bin")


def _sweep(path: str) -> Any:
    return np.fromfile(path, np.float32).reshape(-1, 5)


def _sureload(job: Job, verified: bool) -> Iterator[Any]:
    import sureload

    raw = {"format": "raw", "dtype": "float32", "columns": 5, "collate": "list"}
    fields = {"x": {"path": "{file}"} | (raw if job.raw else {})}
    spec: dict[str, Any] = {
        "root": job.root,
        "manifest": job.manifest if verified else None,
        "fields": fields,
    }
    rows = [{"file": name} for name in job.names]
    spec |= {"io": {"timeout": 2}, "policy": "replace"}
    for batch in sureload.Loader(spec, BATCH_SIZE, samples=rows, log=None):
        yield batch["x"]


def _torch(job: Job, library: str, forgiving: bool = False) -> Iterator[Any]:
    import cv2
    import torch
    from PIL import Image

    def read(index: int) -> Any:
        path = job.paths[index]
        try:
            if job.raw:
                return _sweep(path)
            return (
                cv2.imread(path) if library == "cv2" else np.array(Image.open(path).convert("RGB"))
            )
        except Exception:
            if not forgiving:
                raise
            return read(index + 1)

    dataset = type(
        "Files", (), {"__len__": lambda _: len(job.names), "__getitem__": lambda _, i: read(i)}
    )
    yield from torch.utils.data.DataLoader(
        dataset(), BATCH_SIZE, collate_fn=list if job.raw else None
    )


def _image_folder(job: Job, verified: bool) -> Iterator[Any]:
    import sureload.torch
    from torchvision import datasets

    class Listed(datasets.ImageFolder):  # type: ignore[misc]
        """Its files were listed before the damage was done."""

        def find_classes(self, directory: str) -> Any:
            return ["any"], {"any": 0}

        def make_dataset(self, *arguments: Any, **options: Any) -> Any:
            return [(path, 0) for path in job.paths]

    dataset = Listed(job.root, np.array, **({"loader": _sweep} if job.raw else {}))
    manifest = sureload.Manifest(job.manifest, root=job.root) if verified else None
    for batch in sureload.torch.DataLoader(
        dataset,
        BATCH_SIZE,
        collate_fn=list,
        manifest=manifest,
        io={"timeout": 2},
        policy="replace",
        log=None,
    ):
        yield [sample for sample, _ in batch]


def _dali(job: Job) -> Iterator[Any]:
    from nvidia.dali import Pipeline, fn

    pipeline = Pipeline(BATCH_SIZE, 2, device_id=None, prefetch_queue_depth=1)
    with pipeline:
        files, _ = fn.readers.file(files=job.paths, dont_use_mmap=True)
        pipeline.set_outputs(files if job.raw else fn.decoders.image(files, device="cpu"))
    pipeline.build()
    for _ in range(len(job.names) // BATCH_SIZE):
        yield [np.array(sample) for sample in pipeline.run()[0]]


def _spdl(job: Job) -> Iterator[Any]:
    import spdl.io
    import spdl.pipeline

    def image(path: str) -> Any:
        return np.array(spdl.io.to_numpy(spdl.io.load_image(path)))

    builder = (
        spdl.pipeline.PipelineBuilder()
        .add_source(job.paths)
        .pipe(_sweep if job.raw else image, concurrency=2)
    )
    pipeline = builder.aggregate(BATCH_SIZE).add_sink(3).build(num_threads=2)
    with pipeline.auto_stop():
        yield from pipeline


LOADERS: dict[str, Callable[[Job], Iterator[Any]]] = {
    "sureload": functools.partial(_sureload, verified=True),
    "No manifest": functools.partial(_sureload, verified=False),
    "Guarded ImageFolder": functools.partial(_image_folder, verified=True),
    "That, no manifest": functools.partial(_image_folder, verified=False),
    "OpenCV": functools.partial(_torch, library="cv2"),
    "Pillow": functools.partial(_torch, library="pillow"),
    "try/except": functools.partial(_torch, library="pillow", forgiving=True),
    "DALI": _dali,
    "SPDL": _spdl,
}


def digests(loader: str, job: Job) -> collections.Counter[bytes]:
    samples = (np.asarray(sample) for batch in LOADERS[loader](job) for sample in batch)
    return collections.Counter(
        hashlib.blake2b(sample.tobytes(), digest_size=8).digest() for sample in samples
    )
