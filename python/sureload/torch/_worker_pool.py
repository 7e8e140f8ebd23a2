"""Runs torch's own iterator, and starts its workers again if one dies or hangs."""

import ctypes
import dataclasses
import multiprocessing
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import torch

from sureload._errors import OutageError
from sureload._findings import Finding, Try, logger
from sureload.torch import _internals
from sureload.torch._activity import Activity, ActivityTable
from sureload.torch._feed import Feed
from sureload.torch._map_fetcher import MapFetcher
from sureload.torch._messages import Ticket
from sureload.torch._monitor import Desk, Incident, Monitor
from sureload.torch._options import Collation, Options
from sureload.torch._parts import Parts
from sureload.torch._stream_fetcher import StreamFetcher

_MOST_BLAMELESS_DEATHS = 2


class _AskOverLine:
    """A worker's way to the main process's Feed."""

    def __init__(self, line: Connection) -> None:
        self._line = line

    def _ask(self, *question: Any) -> Any:
        self._line.send(question)
        while not self._line.poll(1):
            parent = multiprocessing.parent_process()
            if parent is not None and not parent.is_alive():
                return None
        return self._line.recv()

    def substitute(self, *arguments: Any) -> Any:
        return self._ask("substitute", *arguments)

    def voters(self, *arguments: Any) -> Any:
        return self._ask("voters", *arguments)


@dataclasses.dataclass
class _Maker(_internals.FetcherMaker):
    options: Options
    collation: Collation
    table: ActivityTable | None
    lines: list[Connection]
    """The workers' ends."""
    feed: Feed | None = None
    """Only without workers."""

    def start_worker(self, worker: int, init: Callable[[int], None] | None) -> None:
        assert self.table is not None
        entry = self.table.entry(worker)
        if self.options.files is not None:
            self.options.files.watcher(ctypes.addressof(entry)).unshare_positions()
        if init is not None:
            with entry.at_work():
                init(worker)

    def make_fetcher(self, dataset: Any, items: Iterator[Any] | None) -> _internals.Fetcher:
        worker = torch.utils.data.get_worker_info()
        entry = self.table.entry(worker.id) if self.table and worker else None
        if items is not None:
            return StreamFetcher(items, self.options, self.collation, entry)
        asker: Any = _AskOverLine(self.lines[worker.id]) if self.table and worker else self.feed
        return MapFetcher(dataset, self.options, self.collation, entry, asker)


@dataclasses.dataclass
class _PresentTickets:
    desk: Desk

    def __iter__(self) -> Iterator[Ticket]:
        assert self.desk.feed is not None
        return self.desk.feed.tickets()


class WorkerPool:
    def __init__(self, parts: Parts, options: Options, sample_timeout: float | None) -> None:
        self._parts = parts
        self._sample_timeout = sample_timeout
        self._desk = Desk()
        table = ActivityTable(parts.workers) if parts.workers else None
        self._maker = _Maker(options, parts.collation, table, [])
        self._inner = _internals.InnerLoader(
            parts.settings, _PresentTickets(self._desk), self._maker, self._desk.read_ahead_if_asked
        )
        self._monitor: Monitor | None = None
        self._generator: torch.Generator | None = None
        self.at_start: list[Try] = []
        """What the starts have found of files, until it is logged."""

    @property
    def waiting(self) -> bool:
        """Whether persistent workers are there for the next pass."""
        return self._inner.waiting

    def start(self, feed: Feed, generator: torch.Generator | None) -> None:
        """Does what `iter` does on a stock loader with that generator."""
        if self._maker.options.files is not None:
            self.at_start.append(self._maker.options.files.begin_pass())
        self._desk.feed = feed
        self._maker.feed = None if self._parts.workers else feed
        try:
            self._start(generator)
        except Exception as error:
            if (incident := self._incident(error)) is None:
                raise
            # Workers that waited for this pass have died meanwhile.
            self._close_after(incident[0])
            logger.warning("restarting the workers: %s", incident[0].message)
            self._start(self._spare_generator())
        feed.started = True

    def _start(self, generator: torch.Generator | None) -> None:
        if not self._parts.workers or self.waiting:
            self._inner.start(generator)
            return
        pairs = [
            multiprocessing.Pipe() for _ in range(0 if self._parts.streams else self._parts.workers)
        ]
        self._maker.lines = [theirs for _, theirs in pairs]
        self._inner.start(generator)
        assert self._maker.table is not None
        workers = _internals.Workers(self._inner.iterator)
        self._monitor = Monitor(workers, self._maker.table, pairs, self._desk, self._sample_timeout)

    def _spare_generator(self) -> torch.Generator:
        """Seeds restarted workers anew, and leaves the user's generators alone."""
        if self._generator is None:
            self._generator = torch.Generator().manual_seed(torch.initial_seed() + 1)
        return self._generator

    def next(self) -> list[Any]:
        """The next step in order. Raises StopIteration at the end."""
        feed, blameless = self._desk.feed, 0
        assert feed is not None
        while True:
            try:
                if self._inner.iterator is None:
                    self._start(self._spare_generator())
                self._desk.awaited = feed.out[0].step if feed.out else None
                step: list[Any] = next(self._inner.iterator)
                return step
            except StopIteration:
                raise
            except Exception as error:
                if (incident := self._incident(error)) is None:
                    if feed.out and _internals.came_from_a_fetcher(error, self._parts.workers):
                        feed.out.popleft()
                    raise
                self._close_after(incident[0])
                blameless = 0 if self._blame(feed, *incident) else blameless + 1
                if blameless > _MOST_BLAMELESS_DEATHS:
                    raise OutageError(
                        f"workers keep dying while they load no sample ({incident[0].message}); "
                        "look at collate_fn, worker_init_fn, calls of sys.exit, and free memory "
                        "and shared memory"
                    ) from error
            finally:
                self._desk.awaited = None

    def _incident(self, error: Exception) -> Incident | None:
        if _internals.says_a_worker_died(error):
            finding = Finding("crash", f"its worker died: {error}")
            if self._monitor is None:
                return finding, None
            self._monitor.hear_of_death(finding)
        if self._monitor is None:
            return None
        # A batch's shared memory is fetched from its worker, which may fail before the death shows.
        if isinstance(error, EOFError | OSError) and not _internals.came_from_a_fetcher(error, 1):
            self._monitor.join(2)
        return self._monitor.incident

    def _blame(self, feed: Feed, finding: Finding, activity: Activity | None) -> bool:
        if self._parts.streams:
            where = ""
            if activity is not None:
                read = ", ".join(activity.files) or "no file"
                item = activity.step + activity.slot * self._parts.workers
                where = f" at item {item}, which read {read},"
            raise OutageError(
                f"the stream{where} cannot go on from where it was: {finding.message}"
            )
        for ticket in feed.out:
            if activity is not None and ticket.step == activity.step:
                ticket.strikes = ticket.strikes or {}
                ticket.strikes.setdefault((activity.slot, activity.attempt), []).append(
                    dataclasses.replace(finding, files=[] if finding.path else activity.files)
                )
                logger.warning(
                    "restarting the workers, for a sample of step %d: %s",
                    feed.locate(ticket.step)[1],
                    finding.message,
                )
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
        killed = self._monitor is not None and self._monitor.incident is not None
        if self._monitor is not None and killed:
            self._monitor.join()
        self._inner.stop(killed)
        self._monitor = None
        if self._maker.table is not None:
            self._maker.table.clear()
