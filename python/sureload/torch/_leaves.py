"""Finds the arrays, images and numbers in a sample, however they are nested."""

import copy
import dataclasses
import numbers
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from sureload import _tensors

Keys = tuple[Any, ...]
Form = tuple[str, tuple[int, ...]]
"""A leaf's type and shape."""


def _children(node: Any) -> Iterable[tuple[Any, Any]] | None:
    if isinstance(node, torch.Tensor | np.ndarray | int | float | str):
        return None
    if isinstance(node, Mapping):
        return node.items()
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return zip(node._fields, node, strict=True)
    if isinstance(node, tuple | list):
        return enumerate(node)
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return ((f.name, getattr(node, f.name, None)) for f in dataclasses.fields(node))
    return None


def flatten(node: Any, keys: Keys = (), leaves: dict[Keys, Any] | None = None) -> dict[Keys, Any]:
    leaves = {} if leaves is None else leaves
    children = _children(node)
    if children is None:
        leaves[keys] = node
    for key, child in children or ():
        flatten(child, (*keys, key), leaves)
    return leaves


def field_name(keys: Keys) -> str:
    return ".".join(map(str, keys)) or "sample"


def replace(node: Any, keys: Keys, leaf: Any) -> Any:
    """A copy of `node` with another leaf. The dataset may still hold the original."""
    if not keys:
        return leaf
    key, child = keys[0], replace(dict(_children(node) or ())[keys[0]], keys[1:], leaf)
    if isinstance(node, tuple):
        if hasattr(node, "_replace"):
            return node._replace(**{key: child})
        return (*node[:key], child, *node[key + 1 :])
    changed = copy.copy(node)
    if isinstance(node, Mapping | list):
        changed[key] = child
    else:
        object.__setattr__(changed, key, child)
    return changed


def is_image(leaf: Any) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(leaf, module.Image)


def form_of(leaf: Any) -> Form:
    if isinstance(leaf, torch.Tensor):
        return f"{str(leaf.dtype).removeprefix('torch.')} tensor", tuple(leaf.shape)
    # Python's 0 and 0.5 batch together, so they count as one type.
    if isinstance(leaf, int | float):
        return "number", ()
    if isinstance(leaf, str | bytes):
        return "text", ()
    if isinstance(leaf, np.ndarray | np.generic):
        kind = "text" if leaf.dtype.kind in "SU" else leaf.dtype.name
        return "number" if isinstance(leaf, np.int64) else f"{kind} array", leaf.shape
    if is_image(leaf):
        return "image", (leaf.height, leaf.width, len(leaf.getbands()))
    return "None" if leaf is None else type(leaf).__name__, ()


def as_array(leaf: Any) -> npt.NDArray[Any] | None:
    """The leaf's numbers as the native checks take them, mostly with no copy, if it has any."""
    if isinstance(leaf, torch.Tensor):
        if leaf.layout != torch.strided or leaf.is_quantized or leaf.is_meta:
            return None
        leaf = leaf.as_subclass(torch.Tensor)
        if leaf.dtype == torch.bfloat16:
            bits = leaf.detach().contiguous().view(torch.int16).numpy(force=True)
            return np.asarray(bits.view(_tensors.BFLOAT16))
        if leaf.dtype.is_floating_point and leaf.element_size() == 1:
            leaf = leaf.float()
        leaf = leaf.numpy(force=True)
    elif isinstance(leaf, np.ma.MaskedArray):
        leaf = leaf.filled(0)
    elif not isinstance(leaf, np.ndarray | np.generic | numbers.Number) and not is_image(leaf):
        return None
    array = np.asarray(leaf)
    if array.dtype.kind not in "biufc":
        return None
    if array.dtype.isnative and array.flags.aligned:
        return array
    return array.astype(array.dtype.newbyteorder("="))


def like(leaf: Any, array: npt.NDArray[Any]) -> Any:
    """A repaired array in the type that `leaf` had."""
    if isinstance(leaf, torch.Tensor):
        return _tensors.to_tensor(array).to(leaf.device, leaf.dtype)
    if is_image(leaf):
        image = leaf.copy()
        image.frombytes(array.tobytes())
        return image
    return array if isinstance(leaf, np.ndarray) else type(leaf)(array[()])
