"""Tells the guard Lightning's epoch, which Lightning tells only to a sampler."""

import sys
from collections.abc import Callable
from typing import Any

from sureload._findings import logger
from sureload.torch._attachment import KEY, Attachment

_FIT_LOOPS = ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")

Finder = Callable[[Any], Attachment | None]


def hook(attachment_of: Finder) -> None:
    """Does nothing until Lightning is imported, and nothing after the first time."""
    for name in _FIT_LOOPS:
        names = getattr(sys.modules.get(name), "__dict__", {})
        if "_FitLoop" not in names or KEY in names:
            continue
        names[KEY] = True
        if "_set_sampler_epoch" in names and "_process_dataloader" in names:
            _hook_fit_loop(names, attachment_of)
        else:
            logger.warning(
                "this Lightning cannot tell the guard its epoch; with seed=, call the loader's "
                "set_epoch(trainer.current_epoch) in on_train_epoch_start"
            )


def _hook_fit_loop(names: dict[str, Any], attachment_of: Finder) -> None:
    set_sampler_epoch, process = names["_set_sampler_epoch"], names["_process_dataloader"]

    def tell(loader: Any, epoch: int) -> None:
        if (attachment := attachment_of(loader)) is not None:
            attachment.guard.catch_up(epoch)

    def at_each_epoch(loader: Any, epoch: int) -> None:
        set_sampler_epoch(loader, epoch)
        tell(loader, epoch)

    # A loader with no length is read from before its first epoch starts.
    def at_each_new_loader(trainer: Any, *arguments: Any, **options: Any) -> Any:
        loader = process(trainer, *arguments, **options)
        tell(loader, trainer.fit_loop.epoch_progress.current.processed)
        return loader

    names.update(_set_sampler_epoch=at_each_epoch, _process_dataloader=at_each_new_loader)
