"""What a guarded loader's state holds beside the cursor's place."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from sureload._saved_state import plain_state
from sureload.torch._epochs.bookmarks import Bookmarks
from sureload.torch._sampling.saved_order import SavedOrder
from sureload.torch._sampling.saved_sampler import SavedSampler


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    order: SavedOrder = dataclasses.field(default_factory=SavedOrder)
    bookmarks: Bookmarks | None = None
    sampler: SavedSampler | None = None
    in_the_loop: bool = False
    """torchdata's loader was saved after its last batch, and resumes with an empty pass."""

    def stored(self) -> dict[str, Any]:
        parts: dict[str, Bookmarks | SavedSampler | None] = {
            "bookmarks": self.bookmarks,
            "sampler_state": self.sampler,
        }
        stored = {key: part.stored() for key, part in parts.items() if part is not None}
        return (
            self.order.sealed_as("order")
            | stored
            | ({"in_the_loop": True} if self.in_the_loop else {})
        )

    @classmethod
    def split(cls, state: Any, streams: bool) -> tuple[dict[str, Any], "Checkpoint"]:
        """The part of a state that the session loads, and the rest. Raises if that is damaged."""
        marks = sampler = None
        if isinstance(state, Mapping):
            state = dict(state)  # The user's own states need not be JSON.
            if "bookmarks" in state:
                marks = Bookmarks.from_stored(state.pop("bookmarks"))
            if "sampler_state" in state:
                sampler = SavedSampler.from_stored(state.pop("sampler_state"))
        state = plain_state(state)
        # A state that was edited on purpose has no checksum, and may have no order either.
        mid_epoch = bool(state.get("position")) and "checksum" in state and not streams
        order = SavedOrder.unseal(state.get("order", {}), mid_epoch)
        return state, cls(order, marks, sampler, state.get("in_the_loop") is True)

    def for_next_epoch(self) -> "Checkpoint":
        """What holds of a state from mid-epoch for a run that leaves the rest of that epoch out."""
        return Checkpoint(self.order.left_off or SavedOrder())
