"""Runs torch's own iterator, and starts its workers again if one dies or hangs."""

import ctypes
import dataclasses
import functools
import itertools
import multiprocessing
import socket
import struct
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import torch

from sureload import _patches
from sureload._errors import OutageError
from sureload._findings import Finding, Try, logger
from sureload._stock_torch import internals
from sureload.torch._fetching.activity import LONGEST_SILENCE, Activity
from sureload.torch._fetching.map_fetcher import MapFetcher, StatefulMapFetcher
from sureload.torch._fetching.options import FetchOptions
from sureload.torch._judging.collation import Collation
from sureload.torch._sampling.loader_parts import LoaderParts
from sureload.torch._sampling.step_queue import StepQueue
from sureload.torch._streams.fetcher import StreamFetcher
from sureload.torch._workers.monitor import Incident, Monitor, SharedPassState

_MOST_BLAMELESS_DEATHS = 2


def _open_line() -> tuple[Connection, Connection]:
    """A pipe on which half a message, from a process that has died or stopped, is an error."""
    ends = multiprocessing.Pipe()
    for end, option in itertools.product(ends, (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO)):
        with socket.fromfd(end.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as twin:
            twin.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", int(LONGEST_SILENCE), 0))
            twin.setblocking(True)  # socket.setdefaulttimeout would have turned that off.
    return ends


def _ask_over(line: Connection, activity: Activity, *question: Any) -> Any:
    """A worker's way to the main process's StepQueue."""
    line.send(question)
    if not activity.wait_for(lambda: line.poll(1)):
        raise OutageError("the main process has stopped answering its workers")
    return line.recv()


@dataclasses.dataclass
class _Maker(internals.FetcherMaker):
    options: FetchOptions
    collation: Collation
    saves_dataset: bool
    table: Any
    """Each worker's Activity, in shared memory."""
    lines: list[Connection]
    """The workers' ends."""
    queue: StepQueue | None = None
    """Only without workers."""

    def start_worker(self, init: Callable[[int], None] | None, worker: int) -> None:
        _patches.enable()  # A spawned worker has none yet.
        if self.options.files is not None:
            self.options.files.watcher(ctypes.addressof(self.table[worker])).unshare_positions()
        if init is not None:
            with self.table[worker].at_work():
                init(worker)

    def make_fetcher(self, dataset: Any, items: Iterator[Any] | None) -> Any:
        worker: Any = None if self.queue else torch.utils.data.get_worker_info()
        activity = self.table[worker.id] if worker else None
        if items is not None:
            return StreamFetcher(
                dataset, items, self.options, self.collation, activity, self.saves_dataset
            )
        ask = (
            self.queue.answer
            if self.queue
            else functools.partial(_ask_over, self.lines[worker.id], self.table[worker.id])
        )
        kind = StatefulMapFetcher if self.saves_dataset else MapFetcher
        return kind(dataset, self.options, self.collation, activity, ask)


class WorkerPool:
    def __init__(
        self, parts: LoaderParts, options: FetchOptions, sample_timeout: float | None
    ) -> None:
        self._parts = parts
        self._sample_timeout = sample_timeout
        self._shared = SharedPassState()
        table = multiprocessing.RawArray(Activity, parts.workers) if parts.workers else ()
        self._maker = _Maker(options, parts.collation, parts.saves_dataset, table, [])
        self._inner = internals.InnerLoader(
            parts.settings, self._shared, self._maker, self._shared.read_ahead_if_asked
        )
        self._monitor: Monitor | None = None
        self.at_start: list[Try] = []
        """What the starts have found of files, until it is logged."""

    @property
    def waiting(self) -> bool:
        """Whether persistent workers are there for the next pass."""
        return self._inner.waiting

    @property
    def base_seed(self) -> int | None:
        return self._inner.base_seed

    def start(
        self, queue: StepQueue, generator: torch.Generator | None, base_seed: int | None = None
    ) -> None:
        """Does what `iter` does on a stock loader with that generator."""
        if self._maker.options.files is not None:
            self.at_start.append(self._maker.options.files.begin_pass())
        self._shared.queue = queue
        self._maker.queue = None if self._parts.workers else queue
        try:
            self._start(generator, base_seed)
        except Exception as error:
            if (incident := self._incident(error)) is None:
                raise
            # Workers that waited for this pass have died meanwhile.
            self._close_after(incident[0])
            logger.warning("restarting the workers: %s", incident[0].message)
            self._start(self._spare_generator)
        queue.started = True

    def _start(self, generator: torch.Generator | None, base_seed: int | None = None) -> None:
        if not self._parts.workers or self.waiting:
            self._inner.start(generator)
            return
        pairs = [_open_line() for _ in self._maker.table if not self._parts.streams]
        self._maker.lines = [theirs for _, theirs in pairs]
        self._inner.start(generator, base_seed)
        workers = internals.Workers(self._inner.iterator)
        self._monitor = Monitor(
            workers, self._maker.table, pairs, self._shared, self._sample_timeout
        )

    @functools.cached_property
    def _spare_generator(self) -> torch.Generator:
        """Seeds restarted workers anew, and leaves the user's generators alone."""
        return torch.Generator().manual_seed(torch.initial_seed() + 1)

    def next(self) -> list[Any]:
        """The next step in order. Raises StopIteration at the end."""
        queue, blameless = self._shared.queue, 0
        assert queue is not None
        while True:
            try:
                if self._inner.iterator is None:
                    self._start(self._spare_generator)
                self._shared.awaited = queue.out[0].step if queue.out else None
                step: list[Any] = self._inner.next()
                return step
            except StopIteration:
                raise
            except Exception as error:
                if (incident := self._incident(error)) is None:
                    if queue.out and internals.came_from_a_fetcher(error, self._parts.workers):
                        queue.out.popleft()
                    raise
                self._close_after(incident[0])
                blameless = 0 if self._blame(queue, *incident) else blameless + 1
                if blameless > _MOST_BLAMELESS_DEATHS:
                    raise OutageError(
                        f"workers keep dying while they load no sample ({incident[0].message}); "
                        "look at collate_fn, worker_init_fn, calls of sys.exit, and free memory "
                        "and shared memory"
                    ) from error
            finally:
                self._shared.awaited = None

    def _incident(self, error: Exception) -> Incident | None:
        if self._monitor is not None and (failure := self._monitor.failure) is not None:
            self.close()
            raise OutageError(
                f"the thread that watches the workers has failed: {failure!r}"
            ) from failure
        if internals.says_a_worker_died(error):
            finding = Finding("crash", f"its worker died: {error}")
            if self._monitor is None:
                return finding, None
            self._monitor.hear_of_death(finding)
        if self._monitor is None:
            return None
        # A batch's shared memory is fetched from its worker, which may fail before the death shows.
        if isinstance(error, EOFError | OSError) and not internals.came_from_a_fetcher(error, 1):
            self._monitor.join(2)
        return self._monitor.incident

    def _blame(self, queue: StepQueue, finding: Finding, activity: Activity | None) -> bool:
        if self._parts.streams:
            where = ""
            if activity is not None:
                read = ", ".join(activity.files) or "no file"
                item = activity.step + activity.slot * self._parts.workers
                where = f" at item {item}, which read {read},"
            raise OutageError(
                f"the stream{where} cannot go on from where it was: {finding.message}"
            )
        for request in queue.out:
            if activity is not None and request.step == activity.step:
                request.known_faults.setdefault((activity.slot, activity.attempt), []).append(
                    dataclasses.replace(finding, files=[] if finding.path else activity.files)
                )
                step, cause = queue.locate(request.step)[1], finding.message
                logger.warning("restarting the workers, for a sample of step %d: %s", step, cause)
                return True
        logger.warning("restarting the workers, with no sample to blame: %s", finding.message)
        return False

    def _close_after(self, finding: Finding) -> None:
        """Raises if the workers cannot safely be started again."""
        monitor = self._monitor
        self.close()
        if monitor is not None and monitor.stuck_for:
            raise OutageError(
                f"the workers cannot be restarted ({finding.message}), since another one was then "
                f"stuck for {monitor.stuck_for:g} s. It may wait for a lock that the first one "
                "held. If samples take that long, give a larger sample_timeout"
            )

    def close(self) -> None:
        killed = bool(self._monitor and (self._monitor.incident or self._monitor.failure))
        if self._monitor is not None and killed:
            self._monitor.join()
        self._inner.stop(killed)
        self._monitor = None
        for activity in self._maker.table:
            activity.since, activity.working, activity.halted = 0, False, False
