"""Keeps the guard on under Accelerate, and in step with its epochs."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from sureload._errors import Error
from sureload._reports import BatchInfo
from sureload.torch._attachment import KEY, Attachment
from sureload.torch._collate import GuardedCollate
from sureload.torch._releases import require_resuming


def _attachment(adapter: Any) -> Attachment | None:
    # Before 0.34, the prepared loader is itself one of torch's.
    attachment: Attachment | None = vars(getattr(adapter, "base_dataloader", adapter)).get(KEY)
    return attachment


def _initialise(
    stock: Callable[..., None],
    adapter: Any,
    dataset: Any,
    use_stateful_dataloader: bool = False,
    batch_sampler: Any = None,
    **options: Any,
) -> None:
    """Wraps one of our loaders, if the parts are of one."""
    from sureload.torch._loader import DataLoader

    collate = options.get("collate_fn")
    if not isinstance(collate, GuardedCollate):
        stock(adapter, dataset, use_stateful_dataloader, batch_sampler, **options)
        return
    collate.shard = dataset
    adapter.use_stateful_dataloader = use_stateful_dataloader
    adapter.base_dataloader = DataLoader(dataset, batch_sampler=batch_sampler, **options)
    adapter.dl_state_dict = adapter.base_dataloader.state_dict()
    # This one edits the keys of torchdata's state, which ours does not have.
    adapter.adjust_state_dict_for_prefetch = lambda: None


def _set_epoch(stock: Callable[..., None], adapter: Any, epoch: int) -> None:
    stock(adapter, epoch)
    if (attachment := _attachment(adapter)) is None:
        return
    # Accelerate calls this itself before each pass, with a count of only the whole passes.
    if sys._getframe(2).f_globals is stock.__globals__:
        attachment.guard.catch_up(epoch)
    else:
        attachment.set_epoch(epoch)


def _iterate(stock: Callable[..., Any], adapter: Any) -> Any:
    if (attachment := _attachment(adapter)) is not None:
        skips = attachment.parts().skipped or adapter.skip_batches
        if skips or attachment.guard.session.resuming:
            require_resuming("accelerate")
    return stock(adapter)


def _load_state(stock: Callable[..., None], adapter: Any, state_dict: Any) -> None:
    if _attachment(adapter) is None or not state_dict:
        stock(adapter, state_dict)
        return
    stock(adapter, {k: v for k, v in state_dict.items() if k != "_iterator_finished"})
    adapter.iteration, adapter.dl_state_dict = state_dict["epoch"], dict(state_dict)


def _before_reading_ahead(stock: Callable[..., Any], adapter: Any, *arguments: Any) -> Any:
    if (attachment := _attachment(adapter)) is not None:
        history = attachment.guard.session.history
        attachment.guard.in_the_loop = history[-1] if history else None
    return stock(adapter, *arguments)


def _last_dispatched(adapter: Any) -> BatchInfo | None:
    last: BatchInfo | None = adapter.base_dataloader.last
    if adapter.state.num_processes > 1:
        raise Error(
            "Accelerate reads all batches on rank 0 and deals them out, so `last` is not this "
            "rank's batch; give it DataLoaderConfiguration(dispatch_batches=False)"
        )
    return last


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    stock = getattr(owner, name, None)
    if stock is None:
        return

    @functools.wraps(stock)
    def method(*arguments: Any, **options: Any) -> Any:
        return wrapper(stock, *arguments, **options)

    setattr(owner, name, method)


def hook() -> None:
    """Does nothing until Accelerate is imported, and nothing after the first time."""
    module = sys.modules.get("accelerate.data_loader")
    if module is None or not hasattr(module, "skip_first_batches") or KEY in vars(module):
        return
    vars(module)[KEY] = True
    for kind in (module.DataLoaderShard, module.DataLoaderDispatcher):
        _wrap(kind, "__iter__", _iterate)
        _wrap(kind, "set_epoch", _set_epoch)
    adapter = getattr(module, "DataLoaderAdapter", None)
    if adapter is None:
        return  # Before 0.34.
    _wrap(adapter, "__init__", _initialise)
    _wrap(adapter, "load_state_dict", _load_state)
    _wrap(module.DataLoaderShard, "_update_state_dict", _before_reading_ahead)
    _wrap(module.DataLoaderDispatcher, "_fetch_batches", _before_reading_ahead)
    module.DataLoaderDispatcher.last = property(_last_dispatched)
