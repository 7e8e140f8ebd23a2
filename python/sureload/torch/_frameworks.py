"""Keeps the guard on when a framework builds a new loader from the parts of ours.

Each of them passes `collate_fn` on, so that is where the guard's arguments travel.
"""

import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import Any

from sureload._errors import Error
from sureload.torch._internals import is_stock_fetcher


@dataclasses.dataclass(eq=False)
class GuardedCollate:
    """The user's collate function. It refuses to serve a loader that has no guard."""

    function: Callable[[Any], Any]
    arguments: dict[str, Any]
    same_sizes: bool
    dataset: Any = None
    """Tells a rebuilt loader from another one that only borrows the function."""
    rebuilt: Any = None
    """The guard of the loader that a framework made, for the original to report on."""

    def __call__(self, samples: Any) -> Any:
        if is_stock_fetcher(sys._getframe(1).f_code.co_filename):
            raise Error(
                "a stock DataLoader was built from the parts of a sureload.torch.DataLoader, so "
                "nothing checks its samples. Use sureload's loader itself: under Ray, leave out "
                "prepare_data_loader and give it a DistributedSampler. To do without the guard on "
                "purpose, pass collate_fn=loader.collate_fn.function"
            )
        return self.function(samples)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"rebuilt": None}


def guard_accelerate(guarded: Callable[..., Any]) -> None:
    """If Accelerate is in use, has it wrap a `guarded` loader where it would wrap a stock one."""
    adapter = getattr(sys.modules.get("accelerate.data_loader"), "DataLoaderAdapter", None)
    if adapter is None or hasattr(adapter.__init__, "keeps_the_guard"):
        return
    stock = adapter.__init__

    @functools.wraps(stock)
    def initialise(
        self: Any,
        dataset: Any,
        use_stateful_dataloader: bool = False,
        batch_sampler: Any = None,
        **options: Any,
    ) -> None:
        if not isinstance(options.get("collate_fn"), GuardedCollate):
            stock(self, dataset, use_stateful_dataloader, batch_sampler, **options)
            return
        self.use_stateful_dataloader = use_stateful_dataloader
        self.base_dataloader = guarded(dataset, batch_sampler=batch_sampler, **options)
        self.dl_state_dict = self.base_dataloader.state_dict()
        # This one edits the keys of torchdata's state, which ours does not have.
        self.adjust_state_dict_for_prefetch = lambda: None

    vars(initialise)["keeps_the_guard"] = True
    adapter.__init__ = initialise
