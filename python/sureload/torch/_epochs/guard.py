"""What a guarded DataLoader keeps from pass to pass: its session, checkpoints and workers."""

import dataclasses
import functools
import itertools
import os
import weakref
from collections.abc import Mapping, Sized
from typing import Any

from sureload import _native
from sureload._cursor import Pass, Stage, Start
from sureload._errors import SpecError
from sureload._findings import logger
from sureload._log import read_log
from sureload._manifest import as_manifest
from sureload._saved_state import DAMAGED, START_AFRESH, plain_state
from sureload._session import Session, Settings, log_folder
from sureload._stock_torch import generators
from sureload.torch._epochs.common_nan import NonFiniteCount
from sureload.torch._epochs.loader_seeds import SeedClaim
from sureload.torch._epochs.options import GuardOptions
from sureload.torch._epochs.step_log import StepLog
from sureload.torch._fetching.messages import PassInfo, StepReport
from sureload.torch._judging.usual_forms import UsualForms
from sureload.torch._sampling import order_plan
from sureload.torch._sampling.loader_parts import LoaderParts
from sureload.torch._sampling.order import Order
from sureload.torch._sampling.saved_order import SavedOrder
from sureload.torch._workers.pool import WorkerPool


@dataclasses.dataclass(eq=False)
class Progress(Pass):
    """What is kept of a pass for checkpoints and the log. It outlives the pass's iterator."""

    order: Order | None = None
    non_finite: NonFiniteCount = dataclasses.field(default_factory=NonFiniteCount)


