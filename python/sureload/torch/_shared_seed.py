"""Warns when loaders that have one seed from `install` repeat each other."""

import weakref
from typing import Any

from sureload._findings import logger


class SharedSeed:
    def __init__(self) -> None:
        self._served: set[tuple[str, int, int]] = set()
        self._current: weakref.WeakKeyDictionary[Any, tuple[int, int]] = weakref.WeakKeyDictionary()
        """Each guard's length and epoch."""
        self._twins_seen = False

    def note_pass(self, guard: Any, name: str, length: int, epoch: int, untold: bool) -> None:
        """`untold`: it is the loader's first pass, and nobody has given it an epoch."""
        alongside = any(
            other is not guard and other.under_way and place == (length, epoch)
            for other, place in self._current.items()
        )
        if alongside and not self._twins_seen:
            self._twins_seen = True
            logger.warning(
                "two loaders of %d samples run side by side with one seed, so they have the same "
                "order and draws; make one a sureload.torch.DataLoader with a seed= of its own",
                length,
            )
        elif untold and (name, length, epoch) in self._served:
            logger.warning(
                "a new loader of %s (%d samples) starts at epoch %d again, so with seed= it "
                "repeats that order and augmentation; call its set_epoch",
                *(name, length, epoch),
            )
        self._served.add((name, length, epoch))
        self._current[guard] = length, epoch
