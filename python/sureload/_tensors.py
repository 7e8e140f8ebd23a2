"""Hands arrays to torch, which is imported only when tensors are asked for."""

import warnings
from typing import Any

import numpy as np

BFLOAT16 = np.dtype("V2")
"""NumPy has no bfloat16, so arrays of it have this dtype."""


def can_pin() -> bool:
    import torch

    if getattr(torch, "accelerator", torch.cuda).is_available():
        return True
    warnings.warn("pin_memory is set, but there is no accelerator to pin for", stacklevel=2)
    return False


def to_tensor(value: Any, pin: bool = False) -> Any:
    """Shares the array's memory, unless it is pinned. Lists are converted by item; text stays."""
    import torch

    if isinstance(value, list):
        return [to_tensor(item, pin) for item in value]
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype == BFLOAT16:
        tensor = torch.from_numpy(value.view(np.int16)).view(torch.bfloat16)
    else:
        tensor = torch.from_numpy(value)
    # Only for memory from its own allocator does torch wait for a pending copy before reusing it.
    return tensor.pin_memory() if pin else tensor