class Guard:
    def __init__(self, parts: LoaderParts, options: GuardOptions) -> None:
        if options.sample_timeout is not None and not parts.workers:
            raise SpecError("sample_timeout needs num_workers of 1 or more")
        self.parts = parts
        self.options = options.for_fetchers(parts.dataset)
        manifest = as_manifest(options.manifest)
        self.log = StepLog(parts, self.options, manifest._path if manifest else "")
        seed, folder = int(options.seed or 0), log_folder(options.log)
        settings = Settings(parts.batch_size, seed, folder, drop_last=parts.collation.drop_last)
        self.session = Session[_native.Ledger, Progress](settings, self.log.make_ledger)
        self.cursor = self.session.cursor
        guard = weakref.ref(self)
        self.session.before_stop = lambda: alive.settle() if (alive := guard()) else None
        self.follows_sampler = False
        """Whether an epoch that only the sampler is told counts as ours."""
        self.seed_claim: SeedClaim | None = None
        self.resumes_roughly = False
        """Whether a state that does not fit is only warned of. Lightning loads one of its own
        accord, and with no guard it would also go on in a new order."""
        self.usual_forms: UsualForms | None = None
        self.loaded_order = SavedOrder()
        """Of the place that the cursor has loaded."""
        self._sample_timeout = options.sample_timeout
        self._pools: weakref.WeakSet[WorkerPool] = weakref.WeakSet()
        self._persistent: WorkerPool | None = None
        self._numbers = itertools.count()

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
        with self.session as ledger:
            return PassInfo(next(self._numbers), epoch, *self.session.place, ledger.seed)

    @property
    def stride(self) -> int:
        """The positions that one step takes on all ranks."""
        return self.parts.batch_size * self.session.place[1]

    def finish(self, progress: Progress) -> None:
        """Completes the pass's epoch in the log, unless that is done."""
        with self.session as ledger:
            if not progress.complete and progress.order is not None:
                self.cursor.complete(progress)
                self.log.finish_epoch(ledger, progress.epoch, progress.order)

    def settle(self) -> None:
        """Brings the cursor up to date. A loop that counts its steps never asks for the end."""
        progress, indices = self.cursor.latest, self.parts.indices
        if progress is None or progress.order is None or progress.complete or self.parts.streams:
            return
        with self.session as ledger:
            ledger.visit(progress.epoch)
            ledger.note_order(progress.order.digest())
        if isinstance(getattr(indices, "sampler", indices), Sized) and isinstance(indices, Sized):
            with generators.untouched(*self.parts.own_generators().values()):
                complete = progress.position == len(indices) * self.stride
            if complete:
                self.finish(progress)

    def remember(self, epoch: int, step: int, keys: list[Any], report: StepReport) -> None:
        self.session.remember(functools.partial(report.describe, epoch, step, keys))

    def save(self) -> dict[str, Any]:
        self.settle()
        self.seed()
        place, latest = self.cursor.place(), self.cursor.latest
        order = latest.order if latest else None
        stay = bool(self._persistent and self._persistent.waiting)
        if self.cursor.loaded is not None:
            saved = self.saved_order_at(place.position)
        elif place.position and order is not None and not self.parts.streams:
            saved = order_plan.save_order(self.parts, order, self.session.place[1], stay)
        else:
            in_loop = latest and latest.complete and latest.stage is not Stage.ENDED
            if in_loop and order is not None and self.parts.own_generators():
                order.find_end()
            saved = order_plan.save_generators(self.parts, stay)
        saved = dataclasses.replace(saved, sampler_epoch=place.sampler_epoch)
        return self.session.save(self.parts.order_settings()) | saved.sealed_as("order")

    def saved_order_at(self, position: int) -> SavedOrder:
        """What holds of the loaded order for a pass that starts there."""
        saved = self.loaded_order
        return saved if position or not saved.mid_epoch else saved.left_off or SavedOrder()

    def load(self, state: Mapping[str, Any]) -> None:
        if not (state := plain_state(state)):
            return
        # A state that was edited on purpose has no checksum, and may have no order either.
        mid_epoch = bool(state.get("position")) and "checksum" in state and not self.parts.streams
        order, length = SavedOrder.unseal(state.get("order", {}), mid_epoch), self.log.identity[1]
        self.settle()
        if self.parts.streams and type(state.get("position")) is int and state["position"] > 0:
            self.cannot_resume(f"a stream cannot resume mid-epoch; {START_AFRESH}")
            state = {k: v for k, v in state.items() if k != "checksum"} | {"position": 0}
        # That the state is of another dataset says more than that a setting differs.
        settings = self.parts.order_settings() if state.get("samples") == length else {}
        try:
            self.session.load(state, settings, order.sampler_epoch)
        except SpecError as error:
            if str(error).startswith(DAMAGED):
                raise
            self.cannot_resume(str(error))
            return
        self.loaded_order = order
        if (claim := self.seed_claim) is not None:
            claim.has_a_state = True
            claim.seeds.note_use(claim, self.parts, state["seed"], state["epoch"])
        if state["samples"] != length:
            message = "the state was saved with %d samples; epoch %d starts with %d"
            logger.warning(message, state["samples"], state["epoch"], length)

    def cannot_resume(self, reason: str) -> None:
        if not self.resumes_roughly:
            raise SpecError(reason) from None
        logger.warning("the epoch starts afresh, as it would with no guard: %s", reason)

    def set_epoch(self, epoch: int) -> None:
        self.session.set_epoch(epoch)
        self.parts.set_sampler_epoch(epoch)

    def seed(self) -> int:
        """Under `install`, the seed may change until the first pass."""
        if (claim := self.seed_claim) is not None:
            told = self.cursor.start is not Start.FOLLOWING or claim.follows_a_trainer
            epoch = self.cursor.next_epoch if told else None
            self.session.reseed(claim.seeds.seed_for(claim, self.parts, epoch))
        with self.session as ledger:
            return ledger.seed

    def take_seed(self) -> None:
        """For a pass that is about to begin."""
        if (claim := self.seed_claim) is not None:
            claim.seeds.note_use(claim, self.parts, self.seed(), self.cursor.next_epoch)

    def take_logged_seed(self, run: str | None) -> None:
        """For a replay, whose script need not build the loaders that the run had."""
        own, claim, log = self.seed(), self.seed_claim, self.session.log
        if claim is None or claim.seed is not None or not os.path.exists(log):
            return
        possible = claim.seeds.possible()
        logged = [
            record["seed"]
            for record in read_log(log)
            if record["event"] == "start"
            and (record["dataset"], record["samples"]) == self.log.identity
            and run in (None, record["run"])
            and record["seed"] in possible
        ]
        if logged and own not in logged:
            self.session.reseed(logged[-1])

    def close(self) -> None:
        self.session.stop()
        for pool in list(self._pools):
            pool.close()
        if self.options.files is not None:
            self.options.files.close()
