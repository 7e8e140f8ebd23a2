"""The guarded DataLoader."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, TypeVar

import torch

from sureload._explaining.explanation import Explanation
from sureload._explaining.history import History
from sureload._manifest import Manifest
from sureload._reports import BatchInfo, Stats
from sureload._spec import Path, PolicyLike
from sureload._stock_torch.self_test import require_fit
from sureload.torch._epochs.options import GuardOptions
from sureload.torch._frameworks import rebuilds
from sureload.torch._frameworks.attachment import KEY, Attachment, Batches, GuardedCollate, iterate
from sureload.torch._judging.checks import Checks
from sureload.torch._judging.classes import require_same_numbers

T_co = TypeVar("T_co", covariant=True)


class DataLoader(torch.utils.data.DataLoader[T_co]):
    """torch's DataLoader, which checks each sample and logs, replaces or skips the bad ones.

    It takes all of torch's arguments. docs/torch.md describes its own.
    """

    _guards_itself = True
    _sureload: Attachment
    _iterator: Any

    def __init__(
        self,
        dataset: torch.utils.data.Dataset[T_co],
        *args: Any,
        checks: Checks = GuardOptions.checks,
        policy: PolicyLike | None = GuardOptions.policy,
        log: Path | None = GuardOptions.log,
        manifest: Manifest | Path | None = GuardOptions.manifest,
        seed: int | None = GuardOptions.seed,
        checked_reads: bool = GuardOptions.checked_reads,
        sample_timeout: float | None = GuardOptions.sample_timeout,
        io: Mapping[str, Any] | None = GuardOptions.io,
        native: bool | Literal["auto"] = False,
        **kwargs: Any,
    ) -> None:
        require_fit()
        super().__init__(dataset, *args, **kwargs)
        own = checks, policy, log, manifest, seed, checked_reads, sample_timeout, io, native
        self._attach(GuardOptions(*own))

    def _attach(self, options: GuardOptions) -> None:
        rebuilds.attach(self, options)
        self.collate_fn = self.collate_fn
        if self._sureload.options.checks is not None:
            require_same_numbers(self.dataset)
        _ = self._sureload.runner  # What does not fit this loader is refused now.

    @property
    def collate_fn(self) -> GuardedCollate:
        collate: GuardedCollate = vars(self)["collate_fn"]
        return collate

    @collate_fn.setter
    def collate_fn(self, function: Callable[[Any], Any]) -> None:
        if KEY in vars(self):
            function = function.function if isinstance(function, GuardedCollate) else function
            function = GuardedCollate(function, self.dataset, self._sureload)
        vars(self)["collate_fn"] = function

    def _get_iterator(self) -> Batches:  # type: ignore[override]
        return Batches(self._sureload)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return iterate(self, self._sureload)

    def __enter__(self) -> "DataLoader[T_co]":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        plain = {KEY: self._sureload.options, "collate_fn": self.collate_fn.function}
        return vars(self) | plain | {"_iterator": None, "_made_at": self._sureload.made_at}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._attach(vars(self).pop(KEY))
        self._sureload.made_at = vars(self).pop("_made_at")

    @property
    def _history(self) -> History:
        return self._sureload._history

    @property
    def last(self) -> BatchInfo | None:
        """The batch that was delivered last."""
        return self._sureload.last

    @property
    def stats(self) -> Stats:
        return self._sureload.stats

    def explain(self) -> Explanation:
        """Was a bad step the data's fault? It names the recent samples that stand out."""
        return self._sureload.explain()

    def replay(self, epoch: int, step: int, *, run: str | None = None) -> Any:
        """That step's batch again, which needs a `seed`. `last` then describes it."""
        return self._sureload.replay(epoch, step, run=run)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass's epoch, and tells the sampler."""
        self._sureload.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last delivered batch. JSON-safe."""
        return self._sureload.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from `state`."""
        self._sureload.load_state_dict(state)

    def close(self) -> None:
        """Stops the workers and completes the log. A new pass starts them again."""
        self._sureload.close()
