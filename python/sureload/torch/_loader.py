"""The guarded DataLoader."""

from collections.abc import Callable, Iterator, Mapping, Sized
from typing import Any, TypeVar

import torch

from sureload import _native
from sureload._errors import SpecError
from sureload._manifest import Manifest, as_manifest
from sureload._reports import BatchInfo, Explanation, Stats
from sureload._session import Settings, log_folder, whole
from sureload._spec import Path, PolicyLike, to_json
from sureload.torch import _internals, _step_replay
from sureload.torch._checks import Checker, Checks
from sureload.torch._frameworks import GuardedCollate, guard_accelerate
from sureload.torch._guard import Guard
from sureload.torch._options import Collation, Options, parse_policy
from sureload.torch._parts import Parts
from sureload.torch._pass import Pass
from sureload.torch._watch import FileChecks

T_co = TypeVar("T_co", covariant=True)

_DEFAULTS: dict[str, Any] = {
    "checks": "auto",
    "policy": "replace",
    "log": "sureload-logs",
    "manifest": None,
    "seed": None,
    "checked_reads": True,
    "sample_timeout": None,
    "io": None,
}
_STREAM_SAMPLES = 1 << 20
"""How many a dataset with no length is taken to have, to size the memory of checksums."""


class _Batches(Iterator[Any]):
    """A pass, with the parts of torch's iterator that training loops use."""

    def __init__(self, parts: Parts, batches: Pass) -> None:
        self._parts = parts
        self._dataset = parts.dataset
        self.batches = batches

    def __next__(self) -> Any:
        return next(self.batches)

    def __len__(self) -> int:
        parts = self._parts
        if not parts.streams:
            return len(parts.indices)
        steps, rest = divmod(len(parts.dataset), parts.batch_size)
        return steps + (rest > 0 and not parts.collation.drop_last)


