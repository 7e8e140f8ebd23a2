"""With no action chosen, a fixed order stops at a bad sample, and any other gets a substitute."""

import itertools
import random
import re
import threading

import numpy as np
import pytest
import sureload
import sureload.torch
import timm.data.loader
import torch
from accelerate.data_loader import BatchSamplerShard
from lightning.fabric.utilities.distributed import DistributedSamplerWrapper
from sureload._fixed_order import has_fixed_order
from sureload.torch import DataLoader, install
from torch.utils import data
from toy_datasets import Calls, Counting, Items

SIZE, BAD = 24, 6
NAN = torch.tensor([0, torch.nan])


class ByLength:
    def __init__(self):
        self.lengths, self.lock, self.passes = (
            [7 * i % SIZE for i in range(SIZE)],
            threading.Lock(),
            0,
        )

    def __iter__(self):
        with self.lock:
            self.passes += 1
        yield from sorted(range(SIZE), key=self.lengths.__getitem__)


class SequentialOnlyByName:
    shuffle = False

    def __init__(self):
        self.generator, self.indices = np.random.default_rng(0), np.arange(SIZE)

    def __iter__(self):
        self.generator.shuffle(self.indices)
        return iter(self.indices.tolist())


class Running:
    """Holds a generator, of which there can be no copy."""

    def __init__(self, indices):
        self.indices = (index for index in itertools.cycle(indices))

    def __iter__(self):
        return itertools.islice(self.indices, SIZE)


class GloballyShuffled:
    def __iter__(self):
        return iter(random.sample(range(SIZE), SIZE))


FIXED = {
    "sequential": lambda: data.SequentialSampler(range(SIZE)),
    "list": lambda: random.Random(0).sample(range(SIZE), SIZE),
    "tuple": lambda: tuple(reversed(range(SIZE))),
    "range": lambda: range(SIZE),
    "array": lambda: np.arange(SIZE),
    "tensor": lambda: torch.arange(SIZE).flip(0),
    "distributed": lambda: data.DistributedSampler(range(SIZE), 2, 0, shuffle=False),
    "timm": lambda: timm.data.loader.OrderedDistributedSampler(range(SIZE), 2, 0),
    "by length": ByLength,
    "lightning": lambda: DistributedSamplerWrapper(range(SIZE), 2, 0, shuffle=False),
    "running": lambda: Running(range(SIZE)),
}
SHUFFLED = {
    "random": lambda: data.RandomSampler(range(SIZE)),
    "own generator": lambda: data.RandomSampler(range(SIZE), generator=torch.Generator()),
    "subset": lambda: data.SubsetRandomSampler([BAD, 1]),
    "distributed": lambda: data.DistributedSampler(range(SIZE), 1, 0),
    "named": SequentialOnlyByName,
    "global": GloballyShuffled,
    "lightning": lambda: DistributedSamplerWrapper(SHUFFLED["random"](), 1, 0, shuffle=False),
    "running": lambda: Running(random.Random(0).sample(range(SIZE), SIZE)),
}


@pytest.fixture(params=["guard", "install", "native"])
def make(request, points):
    def make(**options):
        if request.param == "native":
            return sureload.Loader(points(SIZE, bad=[BAD]), 4, **options)
        dataset = Calls(Items(SIZE, {BAD: NAN}).__getitem__, range(SIZE))
        if request.param == "guard":
            return DataLoader(dataset, 4, **options)
        with install(policy=options.pop("policy", None)):
            return data.DataLoader(dataset, 4, **options)

    return make


def ids(loader):
    return [int(key) for _ in loader for key in loader.last.ids]


@pytest.mark.parametrize("kind", FIXED)
def test_fixed_order_stops_at_a_bad_sample(make, faults, kind):
    with pytest.raises(sureload.PolicyError, match=r"(?s)skip.*replace"):
        ids(make(sampler=FIXED[kind]()))
    assert [(r["id"], r["action"]) for r in faults()] == [(BAD, "fail")]


@pytest.mark.parametrize("kind", SHUFFLED)
def test_order_that_changes_gets_a_substitute(make, faults, kind):
    assert BAD not in ids(make(sampler=SHUFFLED[kind]()))
    assert {(r["id"], r["action"]) for r in faults()} == {(BAD, "replace")}


