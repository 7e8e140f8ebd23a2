"""The classes of a dataset that follows torchvision's conventions."""

import collections
import functools
import os
import sys
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from sureload._errors import SpecError

_numberings: dict[str, dict[str, dict[str, int]]] = collections.defaultdict(dict)
"""By the parent folder and then the root, the number of each class."""


def within_subsets(dataset: Any) -> Any:
    return within_subsets(dataset.dataset) if type(dataset) is torch.utils.data.Subset else dataset


def unwrap_subsets(dataset: Any) -> tuple[Any, Sequence[int] | None]:
    """The dataset within any Subsets, and which of its samples they take."""
    indices = None
    while type(dataset) is torch.utils.data.Subset:
        own = dataset.indices
        indices = [int(own[i]) for i in (range(len(own)) if indices is None else indices)]
        dataset = dataset.dataset
    return dataset, indices


class ClassLookup:
    """Gives the ledger a sample's class and that class's size. It reads `targets` at its first
    call, which only a fault leads to."""

    def __init__(self, dataset: Any) -> None:
        # The collector cannot see through the ledger, and a dataset may hold its loader.
        self._dataset = weakref.ref(dataset) if type(dataset).__weakrefoffset__ else lambda: None

    @functools.cached_property
    def _table(self) -> tuple[list[int], collections.Counter[int], list[Any]]:
        try:
            whole, indices = unwrap_subsets(self._dataset())
            targets, names = np.asarray(whole.targets), list(getattr(whole, "classes", None) or ())
            if targets.dtype.kind not in "iu" or targets.shape != (len(whole),):
                raise TypeError
        except (AttributeError, TypeError, ValueError, RuntimeError):
            return [], collections.Counter(), []
        # Numbers that hardly repeat are ids or measurements.
        if not names and 2 * len(np.unique(targets)) > len(targets):
            return [], collections.Counter(), []
        labels = (targets if indices is None else targets[np.array(indices, int)]).tolist()
        return labels, collections.Counter(labels), names

    def __call__(self, sample: int) -> tuple[str, int] | None:
        labels, sizes, names = self._table
        if not 0 <= sample < len(labels):
            return None
        label = labels[sample]
        named = 0 <= label < len(names) and names.count(names[label]) == 1
        return str(names[label] if named else label), sizes[label]


def _numbering_of(folder: Any) -> dict[str, int]:
    """From the samples, since people renumber those and leave `class_to_idx` as it was."""
    prefix = os.path.join(folder.root, "")
    examples = {label: path for path, label in folder.samples if type(label) is int}
    paths = {label: os.fsdecode(path) for label, path in examples.items()}
    return {
        path.removeprefix(prefix).partition(os.sep)[0]: label
        for label, path in paths.items()
        if path.startswith(prefix)
    }


def require_same_numbers(dataset: Any) -> None:
    """Raises if a folder beside this dataset's, such as train/ beside val/, has given one of its
    classes another number. Folders elsewhere may differ on purpose."""
    module = sys.modules.get("torchvision.datasets.folder")
    dataset = within_subsets(dataset)
    if type(dataset) is torch.utils.data.ConcatDataset:
        for part in dataset.datasets:
            require_same_numbers(part)
    if module is None or not isinstance(dataset, module.DatasetFolder):
        return
    if type(dataset).__getitem__ is not module.DatasetFolder.__getitem__:
        return
    if dataset.target_transform is not None:
        return
    root, own = os.path.abspath(dataset.root), _numbering_of(dataset)
    siblings = _numberings[os.path.dirname(root)]
    for other_root, other in siblings.items():
        shared = own.keys() & other.keys()
        differing = sorted(name for name in shared if own[name] != other[name])
        # Folders that have only a stray name in common are of different tasks.
        if other_root != root and differing and 2 * len(shared) >= min(len(own), len(other)):
            name = differing[0]
            raise SpecError(
                f'the class "{name}" has the number {own[name]} in {root}, but {other[name]} in '
                f"{other_root}. Give both a folder for every class, and ImageFolder "
                "allow_empty=True; or renumber with a target_transform. If the numbers are meant "
                "to differ, pass checks=None"
            )
    siblings[root] = own
