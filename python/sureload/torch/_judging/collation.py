"""How a loader batches its samples, and the dtypes that torch then casts to a common one."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from sureload.torch._judging import leaves
from sureload.torch._judging.leaves import Form, Forms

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
    first, found = samples[0], [leaves.TYPES.leaves(sample) for sample in samples]
    for keys, leaf in found[0].items():
        own = leaves.form_of(leaf)
        kinds = {leaves.form_of(each[keys])[0] for each in found if keys in each}
        names = {kind.partition(" ")[0] for kind in kinds}
        stacked = isinstance(leaf, torch.Tensor | np.ndarray) and len(kinds) > 1
        if stacked and names <= _PROMOTED and leaves.is_mendable(first, keys, leaf):
            common = functools.reduce(torch.promote_types, (getattr(torch, n) for n in names))
            if "float" not in own[0] or common.is_complex:
                wide = torch.as_tensor(leaf).to(common)
                same_holder = wide if isinstance(leaf, torch.Tensor) else wide.numpy()
                first = leaves.replace(first, keys, same_holder)
    return [first, *samples[1:]]


@dataclasses.dataclass(frozen=True)
class Collation:
    function: Callable[[Any], Any]
    batched: bool
    stacked: bool
    """The default function is used, so a batch's samples must agree."""
    same_sizes: bool
    """Any two samples may meet in a batch."""
    drop_last: bool
    substitutes_within: bool = False
    """The user's batch sampler may keep each batch to a budget or to one source, which only a
    substitute from the same batch is sure to fit."""

    @property
    def is_the_users(self) -> bool:
        return not self.stacked and self.function is not torch.utils.data.default_convert

    def apply(self, samples: list[Any], uniform: bool = False) -> Any:
        """`uniform` says that the samples are known to agree in their dtypes."""
        if self.stacked and not uniform:
            samples = widen_first(samples)
        return self.function(samples if self.batched else samples[0])
