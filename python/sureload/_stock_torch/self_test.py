"""Tests whether this torch has the private names that internals.py uses."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any

import torch

from sureload import _patches
from sureload._errors import Error
from sureload._stock_torch.internals import FetcherMaker, InnerLoader, PortableError, settings_of

_module: Any = torch.utils.data.dataloader


class _Echo(FetcherMaker):
    def make_fetcher(self, dataset: Any, items: Iterator[Any] | None) -> Any:
        self.items = items
        return self

    def fetch(self, request: Any) -> Any:
        return request, list(self.items or ())


class _Stream(torch.utils.data.IterableDataset[int]):
    def __iter__(self) -> Iterator[int]:
        yield 7


def _names_in(function: Any) -> set[str]:
    return set(inspect.unwrap(function).__code__.co_names)


def _find_misfit() -> str | None:
    _patches.enable()
    stock = torch.utils.data.DataLoader(_Stream(), collate_fn=_Echo())  # type: ignore[arg-type]
    inner = InnerLoader(settings_of(stock), ["request"], _Echo())
    inner.start(torch.Generator())
    if inner.next() != ("request", [7]):
        return "its iterator does not use our fetcher"
    # Starting a worker would take too long, so this goes by the names in their code.
    many = _module._MultiProcessingDataLoaderIter
    for function, names in (
        (many.__init__, "_base_seed _workers _worker_result_queue _index_queues _shutdown _reset"),
        (many.__init__, "_worker_pids_set _pin_memory_thread _pin_memory_thread_done_event"),
        (many.__init__, "multiprocessing_context Event signal_handling _set_worker_pids"),
        (_module.DataLoader.__iter__, "_get_iterator _reset"),
        (many.__next__, "_next_data"),
        (many._get_data, "_try_get_data"),
        (many._shutdown_workers, "_worker_pids_set"),
        (_module._utils.worker._worker_loop, "_DatasetKind create_fetcher fetch"),
    ):
        if lacking := set(names.split()) - _names_in(function):
            return f"{function.__qualname__} does not use {', '.join(sorted(lacking))}"
    if list(inspect.signature(many._reset).parameters) != ["self", "loader", "first_iter"]:
        return "its iterator is reset in another way"
    with contextlib.suppress(KeyError):
        try:
            raise KeyError
        except KeyError:
            PortableError().reraise("")
        return "its ExceptionWrapper does not raise"
    return None


@functools.cache
def require_fit() -> None:
    """Raises, before any sample is loaded, if this torch's loader is built in another way."""
    try:
        misfit = _find_misfit()
    except (AttributeError, KeyError, TypeError) as error:
        misfit = f"{type(error).__name__}: {error}"
    if misfit is not None:
        raise Error(
            f"sureload.torch does not fit torch {torch.__version__}, whose DataLoader has changed "
            f"inside ({misfit}). Upgrade sureload, or use a torch from 2.4 to 2.14"
        )
