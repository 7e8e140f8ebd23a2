"""Runs a step in float32, whatever it asks for, and with no change to the model."""

from collections.abc import Callable
from typing import Any

import torch

from sureload._stock_torch.operations import autocast_off

HALVES = (torch.float16, torch.bfloat16)
_WRITING = {"__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__ipow__"}
_ABOUT_THE_TENSOR = {"__get__", "__set__", "backward", "register_hook", "retain_grad"}


class Float32(torch.overrides.TorchFunctionMode):
    """Turns autocast off within each call, makes casts to half precision cast to float32, and gives
    each call float32 copies of the half tensors that it takes. Casting the weights themselves would
    cut them off from DDP."""

    def __init__(self) -> None:
        super().__init__()
        self._copies: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def _widened(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._widened, value))
        if isinstance(value, torch.dtype):
            return torch.float32 if value in HALVES else value
        if not isinstance(value, torch.Tensor) or value.dtype not in HALVES:
            return value
        if not (value.is_leaf and value.requires_grad):
            return value.float()
        # The copy is the leaf, since its gradient need not fit the weight's type.
        if id(value) not in self._copies:
            self._copies[id(value)] = value, value.detach().float().requires_grad_()
        return self._copies[id(value)][1]

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, options = getattr(func, "__name__", ""), kwargs or {}
        if name in _ABOUT_THE_TENSOR:
            return func(*args, **options)
        writes = name in _WRITING or (name.endswith("_") and not name.endswith("__"))
        args = (*args[:writes], *map(self._widened, args[writes:]))
        options = {k: v if k == "out" else self._widened(v) for k, v in options.items()}
        with autocast_off():
            return (torch.Tensor.float if name in ("half", "bfloat16") else func)(*args, **options)
