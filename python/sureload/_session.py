"""What both loaders share: their place among the ranks, their epochs, state and history."""

import atexit
import collections
import contextlib
import dataclasses
import json
import logging
import numbers
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from sureload import _native, _ranks
from sureload._errors import Error, PolicyError, SpecError
from sureload._findings import logger
from sureload._fork import Origin, lock_for
from sureload._reports import BatchInfo, Stats
from sureload._saved_state import OrderSettings, require_settings
from sureload._spec import Path

_REMEMBERED_BATCHES = 4
_EVENTS = ("rejected", "recovered", "repaired", "kept", "retried")

Core = TypeVar("Core", _native.Engine, _native.Ledger)


def whole(name: str, value: object, least: int, most: int = 2**31 - 1) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise SpecError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)


def log_folder(log: Path | None) -> str:
    return os.path.abspath(log) if log else ""


@dataclasses.dataclass(frozen=True)
class Settings:
    """The native LoaderOptions. Rank and world size are None until they have been found."""

    batch_size: int
    seed: int
    log: str
    shuffle: bool = False
    drop_last: bool = False
    threads: int = 0
    rank: int | None = None
    world_size: int | None = None
    run: str = ""
    launch: str = ""


class Session(Generic[Core]):
    """Owns a loader's native core, which it makes late, as frameworks set up ranks late."""

    def __init__(self, settings: Settings, make: Callable[[Settings], Core]) -> None:
        self._settings = settings
        self._make: Callable[[Settings], Core] = make
        self._core: Core | None = None
        self._lock: threading.RLock = lock_for(self)
        self._origin = Origin()
        self.place = (0, 1)
        self.history: collections.deque[BatchInfo] = collections.deque(maxlen=_REMEMBERED_BATCHES)
        self.passes = 0
        self.pass_epoch: int | None = None
        self._chosen_epoch: int | None = None
        self._loaded: str | None = None
        # The epoch whose very end the loaded state is of, and whether the caller has chosen it.
        self._ended_epoch: int | None = None
        self._nothing_left = False
        self.interruptions = 0
        """How often the loader was closed or given a state, which ends its iterators."""
        self.before_stop: Callable[[], None] = lambda: None
        _live.add(self)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_finalizing():
            return  # It was stopped at exit, and the modules may be gone.
        self._count_in(_dropped_totals)
        if isinstance(self._core, _native.Ledger):
            self.stop()  # A framework drops its loaders without closing them.

    def _count_in(self, totals: collections.Counter[str]) -> None:
        if self._core is not None and self._origin.is_here:
            stats = dict(Stats(**self._core.stats()))
            totals.update(stats)
            if self._settings.log and any(stats[event] for event in _EVENTS):
                logs_with_faults.add(self._settings.log)

    @contextlib.contextmanager
    def core(self) -> Iterator[Core]:
        """The core, for one thread at a time. Its messages go to logging afterwards."""
        with self._lock:
            if self._core is None or self.passes == 0:
                self._find_place()
            assert self._core is not None
            try:
                yield self._core
            finally:
                self._log_messages(self._core)

    def _log_messages(self, core: Core) -> None:
        for warning, message in core.messages():
            logger.log(logging.WARNING if warning else logging.INFO, "%s", message)

    def note_stop(self, error: Exception, start: Callable[[Core], None] = lambda _: None) -> None:
        """Logs that the run stops. `start` writes the log's first record, unless that is done."""
        # The error itself may be why there is no core, or no log.
        with contextlib.suppress(Error), self.core() as core:
            start(core)
            core.note_stop(type(error).__name__, str(error))

    def reseed(self, seed: int) -> None:
        """Does nothing once a pass has begun, or a state has brought its own seed."""
        with self._lock:
            if seed != self._settings.seed and not self.passes and self._loaded is None:
                self._settings, self._core = dataclasses.replace(self._settings, seed=seed), None

    @property
    def log(self) -> str:
        return self._settings.log

    def _find_place(self) -> None:
        rank, size = place = _ranks.find_place(self._settings.rank, self._settings.world_size)
        if self._core is not None and place == self.place:
            return
        launch = _ranks.launch_token() if size > 1 else ""
        core = self._make(
            dataclasses.replace(self._settings, rank=rank, world_size=size, launch=launch)
        )
        if self._loaded is not None:
            core.restore(self._loaded)
        self._core, self.place = core, place

    def set_epoch(self, epoch: int) -> None:
        self._nothing_left = whole("the epoch", epoch, 0, 2**61) == self._ended_epoch
        self._chosen_epoch = None if self._nothing_left else int(epoch)

    def skips_pass(self) -> bool:
        """Whether the coming pass is of an epoch that the loaded state has finished. True once."""
        skips, self._nothing_left, self._ended_epoch = self._nothing_left, False, None
        return skips

    @property
    def resuming(self) -> bool:
        return self._loaded is not None

    @property
    def epoch_chosen(self) -> bool:
        return self._chosen_epoch is not None

    @property
    def chosen(self) -> bool:
        """Whether set_epoch or a loaded state decides where the next pass starts."""
        return self.epoch_chosen or self.resuming

    def next_epoch(self) -> int:
        if self._chosen_epoch is not None:
            return self._chosen_epoch
        with self.core() as core:
            return core.epoch + (self._loaded is None and core.epoch == self.pass_epoch)

    def begin_pass(self, alone: bool = True) -> int:
        """Moves the cursor to where a new pass starts, and returns the pass's number.

        Unless it is `alone`, the epochs of the other passes stay open.
        """
        with self.core() as core:
            epoch = self.next_epoch()
            if alone or self._loaded is not None or not isinstance(core, _native.Ledger):
                core.seek(epoch, self._loaded is None)
            else:
                core.visit(epoch)
            self.pass_epoch, self._chosen_epoch, self._loaded = epoch, None, None
            self._origin = Origin()
            self.passes += 1
            return self.passes

    def require_pass(self, number: int) -> None:
        if number != self.passes:
            raise RuntimeError(
                "this iterator has ended, as its loader was closed, given a state or iterated anew"
            )

    def save(self, settings: OrderSettings | None = None) -> dict[str, Any]:
        with self.core() as core:
            state: dict[str, Any] = json.loads(core.save())
        if self._chosen_epoch not in (None, state["epoch"], self.pass_epoch):
            state.update(epoch=self._chosen_epoch, position=0)
            del state["checksum"]
        return state | {"settings": dict(settings)} if settings and state["position"] else state

    def load(self, state: Mapping[str, Any], settings: OrderSettings | None = None) -> None:
        require_settings(state, settings or {})
        text = json.dumps(state)
        with self.core() as core:
            core.restore(text)
            self._loaded, self._chosen_epoch = text, None
            self._ended_epoch = None if core.position else core.epoch - 1
            self._nothing_left = False
            self._interrupt()

    def _interrupt(self) -> None:
        self.passes += self.passes > 0
        self.interruptions += 1

    def find_step(
        self, loader: str, epoch: int, step: int, run: str | None
    ) -> _native.PastStep | None:
        """The step in the log: of `run`, else of this loader's run, else of the last such run."""
        epoch, step = whole("the epoch", epoch, 0, 2**61), whole("the step", step, 0, 2**40)
        log = self._settings.log
        with self.core() as core:
            state = core.save()
        own = self.passes > 0 or self._loaded is not None or bool(self._settings.run)
        name = run or (json.loads(state)["run"] if own else "")
        settings = dataclasses.replace(self._settings, rank=self.place[0], world_size=self.place[1])
        logged = bool(log) and os.path.exists(log)
        past = (
            _native.find_step(log, name, loader, state, settings, epoch, step) if logged else None
        )
        where = f"epoch {epoch}, step {step}"
        if past is None and run:
            raise SpecError(f"{log}: no run {run} with this loader's settings took {where}")
        if past is None:
            logger.warning("no log holds %s, so its samples are judged as they are now", where)
        elif past.stopped:
            raise PolicyError(f"the policy stopped {past.run} at {where}, so it had no batch")
        elif not past.reached:
            logger.warning("the log of %s does not show that it reached %s", past.run, where)
        return past

    def remember_at_least(self, batches: int) -> None:
        if batches > (self.history.maxlen or 0):
            self.history = collections.deque(self.history, batches)

    def stats(self) -> Stats:
        with self.core() as core:
            return Stats(**core.stats())

    def stop(self) -> None:
        """Ends the pass and completes the log."""
        with self._lock:
            if self._core is not None and self._origin.is_here:
                self.before_stop()
                self._interrupt()
                self._core.stop()
                self._log_messages(self._core)

    def snapshot(self) -> tuple[dict[str, Any], int | None]:
        """What a pickled copy needs, to go on from here."""
        started = self.passes > 0 or self._loaded is not None
        return self.save() if started else {}, self._chosen_epoch

    def adopt(self, snapshot: tuple[dict[str, Any], int | None]) -> None:
        if snapshot[0]:
            self.load(snapshot[0])
        self._chosen_epoch = snapshot[1]


class SamplerEpochs:
    """Tells a sampler each pass's epoch, unless its user does."""

    def __init__(self, sampler: object) -> None:
        self._sampler = sampler
        self._last = 0

    def tell(self, epoch: int, chosen: bool) -> None:
        set_epoch = getattr(self._sampler, "set_epoch", None)
        if set_epoch and (chosen or getattr(self._sampler, "epoch", None) == self._last):
            set_epoch(epoch)
        self._last = getattr(self._sampler, "epoch", 0)


_live: "weakref.WeakSet[Session[Any]]" = weakref.WeakSet()
_dropped_totals: collections.Counter[str] = collections.Counter()
logs_with_faults: set[str] = set()
"""Of the loaders that `process_totals` has counted."""


def process_totals() -> collections.Counter[str]:
    """The stats of all loaders that this process has had."""
    totals = _dropped_totals.copy()
    for session in list(_live):
        with session._lock:
            session._count_in(totals)
    return totals


@atexit.register
def _stop_all() -> None:
    for session in list(_live):
        # The lock stays taken, so that daemon threads rest instead of starting the loader again.
        session._lock.acquire()
        session.stop()
