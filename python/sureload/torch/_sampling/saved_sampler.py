"""The part of a checkpoint that holds a sampler's own state, under torchdata's loader."""

import dataclasses
import pickle
from typing import Any

from sureload._errors import SpecError
from sureload._saved_state import DAMAGED
from sureload.torch._fetching.bookmark import unpickled


@dataclasses.dataclass(frozen=True)
class SavedSampler:
    """Mid-epoch we save it after the first step, where torchdata saves it after the last. A resumed
    pass then reads the same order as the first one did, and draws the same substitutes from it."""

    state: bytes
    """From a StateKeeper."""
    steps: int = 0
    """How many the sampler had given by then."""
    keys: list[Any] = dataclasses.field(default_factory=list)
    """Of those steps, unless torchdata saved the state."""

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"state": unpickled(self.state)}

    @classmethod
    def from_stored(cls, stored: Any) -> "SavedSampler":
        match stored:
            case {"state": [own, of_iterator], "steps": int(steps), "keys": list(keys)}:
                return cls(pickle.dumps([own, of_iterator]), steps, keys)
        raise SpecError(f'{DAMAGED}: it has no valid "sampler_state"')
