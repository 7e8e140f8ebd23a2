"""The state behind a guarded DataLoader: its ledger, its checkpoints and its passes."""

import dataclasses
import functools
import itertools
import json
import weakref
from collections.abc import Mapping, Sized
from typing import Any

from sureload import _native
from sureload._errors import SpecError
from sureload._findings import Finding, Try, logger
from sureload._reports import BatchInfo, Stats
from sureload._session import Session, Settings
from sureload.torch import _generators, _order_plan
from sureload.torch._census import Census
from sureload.torch._messages import PassInfo, Report, name_of
from sureload.torch._options import Options, parse_policy
from sureload.torch._order import Order
from sureload.torch._parts import Parts
from sureload.torch._shared_seed import SharedSeed
from sureload.torch._worker_pool import WorkerPool

_MOST_KINDS_NAMED = 20


@dataclasses.dataclass
class Progress:
    """How far one pass has come. It outlives the pass's iterator."""

    epoch: int
    order: Order
    sampler_epoch: int | None
    steps: int
    finished: bool = False
    loop_ended: bool = False
    """The caller has seen StopIteration."""


def _make_ledger(label: str, length: int, policy: str, manifest: str, settings: Settings) -> Any:
    ledger = _native.Ledger(settings, parse_policy(policy), label, length, manifest)
    ledger.use_sampler()
    return ledger


