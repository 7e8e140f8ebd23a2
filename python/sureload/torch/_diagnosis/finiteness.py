"""Whether tensors of any layout hold NaN or Inf."""

import collections
from collections.abc import Iterable
from typing import Any

import torch

from sureload._stock_torch import operations


def floats_of(tensor: Any) -> torch.Tensor | None:
    """This rank's values as a dense tensor, or None if they cannot be NaN or cannot be had."""
    if not (tensor.is_floating_point() or tensor.is_complex()) or tensor.is_meta:
        return None
    values: Any = tensor.detach()
    if hasattr(values, "to_local"):
        values = values.to_local()
    if values.is_nested or values.is_mkldnn or values.element_size() == 1:
        return None
    if values.layout != torch.strided:
        values = (values.coalesce() if values.is_sparse else values).values()
    return values if values.numel() else None


def is_finite(tensor: torch.Tensor) -> bool:
    values = floats_of(tensor)
    return values is None or bool(values.isfinite().all())


def holds_nan(tensor: torch.Tensor) -> bool:
    values = floats_of(tensor)
    return values is not None and bool(values.isnan().any())


def norm_overflows(tensors: Iterable[torch.Tensor]) -> bool:
    """As `clip_grad_norm_` finds it, which sums their squares in float32."""
    found = (values.abs().float() for values in map(floats_of, tensors) if values is not None)
    return sum(float(values.square().sum()) for values in found) > torch.finfo(torch.float32).max


def are_finite(tensors: Iterable[torch.Tensor]) -> bool:
    """For each step of a run, so it waits for each device only once."""
    groups = collections.defaultdict(list)
    for tensor in tensors:
        if (values := floats_of(tensor)) is not None:
            groups[values.device, values.dtype].append(values)
    by_device = collections.defaultdict(list)
    for (device, _), group in groups.items():
        by_device[device].append(torch.stack(operations.norms(group)).isfinite().all())
    if all(torch.stack(flags).all() for flags in by_device.values()):
        return True
    # The norm of large but finite values may overflow.
    return all(is_finite(values) for group in groups.values() for values in group)
