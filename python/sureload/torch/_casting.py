"""The dtypes that torch's default collate function casts to a common one."""

import functools
from typing import Any

import numpy as np
import torch

from sureload.torch import _leaves
from sureload.torch._leaves import Form, Forms

_PROMOTED = frozenset(
    {"bool", "uint8", "int8", "int16", "int32", "int64", "complex64", "complex128"}
    | {"float16", "bfloat16", "float32", "float64"}
)


def family(form: Form) -> Form:
    """Equal for leaves that batch together."""
    dtype, _, holder = form[0].partition(" ")
    if form[0] == "number":
        return "array", ()
    return (holder, form[1]) if dtype in _PROMOTED else form


def families(forms: Forms) -> Forms:
    return {keys: family(form) for keys, form in forms.items()}


def widen_first(samples: list[Any]) -> list[Any]:
    """In a worker, torch stacks into the first sample's dtype. If that is of whole numbers, floats
    would make it raise and wider numbers would wrap around, so it gets the common dtype."""
    if not samples or torch.utils.data.get_worker_info() is None:
        return samples
    first, leaves = samples[0], [_leaves.TYPES.leaves(sample) for sample in samples]
    for keys, leaf in leaves[0].items():
        own = _leaves.form_of(leaf)
        kinds = {_leaves.form_of(each[keys])[0] for each in leaves if keys in each}
        names = {kind.partition(" ")[0] for kind in kinds}
        stacked = isinstance(leaf, torch.Tensor | np.ndarray) and len(kinds) > 1
        if stacked and names <= _PROMOTED and _leaves.is_mendable(first, keys, leaf):
            common = functools.reduce(torch.promote_types, (getattr(torch, n) for n in names))
            if "float" not in own[0] or common.is_complex:
                wide = torch.as_tensor(leaf).to(common)
                same_holder = wide if isinstance(leaf, torch.Tensor) else wide.numpy()
                first = _leaves.replace(first, keys, same_holder)
    return [first, *samples[1:]]