class Guard:
    def __init__(
        self,
        parts: Parts,
        options: Options,
        settings: Settings,
        manifest: str,
        sample_timeout: float | None,
    ) -> None:
        self.parts = parts
        self.options = options
        self._manifest = manifest
        self._sample_timeout = sample_timeout
        self._identity = type(parts.dataset).__name__, parts.length
        make = functools.partial(_make_ledger, *self._identity, options.policy_json, manifest)
        self.session: Session[_native.Ledger] = Session(settings, make)
        guard = weakref.ref(self)
        self.session.before_stop = lambda: alive.settle() if (alive := guard()) else None
        self.session.goes_in_order = lambda: bool((alive := guard()) and alive._goes_in_order())
        self.follows_sampler = False
        """Whether an epoch that only the sampler is told counts as ours."""
        self.advice = ""
        """For the message with which the policy stops the run."""
        self.shared_seed: SharedSeed | None = None
        self.resumes_roughly = False
        """Whether a state that does not fit is only warned of, since nobody asked for one."""
        self.in_the_loop: BatchInfo | None = None
        """The caller's batch, while a framework reads ahead of it."""
        self.census: Census | None = None
        self.waits = {"decode_wait": 0.0, "consumer_wait": 0.0}
        self.latest: Progress | None = None
        """Of the pass that delivered last."""
        self.epochs_told = 0
        """How often `set_epoch` was called."""
        self.loaded_order: dict[str, Any] = {}
        self.under_way: weakref.WeakSet[Any] = weakref.WeakSet()
        self._pools: weakref.WeakSet[WorkerPool] = weakref.WeakSet()
        self._persistent: WorkerPool | None = None
        self._numbers = itertools.count()
        self._said: set[str] = set()
        self._unopened: list[str] | None = None

    def new_pool(self, **changes: Any) -> WorkerPool:
        parts = dataclasses.replace(self.parts, settings=self.parts.settings | changes)
        pool = WorkerPool(parts, self.options, self._sample_timeout)
        self._pools.add(pool)
        return pool

    def pool_for_pass(self) -> WorkerPool:
        if not (self.parts.workers and self.parts.settings["persistent_workers"]):
            return self.new_pool()
        if self._persistent is None or not self._persistent.waiting:
            self._persistent = self.new_pool()
        return self._persistent

    def pass_info(self, epoch: int) -> PassInfo:
        with self.session.core() as ledger:
            return PassInfo(next(self._numbers), epoch, *self.session.place, ledger.seed)

    @property
    def stride(self) -> int:
        """The positions that one step takes on all ranks."""
        return self.parts.batch_size * self.session.place[1]

    def start_log(self, ledger: _native.Ledger) -> None:
        settings = {"loader": "torch", "policy": json.loads(self.options.policy.to_json())}
        settings |= {"seeded": self.options.seeded, "manifest": self._manifest}
        ledger.start(json.dumps(settings))

    def finish(self, progress: Progress) -> None:
        """Completes the pass's epoch in the log, unless that is done."""
        with self.session.core() as ledger:
            if not progress.finished:
                progress.finished, self.latest = True, progress
                ledger.visit(progress.epoch)
                ledger.note_order("" if self.parts.streams else progress.order.digest())
                ledger.note_unopened(self._unopened_kinds(ledger))
                ledger.finish_epoch()
                self.session.pass_epoch = progress.epoch

    def _unopened_kinds(self, ledger: _native.Ledger) -> list[str]:
        """The manifest's files of kinds that the first epoch has not met. The Dataset may well have
        read them as it was built. A manifest that verified nothing has a warning of its own."""
        files, stats = self.options.files, ledger.stats()
        if self._unopened is None and files and stats["verified"] + stats["verified_once"]:
            self._unopened = _native.unchecked_kinds(files.watcher())
            if self._unopened:
                logger.warning(
                    "never verified, as no sample opened such a file: %s. If the Dataset reads "
                    "them as it is built, call install(manifest=...) before that, or use "
                    "`sureload run --manifest`",
                    ", ".join(self._unopened[:5]) + ", and more" * (len(self._unopened) > 5),
                )
        return (self._unopened or [])[:_MOST_KINDS_NAMED]

    def end_loop(self, progress: Progress) -> None:
        """The next pass follows the last epoch that was finished, whatever was peeked at since."""
        self.settle()
        other = self.latest
        self.finish(progress)
        progress.loop_ended = True
        if other is None or other is progress:
            return
        self.latest = other if other.finished and other.epoch > progress.epoch else progress
        self.session.pass_epoch = self.latest.epoch
        with self.session.core() as ledger:
            ledger.seek(self.latest.epoch + 1, ledger.position > 0)

    def settle(self) -> None:
        """Brings the ledger up to date. A loop that counts its steps never asks for the end."""
        progress, indices = self.latest, self.parts.indices
        if progress is None or progress.finished or self.parts.streams:
            return
        with self.session.core() as ledger:
            ledger.note_order(progress.order.digest())
        if isinstance(getattr(indices, "sampler", indices), Sized) and isinstance(indices, Sized):
            with _generators.untouched(*self.parts.own_generators().values()):
                complete = progress.steps == len(indices)
            if complete:
                self.finish(progress)

    def take_note(self, ledger: _native.Ledger, report: Report) -> None:
        """Logs what a step found out about the dataset as a whole."""
        for note in report.notes:
            ledger.note(note)
        if report.warning and report.warning not in self._said:
            self._said.add(report.warning)
            logger.warning("%s", report.warning)
        if report.uninspected:
            ledger.note_uninspected(report.uninspected)
            if fresh := [name for name in report.uninspected if name not in self._said]:
                self._said.update(fresh)
                logger.warning(
                    "%s cannot be inspected, and is passed on unchecked", ", ".join(fresh)
                )
        if report.census is None:
            return
        self.census = self.census or report.census
        for field, count in report.census.by_design.items():
            if f"finite {field}" not in self._said:
                self._said.add(f"finite {field}")
                message = f"may hold NaN or Inf, as {count} samples in a vote did"
                kept = Finding("non_finite", message, field, event="kept", action="keep")
                ledger.note(Try(name="every sample", findings=[kept]))

    def remember(self, epoch: int, step: int, keys: list[Any], report: Report) -> None:
        names, files = report.names, report.files
        replaced = [False] * len(keys)
        for place in report.replaced:
            replaced[place] = True
        self.session.history.append(
            BatchInfo(
                epoch,
                step,
                keys,
                replaced,
                [report.padding] * len(keys),
                report.extents,
                lambda place: names.get(place) or name_of(keys[place]),
                lambda place: files.get(place, []),
                report.uninspected,
            )
        )

    def save(self) -> dict[str, Any]:
        self.settle()
        state, progress = self.session.save(), self.latest
        if self.session.resuming:
            order = (
                self.loaded_order
                if state["position"] or "sampler_epoch" not in self.loaded_order
                else {}
            )
        elif state["position"] and progress is not None and not self.parts.streams:
            size = self.session.place[1]
            order = _order_plan.save_order(
                self.parts, progress.order, size, progress.sampler_epoch, self._workers_stay
            )
        else:
            order = self._between_epochs(progress)
        return state | {"order": order} if order else state

    def _between_epochs(self, progress: Progress | None) -> dict[str, Any]:
        order: dict[str, Any] = {}
        if progress is not None and progress.finished and not progress.loop_ended:
            if self.parts.own_generators():
                progress.order.find_end()
            # A loop that saves within an epoch comes back to it, and may tell only the sampler.
            if progress.sampler_epoch == progress.epoch:
                order["ended_sampler_epoch"] = progress.epoch
        return order | _order_plan.save_generators(self.parts, self._workers_stay)

    @property
    def _workers_stay(self) -> bool:
        return self._persistent is not None and self._persistent.waiting

    def load(self, state: Mapping[str, Any]) -> None:
        if not state:
            return
        if self.parts.streams and state.get("position"):
            logger.warning("a stream cannot resume mid-epoch, so its epoch starts again")
            state = {k: v for k, v in state.items() if k != "checksum"} | {"position": 0}
        self.settle()
        try:
            self.session.load({k: v for k, v in state.items() if k != "order"})
        except SpecError as error:
            self.cannot_resume(str(error))
            return
        self.loaded_order, self.latest = dict(state.get("order", {})), None
        if state["samples"] != self._identity[1]:
            logger.warning(
                "the state was saved with %d samples; epoch %d starts with %d",
                *(state["samples"], state["epoch"], self._identity[1]),
            )

    def cannot_resume(self, reason: str) -> None:
        if not self.resumes_roughly:
            raise SpecError(reason) from None
        logger.warning("the epoch goes on in a new order, as it would with no guard: %s", reason)

    def set_epoch(self, epoch: int) -> None:
        self.session.set_epoch(epoch)
        self.parts.set_sampler_epoch(epoch)
        self.epochs_told += 1

    def catch_up(self, epoch: int) -> None:
        """Moves on to a framework's epoch. Never back, as it may take several passes in one."""
        self.settle()
        if epoch > self.session.next_epoch():
            self.session.set_epoch(epoch)

    def note_epoch_served(self) -> None:
        session = self.session
        if self.shared_seed is not None and self.options.seeded and not self.parts.goes_in_order:
            self.shared_seed.note_pass(
                self, *self._identity, session.next_epoch(), not (session.passes or session.chosen)
            )

    def _goes_in_order(self) -> bool:
        return self.parts.goes_in_order or (self.latest is not None and self.latest.order.ascends())

    def stats(self) -> Stats:
        return dataclasses.replace(self.session.stats(), **self.waits)  # type: ignore[arg-type]

    def close(self) -> None:
        self.session.stop()
        for pool in list(self._pools):
            pool.close()
        if self.options.files is not None:
            self.options.files.close()
