"""Runs torch's own loader for its processes, and starts it again when one crashes or hangs."""

import collections
import dataclasses
import multiprocessing.connection
import signal
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch

from sureload._errors import OutageError
from sureload._findings import Finding, logger
from sureload.torch._board import Activity, Board
from sureload.torch._order import Ticket

_MOST_BLAMELESS_CRASHES = 2
_WATCH_SECONDS = 0.05


def _unchanged(step: Any) -> Any:
    return step


@dataclasses.dataclass(frozen=True)
class _Start:
    """Shows workers the user's dataset, not our wrapper, before their own start-up code runs."""

    then: Callable[[int], None] | None

    def __call__(self, worker: int) -> None:
        info: Any = torch.utils.data.get_worker_info()
        object.__setattr__(info, "dataset", info.dataset.dataset)
        if self.then is not None:
            self.then(worker)


class _Feed:
    """The inner loader's sampler. It remembers the tickets that have not come back."""

    def __init__(self) -> None:
        self.fresh: Iterator[Ticket] = iter(())
        self.out: collections.deque[Ticket] = collections.deque()

    def __iter__(self) -> Iterator[Ticket]:
        yield from list(self.out)
        for ticket in self.fresh:
            self.out.append(ticket)
            yield ticket


class _Iterator(torch.utils.data.dataloader._MultiProcessingDataLoaderIter):
    """Takes its workers off torch's SIGCHLD handler before any gets a ticket. That handler raises
    wherever the main thread happens to be: in the training step, or holding a queue's lock."""

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        if self._worker_pids_set:
            torch._C._remove_worker_pids(id(self))
            self._worker_pids_set = False
        reset: Any = super()._reset
        reset(loader, first_iter)


class _Loader(torch.utils.data.DataLoader[Any]):
    def _get_iterator(self) -> Any:
        start: Any = _Iterator
        return start(self) if self.num_workers > 0 else super()._get_iterator()


class _Watchman(threading.Thread):
    """Notices a dead or stuck worker even while the main thread trains, and ends them all."""

    def __init__(self, iterator: Any, board: Board, sample_timeout: float | None) -> None:
        super().__init__(name="sureload-watchman", daemon=True)
        self.incident: tuple[Finding, Activity | None] | None = None
        self._iterator = weakref.ref(iterator)
        self._workers = list(iterator._workers)
        self._sentinels = [worker.sentinel for worker in self._workers]
        self._results = iterator._worker_result_queue
        self._board = board
        self._sample_timeout = sample_timeout
        self.dismissed = threading.Event()
        weakref.finalize(iterator, self.dismissed.set)
        self.start()

    def run(self) -> None:
        alive = dict(enumerate(self._sentinels))
        while alive and not self.dismissed.is_set() and self.incident is None:
            ended = multiprocessing.connection.wait(list(alive.values()), _WATCH_SECONDS)
            for number, sentinel in list(alive.items()):
                activity = self._board.activity(number)
                if sentinel in ended:
                    del alive[number]
                    self._on_exit(number, activity)
                elif activity and self._sample_timeout and activity.seconds > self._sample_timeout:
                    message = f"was not loaded within {self._sample_timeout} s (sample_timeout)"
                    self.incident = Finding("timeout", message), activity
        if self.incident is not None:
            for worker in self._workers:
                worker.kill()
            # With no writer left, the main thread wakes even from half a message.
            self._results._writer.close()

    def _on_exit(self, number: int, activity: Activity | None) -> None:
        worker = self._workers[number]
        worker.join(1)
        code = worker.exitcode or 0
        if (
            not self.dismissed.is_set()
            and not getattr(self._iterator(), "_shutdown", True)
            and (code or activity)
        ):
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            self.incident = Finding("crash", f"its worker died: {cause}"), activity


