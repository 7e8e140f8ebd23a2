"""What `native=True` refuses: everything of an object that it is not known to understand."""

from collections.abc import Collection
from typing import Any

import torch

from sureload._errors import SpecError

_MODULE_ATTRIBUTES = frozenset(vars(torch.nn.Module()))
_FORWARD_HOOKS = ("_forward_pre_hooks", "_forward_hooks")


class Obstacle(SpecError):
    """Something that the native pipeline cannot do as torchvision would."""


def require_attributes(holder: object, understood: Collection[str]) -> None:
    """Any other attribute may be a patched method, or an option of a newer release."""
    is_module = isinstance(holder, torch.nn.Module)
    for name in vars(holder):
        # Lightning notes on a batch sampler how it was built.
        known = name in understood or name.startswith("__pl_")
        if not known and not (is_module and name in _MODULE_ATTRIBUTES):
            raise Obstacle(f"{type(holder).__name__} has the unknown attribute `{name}`")
    for hooks in _FORWARD_HOOKS if is_module else ():
        if getattr(holder, hooks) or getattr(torch.nn.modules.module, f"_global{hooks}"):
            raise Obstacle(f"{type(holder).__name__} has a forward hook")


def is_torchs(function: Any) -> bool:
    """By the module that its code is in, since `functools.wraps` copies `__module__`."""
    home = getattr(getattr(function, "__func__", function), "__globals__", {}).get("__name__", "")
    return bool(home.partition(".")[0] in ("torch", "torchvision"))


def require_stock_methods(holder: object, names: Collection[str]) -> None:
    """Those that its class has must be neither overridden nor patched."""
    kind = type(holder)
    for name in names:
        method = next((vars(base)[name] for base in kind.__mro__[:-1] if name in vars(base)), None)
        if method is not None and not is_torchs(method):
            raise Obstacle(f"{kind.__name__} has a {name} of its own")
