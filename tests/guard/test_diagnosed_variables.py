"""A step may keep a running mean outside any module. `diagnose` leaves that as it was, too."""

import collections
import types

import pytest
import torch
from sureload.torch import diagnose

MEAN = 1.0


def in_a_dict(number):
    state = {"loss": {"mean": number(torch.ones(()))}}

    def step(x):
        state["loss"]["mean"] = (state["loss"]["mean"] + number(loss := x.log().mean())) / 2
        return loss / state["loss"]["mean"]

    return step


def in_a_deque(number):
    losses = collections.deque(maxlen=3)

    def step(x):
        losses.append(number(loss := x.log().mean()))
        return loss / sum(losses)

    return step


def in_an_object(number):
    meter = types.SimpleNamespace(total=0, count=0)

    def step(x):
        meter.total, meter.count = meter.total + number(loss := x.log().mean()), meter.count + 1
        return loss / (meter.total / meter.count)

    return step


def in_a_method(number):
    class Loop:
        mean = None

        def step(self, x):
            loss = x.log().mean()
            self.mean = number(loss) if self.mean is None else (self.mean + number(loss)) / 2
            return loss / self.mean

    return Loop().step


def in_a_closure(number):
    mean = 1

    def step(x):
        nonlocal mean
        mean = (mean + number(loss := x.log().mean())) / 2
        return loss / mean

    return step


def in_a_global(number):
    globals()["MEAN"] = 1.0

    def step(x):
        global MEAN
        MEAN = (MEAN + number(loss := x.log().mean())) / 2
        return loss / MEAN

    return step


KEEPERS = [in_a_dict, in_a_deque, in_an_object, in_a_method, in_a_closure, in_a_global]
SOUND = torch.arange(2.0, 10)[:, None]
BAD = torch.where(SOUND == 7, -1, SOUND)


@pytest.mark.parametrize("number", [torch.Tensor.detach, float], ids=["tensor", "float"])
@pytest.mark.parametrize("keeper", KEEPERS)
def test_run_goes_on_as_it_would_have(keeper, number):
    def run(calls_it):
        step, losses = keeper(number), []
        for scale in (1, 2, 3):
            if calls_it:
                assert diagnose(step, BAD).samples == [5]
            losses.append(step(SOUND * scale).item())
        return losses

    assert run(True) == run(False)


@pytest.mark.parametrize("keeper", KEEPERS)
def test_sample_is_found_though_its_step_has_spoiled_the_mean(keeper):
    step = keeper(torch.Tensor.detach)
    assert step(BAD).isnan() and step(SOUND).isnan()
    assert diagnose(step, BAD).samples == [5]
