"""What `sureload run` does inside the script's processes."""

import functools
import shlex
from typing import Any

import torch

from sureload._ranks import find_place
from sureload._session import logs_with_faults, process_totals
from sureload._stock_torch import internals
from sureload.torch._frameworks import stock_loaders
from sureload.torch._install import Installation, install


@functools.cache
def _installation() -> Installation:
    # The script's own call of `install` says more than we know.
    own = stock_loaders.installed[:]
    installation = install()
    stock_loaders.installed[:] = [stock_loaders.installed[-1], *own]
    return installation


def guard(loader: Any) -> None:
    """Hears of each DataLoader that is built."""
    if not internals.is_inner(loader) and torch.utils.data.get_worker_info() is None:
        _installation()
        stock_loaders.attachment_of(loader)


def summary() -> str:
    """Of this process's loaders, or "" if none has tried a sample."""
    totals = process_totals()
    if not totals["delivered"] + totals["rejected"]:
        return ""
    rank, size = find_place(None, None)
    text = f"rank {rank}: " if size > 1 else ""
    text += f"{totals['delivered']} samples delivered, {totals['rejected']} rejected"
    text += f"; {totals['verified']} reads verified by a manifest, "
    if totals["verified_once"]:
        text += f"{totals['verified_once']} once beforehand, "
    text += f"{totals['unverified']} not"
    logs = " and ".join(f"`sureload log {shlex.quote(log)}`" for log in sorted(logs_with_faults))
    return f"{text}; see {logs}" if logs else text
