"""The threads that call a Loader's `map` function on the samples that native threads queue."""

import contextlib
import dataclasses
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from sureload import _native
from sureload._errors import BadSample, Error, OutageError, is_no_fault_of_a_sample, note_place
from sureload._findings import Finding, Try
from sureload._map_watch import MapWatch, Watched
from sureload._turns import Turn, turns

MapFunction = Callable[[dict[str, Any], np.random.Generator], Mapping[str, Any]]

_MOST_HUNG = 32
_GRACE = 1.0
_TICK = 0.05
_LONGEST_TICK = 0.25
"""Longer than this, and the job was suspended, which counts against no sample."""


def _batchable(name: object, value: Any) -> Any:
    if not isinstance(name, str):
        raise BadSample(f"map returned the key {name!r}, which is no string", "dtype")
    if isinstance(value, str | bytes):
        return value
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise BadSample(f"from map, is no array: {error}", "dtype", field=name) from error
    if array.dtype.kind not in "biufc" and array.dtype != "V2":
        what = f"a {type(value).__name__} of {array.dtype}" if array.ndim else repr(value)[:60]
        message = f"from map, is {what}; only numbers, their arrays, str and bytes can be batched"
        raise BadSample(message, "dtype", field=name)
    plain = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    if plain.base is not None:
        # A view may be of a mapped file, whose pages are to be touched while the call is watched.
        _native.touch_pages(plain)
    return plain


@dataclasses.dataclass
class _Running:
    call: _native.MapCall
    thread: threading.Thread
    seconds: float = 0
    given_up: bool = False


class MapPool:
    """It refers to no loader, so that dropping one can stop it."""

    def __init__(
        self,
        function: MapFunction,
        mapping: _native.MapQueue,
        watch: MapWatch,
        dataset: _native.Dataset,
        threads: int,
        timeout: float | None,
    ) -> None:
        self._function = function
        self._mapping = mapping
        self._files = watch
        self._dataset = dataset
        self._fields = dataset.fields()
        self._threads = threads or _native.usable_cpus()
        self._timeout = timeout
        self._shift = 0
        self._started = False
        self._workers: list[threading.Thread] = []
        self._running: dict[int, _Running] = {}
        self._fatal: BaseException | None = None
        self._first_error: BaseException | None = None
        self.at_start: list[Try] = []
        """What was found as the threads started, and is still to be logged."""

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        """For a wait on the engine. What stops the run is raised as the function raised it."""
        if not self._started:
            self.at_start.append(self._files.begin())
            self._started = True
            for work in [self._work] * self._threads + [self._watch] * bool(self._timeout):
                self._start(work, self._shift)
        try:
            with Turn(None):
                yield
        except Error as error:
            if type(error) is not Error:
                raise
            own = self._first_error if self._mapping.hopeless else self._fatal
            # Once raised, it refers to the loader.
            self._first_error = self._fatal = None
            if own is None:
                raise
            raise own from error

    def stop(self) -> None:
        """Calls that are under way run to their end, and get a moment for that. Native code
        that is still running as Python exits may abort the process."""
        if self._started:
            self._shift, self._started = self._mapping.end_shift(), False
            deadline = time.monotonic() + _GRACE
            hung = [each.thread for each in list(self._running.values()) if each.given_up]
            workers, self._workers = self._workers, []
            for thread in workers:
                if thread not in hung and thread is not threading.current_thread():
                    thread.join(max(deadline - time.monotonic(), 0))
                # It may hang, with nothing left to give it up.
                turns.end(thread)
            self._files.close()

    def _start(self, work: Callable[[int], None], shift: int) -> None:
        thread = threading.Thread(target=work, args=(shift,), name="sureload-map", daemon=True)
        thread.start()
        if work == self._work:
            self._workers = [*filter(threading.Thread.is_alive, self._workers), thread]

    def _work(self, shift: int) -> None:
        while (call := self._mapping.take(shift)) is not None:
            watched = Watched(alone=turns.take(call.alone))
            running = _Running(call, threading.current_thread())
            self._running[threading.get_ident()] = running
            try:
                outputs = self._call(call, watched)
                call.repeat_alone() if watched.ambiguous else call.answer(outputs, watched.tried)
            except BaseException as error:
                self._stop_the_run(call, error)
            del self._running[threading.get_ident()]
            turns.end(running.thread)
            if running.given_up:
                return

    def _stop_the_run(self, call: _native.MapCall, error: BaseException) -> None:
        self._fatal = error
        call.stop_the_run()

    def _call(self, call: _native.MapCall, watched: Watched) -> dict[str, Any]:
        sample = dict(zip(self._fields, call.inputs(), strict=True))
        tried = watched.tried

        def apply() -> dict[str, Any]:
            given = self._function(sample, np.random.default_rng(call.key))
            if not isinstance(given, Mapping) or not given:
                raise BadSample(f"map returned {given!r:.60}, and no dict of arrays", "exception")
            return {name: _batchable(name, value) for name, value in given.items()}

        try:
            outputs = self._files.call(call, apply, watched)
            # To copy a view of a damaged page would touch that again.
            return {} if tried.rejections else outputs
        except BaseException as error:
            if is_no_fault_of_a_sample(error):
                files = [*self._dataset.paths(call.id), *tried.files]
                note_place(error, f"the sample {self._dataset.name(call.id)}", files)
                raise
            fault = Finding("exception", f"map raised {type(error).__name__}: {error}")
            fault = error._finding if isinstance(error, BadSample) else fault
            if tried.rejections:
                fault = tried.rejections[0]
            elif call.first_failure is not None:
                fault = watched.explain(fault)
            tried.rejections = [dataclasses.replace(fault, traceback=traceback.format_exc())]
            self._first_error = self._first_error or error
        return {}

    def _watch(self, shift: int) -> None:
        assert self._timeout is not None
        while shift == self._shift:
            before = time.monotonic()
            time.sleep(_TICK)
            elapsed = min(time.monotonic() - before, _LONGEST_TICK)
            for running in list(self._running.values()):
                running.seconds += elapsed
                if running.seconds > self._timeout and not running.given_up:
                    self._give_up(running, shift)

    def _give_up(self, running: _Running, shift: int) -> None:
        """A thread cannot be killed, so another takes its place."""
        running.given_up = True
        turns.end(running.thread)
        hung = sum(each.given_up for each in list(self._running.values()))
        if hung > max(_MOST_HUNG, 2 * self._threads):
            message = f"{hung} calls of map have hung for over {self._timeout} s (sample_timeout)"
            self._stop_the_run(running.call, OutageError(message))
        else:
            message = f"map did not return within {self._timeout} s (sample_timeout)"
            running.call.answer({}, Try(rejections=[Finding("timeout", message)]))
        self._start(self._work, shift)
