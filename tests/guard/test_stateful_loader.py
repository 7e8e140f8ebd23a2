"""torchdata's StatefulDataLoader under `install`, against what it does with no guard."""

import copy
import itertools
import pickle
import random

import manual
import pytest
import sureload.torch
import torch
import torchdata
from sureload.torch import install
from torch.utils import data
from torchdata.stateful_dataloader import StatefulDataLoader
from torchdata.stateful_dataloader.sampler import StatefulDistributedSampler
from toy_datasets import Items
from toy_streams import Counted, Plain, WithCountingIterator, firsts

NAN = torch.tensor([0, torch.nan])

pytestmark = pytest.mark.filterwarnings("ignore")


class OwnSampler:
    """Only its state can tell its order."""

    def __init__(self):
        self.rng, self.left = random.Random(int(torch.randint(2**30, ()))), []

    def __iter__(self):
        self.left = self.left or self.rng.sample(range(10), 10)
        while self.left:
            yield self.left.pop()

    def state_dict(self):
        return {"rng": self.rng.getstate(), "left": self.left[:]}

    def load_state_dict(self, state):
        self.rng.setstate(state["rng"])
        self.left = state["left"][:]


class CountsItsCalls(Items):
    calls = 0

    def __getitem__(self, index):
        self.calls += 1
        return super().__getitem__(index) + 100 * self.calls

    def state_dict(self):
        return {"calls": self.calls}

    def load_state_dict(self, state):
        self.calls = state["calls"]


class ShuffledByItsWorker(Plain):
    def __iter__(self):
        items, worker = list(super().__iter__()), data.get_worker_info()
        return iter(random.Random(worker.seed if worker else 0).sample(items, len(items)))


KINDS = {
    "in order": lambda: {"dataset": Items(10)},
    "shuffled": lambda: {"dataset": Items(10), "shuffle": True},
    "generator": lambda: {
        "dataset": Items(10),
        "shuffle": True,
        "generator": torch.Generator().manual_seed(1),
    },
    "distributed": lambda: {
        "dataset": Items(10),
        "sampler": StatefulDistributedSampler(range(10), 1, 0),
    },
    "own sampler": lambda: {"dataset": Items(10), "sampler": OwnSampler()},
    "dataset's state": lambda: {"dataset": CountsItsCalls(10), "shuffle": True},
    "stream": lambda: {"dataset": Counted(13)},
    "iterator's state": lambda: {"dataset": WithCountingIterator(13)},
    "no state": lambda: {"dataset": ShuffledByItsWorker(13)},
}
WORKERS = [0, pytest.param(2, marks=pytest.mark.slow)]


def make(kind, workers, seed=0):
    torch.manual_seed(seed)
    return StatefulDataLoader(batch_size=3, num_workers=workers, **KINDS[kind]())


def train(loader, epochs):
    """Gives each batch, and None for each epoch's end, with the state after it."""
    steps = []
    for _ in range(epochs):
        steps += [(firsts([batch]), pickle.dumps(loader.state_dict())) for batch in loader]
        steps.append((None, pickle.dumps(loader.state_dict())))
    return steps


