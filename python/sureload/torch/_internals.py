"""All use of torch's private names, and a test of whether this torch has them.

The guard runs torch's own iterators, so that samplers and generators are used at stock's very
moments. The indices become tickets, the fetcher is ours, and a killed worker holds nobody up.
"""

import contextlib
import dataclasses
import functools
import inspect
import pickle
import time
import traceback
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import torch

from sureload._errors import Error
from sureload.torch._worker_context import WorkerContext, poll_in_turn

_module: Any = torch.utils.data.dataloader

_DEATH = "DataLoader worker (pid(s)"
"""An iterator's words. torch's signal handler, which speaks of other loaders, has no "(s)"."""
_LONGEST_WAIT = 0.02


class Fetcher(Protocol):
    def fetch(self, ticket: Any) -> Any: ...


class FetcherMaker:
    """Travels to the workers as the loader's collate function."""

    def start_worker(self, worker: int, init: Callable[[int], None] | None) -> None:
        """`init` is the user's `worker_init_fn`."""
        raise NotImplementedError

    def make_fetcher(self, dataset: Any, items: Iterator[Any] | None) -> Fetcher:
        """`items` is the iterator of an IterableDataset."""
        raise NotImplementedError


def _guarded(fetcher: Any) -> Any:
    if not isinstance(getattr(fetcher, "collate_fn", None), FetcherMaker):
        return fetcher
    return fetcher.collate_fn.make_fetcher(fetcher.dataset, getattr(fetcher, "dataset_iter", None))


@dataclasses.dataclass(frozen=True)
class _StartWorker:
    maker: FetcherMaker
    then: Callable[[int], None] | None

    def __call__(self, worker: int) -> None:
        stock = _module._DatasetKind.create_fetcher
        _module._DatasetKind.create_fetcher = staticmethod(
            lambda *arguments: _guarded(stock(*arguments))
        )
        self.maker.start_worker(worker, self.then)


@functools.cache
def _types() -> tuple[Any, Any]:
    """Made late, so that a torch which lacks their bases gets as far as `require_fit`."""
    ours: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
    handling = _module._utils.signal_handling
    list_for_handler = handling._set_worker_pids

    def list_unless_ours(iterator: int, pids: tuple[int, ...]) -> None:
        # torch's SIGCHLD handler raises wherever the main thread happens to be: in the training
        # step, holding a queue's lock, or half way through making the iterator.
        if iterator not in ours:
            list_for_handler(iterator, pids)

    handling._set_worker_pids = list_unless_ours

    class WithWorkers(_module._MultiProcessingDataLoaderIter):  # type: ignore[misc]
        _worker_pids_set = property(lambda self: False, lambda self, value: None)

        def __init__(self, loader: Any) -> None:
            ours[id(self)] = self
            self.while_waiting = loader.while_waiting
            try:
                super().__init__(loader)
            finally:
                # Collected in one cycle with their iterator, the queues' pipes would be closed
                # before its shutdown writes to them and closes their numbers again.
                queues = [vars(self).get("_index_queues"), vars(self).get("_worker_result_queue")]
                weakref.finalize(self, queues.clear)

        def _try_get_data(self, timeout: float = _LONGEST_WAIT) -> tuple[bool, Any]:
            # A killed worker stays alive for as long as the kernel holds one of its reads.
            deadline = time.monotonic() + timeout
            while not vars(self).get("killed"):
                self.while_waiting()
                left = max(deadline - time.monotonic(), 0)
                result: tuple[bool, Any] = super()._try_get_data(min(left, _LONGEST_WAIT))
                if result[0] or left <= _LONGEST_WAIT:
                    return result
            raise RuntimeError(f"{_DEATH}) were killed")

    class Inner(torch.utils.data.DataLoader[Any]):
        tickets: Iterable[Any]

        @property
        def _index_sampler(self) -> Iterable[Any]:
            return self.tickets

        @property  # type: ignore[misc]
        def multiprocessing_context(self) -> WorkerContext:
            return WorkerContext(super().multiprocessing_context)

        def _get_iterator(self) -> Any:
            if self.num_workers > 0:
                self.check_worker_number_rationality()
                return WithWorkers(self)
            iterator: Any = super()._get_iterator()
            iterator._dataset_fetcher = _guarded(iterator._dataset_fetcher)
            return iterator

    return Inner, WithWorkers