class DataLoader(torch.utils.data.DataLoader[T_co]):
    """torch's DataLoader, which checks each sample and logs, replaces or skips the bad ones.

    It takes all of torch's arguments. docs/torch.md describes its own.
    """

    def __init__(
        self,
        dataset: torch.utils.data.Dataset[T_co],
        *args: Any,
        checks: Checks = _DEFAULTS["checks"],
        policy: PolicyLike = _DEFAULTS["policy"],
        log: Path | None = _DEFAULTS["log"],
        manifest: Manifest | Path | None = _DEFAULTS["manifest"],
        seed: int | None = _DEFAULTS["seed"],
        checked_reads: bool = _DEFAULTS["checked_reads"],
        sample_timeout: float | None = _DEFAULTS["sample_timeout"],
        io: Mapping[str, Any] | None = _DEFAULTS["io"],
        **kwargs: Any,
    ) -> None:
        _internals.require_fit()
        super().__init__(dataset, *args, **kwargs)
        given = dict(
            zip(
                _DEFAULTS,
                (checks, policy, log, manifest, seed, checked_reads, sample_timeout, io),
                strict=True,
            )
        )
        plain = (
            self.batch_sampler is None or type(self.batch_sampler) is torch.utils.data.BatchSampler
        )
        inherited = vars(self).get("_inherited")
        # Accelerate wraps a stream in a shard of it.
        wrapped = (
            getattr(dataset, "dataset", None)
            if isinstance(dataset, torch.utils.data.IterableDataset)
            else dataset
        )
        if (
            inherited is not None
            and inherited.dataset is not dataset
            and inherited.dataset is not wrapped
        ):
            inherited = None
        if inherited is not None:
            given = inherited.arguments | {k: v for k, v in given.items() if v is not _DEFAULTS[k]}
        self._own: dict[str, Any] = given
        same_sizes = plain or (inherited is not None and inherited.same_sizes)
        vars(self)["collate_fn"] = GuardedCollate(
            self.collate_fn.function, given, same_sizes, dataset
        )
        self._guard = self._make_guard()
        if inherited is not None and inherited.arguments == given:
            inherited.rebuilt = self._guard

    def _make_guard(self) -> Guard:
        own = self._own
        seed, timeout = own["seed"], own["sample_timeout"]
        if timeout is not None and (not timeout > 0 or self.num_workers == 0):
            raise SpecError("sample_timeout must be above 0, and needs num_workers of 1 or more")
        policy, io = to_json(own["policy"]), to_json(own.get("io") or {})
        _native.check_io(io)
        manifest = as_manifest(own["manifest"])
        streams = isinstance(self.dataset, torch.utils.data.IterableDataset)
        length = len(self.dataset) if isinstance(self.dataset, Sized) and not streams else 0
        files = None
        if own["checked_reads"]:
            files = FileChecks(io, manifest, parse_policy(policy), length or _STREAM_SAMPLES)
        options = Options(Checker(own["checks"]), policy, files, seed is not None)
        parse_policy(policy)
        parts = self._parts(length)
        settings = Settings(
            parts.batch_size,
            whole("seed", seed or 0, 0, 2**64 - 1),
            log_folder(own["log"]),
            drop_last=self.drop_last,
        )
        self._batches: _Batches | None = None
        return Guard(parts, options, settings, manifest._path if manifest else "", timeout)

    def _parts(self, length: int) -> Parts:
        sampler, collate = self.batch_sampler, self.collate_fn
        sizes = (
            getattr(holder, "batch_size", None)
            for holder in (self, sampler, getattr(sampler, "batch_sampler", None))
        )
        size = next((size for size in sizes if isinstance(size, int)), 1)
        batched = sampler is not None
        stacked = batched and collate.function is torch.utils.data.default_collate
        collation = Collation(
            collate.function, batched, stacked, collate.same_sizes and size > 1, self.drop_last
        )
        indices, settings = _internals.index_sampler(self), _internals.settings_of(self)
        return Parts(self.dataset, length, indices, collation, size, settings)

    @property
    def collate_fn(self) -> GuardedCollate:
        # Accelerate reads this just before it builds its own loader, however late it was imported.
        guard_accelerate(DataLoader)
        collate: GuardedCollate = vars(self)["collate_fn"]
        return collate

    @collate_fn.setter
    def collate_fn(self, function: Callable[[Any], Any]) -> None:
        old = vars(self).get("collate_fn")
        if isinstance(function, GuardedCollate):
            self._inherited, function = function, function.function
        vars(self)["collate_fn"] = GuardedCollate(
            function, old.arguments if old else {}, old is None or old.same_sizes, self.dataset
        )

    def __iter__(self) -> _Batches:  # type: ignore[override]
        self.collate_fn.rebuilt = None
        guard = self._guard
        guard.parts = self._parts(guard.parts.length)
        if not (self.persistent_workers and self.num_workers > 0):
            return _Batches(guard.parts, Pass(guard))
        # As in torch, persistent workers serve one iterator, which starts again.
        if self._batches is None:
            self._batches = _Batches(guard.parts, Pass(guard))
        else:
            guard.under_way.discard(self._batches.batches)
            self._batches.batches = Pass(guard)
        return self._batches

    def __enter__(self) -> "DataLoader[T_co]":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_guard", "_batches")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._guard = self._make_guard()

    @property
    def _active(self) -> Guard:
        """Our guard, or that of the loader which a framework made of this one and iterates."""
        rebuilt: Guard | None = self.collate_fn.rebuilt
        return rebuilt if rebuilt is not None and rebuilt.session.passes else self._guard

    @property
    def last(self) -> BatchInfo | None:
        """The batch that was delivered last."""
        history = self._active.session.history
        return history[-1] if history else None

    @property
    def stats(self) -> Stats:
        return self._active.stats()

    def explain(self) -> Explanation:
        """The last few batches' samples, files and ranges: was a NaN loss the data's fault?"""
        return Explanation(self._active.session.history)

    def replay(self, epoch: int, step: int, *, run: str | None = None) -> Any:
        """That step's batch again, which needs a `seed`. `last` then describes it."""
        return _step_replay.replay(self._active, epoch, step, run)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass's epoch, and tells the sampler."""
        self._guard.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last delivered batch. JSON-safe."""
        return self._active.save()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from `state`."""
        for guard in (self._guard, self.collate_fn.rebuilt):
            if guard is not None:
                guard.load(state)

    def close(self) -> None:
        """Stops the workers and completes the log. A new pass starts them again."""
        self._active.close()
