"""Finds the arrays, images and numbers in a sample, however they are nested.

The native walk knows Python's own types and plain tensors and arrays, and asks here about the rest.
"""

import collections
import contextlib
import copy
import datetime
import decimal
import enum
import fractions
import functools
import numbers
import pathlib
import sys
import types
import uuid
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from numpy import generic, memmap, ndarray
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from sureload import _native, _tensors

__all__ = ["Tensor", "generic", "memmap", "ndarray", "to_dlpack"]

Keys = tuple[Any, ...]
Form = tuple[str, tuple[int, ...]]
"""A leaf's type and shape."""
Forms = dict[Keys, Form]
Array = npt.NDArray[Any]

_WITHOUT_NUMBERS = (
    *(type, types.FunctionType, types.BuiltinFunctionType, types.MethodType, types.ModuleType),
    *(enum.Enum, pathlib.PurePath, uuid.UUID, bytearray, range, slice, types.EllipsisType),
    *(datetime.date, datetime.time, datetime.timedelta, fractions.Fraction, collections.UserString),
    *(np.dtype, torch.dtype, torch.device, torch.layout),
)
_NUMERIC = (ndarray, generic, numbers.Number, list, tuple, memoryview)
# A sample may refer to these, but they are not its data.
_NOT_OPENED = (torch.utils.data.Dataset, torch.nn.Module, memoryview, numbers.Number)


def is_image(leaf: Any) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(leaf, module.Image)


@functools.lru_cache(maxsize=256)
def _slots_of(kind: type) -> list[Any]:
    members = (member for base in kind.__mro__[:-1] for member in vars(base).values())
    declared = any("__slots__" in vars(base) for base in kind.__mro__)
    return [m for m in members if declared and isinstance(m, types.MemberDescriptorType)]


def _attributes(node: Any) -> list[tuple[Any, Any]] | None:
    found: list[tuple[Any, Any]] = []
    # An object's own `__getattr__` may raise anything for a name that it lacks.
    with contextlib.suppress(AttributeError):
        found += object.__getattribute__(node, "__dict__").items()
    for slot in _slots_of(type(node)):  # type: ignore[arg-type]
        with contextlib.suppress(AttributeError):
            found.append((slot.__name__, slot.__get__(node)))
    return found or None


def children(node: Any) -> tuple[list[tuple[Any, Any]], bool] | None:
    """A container's keys and items, and whether it is an object. None for a leaf."""
    if isinstance(node, (Tensor, ndarray, *_WITHOUT_NUMBERS, *_NOT_OPENED)) or is_image(node):
        return None
    if isinstance(node, Mapping):
        return list(node.items()), False
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return list(zip(node._fields, node, strict=True)), False
    if isinstance(node, list | tuple | Set) or type(node).__module__ in ("collections", "array"):
        return (list(enumerate(node)), False) if isinstance(node, Iterable) else None
    attributes = _attributes(node)
    return None if attributes is None else (attributes, True)


def form_of(leaf: Any) -> Form:
    if isinstance(leaf, Tensor):
        shape = () if leaf.is_nested else tuple(leaf.shape)
        return f"{str(leaf.dtype).removeprefix('torch.')} tensor", shape
    # Python's 0 and 0.5 batch together, so they count as one type.
    if isinstance(leaf, int | float):
        return "number", ()
    if isinstance(leaf, str | bytes):
        return "text", ()
    if isinstance(leaf, list | tuple):
        return "list", (len(leaf),)
    if isinstance(leaf, ndarray | generic):
        kind = "text" if leaf.dtype.kind in "SU" else leaf.dtype.name
        return "number" if isinstance(leaf, np.int64) else f"{kind} array", leaf.shape
    if is_image(leaf):
        return "image", (leaf.height, leaf.width, len(leaf.getbands()))
    return "None" if leaf is None else type(leaf).__name__, ()


def _tensor_values(tensor: Tensor) -> Array | None:
    if tensor.is_meta:
        return None
    tensor = tensor.detach()
    if tensor.is_nested:
        tensor = torch.cat(
            [torch.empty(0, dtype=tensor.dtype), *map(torch.flatten, tensor.unbind())]
        )
    elif tensor.is_quantized:
        tensor = tensor.dequantize()
    elif tensor.is_mkldnn:
        tensor = tensor.to_dense()
    elif tensor.layout != torch.strided:
        tensor = (tensor.coalesce() if tensor.is_sparse else tensor).values()
    tensor = tensor.as_subclass(Tensor)
    if tensor.dtype == torch.bfloat16:
        bits = tensor.contiguous().view(torch.int16).numpy(force=True)
        return np.asarray(bits.view(_tensors.BFLOAT16))
    if tensor.dtype.is_floating_point and tensor.element_size() == 1:
        tensor = tensor.float()
    if tensor.dtype == torch.complex32:
        tensor = tensor.to(torch.complex64)
    return tensor.numpy(force=True)


