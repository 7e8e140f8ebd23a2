"""Finds the state from which a stream goes on, after an error has ended its generator."""

import pickle
from typing import Any

from sureload.torch._judging import leaves
from sureload.torch._judging.leaves import Keys


def _values(state: Any, keys: Keys = ()) -> dict[Keys, Any]:
    if not isinstance(state, dict | list):
        return {keys: state}
    items = state.items() if isinstance(state, dict) else enumerate(state)
    return dict(pair for key, item in items for pair in _values(item, (*keys, key)).items())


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
        was_reset = state == first and taken > before and not self.is_trusted
        if state is None or was_reset or not self._follows_items or state == self._died_in:
            return None
        self._died_in, self._last = state, (state, taken + 1)
        # A stream that counts an item only after reading it would die of the same one again.
        now = pickle.loads(state)
        values, old = _values(now), _values(pickle.loads(first)) if first else {}
        moved = [
            k for k in values if k not in old or pickle.dumps(values[k]) != pickle.dumps(old[k])
        ]
        # Just after resuming, only the number itself shows that it counts the items.
        wanted = {
            k: old[k] + taken - before if moved else taken
            for k in moved or values
            if type(old.get(k)) is int
        }
        counters = [keys for keys in wanted if taken and values[keys] == wanted[keys]]
        if len(counters) == 1 and len(moved) <= 1 and not self.is_trusted:
            state = pickle.dumps(leaves.replace(now, counters[0], values[counters[0]] + 1))
        return state