def settings_of(loader: Any) -> dict[str, Any]:
    """All that torch's iterators read of a loader, as it is now."""
    hidden = {"_DataLoader__multiprocessing_context", "_dataset_kind"}
    names = {*inspect.signature(torch.utils.data.DataLoader.__init__).parameters, *hidden}
    return {
        name: value
        for name, value in vars(loader).items()
        if name in names and name != "collate_fn"
    }


def index_sampler(loader: Any) -> Iterable[Any]:
    indices: Iterable[Any] = loader._index_sampler
    return indices


def is_inner(loader: Any) -> bool:
    return isinstance(vars(loader).get("collate_fn"), FetcherMaker)


def intercept_iterators(
    instead: Callable[[Any], Any | None],
    on_stock: Callable[[Any], bool],
    on_unknown: Callable[[Any], bool],
) -> None:
    """`instead` may give a loader another iterator. `on_stock` hears of each that gets torch's.

    Until it or `on_unknown` says that it knows an iterator, the latter is given its dataset at
    each step.
    """
    base = _module._BaseDataLoaderIter
    get, start, advance = _module.DataLoader._get_iterator, base.__init__, base.__next__

    @functools.wraps(get)
    def get_iterator(loader: Any) -> Any:
        iterator = instead(loader)
        return get(loader) if iterator is None else iterator

    @functools.wraps(start)
    def initialise(iterator: Any, loader: Any) -> None:
        iterator._sureload_knows = on_stock(loader)
        start(iterator, loader)

    @functools.wraps(advance)
    def next_batch(iterator: Any) -> Any:
        if not (iterator._sureload_knows or isinstance(iterator._collate_fn, FetcherMaker)):
            iterator._sureload_knows = on_unknown(iterator._dataset)
        return advance(iterator)

    _module.DataLoader._get_iterator = get_iterator
    base.__init__, base.__next__, base._sureload_knows = initialise, next_batch, False


def retire_stock_workers(is_guarded: Callable[[Any], bool]) -> None:
    """Persistent workers that were started with no guard give way at the loader's next pass."""
    stock = _module.DataLoader.__iter__

    @functools.wraps(stock)
    def iterate(loader: Any) -> Any:
        kept = vars(loader).get("_iterator")
        if type(kept) is _module._MultiProcessingDataLoaderIter and is_guarded(loader):
            loader._iterator = None
        return stock(loader)

    _module.DataLoader.__iter__ = iterate


class Workers:
    """The processes of one iterator. It does not keep that alive."""

    def __init__(self, iterator: Any) -> None:
        self.processes: list[Any] = list(iterator._workers)
        for process in self.processes:
            poll_in_turn(process)
        self._results = iterator._worker_result_queue
        self._iterator = weakref.ref(iterator)

    @property
    def dismissed(self) -> bool:
        """Whether torch is ending them, or has."""
        return bool(getattr(self._iterator(), "_shutdown", True))

    @property
    def dropped(self) -> bool:
        return self._iterator() is None

    def kill(self) -> None:
        if (iterator := self._iterator()) is not None:
            iterator.killed = True
        for process in self.processes:
            process.kill()
        # With no writer left, the main thread wakes even from half a message.
        self._results._writer.close()


