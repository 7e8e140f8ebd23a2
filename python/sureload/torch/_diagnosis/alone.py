"""Lets one rank run a step while the others are elsewhere. A real collective would hang."""

from collections.abc import Callable
from typing import Any

import torch

from sureload import _patches
from sureload._stock_torch.operations import Operation
from sureload.torch._diagnosis.tree import mapped

_SHARDING = {"FullyShardedDataParallel", "FSDPModule", "DeepSpeedEngine"}


class NeedsOtherRanks(BaseException):
    """It is no Exception, so that the step cannot take it for an error of its own."""


def refuse_sharded(model: torch.nn.Module) -> None:
    """Before it runs, since stopping it at its first collective would leave it in a wrong state."""
    for module in model.modules():
        kinds = _SHARDING & {kind.__name__ for kind in type(module).__mro__}
        if kinds or any(hasattr(each, "ds_id") for each in module.parameters(recurse=False)):
            raise NeedsOtherRanks(f"the model is sharded by {min(kinds, default='DeepSpeed')}")


def refuse_collectives(operation: Operation, run: Callable[[], Any]) -> Any:
    if operation.is_collective:
        raise NeedsOtherRanks(f"the step calls the collective `{operation.name.strip('_')}`")
    return run()


@_patches.wrapping("DataParallel.forward", "DistributedDataParallel.forward")
def _forward(stock: Any, wrapper: Any, *inputs: Any, **options: Any) -> Any:
    if wrapper.device_ids:
        device = next(wrapper.module.parameters()).device
        inputs, options = mapped(
            (inputs, options), lambda leaf: leaf.to(device) if torch.is_tensor(leaf) else leaf
        )
    return wrapper.module(*inputs, **options)


class _Done:
    """Stands for the work of a collective."""

    def wait(self, *arguments: Any) -> bool:
        return True

    is_completed = wait


@_patches.wrapping(*(f"ProcessGroup.{n}" for n in ("allreduce", "reduce", "broadcast", "barrier")))
def _keep_own_values(stock: Any, *arguments: Any, **options: Any) -> _Done:
    return _Done()


@_patches.wrapping("ProcessGroup.allgather")
def _gather_copies(stock: Any, group: Any, outputs: Any, inputs: Any, *rest: Any) -> _Done:
    for targets, own in zip(outputs, inputs, strict=True):
        for target in targets:
            target.detach().copy_(own.detach() if target.shape == own.shape else 0)
    return _Done()


@_patches.wrapping("ProcessGroup._allgather_base", "ProcessGroup.all_gather_single")
def _gather_copies_into_one(stock: Any, group: Any, output: Any, own: Any, *rest: Any) -> _Done:
    output.detach().view(group.size(), -1).copy_(own.detach().reshape(1, -1))
    return _Done()
