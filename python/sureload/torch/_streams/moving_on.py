"""Finds the state from which a stream goes on, after an error has ended its generator."""

import pickle
from collections.abc import Iterator
from typing import Any

from sureload.torch._judging import leaves
from sureload.torch._judging.leaves import Keys


def _differences(old: Any, new: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        for key in old:
            yield from _differences(old[key], new[key], (*keys, key))
    elif type(old) is list and type(new) is list and len(old) == len(new):
        for place, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(*pair, (*keys, place))
    elif pickle.dumps(old) != pickle.dumps(new):
        yield keys, old, new


class StateTrail:
    """What a stream's states have shown so far. Each comes with the count of items before it."""

    def __init__(self, state: bytes | None, taken: int, is_trusted: bool) -> None:
        """With `is_trusted`, the caller knows what a reload of the stream's state loses."""
        self.is_trusted = is_trusted
        self._first = self._last = state, taken
        self._follows_items = True
        self._died_in: bytes | None = None

    def note(self, state: bytes | None, taken: int) -> None:
        # One that knows only its shard would repeat that shard's items, or lose the rest unseen.
        self._follows_items &= state != self._last[0] or taken == self._last[1] or self.is_trusted
        self._last = state, taken

    def state_after(self, state: bytes | None, taken: int) -> bytes | None:
        """For the state in which the stream died at item `taken`. None if it cannot be moved on."""
        self.note(state, taken)
        first, before = self._first
        was_reset = state == first and taken > before
        if state is None or was_reset or not self._follows_items or state == self._died_in:
            return None
        self._died_in = state
        # A stream that counts an item only after reading it would die of the same one again.
        now = pickle.loads(state)
        match list(_differences(pickle.loads(first), now)) if first else []:
            case [(keys, int(old), int(new))] if new - old == taken - before:
                state = pickle.dumps(leaves.replace(now, keys, new + 1))
        self._last = state, taken + 1
        return state
