"""A thread that notices a dead or stuck worker even while the main thread trains, and that answers
the workers' questions."""

import dataclasses
import multiprocessing.connection
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

from sureload._findings import Finding
from sureload._stock_torch.internals import Workers
from sureload.torch._fetching.activity import Activity
from sureload.torch._fetching.messages import StepRequest
from sureload.torch._sampling.step_queue import StepQueue

_TICK = 0.05
_TICK_WHILE_ASKED = 0.005
_LONGEST_TICK = 0.25
"""Longer than this, and the job was suspended, which counts against no sample."""
LONGEST_WAIT = 60.0
"""For one sample, or other code of the user's, in a worker that is to be restarted."""
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)
"""What a decoder dies of. A kill from outside says nothing against a file."""


@dataclasses.dataclass
class SharedPassState:
    """What the main thread shares with the monitor. It refers to no iterator, so that dropping one
    stops its workers."""

    queue: StepQueue | None = None
    awaited: int | None = None
    """The step that the main thread is waiting for."""
    asking: set[tuple[int, int]] = dataclasses.field(default_factory=set)
    """The passes and steps whose questions wait for the sampler to be read ahead."""

    def __iter__(self) -> Iterator[StepRequest]:
        """torch's iterator takes this for its sampler."""
        return iter(()) if self.queue is None else self.queue.requests()

    def read_ahead_if_asked(self) -> None:
        """For the main thread, to which a sampler may be tied. It may also draw from the global
        generators, which is the same in every run only during the wait for the asking step."""
        if self.queue is not None and (self.queue.info.number, self.awaited) in self.asking:
            self.queue.order.pool()


Incident = tuple[Finding, Activity | None]


class Monitor(threading.Thread):
    def __init__(
        self,
        workers: Workers,
        table: Sequence[Activity],
        lines: list[tuple[Connection, Connection]],
        shared: SharedPassState,
        sample_timeout: float | None,
    ) -> None:
        super().__init__(name="sureload-monitor", daemon=True)
        self.incident: Incident | None = None
        self.failure: Exception | None = None
        """What this thread has raised. The workers are killed then, and the run stops."""
        self.stuck_for = 0.0
        """Seconds, if a worker that did not cause the incident had to be killed at its work."""
        self._workers = workers
        self._table = table
        # Holding the workers' ends too keeps ours from ever reading as closed.
        self._lines = dict(lines)
        self._shared = shared
        self._sample_timeout = sample_timeout
        self._questions: dict[Connection, tuple[Any, ...]] = {}
        # By worker, when its sample began or 0 between samples, and for how long we have seen that.
        self._running: dict[int, tuple[float, float]] = {}
        self._timed_out: set[int] = set()
        self._last_tick = time.monotonic()
        self._leaving = False
        self.start()

    def hear_of_death(self, finding: Finding) -> None:
        """torch has found a worker dead, so there is an incident once this returns.

        We overlook a death if a child of the worker keeps its sentinel open. We also overlook
        status 0 between samples, since a stream's worker ends so when it is done.
        """
        self._leaving = True
        self.join()
        if self.incident is not None:
            return
        for number, process in enumerate(self._workers.processes):
            if not process.is_alive():
                self._on_exit(number)
        self.incident = self.incident or (finding, None)
        self._end_workers()

    def run(self) -> None:
        try:
            self._watch()
        except Exception as error:
            self.failure = error
            self._workers.kill()

    def _watch(self) -> None:
        alive = {process.sentinel: n for n, process in enumerate(self._workers.processes)}
        while alive and not (self.incident or self._leaving or self._workers.dropped):
            tick = _TICK_WHILE_ASKED if self._questions else _TICK
            for ready in multiprocessing.connection.wait([*alive, *self._lines], tick):
                if isinstance(ready, Connection):
                    self._questions[ready] = ready.recv()
                else:
                    self._on_exit(alive.pop(ready))
            self._answer()
            elapsed = self._tick()
            for number in alive.values() if self._sample_timeout else ():
                self._time(number, elapsed)
        if self.incident is not None:
            self._end_workers()

    def _tick(self) -> float:
        for activity in self._table:
            activity.heartbeat += 1
        before, self._last_tick = self._last_tick, time.monotonic()
        return min(self._last_tick - before, _LONGEST_TICK)

    def _end_workers(self) -> None:
        """The sound ones finish their steps first. Killed at their work, they could leave a cache
        half written or a lock held, and the next workers would find it so."""
        for activity in self._table:
            activity.halted = True
        limit = max(self._sample_timeout or 0, LONGEST_WAIT)
        # The time between two samples has included idle time so far.
        self._running = {number: seen for number, seen in self._running.items() if seen[0]}
        try:
            while busy := list(filter(self._is_busy, range(len(self._workers.processes)))):
                time.sleep(_TICK_WHILE_ASKED)
                elapsed = self._tick()
                if max(self._time(number, elapsed) for number in busy) > limit:
                    self.stuck_for = limit
                    break
        finally:
            self._workers.kill()

    def _is_busy(self, number: int) -> bool:
        # A worker that has asked us something waits outside the user's code.
        line = list(self._lines)[number] if self._lines else None
        asks = line is not None and (line in self._questions or line.poll())
        alive = number not in self._timed_out and self._workers.processes[number].is_alive()
        return alive and self._table[number].working and not asks

    def _answer(self) -> None:
        for line, (question, number, step, *rest) in list(self._questions.items()):
            queue = self._shared.queue
            if queue is None or queue.info.number != number or self._workers.dismissed:
                line.send(None)
            elif queue.needs_to_read_ahead(question):
                self._shared.asking.add((number, step))
                continue
            else:
                line.send(queue.answer(question, number, step, *rest))
            del self._questions[line]
            self._shared.asking.discard((number, step))

    def _time(self, number: int, elapsed: float) -> float:
        """Kills a worker that passes `sample_timeout`. Otherwise gives the seconds for which it has
        been at one sample, or between two."""
        activity = self._table[number].snapshot()
        began = activity.since if activity else 0
        since, seconds = self._running.get(number, (0, 0))
        seconds = seconds + elapsed if since == began else 0
        self._running[number] = began, seconds
        if activity is None:
            return seconds
        if self._sample_timeout is None or seconds <= self._sample_timeout * activity.samples:
            return seconds / int(activity.samples)
        message = f"was not loaded within {self._sample_timeout} s (sample_timeout)"
        finding = Finding("timeout", message, path=activity.awaited_file)
        self.incident = self.incident or (finding, activity)
        self._timed_out.add(number)
        self._workers.processes[number].kill()
        return 0

    def _on_exit(self, number: int) -> None:
        process, activity = self._workers.processes[number], self._table[number].snapshot()
        if self._workers.dismissed:
            return
        process.join(1)
        code = process.exitcode or 0
        if not self._workers.dismissed and (code or activity) and self.incident is None:
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            files = activity.files if activity else []
            path = files[0] if len(files) == 1 and -code in _CRASHES else ""
            self.incident = Finding("crash", f"its worker died: {cause}", path=path), activity
