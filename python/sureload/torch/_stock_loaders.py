"""Puts the guard on loaders of torch's own class, and of subclasses that are not ours."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch

from sureload._findings import logger
from sureload.torch import _accelerate, _internals, _lightning
from sureload.torch._attachment import KEY, Attachment, Batches
from sureload.torch._collate import GuardedCollate
from sureload.torch._parts import note_samplers

installed: list[Callable[[Any], "StockAttachment"]] = []
"""For each `install` that is in force, what it gives a loader. The last one counts."""


class StockAttachment(Attachment):
    def __init__(self, *arguments: Any) -> None:
        hook_torch()  # It may have been unpickled in a new process.
        super().__init__(*arguments)

    def put_on(self, loader: Any) -> None:
        """The methods go on the loader itself, as frameworks ask of each whether it has them."""
        names = ["explain", "replay", "state_dict", "load_state_dict"]
        names += ["set_epoch"] if self.arguments["seed"] is not None else []
        for name in names:
            present = getattr(loader, name, None)
            if present is None or isinstance(getattr(present, "__self__", None), Attachment):
                vars(loader)[name] = getattr(self, name)
        vars(loader)[KEY] = self
        note_samplers(loader)
        self.find_whole_loader()
        self.find_original()


def attachment_of(loader: Any) -> Attachment | None:
    """The loader's attachment, which it is given now if it is due one."""
    if not issubclass(type(loader), torch.utils.data.DataLoader) or _internals.is_inner(loader):
        return None
    present: Any = vars(loader).get(KEY)
    # Ray's wrapper copies the attributes of the loader that it holds.
    is_its_own = present and any(present.loader() is x for x in (loader, *vars(loader).values()))
    if getattr(loader, "_guards_itself", False) or (is_its_own and present.loader() is not None):
        return present  # type: ignore[no-any-return]
    collate = getattr(loader, "collate_fn", None)
    rebuilt = isinstance(collate, GuardedCollate) and collate.is_of(loader.dataset)
    if present is not None:
        attachment = present.for_copy(loader)
    elif isinstance(collate, GuardedCollate) and rebuilt:
        attachment = StockAttachment(loader, collate.arguments, collate.same_sizes)
    elif installed and torch.utils.data.get_worker_info() is None:
        # A loader in a worker is part of a sample, which has its guard.
        attachment = installed[-1](loader)
    else:
        return None
    attachment.put_on(loader)
    if isinstance(collate, GuardedCollate) and rebuilt:
        collate.rebuilt = attachment.guard
    hook_frameworks()
    return attachment  # type: ignore[no-any-return]


def hook_frameworks() -> None:
    """Has those that are imported tell the guard their epochs."""
    _accelerate.hook()
    _lightning.hook(attachment_of)


class _Report:
    """An attribute that only guarded loaders have. A subclass's own of that name comes first."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, loader: Any, owner: type) -> Any:
        if loader is None or KEY not in vars(loader):
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")
        return getattr(vars(loader)[KEY], self._name)


def _guarded_iterator(loader: Any) -> Batches | None:
    if (attachment := attachment_of(loader)) is None:
        return None
    hook_frameworks()
    return Batches(attachment)


@functools.cache
def _warn_of(kind: str) -> None:
    logger.warning(
        "%s builds an iterator of its own, so it is NOT guarded: nothing checks its samples", kind
    )


def _note_stock_iterator(loader: Any) -> bool:
    due = KEY in vars(loader) or (installed and torch.utils.data.get_worker_info() is None)
    if due and not _internals.is_inner(loader):
        _warn_of(f"{type(loader).__module__}.{type(loader).__qualname__}")
    return bool(due)


def _note_early_iterator(dataset: Any) -> bool:
    if installed and torch.utils.data.get_worker_info() is None:
        logger.warning(
            "this iterator of %s was started before install(), so it is NOT guarded",
            type(dataset).__name__,
        )
    return bool(installed)


def _copy(loader: Any) -> Any:
    """A plain copy would have the methods of the loader that it is a copy of."""

    class Plain:
        def __reduce_ex__(self, protocol: Any) -> Any:
            return loader.__reduce_ex__(protocol)

    twin = copy.copy(Plain())
    if KEY in vars(twin):
        attachment_of(twin)
    return twin


def _hook_construction() -> None:
    """A wrapper may copy a loader's attributes before its first use, as Ray's does."""
    stock = torch.utils.data.DataLoader.__init__

    @functools.wraps(stock)
    def initialise(self: Any, *arguments: Any, **options: Any) -> None:
        stock(self, *arguments, **options)
        attachment_of(self)

    torch.utils.data.DataLoader.__init__ = initialise  # type: ignore[method-assign]


@functools.cache
def hook_torch() -> None:
    """For good, as a guarded loader stays so. Other loaders pass straight through."""
    _internals.require_fit()
    _internals.intercept_iterators(_guarded_iterator, _note_stock_iterator, _note_early_iterator)
    _internals.retire_stock_workers(lambda loader: attachment_of(loader) is not None)
    _hook_construction()
    torch.utils.data.DataLoader.__copy__ = _copy  # type: ignore[attr-defined]
    for name in ("stats", "last"):
        setattr(torch.utils.data.DataLoader, name, _Report(name))
