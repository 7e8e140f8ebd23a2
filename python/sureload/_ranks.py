"""Finds this process's place among the ranks."""

import os
import sys
from typing import Any

from sureload._errors import SpecError

# Slurm sets its step's variables only under srun, so a lone process in a large job is one rank.
_LAUNCHERS = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("PMI_RANK", "PMI_SIZE"),
]


def _process_group() -> Any:
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def _detect() -> tuple[int, int] | None:
    if group := _process_group():
        return group.get_rank(), group.get_world_size()
    for rank, size in _LAUNCHERS:
        if rank in os.environ and size in os.environ:
            try:
                return int(os.environ[rank]), int(os.environ[size])
            except ValueError as error:
                raise SpecError(f"${rank} and ${size} must be whole numbers: {error}") from None
    return None


def find_place(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """The given values, then those of torch.distributed, then the launcher's."""
    if world_size is not None and (rank is not None or world_size == 1):
        return rank or 0, world_size
    found = _detect()
    if found is None and world_size is not None:
        raise SpecError(f"world_size is {world_size}, but no launcher says which rank this is")
    found = found or (0, 1)
    return found[0] if rank is None else rank, found[1] if world_size is None else world_size


def launch_token() -> str:
    """Text that this launch's ranks share, or "". No rank waits for another to get it."""
    group = _process_group()
    if group is None or group.get_world_size() == 1:
        return ""
    from sureload._stock_torch.internals import default_store

    return str(default_store().compare_set("sureload/launch", "", os.urandom(8).hex()))
