"""Carries the guard's arguments to a loader that a framework builds from the parts of ours.

Each framework passes `collate_fn` on, so that is where they travel.
"""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import torch

from sureload._errors import Error
from sureload.torch._internals import is_stock_fetcher


@dataclasses.dataclass(eq=False)
class GuardedCollate:
    """The user's collate function. It refuses to serve a loader that has no guard."""

    function: Callable[[Any], Any]
    arguments: dict[str, Any]
    same_sizes: bool
    dataset: Any = None
    rebuilt: Any = None
    """The guard of the loader that a framework made, for the original to report on."""
    shard: Any = None
    """What a framework is putting in the dataset's place."""

    def is_of(self, dataset: Any) -> bool:
        """Tells a rebuilt loader from another one that only borrows the function."""
        streams = isinstance(dataset, torch.utils.data.IterableDataset)
        wrapped = getattr(dataset, "dataset", None) if streams else dataset
        return dataset is self.dataset or dataset is self.shard or wrapped is self.dataset

    def __call__(self, samples: Any) -> Any:
        if is_stock_fetcher(sys._getframe(1).f_code.co_filename):
            raise Error(
                "a DataLoader with no guard has the collate_fn of a sureload.torch.DataLoader, so "
                "nothing checks its samples. Make it a sureload.torch.DataLoader too. To do "
                "without the guard on purpose, pass collate_fn=loader.collate_fn.function"
            )
        return self.function(samples)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"rebuilt": None, "shard": None}