@pytest.mark.parametrize(
    ("policy", "delivered"),
    [
        ("skip", SIZE - 1),
        ("replace", SIZE),
        ({"on_bad": "replace"}, SIZE),
        ({"rules": [{"reason": ["non_finite", "truncated"], "action": "replace"}]}, SIZE),
    ],
)
def test_chosen_action_wins(make, policy, delivered):
    loader = make(sampler=range(SIZE), policy=policy)
    assert (len(ids(loader)), loader.stats.rejected) == (delivered, 1)


@pytest.mark.parametrize(
    "policy", [{"budget": "none"}, {"rules": [{"reason": "timeout", "action": "skip"}]}]
)
def test_policy_without_an_action_chooses_none(make, policy):
    with pytest.raises(sureload.PolicyError, match="skip"):
        ids(make(sampler=range(SIZE), policy=policy))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "batches",
    [
        lambda: [[9, 1], [3, BAD], [0, 2]],
        lambda: BatchSamplerShard(data.BatchSampler([9, 1, 4, 4, 3, BAD, 5, 5], 2, False), 2, 0),
    ],
)
def test_fixed_batches_stop_after_the_earlier_ones_and_offer_arguments(batches, workers):
    def make(**options):
        dataset = Items(SIZE, {BAD: NAN})
        return DataLoader(dataset, batch_sampler=batches(), num_workers=workers, **options)

    seen = []
    with pytest.raises(sureload.PolicyError) as stop:
        for batch in make():
            seen.append(batch[:, 0].tolist())
    assert seen == [[9, 1]]
    offered = re.findall(r'policy="(\w+)"', str(stop.value))
    assert [len(list(make(policy=action))[1]) for action in offered] == [1, 2]


def test_evaluation_is_for_fixed_orders_alone():
    dataset = Items(SIZE, {BAD: NAN})
    with install(evaluation="skip"):
        fixed = data.DataLoader(dataset, 4, sampler=ByLength())
        shuffled = data.DataLoader(dataset, 4, sampler=SequentialOnlyByName())
    assert (len(ids(fixed)), len(ids(shuffled))) == (SIZE - 1, SIZE)


def test_stream_goes_on():
    assert sum(map(len, DataLoader(Counting({3: NAN}), 4))) == 19


@pytest.mark.parametrize("kind", ["named", "global", "own generator", "random", "lightning"])
def test_finding_out_changes_no_later_order_or_draw(kind):
    def run(policy):
        random.seed(0), torch.manual_seed(0)
        loader = DataLoader(Items(SIZE, {BAD: NAN}), 4, sampler=SHUFFLED[kind](), policy=policy)
        return ids(loader), ids(loader), random.random(), torch.rand(()), loader.stats.rejected

    assert run(None) == run("replace")
    assert run(None)[-1] == 2


def test_sampler_itself_is_run_once_for_each_pass():
    sampler = ByLength()
    with pytest.raises(sureload.PolicyError):
        ids(DataLoader(Items(SIZE, {BAD: NAN}), 4, sampler=sampler))
    assert sampler.passes == 1


def test_copy_of_a_sampler_calls_no_collective(tmp_path):
    passed = []

    class Asking:
        def __iter__(self):
            torch.distributed.barrier()
            passed.append(True)
            return iter(range(4))

    store = f"file://{tmp_path}/store"
    torch.distributed.init_process_group("gloo", store, rank=0, world_size=1)
    try:
        assert (has_fixed_order(Asking()), passed) == (None, [])
        assert has_fixed_order(data.DistributedSampler(range(9), shuffle=False))
        assert (list(Asking()), passed) == ([0, 1, 2, 3], [True])
    finally:
        torch.distributed.destroy_process_group()


def test_sampler_that_gives_each_rank_everything_is_refused(points):
    spec, place = points(SIZE), {"rank": 1, "world_size": 2}
    with pytest.raises(sureload.SpecError, match="repeat each other"):
        ids(sureload.Loader(spec, 4, sampler=SHUFFLED["random"](), **place))
    assert len(ids(sureload.Loader(spec, 4, sampler=range(1, SIZE, 2), **place))) == SIZE // 2