def batches(steps):
    return [batch for batch, _ in steps]


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("kind", KINDS)
def test_clean_batches_are_torchdatas_and_resume_at_any_step(kind, workers):
    # New workers take their seeds from the global generator, which no loader's state holds.
    epochs = 1 if kind == "no state" and workers else 2
    stock = train(make(kind, workers), epochs)
    with install() as handle:
        whole = train(make(kind, workers), epochs)
        assert batches(whole) == batches(stock) and handle.loaders[0].stats.delivered >= 10
        for done in (1, 3, 4, 5, 6)[: 3 if epochs == 1 else 5] if workers else range(1, len(whole)):
            (resumed := make(kind, workers, seed=7)).load_state_dict(
                pickle.loads(whole[done - 1][1])
            )
            rest = batches(whole[done:])
            assert batches(train(resumed, rest.count(None))) == rest, done


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("kind", KINDS)
def test_state_from_a_run_with_no_guard_resumes_and_is_saved_anew(kind, workers):
    def resume(state):
        (resumed := make(kind, workers, seed=7)).load_state_dict(pickle.loads(state))
        return train(resumed, 1)

    whole = train(make(kind, workers), 1)
    for done in range(1, len(whole), 1 + bool(workers)):
        stock = resume(whole[done - 1][1])
        with install():
            rest = resume(whole[done - 1][1])
            # At its last batch a sampler or stream has reset its state, and torchdata starts over.
            assert batches(rest) in (batches(whole[done:]), batches(stock))
            assert batches(rest) == batches(whole[done:]) or done >= 4
            assert len(rest) == 1 or batches(resume(rest[0][1])) == batches(rest[1:])


def test_finished_state_from_a_run_with_no_guard_gives_the_next_epoch():
    stock = train(make("shuffled", 0), 2)
    with install():
        (resumed := make("shuffled", 0, seed=7)).load_state_dict(pickle.loads(stock[4][1]))
        assert batches(train(resumed, 1)) == batches(stock[5:])


@pytest.mark.parametrize("order", [lambda: {"shuffle": True}, lambda: {"sampler": OwnSampler()}])
def test_bad_sample_is_replaced_by_the_same_one_after_resuming(order):
    def make():
        return StatefulDataLoader(Items(10, {2: NAN, 7: NAN}), 2, **order())

    with install():
        whole = train(loader := make(), 2)
        assert loader.stats.rejected >= 4
        assert not {2, 7} & {n for batch in batches(whole) if batch for n in batch[0]}
        for done in range(1, len(whole)):
            (resumed := make()).load_state_dict(pickle.loads(whole[done - 1][1]))
            rest = batches(whole[done:])
            assert batches(train(resumed, rest.count(None))) == rest, done


def test_subclass_may_wrap_the_state_and_a_copy_is_guarded():
    class PerRank(StatefulDataLoader):
        def state_dict(self):
            return {"rank 0": pickle.dumps(super().state_dict())}

        def load_state_dict(self, state):
            super().load_state_dict(pickle.loads(state["rank 0"]))

    with install(policy="skip"):
        loader, resumed = (PerRank(Items(8, {5: NAN}), 2) for _ in range(2))
    list(itertools.islice(loader, 2))
    resumed.load_state_dict(loader.state_dict())
    assert firsts(resumed) == [[4], [6, 7]]
    assert firsts(copy.copy(loader))[2] == [4]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("steps", [1, 5])
@pytest.mark.parametrize("part", ["dataset", "sampler"])
def test_checkpoint_that_would_lack_a_state_is_refused(part, steps, workers):
    class Broken:
        def __len__(self):
            return 10

        def __getitem__(self, index):
            return range(10)[index]

        def state_dict(self):
            raise KeyError("no such part")

        load_state_dict = state_dict

    options = {"dataset": range(10), "batch_size": 2, "num_workers": workers, part: Broken()}
    with install():
        loader = StatefulDataLoader(**options)
        assert len(list(itertools.islice(loader, steps))) == steps
        if (part, steps, workers) == ("dataset", 5, 2):
            # Workers start each epoch from a new copy, so its end needs no state of theirs.
            assert loader.state_dict()["epoch"] == 1
        else:
            with pytest.raises(sureload.SpecError, match=r"cannot be saved.*no such part"):
                loader.state_dict()


def test_manuals_lines_guard_it():
    names = {"sureload": sureload, "torchdata": torchdata, "dataset": Items(8, {1: NAN})}
    lines = manual.framework_lines("torchdata").replace("sureload.torch.install()", "")
    with install():
        exec(lines, names)
    assert torch.cat(list(names["loader"])).isfinite().all()
