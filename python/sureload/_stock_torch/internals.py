"""Runs torch's own iterators with our fetchers, through its private names.

That way samplers and generators are used at stock's very moments. The indices become requests, the
fetcher is ours, and a killed worker holds nobody up.
"""

import functools
import inspect
import pickle
import time
import traceback
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from sureload import _patches
from sureload._stock_torch.worker_context import WorkerContext, poll_in_turn

_module: Any = torch.utils.data.dataloader
_is_profiling = torch._C._autograd._profiler_enabled

_DEATH = "DataLoader worker (pid(s)"
"""An iterator's words. torch's signal handler, which speaks of other loaders, has no "(s)"."""
_LONGEST_WAIT = 0.02


class FetcherMaker:
    """Travels to the workers as the loader's collate function."""

    def start_worker(self, init: Callable[[int], None] | None, worker: int) -> None:
        """`init` is the user's `worker_init_fn`."""
        raise NotImplementedError

    def make_fetcher(self, dataset: Any, items: Iterator[Any] | None) -> Any:
        """An object with `fetch(request)`. `items` is the iterator of an IterableDataset."""
        raise NotImplementedError


@_patches.wrapping("_DatasetKind.create_fetcher")
def _create_fetcher(stock: Callable[..., Any], *arguments: Any) -> Any:
    fetcher = stock(*arguments)
    if not isinstance(getattr(fetcher, "collate_fn", None), FetcherMaker):
        return fetcher
    return fetcher.collate_fn.make_fetcher(fetcher.dataset, getattr(fetcher, "dataset_iter", None))


_our_iterators: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


@_patches.wrapping("_set_worker_pids")
def _list_for_handler(stock: Callable[..., None], iterator: int, pids: tuple[int, ...]) -> None:
    # torch's SIGCHLD handler raises wherever the main thread happens to be: in the training step,
    # holding a queue's lock, or half way through making the iterator.
    if iterator not in _our_iterators:
        stock(iterator, pids)


@functools.cache
def _types() -> tuple[Any, Any]:
    """Made late, so that a torch which lacks their bases gets as far as `require_fit`."""

    class WithWorkers(_module._MultiProcessingDataLoaderIter):  # type: ignore[misc]
        _worker_pids_set = property(lambda self: False, lambda self, value: None)

        @property
        def _base_seed(self) -> int:
            return self.base_seed

        @_base_seed.setter
        def _base_seed(self, drawn: int) -> None:
            self.base_seed: int = drawn if self._saved_seed is None else self._saved_seed

        def __init__(self, loader: Any) -> None:
            self._saved_seed: int | None = loader.base_seed
            _our_iterators[id(self)] = self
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
        requests: Iterable[Any]

        @property
        def _index_sampler(self) -> Iterable[Any]:
            return self.requests

        @property  # type: ignore[misc]
        def multiprocessing_context(self) -> WorkerContext:
            return WorkerContext(super().multiprocessing_context)

        def _get_iterator(self) -> Any:
            if self.num_workers > 0:
                self.check_worker_number_rationality()
                return WithWorkers(self)
            return super()._get_iterator()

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


def drop_stock_workers(loader: Any) -> None:
    """Ends persistent workers that were started with no guard."""
    if type(vars(loader).get("_iterator")) is _module._MultiProcessingDataLoaderIter:
        loader._iterator = None


def dataset_of(iterator: Any) -> Any:
    return iterator._dataset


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
    """A stock loader with the given settings, which hands `requests` to the maker's fetchers."""

    def __init__(
        self,
        settings: dict[str, Any],
        requests: Iterable[Any],
        maker: FetcherMaker,
        while_waiting: Callable[[], None] = lambda: None,
    ) -> None:
        self._loader = object.__new__(_types()[0])
        vars(self._loader).update(
            settings,
            requests=requests,
            while_waiting=while_waiting,
            collate_fn=maker,
            worker_init_fn=functools.partial(maker.start_worker, settings["worker_init_fn"]),
            in_order=True,
            _iterator=None,
            _IterableDataset_len_called=None,
        )
        self.iterator: Any = None

    @property
    def waiting(self) -> bool:
        """Whether persistent workers are there for the next pass."""
        return self._loader._iterator is not None

    def start(self, generator: torch.Generator | None, base_seed: int | None = None) -> None:
        """`base_seed` takes the place of the one that torch draws for new workers."""
        self.iterator = None
        self._loader.generator, self._loader.base_seed = generator, base_seed
        self.iterator = iter(self._loader)

    @property
    def base_seed(self) -> int | None:
        return getattr(self.iterator, "base_seed", None)

    def next(self) -> Any:
        # torch's `__next__` adds only a label for its profiler, at the price of several samples.
        return next(self.iterator) if _is_profiling() else self.iterator._next_data()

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
