"""On clean data the guard is stock torch: the same batches, calls and draws, in random set-ups."""

import collections
import dataclasses
import itertools
import os
import random

import numpy as np
import pytest
import torch
from sureload.torch import DataLoader
from torch.utils import data
from torch.utils.data.datapipes.iter import IterableWrapper

SEEDS = int(os.environ.get("SURELOAD_PARITY_SEEDS", "150"))

pytestmark = pytest.mark.filterwarnings("ignore")

Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass
class Box:
    corners: object


def noise():
    return random.random() + np.random.rand() + torch.rand(()).item()


STACKABLE = [
    lambda i: i,
    lambda i: torch.full((2, 3), i + noise()).T,
    lambda i: (np.full(3, i, np.uint8), noise(), f"name {i}"),
    lambda i: {"a": Point(torch.tensor([i]), [noise(), 1]), "b": {"c": np.float32(i)}},
]
RAGGED = [
    lambda i: {"boxes": torch.tensor([[noise()] * 4] * (i % 3)), "text": None if i % 7 else "x"},
    lambda i: list(range(i % 40)),
    lambda i: Box(np.ones((2, 2, 3)[: 2 + i % 2]) * noise()),
]


class Journal:
    """Each process's calls, in their order."""

    def __init__(self):
        self.calls = []

    def note(self, *call):
        self.calls.append(call)
        # A worker's calls come back with its samples, as a count.
        return len(self.calls) if data.get_worker_info() else 0


class Map(data.Dataset):
    def __init__(self, size, make, journal):
        self.size, self.make, self.journal = size, make, journal

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.journal.note("item", int(index)), self.make(int(index))


class Batched(Map):
    def __getitems__(self, indices):
        self.journal.note("items", type(indices).__name__)
        return [self[index] for index in indices]


class Stream(data.IterableDataset):
    def __init__(self, size, make, journal):
        self.items = Map(size, make, journal)

    def __iter__(self):
        self.items.journal.note("iter")
        info = data.get_worker_info()
        return map(self.items.__getitem__, range(info.id if info else 0, len(self.items), 2))


class Drawing:
    """Draws from the global generators as it starts, and again for each index."""

    def __init__(self, size, journal):
        self.size, self.journal = size, journal

    def __iter__(self):
        self.journal.note("sampler", noise())
        return (self.draw() for _ in range(self.size))

    def draw(self):
        self.journal.note("index")
        return int(noise() / 3 * self.size)


def make_dataset(rng, size, make, journal):
    kind = rng.choice([Map, Map, Batched, Stream, "subset", "pipe"])
    if kind == "subset":
        return data.Subset(rng.choice([Map, Batched])(size + 3, make, journal), range(3, size + 3))
    if kind == "pipe":
        return IterableWrapper(range(size)).shuffle().sharding_filter().map(make)
    return kind(size, make, journal)


def make_order(rng, dataset, size, journal, generator):
    batching = {"batch_size": rng.choice([None, 1, 3, 4]), "drop_last": False}
    batching["drop_last"] = bool(batching["batch_size"]) and rng.random() < 0.3
    if isinstance(dataset, data.IterableDataset):
        return batching
    return rng.choice(
        [
            batching,
            batching | {"shuffle": True},
            batching | {"sampler": Drawing(size, journal)},
            batching | {"sampler": data.WeightedRandomSampler([1] * size, 9, generator=generator)},
            batching | {"sampler": data.SubsetRandomSampler(torch.arange(size))},
            batching | {"sampler": data.DistributedSampler(dataset, 2, 1)},
            {"batch_sampler": [range(2), (0,), torch.arange(size - 3, size)]},
        ]
    )


def plain(value):
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        return str(value.dtype), value.tolist()
    if isinstance(value, dict | Box):
        return {key: plain(item) for key, item in getattr(value, "__dict__", value).items()}
    if isinstance(value, list | tuple):
        return type(value).__name__, [plain(item) for item in value]
    return value


def whole(loader):
    yield from loader


def early_break(loader):
    yield from itertools.islice(loader, 2)


def zipped(loader):
    yield from zip(loader, loader, strict=False)


def peeking(loader):
    for batch in itertools.islice(loader, 3):
        yield batch, next(iter(loader), None)


def unused_iterator(loader):
    batches = iter(loader)
    yield noise()
    iter(loader)
    yield from batches


def run(loader_type, seed):
    rng, journal = random.Random(seed), Journal()
    for set_seed in (random.seed, np.random.seed, torch.manual_seed):
        set_seed(seed)
    size, ragged = rng.randint(4, 24), rng.random() < 0.4
    dataset = make_dataset(rng, size, rng.choice(RAGGED if ragged else STACKABLE), journal)
    generator = rng.choice([None, torch.Generator().manual_seed(seed)])
    options = make_order(rng, dataset, size, journal, generator) | {"generator": generator}
    if ragged or rng.random() < 0.2:
        options["collate_fn"] = rng.choice([lambda samples: samples, lambda s: (noise(), s)])
    if rng.random() < 0.25:
        options |= {"num_workers": rng.randint(1, 2), "prefetch_factor": rng.randint(1, 3)}
        options["worker_init_fn"] = lambda _: journal.calls.clear()
    loops = [whole, early_break, zipped, peeking, unused_iterator]
    if options.get("num_workers") and rng.random() < 0.4:
        # What such workers finish of a pass that is given up depends on timing, in stock torch too.
        options["persistent_workers"], loops = True, [whole]
    loader = loader_type(dataset, **options)
    seen = []
    for loop in rng.choices(loops, k=3):
        try:
            for batch in loop(loader):
                own = generator.get_state().sum().item() if generator else None
                seen.append((plain(batch), noise(), own, list(journal.calls)))
        except RuntimeError as error:
            # A DataPipe allows one iterator at a time.
            assert "iterator has been invalidated" in str(error)
            seen.append("invalidated")
    return seen, journal.calls, noise(), getattr(loader, "stats", None)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_batches_calls_and_draws_equal_stocks(seed):
    *ours, stats = run(DataLoader, seed)
    assert ours == list(run(data.DataLoader, seed)[:3])
    assert (stats.rejected, stats.retried, stats.kept) == (0, 0, 0)
