"""Describes a torchvision folder of images as a spec and its rows."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch.utils import data

from sureload._manifest import as_manifest
from sureload._spec import ListedRows
from sureload.torch._epochs.options import GuardOptions
from sureload.torch._image_folder.obstacles import (
    Obstacle,
    is_torchs,
    require_attributes,
    require_stock_methods,
)
from sureload.torch._image_folder.steps import field_for
from sureload.torch._judging.classes import unwrap_subsets

_ATTRIBUTES = (
    *("root", "samples", "loader", "transform", "target_transform"),
    # `__getitem__` reads none of the rest. The last are of ImageNet, EuroSAT and Country211.
    *("transforms", "extensions", "classes", "class_to_idx", "targets", "imgs"),
    *("split", "wnids", "wnid_to_idx", "_split", "_base_folder", "_data_folder"),
)
_METHODS = ("__getitem__", "__getitems__", "__len__", "__getattr__", "__getattribute__")

Samples = list[tuple[str, int]]


def _require_default_loader(folder: Any, module: Any) -> None:
    stock = (module.default_loader, module.pil_loader)
    if folder.loader not in stock or not all(map(is_torchs, stock)):
        raise Obstacle("the dataset has a loader of its own")
    backend = sys.modules["torchvision"].get_image_backend()
    if folder.loader is module.default_loader and backend != "PIL":
        raise Obstacle(f"torchvision's image backend is {backend}")


def folder_of(dataset: Any) -> tuple[Any, Samples]:
    """The ImageFolder, and those of its samples that any Subsets around it take."""
    outer = dataset
    while type(outer) is data.Subset:
        require_attributes(outer, ("dataset", "indices"))
        outer = outer.dataset
    folder, indices = unwrap_subsets(dataset)
    module = sys.modules.get("torchvision.datasets.folder")
    kind = type(folder)
    if module is None or not isinstance(folder, module.DatasetFolder):
        raise Obstacle(f"the dataset is a {kind.__name__}, and no ImageFolder or DatasetFolder")
    require_stock_methods(folder, _METHODS)
    for method in _METHODS:
        if getattr(kind, method, None) is not getattr(module.DatasetFolder, method, None):
            raise Obstacle(f"{kind.__name__} has a {method} of its own")
    require_attributes(folder, _ATTRIBUTES)
    _require_default_loader(folder, module)
    if folder.target_transform is not None:
        raise Obstacle("the dataset has a target_transform")
    return folder, _plain_samples(folder.samples, indices)


def _plain_samples(samples: Any, indices: Sequence[int] | None) -> Samples:
    taken = samples if indices is None else [samples[index] for index in indices]
    if not len(taken):
        raise Obstacle("the dataset is empty")
    for kind in {type(label) for _, label in taken} - {int, np.int64}:
        raise Obstacle(f"the dataset has a label that is a {kind.__name__}, and no int")
    return [(os.fsdecode(path), label) for path, label in taken]


def _absolute(path: Any) -> str:
    """`abspath` would take `link/..` for the folder that holds the link."""
    name = os.fsdecode(path)
    folder, up, rest = f"/{name}/".rpartition("/../")
    if up:
        name = os.path.join(os.path.realpath(f"{folder}/.."[1:]), rest.strip("/"))
    return os.path.abspath(name)


def spec_for(folder: Any, options: GuardOptions) -> tuple[dict[str, Any], str]:
    """With the folder's place below the spec's root. Fields have the names that the guard gives."""
    root = inner = _absolute(folder.root)
    manifest = as_manifest(options.manifest)
    if manifest is None:
        # In a spec's own paths, a backslash separates folders.
        while "\\" in root:
            root = os.path.dirname(root)
    else:
        root = os.path.normpath(manifest._native.root)
        inner = inner if f"{inner}/".startswith(f"{root}/") else os.path.realpath(inner)
        if not f"{inner}/".startswith(f"{root}/"):
            raise Obstacle(
                f"the manifest describes {root}; for a copy, use sureload.Manifest(path, root=...)"
            )
        if "\\" in root + manifest._path:
            raise Obstacle(f"the manifest {manifest._path} has a backslash in its path or its root")
    image = {"path": "{path}", "role": "image", "pages": 0, "color": "rgb8"}
    fields = {
        "0": image | field_for(folder.transform),
        "1": {"value": "{label}", "dtype": "int64"},
    }
    spec = {"root": root, "manifest": manifest and manifest._path, "io": options.io}
    return spec | {"fields": fields}, os.path.relpath(inner, root)


def rows_of(folder: Any, samples: Samples, place: str) -> ListedRows:
    prefix = os.path.join(os.fsdecode(folder.root), "")

    def name_of(path: str) -> str:
        return f"{place}/{path[len(prefix) :]}" if path.startswith(prefix) else _absolute(path)

    return ListedRows({"path": name_of(path), "label": label} for path, label in samples)
