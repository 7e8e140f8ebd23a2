"""What a guard uses of its DataLoader."""

import dataclasses
from typing import Any

import torch

from sureload.torch._worker import Collation

_WORKER_ARGUMENTS = (
    "num_workers",
    "pin_memory",
    "timeout",
    "worker_init_fn",
    "multiprocessing_context",
    "prefetch_factor",
    "persistent_workers",
    "pin_memory_device",
)


@dataclasses.dataclass(frozen=True)
class Parts:
    dataset: Any
    indices: Any
    """The batch sampler or, without one, the sampler."""
    collation: Collation
    batch_size: int
    drop_last: bool
    generator: torch.Generator | None
    arguments: dict[str, Any]

    @classmethod
    def of(cls, loader: Any, collation: Collation, batch_size: int) -> "Parts":
        arguments = {name: getattr(loader, name) for name in _WORKER_ARGUMENTS}
        return cls(
            loader.dataset,
            loader._index_sampler,
            collation,
            batch_size,
            loader.drop_last,
            loader.generator,
            arguments,
        )

    @property
    def streams(self) -> bool:
        return isinstance(self.dataset, torch.utils.data.IterableDataset)

    def samplers(self) -> list[Any]:
        """From the outermost to the innermost."""
        chain = [self.indices]
        while (
            len(chain) < 8
            and (inner := getattr(chain[-1], "batch_sampler", getattr(chain[-1], "sampler", None)))
            is not None
        ):
            chain.append(inner)
        return chain

    def order_generator(self) -> torch.Generator:
        """The generator that the sampler most likely draws from."""
        own = (getattr(sampler, "generator", None) for sampler in reversed(self.samplers()))
        return next((g for g in own if isinstance(g, torch.Generator)), torch.default_generator)
