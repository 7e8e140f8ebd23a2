"""Several loaders under one `install(seed=)`."""

import pickle

import pytest
import sureload.torch
import torch
from accelerate import skip_first_batches
from accelerate.data_loader import prepare_data_loader
from sureload.torch import install
from torch.utils import data


class Draws(data.Dataset):
    def __init__(self, size=16):
        self.size = size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return torch.tensor([index, torch.rand(())])


def make(size=16, epoch=None, shuffle=True):
    loader = data.DataLoader(Draws(size), 4, shuffle)
    if epoch is not None:
        loader.set_epoch(epoch)
    return loader


def alone(size=16):
    return sureload.torch.DataLoader(Draws(size), 4, True, seed=3)


def rows(batches):
    return torch.cat(list(batches)).tolist()


def share_a_draw(*passes):
    draws = [draw for each in passes for _, draw in each]
    return len(set(draws)) < len(draws)


@pytest.mark.parametrize("epoch", [None, 0])
def test_each_has_its_own_order_and_draws_and_the_first_has_the_seed(epoch):
    with install(seed=3):
        loaders = [make(16, epoch), make(16, epoch), make(20, epoch), make(16, epoch, False)]
        passes = [rows(loader) for loader in reversed(loaders)][::-1]
        late = make(16, epoch)
        passes.append(rows(late))
    assert passes[0] == rows(alone())
    assert not share_a_draw(*passes)
    assert len({str([index for index, _ in each]) for each in passes}) == 5


def test_loader_that_is_built_for_each_epoch_and_told_none_repeats_nothing():
    with install(seed=3):
        assert not share_a_draw(*(rows(make()) for _ in range(3)))


@pytest.mark.parametrize("growth", [0, 4])
def test_reloaded_loaders_keep_their_seeds_in_a_whole_run_and_a_resumed_one(growth):
    def run(first):
        kept, passes = [], []
        with install(seed=3):
            for epoch in range(first, 3):
                kept += [make(16 + growth * epoch, epoch) for _ in range(2)]
                passes += [rows(loader) for loader in kept[-2:]]
        return passes

    whole = run(0)
    assert run(1) == whole[2:] and not share_a_draw(*whole)


def test_state_brings_its_seed_even_from_before_the_first_pass():
    with install(seed=3):
        first, second = make(), make()
        before = second.state_dict()
        batches = iter(second)
        head, midway = next(batches).tolist(), second.state_dict()
        rest = rows(batches)
    assert not share_a_draw(rows(first), rest)
    for state, wanted in ((before, head + rest), (midway, rest)):
        with install(seed=3):
            resumed = make()
            resumed.load_state_dict(state)
            assert rows(resumed) == wanted


def test_second_loader_resumes_and_replays_a_run_in_which_it_had_the_seed_itself():
    earlier = alone(20)
    batches = iter(earlier)
    head, state = next(batches), earlier.state_dict()
    rest = rows(batches)
    with install(seed=3):
        first, second = make(), make(20)
        assert torch.equal(second.replay(0, 0), head)
        second.load_state_dict(state)
        assert (rows(second), rows(first)) == (rest, rows(alone()))


def test_script_that_builds_only_the_second_loader_replays_it():
    with install(seed=3):
        loaders = [make(), make(20)]
        batches = list(loaders[1])
    with install(seed=3):
        assert torch.equal(make(20).replay(0, 2), batches[2])


def test_ranks_split_one_order_though_one_has_a_further_loader():
    def rank(index):
        with install(seed=3):
            extra = [make()] if index == 0 else []
            assert all(map(rows, extra))
            shards = [prepare_data_loader(make(), None, 2, index) for _ in range(2)]
            return [[i for i, _ in rows(shard)] for shard in shards]

    first, second = (a + b for a, b in zip(rank(0), rank(1), strict=True))
    assert sorted(first) == sorted(second) == list(range(16)) and first != second


def test_rebuilt_and_pickled_loaders_keep_the_seed():
    def second(change):
        with install(seed=3):
            loaders = [make(), make()]
            return rows(change(loaders[1]))

    def prepared(loader):
        return prepare_data_loader(loader, None, 1, 0)

    plain = second(lambda loader: loader)
    assert second(prepared) == plain
    assert second(lambda loader: skip_first_batches(prepared(loader), 1)) == plain[4:]
    with install(seed=3):
        loaders = [make(), make()]
        pickled = pickle.dumps(loaders[1])
    sureload.torch._install._installations.clear()
    assert rows(pickle.loads(pickled)) == plain
