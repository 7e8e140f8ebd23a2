"""Follows a loader that a framework builds anew from its parts.

`attach` is the one place where a new loader meets its original. It learns the original from the
framework's function that is at work or, under any other code, from the collate function.
"""

import contextvars
import dataclasses
from collections.abc import Callable
from typing import Any

from sureload import _patches
from sureload._findings import logger
from sureload.torch._epochs.options import GuardOptions
from sureload.torch._frameworks.attachment import KEY, Attachment, GuardedCollate, attachment_on
from sureload.torch._sampling.loader_parts import note_samplers, skipping

_being_rebuilt: contextvars.ContextVar[Attachment | None] = contextvars.ContextVar("original")


@_patches.wrapping("prepare_data_loader", "skip_first_batches", "_update_dataloader")
def _rebuild(stock: Callable[..., Any], dataloader: Any, *arguments: Any, **options: Any) -> Any:
    token = _being_rebuilt.set(attachment_on(dataloader))
    try:
        return stock(dataloader, *arguments, **options)
    finally:
        _being_rebuilt.reset(token)


def _original_of(loader: Any, own: GuardOptions | None) -> Attachment | None:
    if (original := _being_rebuilt.get(None)) is not None:
        return original
    collate, dataset = vars(loader).get("collate_fn"), loader.dataset
    if type(collate) is not GuardedCollate or collate.attachment is None:
        return None
    shard_of = getattr(dataset, "dataset", None) if hasattr(dataset, "__iter__") else None
    if collate.dataset is dataset or collate.dataset is shard_of:
        return collate.attachment
    if own and not own.chosen() and (left := collate.attachment.options.chosen()):
        logger.warning(
            "this loader has the collate_fn of a guarded one, but another dataset, so these are at "
            "their defaults and not that one's: %s",
            ", ".join(left),
        )
    return None


def attach(loader: Any, own: GuardOptions | None = None) -> Attachment | None:
    """Gives a new loader an attachment like its original's, but for the options that it has chosen
    itself. None if it has neither."""
    original = _original_of(loader, own)
    insists = (own is not None and own.native) or _being_rebuilt.get(None) is not None
    if original is not None and own is not None:
        own = dataclasses.replace(original.options, **own.chosen())
    if original is not None and own in (None, original.options):
        attachment = original.for_loader(loader)
        attachment.follow(original, skips=skipping(loader)[1] is not None)
    elif own is not None:
        attachment = Attachment(loader, own)
    else:
        return None
    if attachment.options.native is True and not insists:
        # Other code that borrows the collate function may well change what the pipeline needs.
        attachment.options = dataclasses.replace(attachment.options, native="auto")
    vars(loader)[KEY] = attachment
    note_samplers(loader)
    return attachment
