"""The native loader."""

import contextlib
import functools
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from sureload import _native, _tensors
from sureload._errors import SpecError
from sureload._findings import logger
from sureload._fixed_order import has_fixed_order, rises
from sureload._map_pool import MapFunction, MapPool
from sureload._map_watch import MapWatch
from sureload._replay import order_as_logged
from sureload._reports import BatchInfo, Explanation, Stats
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

    def __init__(self, session: Session[_native.Engine]) -> None:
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
            fields, threads = self._dataset.fields(), self._settings.threads
            self._pool = MapPool(function, mapping, MapWatch(spec), fields, threads, timeout)
            weakref.finalize(self, self._pool.stop)
        weighted = self._dataset.has_weights()
        if weighted and self._sampler is not None:
            raise SpecError("give `weights` or a sampler, not both: each decides the order")
        make = functools.partial(_make_engine, self._dataset, self._sampler is not None)
        self._session = Session(self._settings, make)
        self._sampler_epochs = SamplerEpochs(self._sampler)
        self.sampler = _EpochHandle(self._session)
        self._order_digest = ""
        """Of the sampler's order in the latest pass, or in the loaded state."""
        if self._settings.rank is not None and self._settings.world_size is not None:
            self._session.stats()  # Makes the engine, which refuses a rank outside the world.

    def __getstate__(self) -> dict[str, Any]:
        kept = ("_source", "_sampler", "_as_tensors", "_pin_memory", "_settings", "_map")
        return {name: getattr(self, name) for name in kept} | {"at": self._session.snapshot()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        snapshot = state.pop("at")
        vars(self).update(state)
        self._open()
        self._session.adopt(snapshot)

    def __len__(self) -> int:
        """Steps in an epoch, on each rank."""
        if self._sampler is None:
            with self._session.core() as engine:
                return engine.steps()
        if not isinstance(self._sampler, Sized):
            raise TypeError("the sampler has no length, so neither has the loader")
        steps, rest = divmod(len(self._sampler), self._settings.batch_size)
        return steps + (rest > 0 and not self._settings.drop_last)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        # A generator does nothing until its first `next`, which Lightning relies on.
        if self._session.skips_pass():
            return
        with self._logging_stops():
            self._source.keep_logged_in()
            number = self._begin_pass()
        yield from self._batches(number)

    def _batches(self, number: int) -> Iterator[dict[str, Any]]:
        pin = self._pin_memory and _tensors.can_pin()
        while True:
            with self._session.core() as engine:
                polled = self._poll(engine, number)
            if polled == ():
                return
            if polled is not None:
                yield self._deliver(polled, pin)

    def _poll(self, engine: _native.Engine, number: int) -> tuple[Any, ...] | None:
        """That pass's next batch. None while it is in the making, and empty after the last."""
        self._session.require_pass(number)
        with self._logging_stops(), self._mapping():
            polled = engine.poll()
        while polled and self._pool is not None and self._pool.at_start:
            engine.note_start(self._pool.at_start.pop())
        return polled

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

    def _begin_pass(self) -> int:
        chosen, resuming = self._session.chosen, self._session.resuming
        number = self._session.begin_pass()
        if self._sampler is None:
            return number
        with self._session.core() as engine:
            self._sampler_epochs.tell(engine.epoch, chosen)
            order = _as_order(self._draw(engine, engine.epoch, again=engine.position > 0))
            self._require_own_part(order)
            # The state is equal on all ranks, and their orders are not.
            digest = _native.order_digest(order) if self._session.place[1] == 1 else ""
            saved, self._order_digest = self._order_digest, digest
            if resuming and engine.position and saved not in ("", digest):
                raise SpecError(
                    "the sampler gave another order than when the state was saved, so the epoch "
                    f"cannot be resumed. Make its order depend only on set_epoch or, {START_AFRESH}"
                )
            self._set_order(engine, order)
        return number

    def _draw(self, engine: _native.Engine, epoch: int, again: bool) -> list[int]:
        """The sampler's indices. With `again`, that epoch is being resumed or replayed."""
        assert self._sampler is not None
        return list(self._sampler)

    def _set_order(self, engine: _native.Engine, order: Order) -> None:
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
        epoch, step, ids, replaced, padding, extents = polled[1:]
        dataset = self._dataset
        self._session.history.append(
            BatchInfo(
                epoch,
                step,
                ids,
                replaced,
                padding,
                extents,
                lambda slot: dataset.name(ids[slot]),
                lambda slot: dataset.paths(ids[slot]),
            )
        )
        if self._as_tensors:
            return {name: _tensors.to_tensor(value, pin) for name, value in batch.items()}
        return batch

    @property
    def last(self) -> BatchInfo | None:
        """The batch that was delivered last."""
        return self._session.history[-1] if self._session.history else None

    @property
    def classes(self) -> dict[str, list[str]]:
        """For each `class` field, its names by index."""
        return self._dataset.classes()

    @property
    def stats(self) -> Stats:
        return self._session.stats()

    def explain(self) -> Explanation:
        """The last few batches' samples, files and ranges: was a NaN loss the data's fault?"""
        return Explanation(self._session.history)

    def replay(self, epoch: int, step: int, *, run: str | None = None) -> dict[str, Any]:
        """That step's batch again, with the log's substitutes. `last` then describes it."""
        past = self._session.find_step("native", epoch, step, run)
        with self._session.core() as engine, self._mapping():
            order = None
            if self._sampler is not None:
                order = order_as_logged(
                    [self._sampler],
                    epoch,
                    past,
                    lambda: _as_order(self._draw(engine, epoch, again=True)),
                    lambda ids, logged: _native.order_digest(ids) == logged,
                )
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
