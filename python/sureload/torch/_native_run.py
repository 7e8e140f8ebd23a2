"""`DataLoader(native=True)`: runs a torchvision folder of images on the native pipeline."""

import os
import sys
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import data

from sureload import _ranks
from sureload._errors import SpecError
from sureload._loader import Loader
from sureload._manifest import as_manifest
from sureload._reports import BatchInfo, Explanation, Stats
from sureload._spec import Source, to_json
from sureload.torch._arguments import Arguments
from sureload.torch._attachment import Attachment
from sureload.torch._classes import unwrap_subsets
from sureload.torch._native_steps import Obstacle, field_for

_WHOLE_ORDERS = (data.SequentialSampler, data.RandomSampler)


def _folder_of(dataset: Any) -> tuple[Any, Sequence[int] | None]:
    """The ImageFolder, and which of its samples a Subset takes."""
    dataset, indices = unwrap_subsets(dataset)
    module = sys.modules.get("torchvision.datasets.folder")
    kind = type(dataset)
    if module is None or not isinstance(dataset, module.DatasetFolder):
        raise Obstacle(f"the dataset is a {kind.__name__}, and no ImageFolder or DatasetFolder")
    for method in ("__getitem__", "__getitems__", "__len__"):
        if getattr(kind, method, None) is not getattr(module.DatasetFolder, method, None):
            raise Obstacle(f"{kind.__name__} has a {method} of its own")
    if dataset.loader not in (module.default_loader, module.pil_loader):
        raise Obstacle("the dataset has a loader of its own")
    if dataset.target_transform is not None:
        raise Obstacle("the dataset has a target_transform")
    kinds = {type(label) for _, label in dataset.samples}
    if odd := [kind for kind in kinds if kind is not int and kind is not np.int64]:
        raise Obstacle(f"the dataset has a label that is a {odd[0].__name__}, and no int")
    return dataset, indices


def _require_plain_batches(loader: Any, arguments: Arguments) -> None:
    if loader.collate_fn.function is not data.default_collate:
        raise Obstacle("the loader has a collate_fn of its own, or batch_size=None")
    if type(loader.batch_sampler) is not data.BatchSampler:
        raise Obstacle("the loader has a batch_sampler of its own")
    if arguments["checks"] != "auto":
        raise Obstacle("`checks` is given; a spec can hold such rules")


def _spec_for(folder: Any, arguments: Arguments) -> tuple[dict[str, Any], str]:
    """With the folder's place below the spec's root. Fields have the names that the guard gives."""
    root = inner = os.path.abspath(folder.root)
    manifest = as_manifest(arguments["manifest"])
    if manifest is not None:
        root = os.path.normpath(manifest._native.root)
        inner = inner if f"{inner}/".startswith(f"{root}/") else os.path.realpath(inner)
        if not f"{inner}/".startswith(f"{root}/"):
            raise Obstacle(
                f"the manifest describes {root}; for a copy, use sureload.Manifest(path, root=...)"
            )
    fields = {
        "0": {"path": "{path}", "role": "image", "pages": 0} | field_for(folder.transform),
        "1": {"value": "{label}", "dtype": "int64"},
    }
    spec = {"root": root, "manifest": manifest and manifest._path, "io": arguments["io"]}
    return spec | {"fields": fields}, os.path.relpath(inner, root)


def _rows(folder: Any, indices: Sequence[int] | None, place: str) -> list[dict[str, Any]]:
    prefix = os.path.join(folder.root, "")

    def row(path: Any, label: Any) -> dict[str, Any]:
        name = os.fsdecode(path)
        inside = name.startswith(prefix)
        name = f"{place}/{name[len(prefix) :]}" if inside else os.path.abspath(name)
        return {"path": name, "label": label}

    samples = folder.samples if indices is None else (folder.samples[i] for i in indices)
    return [row(path, label) for path, label in samples]


class NativeRun:
    """Stands where the Attachment does. It looks at the DataLoader before each pass, since people
    change transforms between epochs, and ranks may be set up late."""

    def __init__(self, loader: Any, arguments: Arguments) -> None:
        """Raises Obstacle."""
        self._owner = weakref.ref(loader)
        self._arguments = arguments
        self._seed = arguments["seed"]
        if self._seed is None:
            self._seed = int(torch.randint(2**62, (), generator=loader.generator, device="cpu"))
        self._built_for: tuple[Any, ...] = ()
        self._refresh()

    def _refresh(self) -> None:
        owner: Any = self._owner()
        folder, indices = _folder_of(owner.dataset)
        _require_plain_batches(owner, self._arguments)
        spec, place = _spec_for(folder, self._arguments)
        batches, size = owner.batch_sampler, len(owner.dataset)
        sampler, shuffle = batches.sampler, False
        # Our own order needs no pause between epochs, and resumes by itself.
        if _ranks.find_place(None, None)[1] == 1 and type(sampler) in _WHOLE_ORDERS:
            plain = len(sampler) == size and not getattr(sampler, "replacement", False)
            shuffle = plain and type(sampler) is data.RandomSampler
            sampler = None if plain else sampler
        chosen = hash(tuple(indices or ())), hash(tuple(map(tuple, folder.samples)))
        built_for = (to_json(spec), id(sampler), batches.batch_size, chosen)
        if built_for == self._built_for:
            return
        try:
            Source(spec, None, None).spec()
        except SpecError as error:
            raise Obstacle(f"its steps would not do: {error}") from None
        loader = Loader(
            spec,
            batches.batch_size,
            shuffle=shuffle,
            sampler=sampler,
            drop_last=batches.drop_last,
            samples=_rows(folder, indices, place),
            output="torch",
            pin_memory=owner.pin_memory,
            seed=self._seed,
            policy=self._arguments["policy"],
            log=self._arguments["log"],
        )
        loader._ranks_may_overlap = True  # As under stock torch.
        if self._built_for:
            loader._take_over(self._loader)
        self._loader: Loader = loader
        self._built_for = built_for

    def __iter__(self) -> Iterator[list[torch.Tensor]]:
        self._refresh()
        return (list(batch.values()) for batch in self._loader)

    @property
    def last(self) -> BatchInfo | None:
        return self._loader.last

    @property
    def stats(self) -> Stats:
        return self._loader.stats

    def explain(self) -> Explanation:
        return self._loader.explain()

    def replay(self, epoch: int, step: int, *, run: str | None = None) -> list[torch.Tensor]:
        return list(self._loader.replay(epoch, step, run=run).values())

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return self._loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._refresh()
        self._loader.load_state_dict(state)
        self._seed = state.get("seed", self._seed)

    def hand_over(self, successor: Attachment) -> None:
        """For a run that goes on in Python."""
        epoch = self._loader._session.next_epoch()
        self.close()
        successor.set_epoch(epoch)

    def close(self) -> None:
        self._loader.close()
