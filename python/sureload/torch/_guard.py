"""The state behind a guarded DataLoader: its ledger, its checkpoints and its passes."""

import dataclasses
import functools
import itertools
import json
import os
import weakref
from collections.abc import Mapping, Sized
from typing import Any

from sureload import _native
from sureload._errors import SpecError
from sureload._findings import logger
from sureload._fixed_order import has_fixed_order, rises
from sureload._log import read_log
from sureload._reports import BatchInfo, Stats
from sureload._saved_state import DAMAGED, START_AFRESH, plain_state
from sureload._session import Session, Settings
from sureload.torch import _generators, _order_plan
from sureload.torch._census import Census
from sureload.torch._classes import ClassLookup
from sureload.torch._common_nan import NonFiniteCount
from sureload.torch._loader_seeds import SeedClaim
from sureload.torch._messages import PassInfo, Report, name_of
from sureload.torch._options import Options, parse_policy
from sureload.torch._order import Order
from sureload.torch._parts import Parts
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
    non_finite: NonFiniteCount = dataclasses.field(default_factory=NonFiniteCount)


def _make_ledger(
    label: str, length: int, policy: str, manifest: str, classes: ClassLookup, settings: Settings
) -> Any:
    ledger = _native.Ledger(settings, parse_policy(policy), label, length, manifest)
    ledger.use_sampler()
    ledger.set_classes(classes)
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
        make = functools.partial(
            _make_ledger, *self._identity, options.policy_json, manifest, ClassLookup(parts.dataset)
        )
        self.session: Session[_native.Ledger] = Session(settings, make)
        guard = weakref.ref(self)
        self.session.before_stop = lambda: alive.settle() if (alive := guard()) else None
        self.follows_sampler = False
        """Whether an epoch that only the sampler is told counts as ours."""
        self.how_to_go_on = 'pass policy="skip", or policy="replace" if it trains'
        """For the message with which a loader of a fixed order stops at a bad sample."""
        self.seed_claim: SeedClaim | None = None
        self.resumes_roughly = False
        """Whether a state that does not fit is only warned of. Lightning loads one of its own
        accord, and with no guard it would also go on in a new order."""
        self._has_fixed_order: bool | None = None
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
        policy = json.loads(self.options.policy.to_json())
        if not self.options.chooses_action and not self.parts.streams:
            del policy["on_bad"]  # The first rejection decides it.
        settings = {"loader": "torch", "policy": policy}
        settings |= {"seeded": self.options.seeded, "manifest": self._manifest}
        ledger.start(json.dumps(settings))

    def fail_if_order_is_fixed(self, ledger: _native.Ledger, report: Report, order: Order) -> None:
        """Where the user chose no action, the fetchers replace. Whether that may stand is found out
        only now, so that on clean data the sampler runs just as under stock torch."""
        rejected = [t for tries in report.eventful.values() for t in tries if t.rejections]
        if not rejected or self.parts.streams or self.options.chooses_action:
            return
        if self._has_fixed_order is None:
            fixed = has_fixed_order(self.parts.indices, self.parts.dataset)
            self._has_fixed_order = rises(order.pool()) if fixed is None else fixed
        for tried in rejected if self._has_fixed_order else ():
            if unruled := [r for r in tried.rejections if not self.options.has_rule_for(r)]:
                unruled[0].action = "fail"
                tried.rejections.sort(key=lambda rejection: rejection.action != "fail")
                ledger.offer_at_fail(
                    "This loader goes in order, or through a fixed list, so a substitute or a gap "
                    "would give its outputs the wrong rows. To go on past bad samples, "
                    f"{self.how_to_go_on}."
                )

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
        self.census = self.census or report.census

    def note_outsider(self, report: Report) -> None:
        if report.outsider and self.options.files and (manifest := self.options.files.manifest):
            stats = self.session.stats()
            in_use = report.reads[0] + report.reads[3] + stats.verified + stats.verified_once > 0
            manifest._note_outsider(report.outsider, in_use)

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
        self.seed()
        state, progress = self.session.save(self.parts.order_settings()), self.latest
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
        return state | {"order": _order_plan.seal(order)} if order else state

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
        if not (state := plain_state(state)):
            return
        order = _order_plan.unseal(state, self.parts.streams)
        self.settle()
        if self.parts.streams and type(state.get("position")) is int and state["position"] > 0:
            self.cannot_resume(f"a stream cannot resume mid-epoch; {START_AFRESH}")
            state = {k: v for k, v in state.items() if k != "checksum"} | {"position": 0}
        # That the state is of another dataset says more than that a setting differs.
        settings = self.parts.order_settings() if state.get("samples") == self._identity[1] else {}
        try:
            self.session.load(state, settings)
        except SpecError as error:
            if str(error).startswith(DAMAGED):
                raise
            self.cannot_resume(str(error))
            return
        self.loaded_order, self.latest = order, None
        if self.seed_claim is not None:
            self.seed_claim.has_a_state = True
            self.seed_claim.seeds.note_use(
                self.seed_claim, self.parts, state["seed"], state["epoch"]
            )
        if state["samples"] != self._identity[1]:
            logger.warning(
                "the state was saved with %d samples; epoch %d starts with %d",
                *(state["samples"], state["epoch"], self._identity[1]),
            )

    def cannot_resume(self, reason: str) -> None:
        if not self.resumes_roughly:
            raise SpecError(reason) from None
        logger.warning("the epoch starts afresh, as it would with no guard: %s", reason)

    def set_epoch(self, epoch: int) -> None:
        self.session.set_epoch(epoch)
        self.parts.set_sampler_epoch(epoch)
        self.epochs_told += 1

    def catch_up(self, epoch: int) -> None:
        """Moves on to a framework's epoch. Never back, as it may take several passes in one."""
        self.settle()
        if epoch > self.session.next_epoch():
            self.session.set_epoch(epoch)

    def seed(self) -> int:
        """Under `install`, the seed may change until the first pass."""
        session, claim = self.session, self.seed_claim
        if claim is not None:
            epoch = session.next_epoch() if session.chosen or claim.follows_a_trainer else None
            session.reseed(claim.seeds.seed_for(claim, self.parts, epoch))
        with session.core() as ledger:
            return ledger.seed

    def take_seed(self) -> None:
        """For a pass that is about to begin."""
        if (claim := self.seed_claim) is not None:
            claim.seeds.note_use(claim, self.parts, self.seed(), self.session.next_epoch())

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
            and (record["dataset"], record["samples"]) == self._identity
            and run in (None, record["run"])
            and record["seed"] in possible
        ]
        if logged and own not in logged:
            self.session.reseed(logged[-1])

    def stats(self) -> Stats:
        return dataclasses.replace(self.session.stats(), **self.waits)  # type: ignore[arg-type]

    def close(self) -> None:
        self.session.stop()
        for pool in list(self._pools):
            pool.close()
        if self.options.files is not None:
            self.options.files.close()
