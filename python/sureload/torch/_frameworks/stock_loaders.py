"""Puts the guard on loaders of torch's own class, and of subclasses that are not ours."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch

from sureload import _patches
from sureload._errors import Error
from sureload._findings import logger
from sureload._stock_torch import internals
from sureload.torch._frameworks import rebuilds
from sureload.torch._frameworks.attachment import KEY, Attachment, Batches, GuardedCollate
from sureload.torch._sampling.loader_parts import note_samplers

installed: list[Callable[[Any], Attachment]] = []
"""For each `install` that is in force, what it gives a loader. The last one counts."""


def _all_are_due() -> bool:
    # A loader in a worker is part of a sample, which has its guard.
    return bool(installed) and torch.utils.data.get_worker_info() is None


def attachment_of(loader: Any) -> Attachment | None:
    """The loader's attachment, which it is given now if it is due one."""
    if not issubclass(type(loader), torch.utils.data.DataLoader) or internals.is_inner(loader):
        return None
    present: Attachment | None = vars(loader).get(KEY)
    # Ray's wrapper copies the attributes of the loader that it holds.
    owner = present and present.loader()
    is_its_own = owner is not None and any(owner is x for x in (loader, *vars(loader).values()))
    if is_its_own or getattr(loader, "_guards_itself", False):
        return present
    attachment = present.for_loader(loader) if present else rebuilds.attach(loader)
    if attachment is None and _all_are_due():
        attachment = installed[-1](loader)
    if attachment is not None:
        vars(loader)[KEY] = attachment
        note_samplers(loader)
        # These go on the loader itself, as frameworks ask of each whether it has them.
        for name in attachment.methods():
            own = getattr(loader, name, None)
            if own is None or isinstance(getattr(own, "__self__", None), Attachment):
                vars(loader)[name] = getattr(attachment, name)
    return attachment


@_patches.wrapping("DataLoader.__init__", "StatefulDataLoader.__init__")
def _initialise(
    stock: Callable[..., None], loader: Any, /, *arguments: Any, **options: Any
) -> None:
    """A wrapper may copy a loader's attributes before its first use, as Ray's does."""
    stock(loader, *arguments, **options)
    attachment_of(loader)


@_patches.wrapping("DataLoader.__iter__")
def _iterate(stock: Callable[..., Any], loader: Any) -> Any:
    if attachment_of(loader) is not None:
        internals.drop_stock_workers(loader)
    return stock(loader)


@_patches.wrapping("DataLoader._get_iterator")
def _get_iterator(stock: Callable[..., Any], loader: Any) -> Any:
    attachment = attachment_of(loader)
    return stock(loader) if attachment is None else Batches(attachment)


@functools.cache
def _warn_of(kind: str) -> None:
    logger.warning(
        "%s builds an iterator of its own, so it is NOT guarded: nothing checks its samples", kind
    )


@_patches.wrapping("_BaseDataLoaderIter.__init__")
def _start_stock_iterator(stock: Callable[..., None], iterator: Any, loader: Any) -> None:
    if type(vars(loader).get("collate_fn")) is GuardedCollate:
        raise Error(
            "a DataLoader with no guard has the collate_fn of a sureload.torch.DataLoader, so "
            "nothing checks its samples. Make it a sureload.torch.DataLoader too. To do "
            "without the guard on purpose, pass collate_fn=loader.collate_fn.function"
        )
    due = not internals.is_inner(loader) and (KEY in vars(loader) or _all_are_due())
    if due:
        _warn_of(f"{type(loader).__module__}.{type(loader).__qualname__}")
    vars(iterator)[KEY] = due or internals.is_inner(loader)
    stock(iterator, loader)


@_patches.wrapping("_BaseDataLoaderIter.__next__")
def _advance_stock_iterator(stock: Callable[..., Any], iterator: Any) -> Any:
    """Its mark says that it is ours, or has been warned of."""
    if installed and not vars(iterator).get(KEY) and _all_are_due():
        vars(iterator)[KEY], kind = True, type(internals.dataset_of(iterator)).__name__
        logger.warning(
            "this iterator of %s was started before install(), so it is NOT guarded", kind
        )
    return stock(iterator)


class _Report:
    """An attribute that only guarded loaders have. A subclass's own of that name comes first."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, loader: Any, owner: type) -> Any:
        if loader is None or KEY not in vars(loader):
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")
        return getattr(vars(loader)[KEY], self._name)


def _copy(loader: Any) -> Any:
    """A plain copy would have the methods of the loader that it is a copy of."""

    class Plain:
        def __reduce_ex__(self, protocol: Any) -> Any:
            return loader.__reduce_ex__(protocol)

    twin = copy.copy(Plain())
    if KEY in vars(twin):
        attachment_of(twin)
    return twin


_patches.adding("DataLoader.__copy__", _copy)
_patches.adding("DataLoader.stats", _Report("stats"))
_patches.adding("DataLoader.last", _Report("last"))