def as_array(leaf: Any) -> Array | None:
    """The leaf's numbers as the native checks take them, mostly with no copy, if it has any."""
    if isinstance(leaf, Tensor):
        try:
            array = _tensor_values(leaf)
        except (RuntimeError, TypeError):
            return None  # Its values are not to be had, which makes it an uninspected leaf.
        return None if array is None else np.asarray(array, order="C")
    if isinstance(leaf, np.ma.MaskedArray):
        leaf = leaf.filled(0)
    elif isinstance(leaf, decimal.Decimal):
        leaf = float(leaf)
    elif not isinstance(leaf, _NUMERIC) and not is_image(leaf):
        return None
    array = np.asarray(leaf)
    if array.dtype.kind not in "biufc":
        return None
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"]).reshape(array.shape)


def _is_text(items: list[Any]) -> bool:
    return all(isinstance(item, str | bytes) for item in items)


def _arrays_of(leaf: Any) -> Sequence[Array] | None:
    if is_image(leaf):
        leaf.load()
        # Eight bits can hold nothing that a check by default would find.
        if leaf.mode[0] not in "IF":
            return ()
    if isinstance(leaf, ndarray | generic) and (leaf.dtype.names or leaf.dtype == object):
        whole: Any = leaf
        inner = [whole[name] for name in whole.dtype.names or ()] or [*whole.flat]
        parts = [_arrays_of(part) for part in TYPES.leaves({"": inner}).values()]
        return None if None in parts else [array for part in parts for array in part or ()]
    if isinstance(leaf, ndarray) and leaf.dtype.kind in "SUVMm" and leaf.base is not None:
        leaf.tobytes()  # It may be of a mapped file, whose pages are to be touched under watch.
    if isinstance(leaf, str | bytes | None) or (type(leaf) is list and _is_text(leaf)):
        return ()
    if isinstance(leaf, _WITHOUT_NUMBERS) or (
        isinstance(leaf, ndarray | generic) and leaf.dtype.kind in "SUTMm"
    ):
        return ()
    array = as_array(leaf)
    return None if array is None else [array]


def describe(leaf: Any) -> tuple[Form, Sequence[Array] | None]:
    """A leaf's form and its numbers, with None for those if it cannot be inspected."""
    return form_of(leaf), _arrays_of(leaf)


TYPES = _native.SampleTypes(sys.modules[__name__])


def forms_of(sample: Any) -> Forms:
    return {keys: form_of(leaf) for keys, leaf in TYPES.leaves(sample).items()}


def field_name(keys: Keys) -> str:
    return ".".join(map(str, keys)) if keys else "sample"


def any_item(keys: Keys) -> str:
    """The field's name with the places in inner lists left open, as their lengths may vary."""
    return field_name(tuple("*" if i and isinstance(k, int) else k for i, k in enumerate(keys)))


def is_mendable(sample: Any, keys: Keys, leaf: Any) -> bool:
    """Whether `like` and `replace` can put other values in the leaf's place."""
    if isinstance(leaf, Tensor) and (
        leaf.is_nested or leaf.is_quantized or leaf.layout != torch.strided
    ):
        return False
    for key in keys:
        if isinstance(sample, Set):
            return False
        sample = _item(sample, key)
    return True


def like(leaf: Any, array: Array) -> Any:
    """A repaired array in the type that `leaf` had."""
    if isinstance(leaf, Tensor):
        return _tensors.to_tensor(array).to(leaf.device, leaf.dtype)
    if is_image(leaf):
        image = leaf.copy()
        image.frombytes(array.tobytes())
        return image
    if isinstance(leaf, list | tuple):
        return type(leaf)(array.tolist())
    return array if isinstance(leaf, ndarray) else type(leaf)(array[()])


def _by_name(node: Any, key: Any) -> bool:
    return isinstance(key, str) and not isinstance(node, Mapping)


def _item(node: Any, key: Any) -> Any:
    return getattr(node, key) if _by_name(node, key) else node[key]


def replace(node: Any, keys: Keys, leaf: Any) -> Any:
    """A copy of `node` with another leaf. The dataset may still hold the original."""
    if not keys:
        return leaf
    key, child = keys[0], replace(_item(node, keys[0]), keys[1:], leaf)
    if isinstance(node, tuple):
        if hasattr(node, "_replace"):
            return node._replace(**{key: child})
        return (*node[:key], child, *node[key + 1 :])
    changed = copy.copy(node)
    if _by_name(node, key):
        object.__setattr__(changed, key, child)
    else:
        changed[key] = child
    return changed


def copy_containers(node: Any, depth: int = 3) -> Any:
    """For a collate function that may take its samples apart, and may have to be called again."""
    if depth == 0 or type(node) not in (dict, list, tuple):
        return copy.copy(node) if isinstance(node, Mapping) else node
    if isinstance(node, dict):
        return {key: copy_containers(item, depth - 1) for key, item in node.items()}
    return type(node)(copy_containers(item, depth - 1) for item in node)


def copy_values(sample: Any) -> Any:
    """A copy that shares no array or image. `deepcopy` would copy the whole base of a view."""
    sample = copy_containers(sample)
    for keys, leaf in TYPES.leaves(sample).items():
        if (isinstance(leaf, Tensor | ndarray) or is_image(leaf)) and is_mendable(
            sample, keys, leaf
        ):
            sample = replace(
                sample, keys, leaf.clone() if isinstance(leaf, Tensor) else leaf.copy()
            )
    return sample
