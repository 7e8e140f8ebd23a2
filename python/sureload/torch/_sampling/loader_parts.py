"""What a guard uses of its DataLoader."""

import contextlib
import dataclasses
import functools
import weakref
from collections.abc import Callable, Sized
from typing import Any

import torch

from sureload._saved_state import OrderSettings
from sureload._stock_torch import internals
from sureload.torch._fetching.bookmark import has_state
from sureload.torch._judging.collation import Collation

_TORCHDATA_SAMPLERS = "torchdata.stateful_dataloader.sampler"
_INNER = ("batch_sampler", "_batch_sampler", "sampler")
_had_no_generator: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


def samplers_within(indices: Any) -> list[Any]:
    """From the outermost, which is `indices`, to the innermost."""
    chain = [indices]
    while len(chain) < 8:
        inner = (getattr(chain[-1], name, None) for name in _INNER)
        if (sampler := next((each for each in inner if each is not None), None)) is None:
            break
        chain.append(sampler)
    return chain


def _is_accelerates(sampler: Any) -> bool:
    return type(sampler).__module__ == "accelerate.data_loader"


def _is_plain_batcher(sampler: Any) -> bool:
    """Whether it just cuts its sampler's order into batches."""
    kind = type(sampler)
    is_torchdatas = (kind.__module__, kind.__name__) == (_TORCHDATA_SAMPLERS, "BatchSampler")
    return kind is torch.utils.data.BatchSampler or is_torchdatas


@dataclasses.dataclass(frozen=True)
class LoaderParts:
    dataset: Any
    length: int
    """0 for a stream, or a dataset that has none."""
    indices: Any
    """The batch sampler or, without one, the sampler."""
    collation: Collation
    batch_size: int
    settings: dict[str, Any]
    """All that torch's iterators read of the loader."""
    skipped: int = 0
    """Steps that each pass leaves out at its start."""
    period: int = 0
    """The steps of an epoch, if the indices go on from one epoch to the next."""
    is_torchdatas: bool = False
    """The loader is a StatefulDataLoader, so its users count on all that torchdata would save."""

    @property
    def saves_dataset(self) -> bool:
        """Whether a checkpoint holds the state of a map-style dataset, or the place in a stream
        even if that has no state."""
        return self.is_torchdatas and (self.streams or has_state(self.dataset))

    @property
    def saves_sampler(self) -> bool:
        """Whether it holds a sampler's own state. The order of torchdata's, we can draw again."""
        homes = {type(sampler).__module__.partition(".")[0] for sampler in self.samplers()}
        wrapped = any("lightning" in home or home == "accelerate" for home in homes)
        is_the_users = bool(homes - {"torch", "torchdata"}) and not wrapped
        return self.is_torchdatas and is_the_users and not self.streams

    @functools.cached_property
    def streams(self) -> bool:
        return isinstance(self.dataset, torch.utils.data.IterableDataset)

    @functools.cached_property
    def workers(self) -> int:
        return int(self.settings["num_workers"])

    @property
    def generator(self) -> torch.Generator | None:
        """The loader's own."""
        generator: torch.Generator | None = self.settings["generator"]
        return generator

    def samplers(self) -> list[Any]:
        return samplers_within(self.indices)

    @property
    def is_sharded(self) -> bool:
        """Whether the sampler says that it gives each of several ranks a part."""
        names = ("num_replicas", "num_processes", "world_size")
        counts = (getattr(sampler, name, None) for sampler in self.samplers() for name in names)
        return any(isinstance(count, int) and count > 1 for count in counts)

    def order_settings(self) -> OrderSettings:
        """As far as the samplers declare them. A lone process also compares the order."""
        samplers, data = self.samplers(), torch.utils.data
        drops = any(getattr(sampler, "drop_last", None) is True for sampler in samplers)
        shuffle = getattr(samplers[-1], "shuffle", None)
        if isinstance(samplers[-1], data.RandomSampler | data.SequentialSampler):
            shuffle = isinstance(samplers[-1], data.RandomSampler)
        return {"drop_last": drops} | ({"shuffle": shuffle} if isinstance(shuffle, bool) else {})

    @property
    def generator_is_lent(self) -> bool:
        """Whether the sampler's generator is Accelerate's, and not one that the user chose."""
        samplers = self.samplers()
        return id(samplers[-1]) in _had_no_generator and any(map(_is_accelerates, samplers))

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
        samplers = self.samplers()
        # Lightning shards a sampler by making it the dataset of a DistributedSampler.
        samplers += [getattr(getattr(samplers[-1], "dataset", None), "_sampler", None)]
        own = (getattr(sampler, "generator", None) for sampler in reversed(samplers))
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


def note_samplers(loader: Any) -> None:
    """Call it before a framework gets at the loader."""
    sampler = samplers_within(internals.index_sampler(loader))[-1]
    if getattr(sampler, "generator", True) is None:
        with contextlib.suppress(TypeError):  # It takes no weak reference.
            _had_no_generator[id(sampler)] = sampler


def skipping(loader: Any) -> tuple[Any, int | None]:
    """The indices of a whole epoch, and the steps that `skip_first_batches` took off, if it did."""
    indices: Any = internals.index_sampler(loader)
    skipped = None
    while _is_accelerates(indices) and hasattr(indices, "skip_batches"):
        indices, skipped = indices.batch_sampler, (skipped or 0) + indices.skip_batches
    return indices, skipped


def _period(loader: Any, indices: Any) -> int:
    if isinstance(indices, Sized) or type(loader).__len__ is torch.utils.data.DataLoader.__len__:
        return 0
    try:
        return len(loader)
    except (TypeError, NotImplementedError):  # That is how a loader says that it has no length.
        return 0


def parts_of(loader: Any, function: Callable[[Any], Any]) -> LoaderParts:
    """As they are now. `function` is the user's collate function."""
    note_samplers(loader)
    dataset, (indices, skipped) = loader.dataset, skipping(loader)
    streams = isinstance(dataset, torch.utils.data.IterableDataset)
    batched = loader.batch_sampler is not None
    batchers = samplers_within(indices) if batched else []
    sizes = (getattr(holder, "batch_size", None) for holder in (loader, *batchers[:2]))
    size = next((size for size in sizes if isinstance(size, int)), 1)
    plain = any(map(_is_plain_batcher, batchers))
    stacked = batched and function is torch.utils.data.default_collate
    return LoaderParts(
        dataset,
        len(dataset) if isinstance(dataset, Sized) and not streams else 0,
        indices,
        Collation(
            function, batched, stacked, plain and size > 1, loader.drop_last, batched and not plain
        ),
        size,
        internals.settings_of(loader),
        skipped or 0,
        0 if streams else _period(loader, indices),
        "next_iter_state" in vars(loader),
    )
