"""Tells the guard Lightning's epoch, which Lightning tells only to a sampler."""

import functools
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sureload.torch._attachment import KEY, Attachment
from sureload.torch._releases import require_resuming

_FIT_LOOPS = ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")

Finder = Callable[[Any], Attachment | None]


def hook(attachment_of: Finder) -> None:
    """Does nothing until Lightning is imported, and nothing after the first time."""
    for name in _FIT_LOOPS:
        names = getattr(sys.modules.get(name), "__dict__", {})
        if not names.keys() & {"FitLoop", "_FitLoop"} or KEY in names:
            continue
        names[KEY] = True
        if "_FitLoop" not in names:
            _hook_old_fit_loop(names["FitLoop"], name.partition(".")[0], attachment_of)
        elif hasattr(names["_FitLoop"], "on_advance_start") and "_process_dataloader" in names:
            _hook_fit_loop(names, attachment_of)
            _hook_validation(vars(sys.modules[name.replace("fit_", "evaluation_")]), attachment_of)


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


def _hook_old_fit_loop(fit_loop: Any, package: str, attachment_of: Finder) -> None:
    """For Lightning 1, under which a run may only start from the beginning."""
    start_epoch = fit_loop.on_advance_start

    @functools.wraps(start_epoch)
    def at_each_epoch(loop: Any) -> None:
        start_epoch(loop)
        for loader in _old_loaders(loop.trainer.train_dataloader):
            if (attachment := attachment_of(loader)) is not None:
                if loop.trainer.ckpt_path:
                    require_resuming(package)
                attachment.guard.catch_up(loop.trainer.current_epoch)

    fit_loop.on_advance_start = at_each_epoch


def _hook_validation(names: dict[str, Any], attachment_of: Finder) -> None:
    process = names["_process_dataloader"]

    def at_each_new_loader(trainer: Any, *arguments: Any, **options: Any) -> Any:
        loader = process(trainer, *arguments, **options)
        if trainer.state.fn == "fit" and (attachment := attachment_of(loader)) is not None:
            attachment.note_lightning(trains=False)
        return loader

    names["_process_dataloader"] = at_each_new_loader


def _hook_fit_loop(names: dict[str, Any], attachment_of: Finder) -> None:
    start_epoch, process = names["_FitLoop"].on_advance_start, names["_process_dataloader"]

    @functools.wraps(start_epoch)
    def at_each_epoch(loop: Any) -> None:
        start_epoch(loop)
        for loader in loop._combined_loader.flattened:
            if (attachment := attachment_of(loader)) is not None:
                attachment.guard.catch_up(_epoch(loop.trainer) * _passes_in_an_epoch(loop, loader))
                if attachment.guard.options.seeded and _is_back_in_a_finished_epoch(loop):
                    loop._data_fetcher.done = True

    # A loader with no length is read from before its first epoch starts.
    def at_each_new_loader(trainer: Any, *arguments: Any, **options: Any) -> Any:
        loader = process(trainer, *arguments, **options)
        if (attachment := attachment_of(loader)) is not None:
            attachment.note_lightning(trains=True)
            attachment.guard.catch_up(_epoch(trainer))
        return loader

    names["_FitLoop"].on_advance_start = at_each_epoch
    names["_process_dataloader"] = at_each_new_loader
