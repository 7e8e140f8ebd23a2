"""What the frameworks' callbacks share: totals for a logger, and a word on a loss of NaN."""

import collections
import weakref
from collections.abc import Iterable
from typing import Any

import torch

from sureload._findings import logger
from sureload._reports import Stats


class TrainingWatch:
    """Follows one run's training loaders, which a framework may build anew for each epoch."""

    def __init__(self) -> None:
        self._current: list[weakref.ref[Any]] = []
        self._seen: list[tuple[weakref.ref[Any], dict[str, float]]] = []
        self._diverged = False
        self._warned = False

    def __reduce__(self) -> tuple[Any, ...]:
        return TrainingWatch, ()

    def follow(self, loaders: Iterable[Any]) -> None:
        self._current = []
        for loader in loaders:
            if isinstance(getattr(loader, "stats", None), Stats):
                self._current.append(weakref.ref(loader))
                if not any(known() is loader for known, _ in self._seen):
                    self._seen.append((weakref.ref(loader), {}))
            elif not self._warned:
                self._warned = True
                logger.warning(
                    "the training data's %s is NOT guarded, so the callback has nothing to say of "
                    "it; call sureload.torch.install() before it is built",
                    type(loader).__name__,
                )

    def totals(self) -> dict[str, float]:
        """Summed over the ranks, which must all call it. Each key starts with `sureload/`."""
        for reference, numbers in self._seen:
            if (loader := reference()) is not None:
                numbers.update(loader.stats)
        parts: list[Any] = [[numbers for _, numbers in self._seen]]
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            own, parts = parts[0], [None] * torch.distributed.get_world_size()
            torch.distributed.all_gather_object(parts, own)
        totals: collections.Counter[str] = collections.Counter()
        for part in parts:
            for numbers in part:
                totals.update(numbers)
        return {f"sureload/{name}": value for name, value in totals.items()}

    def see_loss(self, loss: Any, step: int) -> None:
        """Speaks once for a streak of such losses, as only the first batch can be the cause."""
        if loss is None:
            return
        before, self._diverged = self._diverged, not torch.as_tensor(loss).isfinite().all()
        if self._diverged and not before:
            for reference in self._current:
                if (loader := reference()) is not None:
                    logger.warning("the loss is not finite at step %d\n%s", step, loader.explain())
