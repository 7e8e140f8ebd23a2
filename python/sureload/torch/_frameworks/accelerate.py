"""Keeps the guard in step with Accelerate's epochs, and with the batch that it reads ahead."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

from sureload import _patches
from sureload._errors import Error
from sureload._reports import BatchInfo
from sureload.torch._frameworks.attachment import attachment_on
from sureload.torch._frameworks.releases import require_resuming

_STARTING = "_sureload_starting"
"""Marks a prepared loader whose `__iter__` is about to call its `set_epoch`."""


@_patches.wrapping("DataLoaderShard.__iter__", "DataLoaderDispatcher.__iter__")
def _iterate(stock: Callable[..., Any], adapter: Any) -> Iterator[Any]:
    if (attachment := attachment_on(adapter)) is not None:
        skips = attachment.parts().skipped or adapter.skip_batches
        if skips or attachment.runner.session.cursor.loaded:
            require_resuming("accelerate")
        vars(adapter)[_STARTING] = True
    yield from stock(adapter)


@_patches.wrapping("DataLoaderShard.set_epoch", "DataLoaderDispatcher.set_epoch")
def _set_epoch(stock: Callable[..., None], adapter: Any, epoch: int) -> None:
    stock(adapter, epoch)
    if (attachment := attachment_on(adapter)) is None:
        return
    # Accelerate's own count is of only the whole passes.
    if vars(adapter).pop(_STARTING, False):
        attachment.runner.session.cursor.catch_up(epoch)
    else:
        attachment.set_epoch(epoch)


@_patches.wrapping("DataLoaderAdapter.load_state_dict")
def _load_state(stock: Callable[..., None], adapter: Any, state_dict: Any) -> None:
    stock(adapter, state_dict)
    if attachment_on(adapter) is not None and "epoch" in state_dict:
        adapter.dl_state_dict = adapter.base_dataloader.state_dict()
        adapter.iteration = adapter.dl_state_dict["epoch"]


@_patches.wrapping("adjust_state_dict_for_prefetch")
def _adjust_state(stock: Callable[..., None], adapter: Any) -> None:
    """It edits the keys of torchdata's state, which ours does not have."""
    if attachment_on(adapter) is None:
        stock(adapter)


@_patches.wrapping("DataLoaderShard._update_state_dict")
def _before_reading_ahead(stock: Callable[..., None], adapter: Any) -> None:
    if (attachment := attachment_on(adapter)) is not None:
        attachment.note_reading_ahead()
    stock(adapter)


def _share_state(adapter: Any, state: Any) -> None:
    """Only rank 0 reads, but `save_state` has every rank write its state to one file."""
    states = [state]
    if adapter.use_stateful_dataloader and adapter.state.num_processes > 1:
        sys.modules["accelerate.data_loader"].broadcast_object_list(states)
    adapter.dl_state_dict = states[0]


@_patches.wrapping("DataLoaderDispatcher._fetch_batches")
def _fetch_for_all_ranks(stock: Callable[..., Any], adapter: Any, batches: Any) -> Any:
    """Accelerate would keep the state from before the last of the ranks' batches."""
    if (attachment := attachment_on(adapter)) is None:
        return stock(adapter, batches)
    attachment.note_reading_ahead()
    state = adapter.base_dataloader.state_dict()
    fetched = stock(adapter, batches)
    _share_state(adapter, state)
    return fetched


@_patches.wrapping("DataLoaderDispatcher._update_state_dict")
def _update_dispatched_state(stock: Callable[..., None], adapter: Any) -> None:
    if attachment_on(adapter) is None:
        stock(adapter)
    elif adapter.end_of_dataloader:
        _share_state(adapter, adapter.base_dataloader.state_dict())


def _last_dispatched(adapter: Any) -> BatchInfo | None:
    if (attachment := attachment_on(adapter)) is None:
        raise AttributeError("last")
    if adapter.state.num_processes > 1:
        raise Error(
            "Accelerate reads all batches on rank 0 and deals them out, so `last` is not this "
            "rank's batch; give it DataLoaderConfiguration(dispatch_batches=False)"
        )
    return attachment.last


_patches.adding("DataLoaderDispatcher.last", property(_last_dispatched))