class InnerLoader:
    """A stock loader with the given settings, which hands `tickets` to the maker's fetchers."""

    def __init__(
        self,
        settings: dict[str, Any],
        tickets: Iterable[Any],
        maker: FetcherMaker,
        while_waiting: Callable[[], None] = lambda: None,
    ) -> None:
        self._loader = object.__new__(_types()[0])
        vars(self._loader).update(
            settings,
            tickets=tickets,
            while_waiting=while_waiting,
            collate_fn=maker,
            worker_init_fn=_StartWorker(maker, settings["worker_init_fn"]),
            in_order=True,
            _iterator=None,
            _IterableDataset_len_called=None,
        )
        self.iterator: Any = None

    @property
    def waiting(self) -> bool:
        """Whether persistent workers are there for the next pass."""
        return self._loader._iterator is not None

    def start(self, generator: torch.Generator | None) -> None:
        self.iterator = None
        self._loader.generator = generator
        self.iterator = iter(self._loader)

    def stop(self, killed: bool) -> None:
        iterator = self._loader._iterator if self.iterator is None else self.iterator
        self.iterator = self._loader._iterator = None
        if not isinstance(iterator, _types()[1]):
            return
        if not killed:
            iterator._shutdown_workers()
            return
        # torch's own shutdown would wait for workers that the kernel holds in a read.
        iterator._shutdown = True
        if hasattr(iterator, "_pin_memory_thread"):
            iterator._pin_memory_thread_done_event.set()
        for worker in iterator._workers:
            worker.join(1)
        for queue in iterator._index_queues:
            queue.cancel_join_thread()
            queue.close()


def says_a_worker_died(error: BaseException) -> bool:
    return isinstance(error, RuntimeError) and str(error).startswith(_DEATH)


def came_from_a_fetcher(error: BaseException, workers: int) -> bool:
    """Whether its step is over, unlike after a timeout or a sampler's error."""
    functions = {frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)}
    return ("reraise" if workers else "fetch") in functions


def is_stock_fetcher(code_file: str) -> bool:
    return bool(code_file == _module._utils.fetch.__file__)


class PortableError:
    """The exception that is being handled, in a form that can be raised in another process."""

    def __init__(self) -> None:
        self._wrapped = _module.ExceptionWrapper()
        try:
            pickle.dumps(self._wrapped.exc_type)
        except (pickle.PicklingError, AttributeError):
            # A queue would drop all that holds it. The traceback still names the real type.
            self._wrapped.exc_type = RuntimeError
        # A worker hands on nothing else, and a loop would take StopIteration for its end.
        kind = self._wrapped.exc_type
        if not issubclass(kind, Exception) or issubclass(kind, StopIteration):
            self._wrapped.exc_type = RuntimeError

    def reraise(self, where: str) -> None:
        self._wrapped.where = where
        self._wrapped.reraise()


def default_store() -> Any:
    c10d: Any = torch.distributed.distributed_c10d
    return c10d._get_default_store()


class _Echo(FetcherMaker):
    def make_fetcher(self, dataset: Any, items: Iterator[Any] | None) -> Fetcher:
        self.items = items
        return self

    def fetch(self, ticket: Any) -> Any:
        return ticket, list(self.items or ())


class _Stream(torch.utils.data.IterableDataset[int]):
    def __iter__(self) -> Iterator[int]:
        yield 7


def _names_in(function: Any) -> set[str]:
    return set(inspect.unwrap(function).__code__.co_names)


def _find_misfit() -> str | None:
    stock = torch.utils.data.DataLoader(_Stream(), collate_fn=_Echo())  # type: ignore[arg-type]
    inner = InnerLoader(settings_of(stock), ["ticket"], _Echo())
    inner.start(torch.Generator())
    if list(inner.iterator) != [("ticket", [7])]:
        return "its iterator does not use our fetcher"
    # Starting a worker would take too long, so this goes by the names in their code.
    many = _module._MultiProcessingDataLoaderIter
    for function, names in (
        (many.__init__, "_workers _worker_result_queue _index_queues _shutdown _reset"),
        (many.__init__, "_worker_pids_set _pin_memory_thread _pin_memory_thread_done_event"),
        (many.__init__, "multiprocessing_context Event signal_handling _set_worker_pids"),
        (_module.DataLoader.__iter__, "_get_iterator _reset"),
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
