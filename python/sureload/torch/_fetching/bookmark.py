"""Where one worker is in a dataset that has a state of its own, as a stream does."""

import dataclasses
import inspect
import pickle
from typing import Any

from sureload._errors import SpecError


@dataclasses.dataclass(frozen=True)
class Bookmark:
    """To go on from here, load `state` and pass over `skip` items."""

    state: bytes | None = None
    """From a StateKeeper. None is the start of the epoch."""
    taken: int = 0
    """The items that came before that state."""
    skip: int = 0
    lost: dict[str, int] = dataclasses.field(default_factory=dict)
    """By damaged shard, how many items are to be repeated in place of its own."""
    repeats_from: int | None = None
    """The number of the first such item."""
    ended: bool = False

    def from_the_start(self) -> "Bookmark":
        return Bookmark(skip=self.taken + self.skip, ended=self.ended)


def has_state(holder: Any) -> bool:
    """Whether it follows torchdata's protocol. The `state_dict` of some takes arguments."""
    try:
        inspect.signature(holder.state_dict).bind()
    except (AttributeError, TypeError, ValueError):
        return False
    return hasattr(holder, "load_state_dict")


def unpickled(state: bytes) -> Any:
    """What a checkpoint holds of a StateKeeper's state."""
    if isinstance(value := pickle.loads(state), str):
        raise SpecError(value)
    return value


class StateKeeper:
    """Saves and loads the states of a dataset or a sampler, and of its iterator. They are kept
    pickled, since their owners may go on changing what they have returned."""

    def __init__(self, holder: Any, iterator: Any = None) -> None:
        self._holder = holder
        self._saves = has_state(holder), iterator is not holder and has_state(iterator)

    def pickled_state(self, iterator: Any = None) -> bytes | None:
        """None if neither has a state."""
        if not any(self._saves):
            return None
        both = zip((self._holder, iterator), self._saves, strict=True)
        return pickle.dumps([each.state_dict() if saves else None for each, saves in both])

    def save_state(self, iterator: Any = None) -> bytes | None:
        """A failure is kept for `unpickled` to raise, as nobody may ask for a checkpoint."""
        try:
            return self.pickled_state(iterator)
        except Exception as error:
            return pickle.dumps(
                f"the loader cannot be saved, as the state_dict of {type(self._holder).__name__} "
                f"failed or gave what cannot be pickled: {error!r}"
            )

    def load_state(self, state: bytes, iterate: bool = True) -> Any:
        """Gives a new iterator, which goes on from there."""
        own, of_iterator = pickle.loads(state)
        if own is not None:
            self._load(self._holder, own)
        iterator = iter(self._holder) if iterate else None
        if of_iterator is not None:
            self._load(iterator, of_iterator)
        return iterator

    @staticmethod
    def _load(holder: Any, state: Any) -> None:
        if not has_state(holder):
            raise SpecError(
                f"the saved state is of a {type(holder).__name__} with a state_dict, but this "
                "one has none"
            )
        holder.load_state_dict(state)
