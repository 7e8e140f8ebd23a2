"""One pass of a guarded DataLoader, as the main process sees it."""

import threading
import time
from typing import Any

from sureload._errors import Error
from sureload._findings import add_reads, logger
from sureload._saved_state import START_AFRESH
from sureload.torch import _order_plan
from sureload.torch._feed import Feed
from sureload.torch._guard import Guard, Progress
from sureload.torch._messages import Report
from sureload.torch._order import Order
from sureload.torch._worker_pool import WorkerPool


class Pass:
    """It starts the sampler and the workers at once, as stock torch does, unless a seed or a state
    decides its order. It takes an epoch only when its first batch is asked for, since Lightning
    makes iterators that it never uses, and sets the epoch after making one."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._pool: WorkerPool | None = None
        self._feed: Feed | None = None
        self._progress: Progress | None = None
        self._over = False
        self._skipped = guard.parts.skipped
        self._streamed = 0
        self._since = 0.0
        self._interruptions = guard.session.interruptions
        self._epoch_told = guard.epochs_told
        if not guard.options.seeded and not guard.session.resuming:
            try:
                self._start_as_stock()
            except Exception as error:
                guard.session.note_stop(error, guard.start_log)
                raise

    def _start_as_stock(self) -> None:
        guard, parts = self._guard, self._guard.parts
        order = Order(parts)
        feed = Feed(parts, order, guard.pass_info(0), started=False, skip=self._skipped)
        self._start(feed, parts.generator)
        order.seed_drawn_between = order.drew_at_once and not parts.workers

    def _start(self, feed: Feed, generator: Any, pool: WorkerPool | None = None) -> None:
        feed.census = self._guard.census
        self._feed, self._pool = feed, pool or self._guard.pool_for_pass()
        self._pool.start(feed, generator)

    def _has_nothing_left(self) -> bool:
        """Whether it is of an epoch that the loaded state has finished."""
        guard = self._guard
        ended = guard.loaded_order.pop("ended_sampler_epoch", None)
        sampler_is_there = ended is not None and ended == guard.parts.sampler_epoch()
        return guard.session.skips_pass() or (sampler_is_there and not guard.session.epoch_chosen)

    def _begin(self) -> Progress:
        guard, session, parts = self._guard, self._guard.session, self._guard.parts
        saved, resuming = guard.loaded_order, session.resuming
        if (
            saved.get("sampler_epoch") is not None
            and (parts.sampler_epoch() or 0) > saved["sampler_epoch"]
        ):
            # The caller has moved the sampler on, so the rest of the saved epoch is not wanted.
            session.set_epoch(session.save()["epoch"] + 1)
        if guard.follows_sampler and not session.chosen:
            guard.catch_up(parts.sampler_epoch() or 0)
        guard.settle()
        guard.take_seed()
        session.begin_pass(alone=not guard.under_way)
        with session.core() as ledger:
            epoch, (skip, rest) = ledger.epoch, divmod(ledger.position * resuming, guard.stride)
            if rest:
                guard.cannot_resume(
                    f"the state was saved mid-epoch with another batch size; {START_AFRESH}"
                )
                saved = {}
            ledger.note_order("")
            guard.start_log(ledger)
        guard.loaded_order, guard.latest = {}, None
        info = guard.pass_info(epoch)
        stale = (self._interruptions, self._epoch_told) != (
            session.interruptions,
            guard.epochs_told,
        )
        self._interruptions = session.interruptions
        if not skip and "sampler_epoch" in saved:
            saved = saved.get("left_off", {})
        skip = max(skip, self._skipped)
        if guard.options.seeded or resuming:
            self._warn_if_sharing_generators()
            pool = guard.pool_for_pass()
            order, generator = _order_plan.plan_order(
                parts, info, guard.options.seeded, saved, pool.waiting
            )
            if "digest" in saved and not order.matches(saved["digest"]):
                guard.cannot_resume(
                    "the sampler gave another order than when the state was saved, so the epoch "
                    "cannot be resumed; give the loader a seed=, or make the sampler reproducible"
                )
            self._start(Feed(parts, order, info, started=True, skip=skip), generator, pool)
        elif stale or self._feed is None:
            self._start_as_stock()
        assert self._feed is not None
        self._feed.info = info._replace(number=self._feed.info.number)
        guard.under_way.add(self)
        return Progress(epoch, self._feed.order, parts.sampler_epoch(), skip)

    def _warn_if_sharing_generators(self) -> None:
        guard = self._guard
        alone = threading.current_thread() is threading.main_thread()
        if (
            guard.options.seeded
            and not guard.parts.workers
            and not alone
            and guard.session.passes == 1
        ):
            logger.warning(
                "with seed= and no workers, samples draw from the global generators, which this "
                "thread shares with the others; for reproducible batches, use num_workers=1 or more"
            )

    def __next__(self) -> Any:
        guard = self._guard
        if self._over:
            raise StopIteration
        if self._progress is not None and self._interruptions != guard.session.interruptions:
            self._over = True
            raise RuntimeError("this iterator has ended, as its loader was closed or given a state")
        try:
            return self._advance()
        except StopIteration:
            raise
        except Exception as error:
            if isinstance(error, Error):
                self._end()
            guard.session.note_stop(error, guard.start_log)
            raise

    def _advance(self) -> Any:
        guard, began = self._guard, time.perf_counter()
        try:
            if self._progress is None:
                if self._has_nothing_left():
                    raise StopIteration
                self._progress = self._begin()
            else:
                guard.waits["consumer_wait"] += began - self._since
            assert self._pool is not None
            while True:
                *batch, report = self._pool.next()
                while self._pool.at_start:
                    report.notes.append(found := self._pool.at_start.pop())
                    report.reads = add_reads(report.reads, found.reads)
                self._commit(self._progress, report, bool(batch))
                if batch:
                    self._since = time.perf_counter()
                    guard.waits["decode_wait"] += self._since - began
                    return batch[0]
        except StopIteration:
            if self._progress is not None:
                guard.end_loop(self._progress)
                if not guard.options.chooses_budget:
                    self._progress.non_finite.stop_if_common()
            self._end()
            raise

    def close(self) -> None:
        self._end()
        if self._pool is not None:
            self._pool.close()

    def _end(self) -> None:
        self._over = True
        self._guard.under_way.discard(self)
        if self._pool is not None and not self._pool.waiting:
            self._pool.close()

    def _commit(self, progress: Progress, report: Report, delivers: bool) -> None:
        guard, feed = self._guard, self._feed
        assert feed is not None
        streams, info = guard.parts.streams, feed.info
        ticket = None if streams else feed.take_back(report.step)
        step, first = (ticket.step, ticket.first) if ticket else (progress.steps, self._streamed)
        self._streamed += report.slots
        epoch, step = feed.locate(step)
        if epoch != progress.epoch:
            guard.finish(progress)
            progress = self._progress = Progress(epoch, feed.order, guard.parts.sampler_epoch(), 0)
        with guard.session.core() as ledger:
            ledger.visit(progress.epoch)
            # A sampler may yield more than its length said.
            progress.finished, guard.latest, guard.session.pass_epoch = (
                False,
                progress,
                progress.epoch,
            )
            guard.take_note(ledger, report)
            guard.note_outsider(report)
            if report.eventful:
                guard.fail_if_order_is_fixed(ledger, report, feed.order)
            position = first * info.world_size + info.rank
            ledger.commit(
                step,
                (step + 1) * guard.stride,
                position,
                info.world_size,
                report.slots,
                report.eventful,
                report.reads,
            )
        progress.non_finite.add(report)
        progress.steps = step + (delivers or not streams)
        feed.census = guard.census
        if delivers:
            keys = list(ticket.keys) if ticket and report.keys is None else report.keys
            guard.remember(progress.epoch, step, keys or [], report)
        if ticket and ((feed.order.over and not feed.out) or step + 1 == guard.parts.period):
            guard.finish(progress)
