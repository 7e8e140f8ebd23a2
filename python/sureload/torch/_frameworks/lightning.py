"""Tells the guard Lightning's epoch, which Lightning tells only to a sampler."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sureload import _patches
from sureload.torch._frameworks.releases import require_resuming
from sureload.torch._frameworks.stock_loaders import attachment_of


def _epoch(trainer: Any) -> int:
    # Lightning counts an epoch that `max_steps` cut short as processed, and then resumes it.
    progress = trainer.fit_loop.epoch_progress.current
    return int(progress.processed if trainer.max_steps == -1 else trainer.current_epoch)


def _passes_in_an_epoch(loop: Any, loader: Any) -> int:
    """The shorter of several loaders start over until the longest ends."""
    combined = loop._combined_loader
    cycles = len(combined.flattened) > 1 and getattr(combined, "_mode", "") == "max_size_cycle"
    if not cycles or not math.isfinite(loop.max_batches):
        return 1
    return math.ceil(float(loop.max_batches) / max(len(loader), 1))


def _is_back_in_a_finished_epoch(loop: Any) -> bool:
    """With `max_steps`, Lightning would take one more batch for it."""
    all_taken = loop.epoch_loop.batch_progress.current.ready >= loop.max_batches
    return bool(all_taken and getattr(loop, "restarted_on_epoch_end", False))


def _old_loaders(held: Any) -> Iterator[Any]:
    """Lightning 1 nests them in a CombinedLoader, in lists and dicts, and in CycleIterators."""
    if isinstance(held, Mapping | list | tuple):
        for each in held.values() if isinstance(held, Mapping) else held:
            yield from _old_loaders(each)
    elif type(held).__module__.endswith(".trainer.supporters"):
        yield from _old_loaders(held.loaders if hasattr(held, "loaders") else held.loader)
    else:
        yield held


@_patches.wrapping("FitLoop.on_advance_start")
def _start_old_epoch(stock: Callable[..., None], loop: Any) -> None:
    """For Lightning 1, under which a run may only start from the beginning."""
    stock(loop)
    for loader in _old_loaders(held := loop.trainer.train_dataloader):
        if (attachment := attachment_of(loader)) is not None:
            if loop.trainer.ckpt_path:
                require_resuming(type(held).__module__.partition(".")[0])
            attachment.runner.session.cursor.catch_up(loop.trainer.current_epoch)


@_patches.wrapping("_FitLoop.on_advance_start")
def _start_epoch(stock: Callable[..., None], loop: Any) -> None:
    stock(loop)
    for loader in loop._combined_loader.flattened:
        if (attachment := attachment_of(loader)) is not None:
            epoch = _epoch(loop.trainer) * _passes_in_an_epoch(loop, loader)
            attachment.runner.session.cursor.catch_up(epoch)
            # Of loaders with no length, Lightning holds one batch in hand to see the end coming.
            fetcher = loop._data_fetcher
            attachment.is_read_ahead = (
                fetcher.length is None and getattr(fetcher, "prefetch_batches", 0) == 1
            )
            if attachment.options.seed is not None and _is_back_in_a_finished_epoch(loop):
                loop._data_fetcher.done = True


@_patches.wrapping("fit_loop._process_dataloader")
def _take_for_training(stock: Callable[..., Any], trainer: Any, *rest: Any, **options: Any) -> Any:
    """A loader with no length is read from before its first epoch starts."""
    loader = stock(trainer, *rest, **options)
    if (attachment := attachment_of(loader)) is not None:
        attachment.note_lightning(trains=True)
        attachment.runner.session.cursor.catch_up(_epoch(trainer))
    return loader


@_patches.wrapping("evaluation_loop._process_dataloader")
def _take_for_evaluation(
    stock: Callable[..., Any], trainer: Any, *rest: Any, **options: Any
) -> Any:
    loader = stock(trainer, *rest, **options)
    if trainer.state.fn == "fit" and (attachment := attachment_of(loader)) is not None:
        attachment.note_lightning(trains=False)
    return loader
