"""Shows each of torch's operations as it runs, and runs backward passes that store no gradient."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from sureload import _patches

_private: Any = torch._C
_RUNNING_STATISTICS = ("running_mean", "running_var")
"""Batch norm writes these, though its schema does not say so."""
_OVERWRITING = ("copy_", "fill_", "zero_")


def tensors_in(values: Iterable[Any]) -> list[torch.Tensor]:
    flat = (each for v in values for each in (v if isinstance(v, list | tuple) else (v,)))
    return [each for each in flat if isinstance(each, torch.Tensor)]


def memory_of(tensor: torch.Tensor) -> tuple[torch.device, int]:
    """Equal for all views of one tensor."""
    try:
        return tensor.device, tensor.untyped_storage().data_ptr()
    except (RuntimeError, NotImplementedError):
        return tensor.device, -id(tensor)  # It is sparse, or wraps other tensors.


@dataclasses.dataclass
class Operation:
    """One call of a kernel, below autograd and autocast."""

    name: str
    is_view: bool
    is_collective: bool
    arguments: list[Any]
    read: list[torch.Tensor]
    written: list[torch.Tensor]

    @classmethod
    def of(cls, function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> "Operation":
        # Operations that take functions, such as flex_attention, have no schema.
        declared = getattr(getattr(function, "_schema", None), "arguments", [])
        name = str(getattr(function, "overloadpacket", function).__name__)
        given = dict(zip((each.name for each in declared), arguments, strict=False)) | options
        read, written = [] if declared else tensors_in(arguments), []
        for each in declared:
            own = tensors_in([given.get(each.name)])
            is_statistic = each.name in _RUNNING_STATISTICS
            is_written = is_statistic or bool(each.alias_info and each.alias_info.is_write)
            is_ignored = is_written and (each.kwarg_only or name in _OVERWRITING)
            is_ignored |= is_statistic and bool(given.get("training") or given.get("train"))
            written += own if is_written else []
            read += [] if is_ignored else own
        is_collective = "c10d" in getattr(function, "namespace", "")
        is_view = bool(getattr(function, "is_view", False))
        return cls(name, is_view, is_collective, [*arguments, *options.values()], read, written)


Observer = Callable[[Operation, Callable[[], Any]], Any]
"""Takes an operation and the call that runs it, and gives that call's result."""


class _Observed(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, observers: list[Observer]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._observers = observers

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operation = Operation.of(func, args, kwargs or {})
        run: Callable[[], Any] = functools.partial(func, *args, **kwargs or {})
        # A mode that rewrites the user's calls must not rewrite the observers' own.
        with _private.DisableTorchFunction():
            for observer in reversed(self._observers):
                run = functools.partial(observer, operation, run)
            return run()


@_patches.wrapping("set_eval_frame", "_maybe_set_eval_frame")
def _stay_eager(stock: Any, compiler: Any) -> None:
    """Torch before 2.6 has no `set_stance`, and never again compiles a function that it has run
    with its compiler disabled."""


@contextlib.contextmanager
def observed(*observers: Observer) -> Iterator[None]:
    """Compiled code runs as it was written meanwhile, and autocast keeps no casts of weights."""
    import torch._dynamo  # The first observed operation would import it, too late to patch it.

    with contextlib.ExitStack() as stack:
        if hasattr(torch.compiler, "set_stance"):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
        torch.set_autocast_cache_enabled(False)
        stack.enter_context(_Observed(list(observers)))
        yield


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """For our own work in the midst of a step."""
    with _private.DisableTorchFunction(), _disable_current_modes():
        yield


def autocast_off() -> contextlib.AbstractContextManager[Any]:
    """On all devices."""
    off: contextlib.AbstractContextManager[Any] = _private._DisableAutocast()
    return off


def newest_node() -> int:
    """The number of the autograd node that this thread made last."""
    return int(_private._autograd._get_sequence_nr()) - 1


def running_node() -> int | None:
    """That of the node whose backward pass is running, if any is."""
    node = _private._current_autograd_node()
    return None if node is None else int(node._sequence_nr())


def gradients(losses: list[torch.Tensor]) -> list[torch.Tensor]:
    """For every leaf of the losses' graph. No `.grad` changes, so DDP hears nothing of it. The
    graph is kept, since a part of it may be of the caller's own step."""
    roots = tuple(loss for loss in losses if loss.grad_fn is not None)
    leaves = []
    nodes: list[Any] = [root.grad_fn for root in roots]
    seen = set(nodes)
    for node in nodes:
        leaves += [node.variable] if type(node).__name__ == "AccumulateGrad" else []
        nodes += (new := {each for each, _ in node.next_functions if each is not None} - seen)
        seen |= new
    if not leaves:
        return []
    # torch.autograd.grad would put aside a function mode, which checkpoints need to run again.
    engine: Any = torch.autograd.graph._engine_run_backward
    seeds = tuple(map(torch.ones_like, roots))
    with autocast_off():
        found = engine(
            roots, seeds, True, False, tuple(leaves), allow_unreachable=True, accumulate_grad=False
        )
    return tensors_in(found)


def norms(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """With one kernel for many tensors, which must be dense and on one device."""
    return list(torch._foreach_norm(tensors))
