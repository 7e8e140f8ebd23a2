"""States that are damaged, or that would mean something else to the loader."""

import copy

import pytest
import sureload
import torch
from sureload.torch import DataLoader, install
from torch.utils import data
from toy_datasets import Counting, Items


@pytest.fixture(params=["guard", "install", "native"])
def make(request, points):
    def make(**options):
        if request.param == "native":
            return sureload.Loader(points(22), 4, **options)
        if request.param == "guard":
            return DataLoader(Items(22), 4, **options)
        with install():
            return data.DataLoader(Items(22), 4, **options)

    return make


def midway(loader):
    next(iter(loader))
    return loader.state_dict()


def shard(**options):
    return {"sampler": data.DistributedSampler(range(22), 2, 0, **options)}


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("name", ["shuffle", "drop_last"])
def test_other_setting_is_refused_mid_epoch_alone(make, name, saved):
    loader, other = make(**{name: saved}), make(**{name: not saved})
    with pytest.raises(sureload.SpecError, match=f"(?i){name}={saved}"):
        other.load_state_dict(midway(loader))
    list(loader)
    other.load_state_dict(loader.state_dict())
    assert len(list(other)) == len(other)


def test_samplers_shuffle_is_compared_on_several_ranks(make, monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    state, other = midway(make(**shard(shuffle=True))), make(**shard(shuffle=False))
    with pytest.raises(sureload.SpecError, match="shuffle=True"):
        other.load_state_dict(state)
    same = make(**shard(shuffle=True))
    same.load_state_dict(state)
    assert len(list(same)) == 2


def test_other_order_is_refused(make):
    resumed = make(sampler=list(range(21, -1, -1)))
    resumed.load_state_dict(midway(make(sampler=list(range(22)))))
    with pytest.raises(sureload.SpecError, match="another order"):
        next(iter(resumed))


def damaged_copies(state):
    yield from (None, [], 7, "state", list(state.items()), state | {(1, 2): object()})
    for path in [(key,) for key in state] + [("order", key) for key in state.get("order", ())]:
        value = state[path[0]] if len(path) == 1 else state["order"][path[1]]
        cut = [value[:-3]] if isinstance(value, str) else []
        # Earlier releases wrote no settings, and a state that was edited has no checksum.
        lost = [] if path[-1] in ("checksum", "settings") else [...]
        for wrong in ([1], 0.5, *cut, *lost):
            changed = copy.deepcopy(state)
            holder = changed if len(path) == 1 else changed["order"]
            holder[path[-1]] = wrong
            if wrong is ...:
                del holder[path[-1]]
            yield changed


def test_damaged_state_gets_our_error_and_changes_nothing(make):
    state = midway(make(shuffle=True))
    resumed = make(shuffle=True)
    for damaged in damaged_copies(state):
        with pytest.raises(sureload.SpecError, match="damaged"):
            resumed.load_state_dict(damaged)
    assert len(list(resumed)) == 6


def test_stream_is_refused_mid_epoch_and_resumes_between_epochs():
    loader, resumed = DataLoader(Counting({}), 4), DataLoader(Counting({}), 4)
    with pytest.raises(sureload.SpecError, match="set_epoch"):
        resumed.load_state_dict(midway(loader))
    list(loader)
    resumed.load_state_dict(loader.state_dict())
    assert (len(torch.cat(list(resumed))), resumed.last.epoch) == (20, 2)
