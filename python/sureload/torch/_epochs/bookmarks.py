"""The part of a checkpoint that says where each worker is in a dataset with a state of its own."""

import dataclasses
import pickle
from typing import Any

from sureload._errors import SpecError
from sureload._saved_state import DAMAGED
from sureload.torch._fetching.bookmark import Bookmark, unpickled
from sureload.torch._sampling.saved_order import checksum_of

_NUMBERS = ("taken", "skip", "lost", "repeats_from", "ended")


@dataclasses.dataclass
class Bookmarks:
    workers: list[Bookmark]
    """A loader with no workers has one."""
    turn: int = 0
    """The worker whose batch comes next."""
    rank: int = 0
    base_seed: int | None = None
    """From which torch seeded the workers. A stream may draw its order from that."""

    def note(self, worker: int, bookmark: Bookmark) -> None:
        self.workers[worker], self.turn = bookmark, (worker + 1) % len(self.workers)

    def _numbers(self) -> dict[str, Any]:
        workers = [{name: getattr(each, name) for name in _NUMBERS} for each in self.workers]
        return vars(self) | {"workers": workers}

    def stored(self) -> dict[str, Any]:
        """The dataset's states stay as it gave them, so they need not be JSON-safe."""
        states = [each.state and unpickled(each.state) for each in self.workers]
        return self._numbers() | {"checksum": checksum_of(self._numbers()), "states": states}

    @classmethod
    def from_stored(cls, stored: Any) -> "Bookmarks":
        try:
            workers = [
                Bookmark(None if state is None else pickle.dumps([*state]), **numbers)
                for numbers, state in zip(stored["workers"], stored["states"], strict=True)
            ]
            bookmarks = cls(workers, stored["turn"], stored["rank"], stored["base_seed"])
            if stored["checksum"] == checksum_of(bookmarks._numbers()):
                return bookmarks
        except (KeyError, TypeError, ValueError):
            pass
        raise SpecError(f'{DAMAGED}: it has no valid "bookmarks"')
