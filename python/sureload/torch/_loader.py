"""The guarded DataLoader."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, TypeVar

import torch

from sureload._errors import SpecError
from sureload._findings import logger
from sureload._manifest import Manifest
from sureload._reports import BatchInfo, Explanation, Stats
from sureload._spec import Path, PolicyLike
from sureload.torch import _internals, _stock_loaders
from sureload.torch._arguments import DEFAULTS, Arguments, check_classes, chosen
from sureload.torch._attachment import KEY, Attachment, Batches
from sureload.torch._checks import Checks
from sureload.torch._collate import GuardedCollate
from sureload.torch._native_obstacles import Obstacle
from sureload.torch._native_run import NativeRun
from sureload.torch._parts import note_samplers

T_co = TypeVar("T_co", covariant=True)


class DataLoader(torch.utils.data.DataLoader[T_co]):
    """torch's DataLoader, which checks each sample and logs, replaces or skips the bad ones.

    It takes all of torch's arguments. docs/torch.md describes its own.
    """

    _guards_itself = True
    _sureload: Attachment
    _iterator: Any
    _native_run: NativeRun | None = None
    native: bool | Literal["auto"] = False

    def __init__(
        self,
        dataset: torch.utils.data.Dataset[T_co],
        *args: Any,
        checks: Checks = DEFAULTS["checks"],
        policy: PolicyLike | None = DEFAULTS["policy"],
        log: Path | None = DEFAULTS["log"],
        manifest: Manifest | Path | None = DEFAULTS["manifest"],
        seed: int | None = DEFAULTS["seed"],
        checked_reads: bool = DEFAULTS["checked_reads"],
        sample_timeout: float | None = DEFAULTS["sample_timeout"],
        io: Mapping[str, Any] | None = DEFAULTS["io"],
        native: bool | Literal["auto"] = False,
        **kwargs: Any,
    ) -> None:
        if native not in (True, False, "auto"):
            raise SpecError(f'native must be True, False or "auto", not {native!r}')
        _internals.require_fit()
        super().__init__(dataset, *args, **kwargs)
        given = dict(
            zip(
                DEFAULTS,
                (checks, policy, log, manifest, seed, checked_reads, sample_timeout, io),
                strict=True,
            )
        )
        inherited = vars(self).pop("_inherited", None)
        if inherited is not None and not inherited.is_of(dataset):
            if not chosen(given) and (left := chosen(inherited.arguments)):
                logger.warning(
                    "this loader has the collate_fn of a guarded one, but another dataset, so "
                    "these are at their defaults and not that one's: %s",
                    ", ".join(left),
                )
            inherited = None
        self._own: Arguments = inherited.arguments | chosen(given) if inherited else given
        same_sizes = inherited is not None and inherited.same_sizes
        function = vars(self)["collate_fn"].function
        vars(self)["collate_fn"] = GuardedCollate(function, self._own, same_sizes, dataset)
        self.native = native
        check_classes(dataset, self._own)
        self._attach()
        if inherited is not None and inherited.arguments == self._own:
            inherited.rebuilt = self._sureload.guard

    def _attach(self) -> None:
        collate = vars(self)["collate_fn"]
        attachment = vars(self)[KEY] = Attachment(self, self._own, collate.same_sizes)
        note_samplers(self)
        attachment.find_whole_loader()
        attachment.find_original()
        # This makes the guard, so wrong arguments are refused here.
        collate.same_sizes = attachment.guard.parts.collation.same_sizes
        _stock_loaders.hook_frameworks()
        if self.native:
            with self._unless_in_the_way():
                self._native_run = NativeRun(self, self._own)

    @contextlib.contextmanager
    def _unless_in_the_way(self) -> Iterator[None]:
        try:
            yield
        except Obstacle as obstacle:
            if self.native != "auto":
                raise SpecError(f"native=True cannot be had: {obstacle}") from None
            logger.warning("loading in Python, since %s", obstacle)
            if self._native_run is not None:
                self._native_run.hand_over(self._sureload)
            self._native_run = None

    @property
    def _running(self) -> Attachment | NativeRun:
        """A loader that a framework makes of this one, of a class of its own, loads in Python."""
        attachment = self._sureload
        if self._native_run is None or attachment.reporting.session.passes:
            return attachment
        return self._native_run

    @property
    def collate_fn(self) -> GuardedCollate:
        if KEY in vars(self):
            # A framework reads this just before it builds a loader, however late it was imported.
            _stock_loaders.hook_torch()
            _stock_loaders.hook_frameworks()
        collate: GuardedCollate = vars(self)["collate_fn"]
        return collate

    @collate_fn.setter
    def collate_fn(self, function: Callable[[Any], Any]) -> None:
        old = vars(self).get("collate_fn")
        if isinstance(function, GuardedCollate):
            if KEY not in vars(self):
                self._inherited = function
            function = function.function
        vars(self)["collate_fn"] = GuardedCollate(
            function, old.arguments if old else {}, old is None or old.same_sizes, self.dataset
        )

    def _get_iterator(self) -> Batches:  # type: ignore[override]
        _stock_loaders.hook_frameworks()
        return Batches(self._sureload)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        if self._native_run is not None:
            with self._unless_in_the_way():
                return iter(self._native_run)
        # Not torch's, which would take the iterator that a subclass builds, with no guard.
        if not (self.persistent_workers and self.num_workers > 0):
            return DataLoader._get_iterator(self)
        if self._iterator is None:
            self._iterator = DataLoader._get_iterator(self)
        else:
            self._iterator._reset(self)
        batches: Batches = self._iterator
        return batches

    def __enter__(self) -> "DataLoader[T_co]":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k != KEY} | {
            "_iterator": None,
            "_native_run": None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._attach()

    @property
    def last(self) -> BatchInfo | None:
        """The batch that was delivered last."""
        return self._running.last

    @property
    def stats(self) -> Stats:
        return self._running.stats

    def explain(self) -> Explanation:
        """The last few batches' samples, files and ranges: was a NaN loss the data's fault?"""
        return self._running.explain()

    def replay(self, epoch: int, step: int, *, run: str | None = None) -> Any:
        """That step's batch again, which needs a `seed`. `last` then describes it."""
        return self._running.replay(epoch, step, run=run)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass's epoch, and tells the sampler."""
        self._running.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last delivered batch. JSON-safe."""
        return self._running.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from `state`."""
        self._running.load_state_dict(state)

    def close(self) -> None:
        """Stops the workers and completes the log. A new pass starts them again."""
        self._running.close()
