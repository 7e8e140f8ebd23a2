"""One pass of a guarded DataLoader, as the main process sees it."""

import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

from sureload._cursor import Stage
from sureload._errors import Error, PolicyError
from sureload._findings import add_reads, logger
from sureload._saved_state import START_AFRESH
from sureload.torch._epochs import resuming
from sureload.torch._epochs.checkpoint import Checkpoint
from sureload.torch._epochs.common_nan import NonFiniteCount
from sureload.torch._epochs.guard import Guard, Progress
from sureload.torch._fetching.messages import PassInfo, StepReport
from sureload.torch._sampling import order_plan
from sureload.torch._sampling.order import Order
from sureload.torch._sampling.step_queue import StepQueue
from sureload.torch._workers.pool import WorkerPool


class GuardedPass(Iterator[Any]):
    """It starts the sampler and the workers at once, as stock torch does, unless a seed or a state
    decides its order. Then it waits for the cursor to give it an epoch."""

    _queue: StepQueue

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._parts = guard.parts
        self._pool: WorkerPool | None = None
        self._progress = guard.cursor.open(Progress())
        self._streamed = 0
        self._since = 0.0
        weakref.finalize(self, self._progress.leave).atexit = False
        if not guard.options.seeded and guard.cursor.loaded is None:
            try:
                self._start_as_stock()
            except Exception as error:
                guard.session.note_stop(error, guard.log.start)
                raise

    def _start_as_stock(self) -> None:
        parts, order = self._parts, Order(self._parts)
        queue = StepQueue(parts, order, self._guard.pass_info(0), started=False, skip=parts.skipped)
        self._start(queue, parts.generator, self._guard.pool_for_pass())
        order.seed_drawn_between = order.drew_at_once and not parts.workers

    def _start_by_plan(self, info: PassInfo, saved: Checkpoint, skip: int) -> None:
        guard, parts, pool = self._guard, self._parts, self._guard.pool_for_pass()
        seeded = guard.options.seeded
        if saved.sampler is not None and not saved.sampler.steps:
            order_plan.restore_ended_sampler(parts, saved.sampler)
        order, generator = order_plan.plan_order(parts, info, seeded, saved.order, pool.waiting)
        if saved.sampler is not None and saved.sampler.steps:
            order.restore(saved.sampler)
        if saved.order.digest and not order.matches(saved.order.digest):
            guard.cannot_resume(
                "the sampler gave another order than when the state was saved, so the epoch "
                "cannot be resumed; give the loader a seed=, or make the sampler reproducible"
            )
        queue, marks = (
            StepQueue(parts, order, info, started=True, skip=skip),
            self._progress.bookmarks,
        )
        if marks is not None and saved.bookmarks is not None:
            queue.resume = marks.workers[:], marks.turn
            self._streamed = sum(each.taken + each.skip for each in marks.workers)
            if not parts.streams:
                marks.workers, marks.turn = (
                    marks.workers[marks.turn :] + marks.workers[: marks.turn],
                    0,
                )
        self._start(queue, generator, pool, marks.base_seed if marks else None)

    def _start(
        self, queue: StepQueue, generator: Any, pool: WorkerPool, base_seed: int | None = None
    ) -> None:
        queue.usual_forms = self._guard.usual_forms
        self._queue, self._pool = queue, pool
        pool.start(queue, generator, base_seed)

    def _begin(self) -> None:
        guard, cursor, progress = self._guard, self._guard.cursor, self._progress
        loaded, is_current = cursor.loaded, progress.stage is Stage.OPENED
        cursor.hear_sampler(self._parts.sampler_epoch(), guard.follows_sampler)
        guard.settle()
        guard.take_seed()
        self._warn_if_sharing_generators()
        if not guard.session.begin(progress):
            raise StopIteration
        skip, rest = divmod(progress.position, guard.stride)
        saved = guard.loaded if loaded and not rest else Checkpoint()
        if loaded and loaded.position != progress.position:
            saved = saved.for_next_epoch()
        progress.bookmarks = resuming.bookmarks_for(guard, saved.bookmarks)
        if rest:
            guard.cannot_resume(
                f"the state was saved mid-epoch with another batch size; {START_AFRESH}"
            )
        with guard.session as ledger:
            ledger.note_order("")
            guard.log.start(ledger)
            guard.session.history.log_path = ledger.log_path
        info, skip = guard.pass_info(progress.epoch), max(skip, self._parts.skipped)
        if guard.options.seeded or loaded:
            self._start_by_plan(info, saved, skip)
        elif not is_current or self._pool is None:
            self._start_as_stock()
        self._queue.info = info._replace(number=self._queue.info.number)
        progress.order = self._queue.order
        if progress.bookmarks is not None and self._pool is not None:
            progress.bookmarks.base_seed = self._pool.base_seed
        cursor.advance(progress, info.epoch, skip * guard.stride, self._parts.sampler_epoch())

    def _warn_if_sharing_generators(self) -> None:
        shares = self._guard.options.seeded and not self._parts.workers
        is_aside = threading.current_thread() is not threading.main_thread()
        if shares and is_aside and not self._guard.cursor.has_begun:
            logger.warning(
                "with seed= and no workers, samples draw from the global generators, which this "
                "thread shares with the others; for reproducible batches, use num_workers=1 or more"
            )

    def __next__(self) -> Any:
        guard, stage = self._guard, self._progress.stage
        if stage is Stage.ENDED or stage is Stage.LEFT:
            raise StopIteration
        if stage is Stage.INTERRUPTED:
            self._progress.leave()
            raise RuntimeError("this iterator has ended, as its loader was closed or given a state")
        try:
            began = time.perf_counter()
            if stage is Stage.RUNNING:
                guard.session.own_stats["consumer_wait"] += began - self._since
            else:
                self._begin()
            batch = self._next_batch()
        except StopIteration:
            self.leave()
            raise
        except Exception as error:
            if isinstance(error, Error) or self._progress.order is None:
                self.leave()
            guard.session.note_stop(error, guard.log.start)
            raise
        self._since = time.perf_counter()
        guard.session.own_stats["decode_wait"] += self._since - began
        return batch

    def _next_batch(self) -> Any:
        guard, pool = self._guard, self._pool
        assert pool is not None
        try:
            while True:
                *batch, report = pool.next()
                if not (batch or report.slots or any(report.reads)) and self._parts.streams:
                    continue
                while pool.at_start:
                    report.notes.append(found := pool.at_start.pop())
                    report.reads = add_reads(report.reads, found.reads)
                self._commit(report, bool(batch))
                if batch:
                    return batch[0]
        except StopIteration:
            if self._progress.lost_shards and not self._progress.position:
                raise PolicyError(
                    "the stream has no batch left, as its shards are damaged"
                ) from None
            guard.settle()
            guard.finish(self._progress)
            guard.cursor.end(self._progress)
            if not guard.options.chooses_budget:
                self._progress.non_finite.stop_if_common()
            raise

    def close(self) -> None:
        self._progress.leave()
        if self._pool is not None:
            self._pool.close()

    def leave(self) -> None:
        """Persistent workers stay for the next pass."""
        self._progress.leave()
        if self._pool is not None and not self._pool.waiting:
            self._pool.close()

    def _commit(self, report: StepReport, delivers: bool) -> None:
        guard, queue, progress, info = self._guard, self._queue, self._progress, self._queue.info
        request = None if self._parts.streams else queue.take_back(report.step)
        stride = self._parts.batch_size * info.world_size
        step = request.step if request else progress.position // stride
        first = request.first if request else self._streamed
        self._streamed += report.slots
        (epoch, step), sampler_epoch = queue.locate(step), progress.sampler_epoch
        if epoch != progress.epoch:
            guard.finish(progress)
            progress.non_finite, sampler_epoch = NonFiniteCount(), self._parts.sampler_epoch()
        end = (step + (delivers or request is not None)) * stride
        with guard.session as ledger:
            ledger.visit(epoch)
            guard.log.take_note(ledger, report)
            if report.eventful:
                guard.log.fail_if_order_is_fixed(ledger, report, self._parts, queue.order)
            position, ranks = first * info.world_size + info.rank, info.world_size
            ledger.commit(
                step,
                end,
                position,
                ranks,
                report.slots,
                report.eventful,
                report.reads,
                report.fingerprint,
            )
            guard.cursor.advance(progress, epoch, end, sampler_epoch)
        progress.non_finite.add(report)
        if report.bookmark is not None and progress.bookmarks is not None:
            progress.bookmarks.note(report.worker, report.bookmark)
        if report.lost_shards:
            progress.lost_shards += report.lost_shards
            guard.session.own_stats["lost"] += report.lost_records
        queue.usual_forms = guard.usual_forms = guard.usual_forms or report.usual_forms
        if delivers:
            keys = list(request.keys) if request and report.keys is None else report.keys
            guard.remember(epoch, step, keys or [], report)
        if request and ((queue.order.over and not queue.out) or step + 1 == self._parts.period):
            guard.finish(progress)
