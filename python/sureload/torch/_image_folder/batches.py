"""The order of a loader's batch sampler, as the native pipeline takes it."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch

from sureload.torch._image_folder.obstacles import Obstacle, require_attributes
from sureload.torch._sampling.loader_parts import LoaderParts, samplers_within

_OF_FRAMEWORKS = {
    "BatchSamplerShard": ("accelerate.",),
    "_IndexBatchSamplerWrapper": ("lightning.", "pytorch_lightning."),
}
"""Each passes on the batches of torch's BatchSampler, or equal parts of them."""


class FlatBatches:
    """The indices of such a batch sampler. The pipeline cuts them into the same batches again."""

    def __init__(self, batch_sampler: Any, generator_is_lent: bool) -> None:
        self.batch_sampler = batch_sampler
        self.generator_is_lent = generator_is_lent

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.batch_sampler)

    @property
    def generator(self) -> Any:
        return getattr(samplers_within(self.batch_sampler)[-1], "generator", None)

    @property
    def epoch(self) -> Any:
        return getattr(samplers_within(self.batch_sampler)[-1], "epoch", None)

    def set_epoch(self, epoch: int) -> None:
        for sampler in samplers_within(self.batch_sampler):
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)


def batching_of(parts: LoaderParts) -> tuple[Any, int, bool]:
    """The sampler, the size of a batch, and whether a short last one is to be dropped."""
    outer = inner = parts.indices
    kind = type(outer)
    if kind.__module__.startswith(_OF_FRAMEWORKS.get(kind.__name__, ())):
        inner = parts.samplers()[1]
    if type(inner) is not torch.utils.data.BatchSampler:
        raise Obstacle("the loader has a batch_sampler of its own")
    require_attributes(inner, ("sampler", "batch_size", "drop_last"))
    if outer is inner:
        return inner.sampler, inner.batch_size, inner.drop_last
    shares = outer.num_processes if getattr(outer, "split_batches", False) else 1
    return FlatBatches(outer, parts.generator_is_lent), inner.batch_size // shares, False
