"""The part of a checkpoint that it takes to draw a sampler's order again."""

import base64
import dataclasses
import hashlib
import json
import re
import zlib
from collections.abc import Mapping
from typing import Any

import torch

from sureload._errors import SpecError
from sureload._saved_state import DAMAGED


def _pack(state: torch.Tensor) -> str:
    return base64.b64encode(zlib.compress(state.numpy().tobytes())).decode()


def _unpack(text: str) -> torch.Tensor:
    return torch.frombuffer(bytearray(zlib.decompress(base64.b64decode(text))), dtype=torch.uint8)


def checksum_of(stored: Mapping[str, Any]) -> str:
    return hashlib.blake2b(json.dumps(stored, sort_keys=True).encode(), digest_size=4).hexdigest()


@dataclasses.dataclass(frozen=True)
class SavedOrder:
    mid_epoch: bool = False
    sampler_epoch: int | None = None
    """As in Place."""
    origin: torch.Tensor | None = None
    """The state of the generator from which the sampler began to draw."""
    digest: str = ""
    generators: dict[str, torch.Tensor] = dataclasses.field(default_factory=dict)
    """The loader's and the sampler's own, which no checkpoint of the global ones holds."""
    workers_stay: bool | None = None
    """Whether no seed for new workers is drawn before the sampler's first index."""
    left_off: "SavedOrder | None" = None
    """For a run that leaves the rest of the epoch out."""

    def _stored(self) -> dict[str, Any]:
        present = {
            "generator": None if self.origin is None else _pack(self.origin),
            "digest": self.digest or None,
            "generators": {name: _pack(state) for name, state in self.generators.items()} or None,
            "workers_stay" if self.mid_epoch else "workers_wait": self.workers_stay,
            "left_off": self.left_off and self.left_off._stored(),
            "ended_sampler_epoch": None if self.mid_epoch else self.sampler_epoch,
        }
        stored = {key: value for key, value in present.items() if value is not None}
        return stored | {"sampler_epoch": self.sampler_epoch} if self.mid_epoch else stored

    def sealed_as(self, key: str) -> dict[str, Any]:
        """With a checksum, since a key that is lost would resume in another order with no sign."""
        stored = self._stored()
        return {key: stored | {"checksum": checksum_of(stored)}} if stored else {}

    @classmethod
    def _from_stored(cls, stored: dict[str, Any]) -> "SavedOrder":
        mid_epoch = "sampler_epoch" in stored
        order = cls(
            mid_epoch,
            stored.pop("sampler_epoch" if mid_epoch else "ended_sampler_epoch", None),
            _unpack(stored.pop("generator")) if "generator" in stored else None,
            stored.pop("digest", ""),
            {name: _unpack(text) for name, text in stored.pop("generators", {}).items()},
            stored.pop("workers_stay" if mid_epoch else "workers_wait", None),
            cls._from_stored(stored.pop("left_off")) if "left_off" in stored else None,
        )
        typed = isinstance(order.sampler_epoch, int | None) and isinstance(
            order.workers_stay, bool | None
        )
        if stored or not typed or not re.fullmatch(r"((\d+:)?[0-9a-f]{16})?", order.digest):
            raise ValueError("a key is unknown, or has a wrong value")
        return order

    @classmethod
    def unseal(cls, sealed: Any, mid_epoch: bool = False) -> "SavedOrder":
        """Raises if it is damaged, or is not `mid_epoch` although it must be."""
        try:
            stored = {key: value for key, value in sealed.items() if key != "checksum"}
            if sealed.get("checksum") in (None, checksum_of(stored)):
                order = cls._from_stored(stored)
                if order.mid_epoch or not mid_epoch:
                    return order
        except (AttributeError, TypeError, ValueError, zlib.error):
            pass
        raise SpecError(f'{DAMAGED}, or is not of a guarded loader: it has no valid "order"')