class Crew:
    """`arguments` are those of torch's loader that concern workers."""

    def __init__(
        self, dataset: Any, board: Board, sample_timeout: float | None, arguments: dict[str, Any]
    ) -> None:
        self.board = board
        self._sample_timeout = sample_timeout
        self._feed = _Feed()
        self._streams = isinstance(dataset, torch.utils.data.IterableDataset)
        arguments = arguments | {"worker_init_fn": _Start(arguments["worker_init_fn"])}
        self._loader: Any = _Loader(
            dataset,
            None,
            sampler=None if self._streams else self._feed,
            collate_fn=_unchanged,
            **arguments,
        )
        self._iterator: Any = None
        self._watchman: _Watchman | None = None

    @property
    def running(self) -> bool:
        """Whether persistent workers are waiting for the next pass."""
        return self._loader._iterator is not None

    def run(
        self, tickets: Iterator[Ticket], generator: torch.Generator
    ) -> Iterator[tuple[Ticket | None, list[Any]]]:
        """The steps in order. torch draws its workers' seeds from `generator`."""
        self._feed.fresh, self._feed.out = tickets, collections.deque()
        self._loader.generator = generator
        self._iterator, blameless = None, 0
        while True:
            try:
                if self._iterator is None:
                    self._start()
                step = next(self._iterator)
            except StopIteration:
                self._iterator = None
                return
            except Exception as error:
                if (incident := self._incident(error)) is None:
                    raise
                self.close()
                blameless = 0 if self._blame(*incident) else blameless + 1
                if blameless > _MOST_BLAMELESS_CRASHES:
                    raise OutageError(
                        f"workers keep dying while they load no sample ({incident[0].message}); "
                        "look at collate_fn, worker_init_fn, and free memory and shared memory"
                    ) from error
            else:
                blameless = 0
                yield None if self._streams else self._feed.out.popleft(), step

    def _start(self) -> None:
        reused = self.running
        self._iterator = iter(self._loader)
        if self._loader.num_workers > 0 and not reused:
            self._watchman = _Watchman(self._iterator, self.board, self._sample_timeout)

    def _incident(self, error: Exception) -> tuple[Finding, Activity | None] | None:
        died = isinstance(error, RuntimeError) and str(error).startswith("DataLoader worker (pid")
        if self._iterator is None and not self.running:
            # torch saw it first, before there was a watchman.
            crash = Finding("crash", f"its worker died: {error}")
            return (crash, None) if died else None
        if self._watchman is None:
            return None
        # A batch's shared memory is fetched from its worker, which may fail before the death shows.
        if died or isinstance(error, EOFError | ConnectionError | FileNotFoundError):
            self._watchman.join(2)
        return self._watchman.incident

    def _blame(self, finding: Finding, activity: Activity | None) -> bool:
        if self._streams:
            where = (
                f" at item {activity.step}, after opening {activity.path or 'no file'}"
                if activity
                else ""
            )
            raise OutageError(
                f"the stream{where} cannot go on from where it was: {finding.message}"
            )
        for ticket in self._feed.out:
            if activity is not None and ticket.step == activity.step:
                ticket.blamed[activity.slot, activity.attempt] = dataclasses.replace(
                    finding, path=activity.path
                )
                return True
        logger.warning("restarting the workers, with no sample to blame: %s", finding.message)
        return False

    def close(self) -> None:
        if self._watchman is not None:
            self._watchman.dismissed.set()
        iterator = self._loader._iterator if self._iterator is None else self._iterator
        if hasattr(iterator, "_shutdown_workers"):
            if self._watchman is not None and self._watchman.incident is not None:
                self._watchman.join()
                _abandon(iterator)
            else:
                iterator._shutdown_workers()
        self._iterator = self._loader._iterator = self._watchman = None
        self.board.clear()


def _abandon(iterator: Any) -> None:
    """torch's own shutdown would wait on locks that the killed workers may hold."""
    iterator._shutdown = True
    if hasattr(iterator, "_pin_memory_thread"):
        iterator._pin_memory_thread_done_event.set()
    for worker in iterator._workers:
        worker.join(1)
    for queue in iterator._index_queues:
        queue.cancel_join_thread()
        queue.close()
