"""The native loader."""

import contextlib
import functools
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from sureload import _native, _tensors
from sureload._cursor import Pass, Stage, Start
from sureload._errors import SpecError
from sureload._explaining.explanation import Explanation
from sureload._explaining.history import History
from sureload._explaining.label import Label, where_made
from sureload._findings import logger
from sureload._fixed_order import has_fixed_order, rises
from sureload._map_pool import MapFunction, MapPool
from sureload._map_watch import MapWatch
from sureload._replay import order_as_logged, warn_of_no_fingerprint
from sureload._reports import BatchInfo, Stats
from sureload._saved_state import DAMAGED, START_AFRESH, OrderSettings, plain_state
from sureload._session import SamplerEpochs, Session, Settings, log_folder, whole
from sureload._spec import Path, PolicyLike, Rows, Source, SpecLike, to_json

Order = npt.NDArray[np.int64]


def _make_engine(dataset: _native.Dataset, sampled: bool, settings: Settings) -> _native.Engine:
    engine = _native.Engine(dataset, settings)
    if sampled:
        engine.use_sampler()
    return engine


def _as_order(indices: list[int]) -> Order:
    order = np.array(indices)
    if order.size and (order.ndim != 1 or order.dtype.kind not in "iu"):
        raise SpecError(f"the sampler must yield single integers, not {order[0]!r}")
    return order.astype(np.int64)


class _EpochHandle:
    """Stands where frameworks look for a sampler, to call its `set_epoch`."""

    def __init__(self, session: Session[_native.Engine, Any]) -> None:
        self._session = weakref.proxy(session)

    def set_epoch(self, epoch: int) -> None:
        self._session.set_epoch(epoch)


