"""What a guarded DataLoader keeps from pass to pass: its session, checkpoints and workers."""

import dataclasses
import functools
import itertools
import os
import weakref
from collections.abc import Sized
from typing import Any

from sureload import _native
from sureload._cursor import Pass, Start
from sureload._errors import SpecError
from sureload._findings import logger
from sureload._log import read_log
from sureload._manifest import as_manifest
from sureload._session import Session, Settings, log_folder
from sureload._stock_torch import generators
from sureload.torch._epochs.bookmarks import Bookmarks
from sureload.torch._epochs.checkpoint import Checkpoint
from sureload.torch._epochs.common_nan import NonFiniteCount
from sureload.torch._epochs.loader_seeds import SeedClaim
from sureload.torch._epochs.options import GuardOptions
from sureload.torch._epochs.step_log import StepLog
from sureload.torch._fetching.messages import PassInfo, StepReport
from sureload.torch._judging.usual_forms import UsualForms
from sureload.torch._sampling.loader_parts import LoaderParts
from sureload.torch._sampling.order import Order
from sureload.torch._workers.pool import WorkerPool


@dataclasses.dataclass(eq=False)
class Progress(Pass):
    """What is kept of a pass for checkpoints and the log. It outlives the pass's iterator."""

    order: Order | None = None
    bookmarks: Bookmarks | None = None
    lost_shards: int = 0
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
        self.loaded = Checkpoint()
        """Of the place that the cursor has loaded."""
        self._sample_timeout = options.sample_timeout
        self._pools: weakref.WeakSet[WorkerPool] = weakref.WeakSet()
        self._persistent: WorkerPool | None = None
        self._numbers = itertools.count()

    def new_pool(self, parts: LoaderParts) -> WorkerPool:
        pool = WorkerPool(parts, self.options, self._sample_timeout)
        self._pools.add(pool)
        return pool

    def pool_for_pass(self) -> WorkerPool:
        if not (self.parts.workers and self.parts.settings["persistent_workers"]):
            return self.new_pool(self.parts)
        if self._persistent is None or not self._persistent.waiting:
            self._persistent = self.new_pool(self.parts)
        return self._persistent

    @property
    def workers_stay(self) -> bool:
        return self._persistent is not None and self._persistent.waiting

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
        self.session.history.remember(
            functools.partial(report.describe, epoch, step, keys), report.measures, keys
        )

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
