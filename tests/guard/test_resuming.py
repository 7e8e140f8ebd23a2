"""Checkpoints at every step, and several iterators at once."""

import json

import numpy as np
import pytest
import sureload
import torch
from sureload.torch import DataLoader
from toy_datasets import Items

NAN = torch.tensor([0, torch.nan])


def own():
    return torch.Generator().manual_seed(3)


def guarded(**options):
    return DataLoader(Items(12, {5: NAN}), 4, **options)


MAKERS = {
    "native": lambda spec: sureload.Loader(spec, 4, shuffle=True),
    "seed": lambda _: guarded(shuffle=True, seed=1),
    "generator": lambda _: guarded(shuffle=True, generator=own()),
    "generator and seed": lambda _: guarded(shuffle=True, generator=own(), seed=1),
    "generator, workers": lambda _: guarded(shuffle=True, generator=own(), num_workers=1),
    "generator, persistent": lambda _: guarded(
        shuffle=True, generator=own(), num_workers=1, persistent_workers=True
    ),
    "sampler's generator": lambda _: guarded(
        sampler=torch.utils.data.RandomSampler(range(12), generator=own())
    ),
    "distributed": lambda _: guarded(sampler=torch.utils.data.DistributedSampler(range(12), 1, 0)),
}


def train(loader, first_epoch, kind):
    """Gives each step's ids, with its epoch and the state after it."""
    steps = []
    with loader:
        for epoch in range(first_epoch, 3):
            (loader.sampler if kind == "distributed" else loader).set_epoch(epoch)
            for _ in loader:
                steps.append((loader.last.ids, epoch, json.dumps(loader.state_dict())))
    return steps


@pytest.mark.slow
@pytest.mark.parametrize("kind", MAKERS)
def test_run_that_resumes_at_any_step_repeats_and_loses_nothing(points, kind):
    spec = points(12, bad=[5])
    steps = train(MAKERS[kind](spec), 0, kind)
    assert len({str(ids) for ids, _, _ in steps}) > 6
    for done, (_, epoch, state) in enumerate(steps[:6], 1):
        resumed = MAKERS[kind](spec)
        resumed.load_state_dict(json.loads(state))
        assert [step[:2] for step in train(resumed, epoch, kind)] == [s[:2] for s in steps[done:]]


@pytest.mark.parametrize("kind", ["native", "seed", "generator", "generator, persistent"])
def test_state_from_between_epochs_goes_on_with_the_next(points, kind):
    spec = points(12)
    with MAKERS[kind](spec) as loader, MAKERS[kind](spec) as resumed:
        list(loader)
        resumed.load_state_dict(loader.state_dict())
        assert [resumed.last.ids for _ in resumed] == [loader.last.ids for _ in loader]


def test_checkpoint_of_the_last_release_resumes(root):
    golden = json.loads((root / "tests/golden/v1.guarded_state.json").read_text())
    loader = DataLoader(Items(), 4, shuffle=True)
    loader.load_state_dict(golden["state"])
    assert [loader.last.ids for _ in loader] == golden["rest"]


def test_sampler_that_draws_between_steps_resumes_with_the_steps_that_are_left():
    class Drawing:
        def __iter__(self):
            return (int(torch.randint(40, ())) for _ in range(40))

    loader, resumed = (DataLoader(Items(), 4, sampler=Drawing()) for _ in range(2))
    for _ in zip(range(3), loader, strict=False):
        torch.rand(1)
    resumed.load_state_dict(loader.state_dict())
    assert len([batch for batch in resumed]) == 7


def test_last_and_the_state_follow_the_iterator_that_delivered_last():
    loader = DataLoader(Items(odd={30: NAN}), 4, policy="replace")
    first, second = iter(loader), iter(loader)
    for batches, epoch, position in ((first, 0, 4), (second, 1, 4), (first, 0, 8), (second, 1, 8)):
        next(batches)
        state = loader.state_dict()
        assert (loader.last.epoch, state["epoch"], state["position"]) == (epoch, epoch, position)
    assert len(list(zip(first, second, strict=True))) == 8
    totals = [r for r in sureload.read_log() if r["event"] == "epoch"]
    assert [(r["epoch"], r["delivered"], r["rejected"], r["complete"]) for r in totals] == [
        (0, 40, 1, True),
        (1, 40, 1, True),
    ]


def test_pass_after_two_zipped_ones_takes_a_third_epoch():
    loader = DataLoader(Items(), 4, shuffle=True, seed=2)
    assert len(list(zip(loader, loader, strict=False))) == 10
    assert {loader.last.epoch for _ in loader} == {2}


def test_peeks_do_not_shift_the_epochs_of_a_seeded_run():
    def run(peeks):
        loader = DataLoader(Items(), 4, shuffle=True, seed=2)
        return [
            (batch.tolist(), peeks and np.shape(next(iter(loader))))[0]
            for _ in range(2)
            for batch in loader
        ]

    assert run(peeks=True) == run(peeks=False)
