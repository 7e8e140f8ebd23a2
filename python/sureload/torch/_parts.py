"""What a guard uses of its DataLoader."""

import dataclasses
from typing import Any

import torch

from sureload.torch._options import Collation


@dataclasses.dataclass(frozen=True)
class Parts:
    dataset: Any
    length: int
    """0 for a stream, or a dataset that has none."""
    indices: Any
    """The batch sampler or, without one, the sampler."""
    collation: Collation
    batch_size: int
    settings: dict[str, Any]
    """All that torch's iterators read of the loader."""

    @property
    def streams(self) -> bool:
        return isinstance(self.dataset, torch.utils.data.IterableDataset)

    @property
    def workers(self) -> int:
        return int(self.settings["num_workers"])

    @property
    def generator(self) -> torch.Generator | None:
        """The loader's own."""
        generator: torch.Generator | None = self.settings["generator"]
        return generator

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

    def covers_the_dataset(self) -> bool:
        """Whether the sampler, or those of all ranks together, may yield any index."""
        data = torch.utils.data
        return any(
            hasattr(sampler, "num_replicas")
            or (
                type(sampler) in (data.SequentialSampler, data.RandomSampler)
                and len(sampler.data_source) == self.length
            )
            for sampler in self.samplers()
        )

    def order_generator(self) -> torch.Generator:
        """The generator that the sampler most likely draws from."""
        own = (getattr(sampler, "generator", None) for sampler in reversed(self.samplers()))
        return next((g for g in own if isinstance(g, torch.Generator)), torch.default_generator)

    def own_generators(self) -> dict[str, torch.Generator]:
        """Those that no checkpoint of the global ones holds, each once."""
        named = {"sampler": self.order_generator()}
        if self.generator is not None and self.generator is not named["sampler"]:
            named["loader"] = self.generator
        return {name: g for name, g in named.items() if g is not torch.default_generator}

    def sampler_epoch(self) -> int | None:
        epochs = (getattr(sampler, "epoch", None) for sampler in reversed(self.samplers()))
        return next((epoch for epoch in epochs if isinstance(epoch, int)), None)

    def set_sampler_epoch(self, epoch: int) -> None:
        for sampler in self.samplers():
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)
