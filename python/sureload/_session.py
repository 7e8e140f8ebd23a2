"""What both loaders share: their place among the ranks, their cursor, state and history."""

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
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from sureload import _native, _ranks
from sureload._cursor import Cursor, P, Place
from sureload._errors import Error, PolicyError, SpecError
from sureload._explaining import crash
from sureload._explaining.history import History
from sureload._findings import logger
from sureload._fork import Origin, lock_for
from sureload._reports import Stats
from sureload._saved_state import OrderSettings, require_settings
from sureload._spec import Path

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


class Session(Generic[Core, P]):
    """Owns a loader's native core, which it makes late, as frameworks set up ranks late."""

    def __init__(self, settings: Settings, make: Callable[[Settings], Core]) -> None:
        self._settings = settings
        self._make: Callable[[Settings], Core] = make
        self._core: Core | None = None
        self._lock: threading.RLock = lock_for(self)
        self._origin = Origin()
        self.place = (0, 1)
        self.history = History()
        self.cursor: Cursor[P] = Cursor()
        self._loaded: str | None = None
        """The last state, for a core that is made anew."""
        self.own_stats: dict[str, Any] = collections.Counter()
        """Those that the core does not count."""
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

    def __enter__(self) -> Core:
        """The core, for one thread at a time. Its messages go to logging afterwards."""
        self._lock.acquire()
        try:
            if self._core is None or not self.cursor.has_begun:
                self._find_place()
        except BaseException:
            self._lock.release()
            raise
        assert self._core is not None
        return self._core

    def __exit__(self, *exception: object) -> None:
        try:
            self._log_messages()
        finally:
            self._lock.release()

    def _log_messages(self) -> None:
        for warning, message in self._core.messages() if self._core else ():
            logger.log(logging.WARNING if warning else logging.INFO, "%s", message)

    def note_stop(self, error: Exception, start: Callable[[Core], None] = lambda _: None) -> None:
        """Logs that the run stops. `start` writes the log's first record, unless that is done."""
        crash.note_logged(error)
        # The error itself may be why there is no core, or no log.
        with contextlib.suppress(Error), self as core:
            start(core)
            core.note_stop(
                type(error).__name__, "\n".join([str(error), *getattr(error, "__notes__", ())])
            )

    def reseed(self, seed: int) -> None:
        """Does nothing once a pass has begun, or a state has brought its own seed."""
        with self._lock:
            if seed != self._settings.seed and not self.has_started:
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
        self.cursor.set_epoch(whole("the epoch", epoch, 0, 2**61))

    @property
    def has_started(self) -> bool:
        return self.cursor.has_begun or self.cursor.loaded is not None

    def begin(self, own: P) -> bool:
        """As the cursor's, and it takes the core there. Other passes' epochs stay open."""
        with self as core:
            label = self.history.label
            core.set_label(label.role, label.made_at, label.field_names)
            crash.follow(self.history)
            resumes, alone = self.cursor.loaded is not None, not self.cursor.is_under_way
            if not self.cursor.begin(own):
                return False
            if alone or resumes or not isinstance(core, _native.Ledger):
                core.seek(own.epoch, not resumes)
            else:
                core.visit(own.epoch)
            self._origin = Origin()
            return True

    def save(self, settings: OrderSettings | None = None) -> dict[str, Any]:
        place = self.cursor.place()
        with self as core:
            state: dict[str, Any] = json.loads(core.save(place.epoch, place.position))
        return state | {"settings": dict(settings)} if settings and place.position else state

    def load(
        self, state: Mapping[str, Any], settings: OrderSettings, sampler_epoch: int | None = None
    ) -> None:
        require_settings(state, settings)
        with self as core:
            core.restore(text := json.dumps(state))
            self._loaded = text
            self.cursor.load(Place(core.epoch, core.position, sampler_epoch))

    def find_step(
        self, loader: str, epoch: int, step: int, run: str | None
    ) -> _native.PastStep | None:
        """The step in the log: of `run`, else of this loader's run, else of the last such run."""
        epoch, step = whole("the epoch", epoch, 0, 2**61), whole("the step", step, 0, 2**40)
        log = self._settings.log
        with self as core:
            state = core.save(0, 0)
        own = self.has_started or bool(self._settings.run)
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

    def stats(self) -> Stats:
        with self as core:
            return Stats(**core.stats() | self.own_stats)

    def stop(self) -> None:
        """Ends the pass and completes the log."""
        with self._lock:
            if self._core is not None and self._origin.is_here:
                self.before_stop()
                self.cursor.interrupt()
                self._core.stop()
                self._log_messages()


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


_live: "weakref.WeakSet[Session[Any, Any]]" = weakref.WeakSet()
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