class Loader:
    """Reads, checks and batches a spec's samples on native threads.

    Iterating gives a dict of arrays for each step. docs/python.md describes the arguments.
    """

    batch_sampler = None
    """Lightning reads this of whatever has a `sampler`."""

    def __init__(
        self,
        spec: SpecLike,
        batch_size: int = 1,
        *,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        threads: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        sampler: Iterable[int] | None = None,
        samples: Rows | None = None,
        policy: PolicyLike | None = None,
        log: Path | None = "sureload-logs",
        run: str | None = None,
        output: Literal["numpy", "torch"] | None = None,
        pin_memory: bool = False,
        map: MapFunction | None = None,
        outputs: Mapping[str, Mapping[str, Any]] | None = None,
        sample_timeout: float | None = None,
    ) -> None:
        if map is not None and not callable(map):
            raise SpecError(f"map must be a function of a sample and a generator, not {map!r}")
        if map is None and (outputs or sample_timeout is not None):
            raise SpecError("outputs and sample_timeout are for map; io.timeout bounds the reads")
        if sample_timeout is not None and not sample_timeout > 0:
            raise SpecError(f"sample_timeout must be above 0, not {sample_timeout!r}")
        if output not in (None, "numpy", "torch"):
            raise SpecError(f'output must be "numpy" or "torch", not {output!r}')
        if pin_memory and output == "numpy":
            raise SpecError('pin_memory needs output="torch"')
        if sampler is not None and shuffle:
            raise SpecError("give shuffle=True or a sampler, not both: each decides the order")
        if isinstance(sampler, Iterator):
            raise SpecError("an iterator cannot be a sampler, as it lasts one epoch; use a list")
        self._source = Source(spec, samples, policy)
        self._sampler = sampler
        self._map = None if map is None else (map, to_json(outputs or {}), sample_timeout)
        self._as_tensors = pin_memory or output == "torch"
        self._pin_memory = pin_memory
        self._settings = Settings(
            batch_size=whole("batch_size", batch_size, 1),
            seed=whole("seed", seed, 0, 2**64 - 1),
            log=log_folder(log),
            shuffle=bool(shuffle),
            drop_last=bool(drop_last),
            threads=whole("threads", threads or 0, 0, 4096),
            rank=None if rank is None else whole("rank", rank, 0),
            world_size=None if world_size is None else whole("world_size", world_size, 1),
            run=run or "",
        )
        self._made_at = where_made()
        self._open()

    def _open(self) -> None:
        self._pool: MapPool | None = None
        if self._map is None:
            self._dataset = self._source.open()
        else:
            function, outputs, timeout = self._map
            spec = self._source.spec()
            mapping = _native.MapQueue.declare(spec, outputs)
            self._dataset = self._source.open(mapping)
            watch, threads = MapWatch(spec), self._settings.threads
            self._pool = MapPool(function, mapping, watch, self._dataset, threads, timeout)
            weakref.finalize(self, self._pool.stop)
        weighted = self._dataset.has_weights()
        if weighted and self._sampler is not None:
            raise SpecError("give `weights` or a sampler, not both: each decides the order")
        make = functools.partial(_make_engine, self._dataset, self._sampler is not None)
        self._session: Session[_native.Engine, Pass] = Session(self._settings, make)
        self._history.label = Label(self._made_at)
        self._sampler_epochs = SamplerEpochs(self._sampler)
        self.sampler = _EpochHandle(self._session)
        self._order_digest = ""
        """Of the sampler's order in the latest pass, or in the loaded state."""
        if self._settings.rank is not None and self._settings.world_size is not None:
            self._session.stats()  # Makes the engine, which refuses a rank outside the world.

    def __getstate__(self) -> dict[str, Any]:
        kept = (
            "_source",
            "_sampler",
            "_as_tensors",
            "_pin_memory",
            "_settings",
            "_map",
            "_made_at",
        )
        at = self._session.save() if self._session.has_started else {}, self._session.cursor.chosen
        return {name: getattr(self, name) for name in kept} | {"at": at}

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved, chosen = state.pop("at")
        vars(self).update(state)
        self._open()
        self.load_state_dict(saved)
        if chosen is not None:
            self.set_epoch(chosen)

    def __len__(self) -> int:
        """Steps in an epoch, on each rank."""
        if self._sampler is None:
            with self._session as engine:
                return engine.steps()
        if not isinstance(self._sampler, Sized):
            raise TypeError("the sampler has no length, so neither has the loader")
        steps, rest = divmod(len(self._sampler), self._settings.batch_size)
        return steps + (rest > 0 and not self._settings.drop_last)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        # A generator does nothing until its first `next`, which Lightning relies on.
        own = self._session.cursor.open(Pass())
        try:
            with self._logging_stops():
                self._source.keep_logged_in()
                self._begin_pass(own)
            pin = self._pin_memory and _tensors.can_pin()
            while own.stage is not Stage.ENDED:
                if polled := self._poll(own):
                    yield self._deliver(polled, pin)
        finally:
            own.leave()

    def _poll(self, own: Pass) -> tuple[Any, ...] | None:
        """The pass's next batch, or nothing while that is in the making or after the last."""
        cursor = self._session.cursor
        with self._session as engine:
            if own.stage is Stage.INTERRUPTED:
                raise RuntimeError(
                    "this iterator has ended, as its loader was closed, given a state or "
                    "iterated anew"
                )
            if own.complete:
                cursor.end(own)
                return None
            self._return_to(engine, own)
            with self._logging_stops(), self._mapping():
                polled = engine.poll()
            self._history.log_path = engine.log_path
            ended = engine.epoch > own.epoch
            cursor.advance(own, own.epoch, own.position if ended else engine.position)
            if ended:
                cursor.complete(own)
            while polled and self._pool is not None and self._pool.at_start:
                engine.note_start(self._pool.at_start.pop())
        return polled

    def _return_to(self, engine: _native.Engine, own: Pass) -> None:
        """For a subclass whose passes share the engine."""

    def _make_room(self, own: Pass) -> None:
        """For a new pass, which ends the others."""
        self._session.cursor.interrupt()

    @contextlib.contextmanager
    def _logging_stops(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._session.note_stop(error)
            raise

    def _mapping(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if self._pool is None else self._pool.serving()

    @functools.cached_property
    def _has_fixed_order(self) -> bool | None:
        return has_fixed_order(self._sampler)

    def _order_settings(self) -> OrderSettings:
        """The native state holds our own `shuffle`."""
        settings = {"drop_last": self._settings.drop_last}
        if self._sampler is not None and self._has_fixed_order is not None:
            settings["shuffle"] = not self._has_fixed_order
        return settings

    def _begin_pass(self, own: Pass) -> None:
        chosen = self._session.cursor.start is not Start.FOLLOWING
        self._make_room(own)
        if not self._session.begin(own) or self._sampler is None:
            return
        with self._session as engine:
            self._sampler_epochs.tell(engine.epoch, chosen)
            order = _as_order(self._draw(engine, engine.epoch, again=engine.position > 0))
            self._require_own_part(order)
            # The state is equal on all ranks, and their orders are not.
            digest = _native.order_digest(order) if self._session.place[1] == 1 else ""
            saved, self._order_digest = self._order_digest, digest
            if own.position and saved not in ("", digest):
                raise SpecError(
                    "the sampler gave another order than when the state was saved, so the epoch "
                    f"cannot be resumed. Make its order depend only on set_epoch or, {START_AFRESH}"
                )
            self._set_order(engine, own, order)

    def _draw(self, engine: _native.Engine, epoch: int, again: bool) -> list[int]:
        """The sampler's indices. With `again`, that epoch is being resumed or replayed."""
        assert self._sampler is not None
        return list(self._sampler)

    def _set_order(self, engine: _native.Engine, own: Pass, order: Order) -> None:
        fixed = self._has_fixed_order
        engine.set_order(order, rises(order) if fixed is None else fixed)

    def _require_own_part(self, order: Order) -> None:
        ranks, samples = self._session.place[1], len(self._dataset)
        sharded = any(hasattr(self._sampler, name) for name in ("num_replicas", "rank"))
        if ranks == 1 or sharded:
            return
        # A list that the caller has shuffled may be this rank's own order.
        if isinstance(self._sampler, list | tuple | np.ndarray) and not rises(order):
            return
        # Parts that were split by hand may be somewhat uneven.
        if (count := len(np.unique(order))) > 1.2 * samples / ranks + 1:
            raise SpecError(
                f"the sampler gives this rank {count} of the {samples} samples, but there are "
                f"{ranks} ranks, so they would repeat each other. Give each its own part, as "
                "DistributedSampler does. If each is meant to take all, pass rank=0, world_size=1"
            )

    def _deliver(self, polled: tuple[Any, ...], pin: bool) -> dict[str, Any]:
        batch: dict[str, Any] = polled[0]
        epoch, step, ids, replaced, padding, measures = polled[1:]
        dataset = self._dataset
        self._history.remember(
            lambda: BatchInfo(
                epoch,
                step,
                ids,
                replaced,
                padding,
                measures,
                lambda slot: dataset.name(ids[slot]),
                lambda slot: dataset.paths(ids[slot]),
            ),
            measures,
            ids,
        )
        if self._as_tensors:
            return {name: _tensors.to_tensor(value, pin) for name, value in batch.items()}
        return batch

    @property
    def _history(self) -> History:
        return self._session.history

    @property
    def last(self) -> BatchInfo | None:
        """The batch that was delivered last."""
        return self._history.last

    @property
    def classes(self) -> dict[str, list[str]]:
        """For each `class` field, its names by index."""
        return self._dataset.classes()

    @property
    def stats(self) -> Stats:
        return self._session.stats()

    def explain(self) -> Explanation:
        """Was a bad step the data's fault? It names the recent samples that stand out."""
        return self._history.explain()

    def replay(self, epoch: int, step: int, *, run: str | None = None) -> dict[str, Any]:
        """That step's batch again, with the log's substitutes. `last` then describes it."""
        past = self._session.find_step("native", epoch, step, run)
        with self._session as engine, self._mapping():
            order = None
            if self._sampler is not None:
                order = order_as_logged(
                    [self._sampler],
                    epoch,
                    past,
                    lambda: _as_order(self._draw(engine, epoch, again=True)),
                    lambda ids, logged: _native.order_digest(ids) == logged,
                )
            if self._map is not None and not engine.delivered_at(epoch, step, past):
                warn_of_no_fingerprint(past)
            polled, changes = engine.replay(past, epoch, step, order)
        for change in changes:
            logger.warning("%s", change)
        if polled is None:
            raise SpecError(f"epoch {epoch}, step {step} has no batch: no sample is left in it")
        return self._deliver(polled, False)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass's epoch. A state that was loaded for it keeps its position."""
        self._session.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last delivered batch. JSON-safe, and equal on all ranks."""
        state = self._session.save(self._order_settings())
        known = self._order_digest and state["position"]
        return state | {"order_digest": self._order_digest} if known else state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from `state`."""
        if not (state := plain_state(state)):
            return
        if not isinstance(digest := state.get("order_digest", ""), str):
            raise SpecError(f'{DAMAGED}: it has no valid "order_digest"')
        self._session.load(state, self._order_settings())
        self._order_digest = digest

    def close(self) -> None:
        """Stops the threads and completes the log. A new pass starts them again."""
        self._session.stop()
        if self._pool is not None:
            self._pool.stop()

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
