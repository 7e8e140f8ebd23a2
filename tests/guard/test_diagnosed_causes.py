"""Failures that are no sample's own, for which `diagnose` must name no sound file."""

import math
import re

import pytest
import torch
import torch.nn.functional as F
from sureload.torch import DataLoader, diagnose
from torch import nn

pytestmark = pytest.mark.usefixtures("one_thread")


def named(found):
    return [int(number) for number in re.findall(r": sample (\d+)", str(found))]


def rows(count=16, empty=()):
    data = torch.rand(count, 4, generator=torch.Generator().manual_seed(0)) + 1
    data[list(empty)] = 0
    return data


def masked_errors(x):
    return torch.stack([row[row > 0].mean() for row in x])


def test_sample_that_is_alone_of_its_class_is_sound():
    labels = [0, 0, 0, 1, 1, 2, 2, 7, 3, 3, 4, 4, 5, 5, 6, 6]

    def step(batch):
        x, labels = batch
        partners = (labels[:, None] == labels).float().fill_diagonal_(0)
        return (((x @ x.T).log_softmax(1) * partners).sum(1) / partners.sum(1)).mean()

    (batch,) = loader = DataLoader(list(zip(rows(), labels, strict=True)), 16)
    assert step(batch).isnan()
    found = diagnose(step, batch, loader=loader)
    assert found.verdict.endswith("because of which samples share the batch")
    assert (found.samples, named(found)) == ([7], [])


class RunningMean(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("kept", torch.ones(()))

    def forward(self, x):
        loss = masked_errors(x).mean()
        self.kept.lerp_(loss.detach(), 0.1)
        return loss / self.kept


class Queue(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("kept", torch.ones(32, 4))

    def forward(self, x):
        keys = x / x.norm(dim=1, keepdim=True)
        loss = (keys @ self.kept.T).logsumexp(1).mean()
        self.kept = torch.cat([keys.detach(), self.kept])[:32]
        return loss


class Centres(nn.Module):
    """A spoiled centre fails only the samples of its class."""

    def __init__(self):
        super().__init__()
        self.register_buffer("kept", torch.ones(2))

    def forward(self, x):
        errors, classes = masked_errors(x), (x[:, 0] > 1.5).long()
        loss = (errors - self.kept[classes]).square().mean()
        self.kept.index_add_(0, classes, errors.detach(), alpha=0.01)
        return loss


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("kind", [RunningMean, Queue, Centres])
def test_sample_is_found_though_its_step_has_spoiled_a_buffer(kind, told):
    (batch,), model = (loader := DataLoader(rows(empty=[11]), 16)), kind()
    assert model(batch).isnan() and model(rows()).isnan(), "the buffer is not spoiled"
    before = model.kept.numpy().tobytes()
    found = diagnose(model, batch, model if told else None, loader)
    assert found.verdict.endswith("because of the sample at place 11"), found
    assert named(found) == [11] and "buffer kept" in str(found)
    assert model.kept.numpy().tobytes() == before


def test_sound_batch_after_a_spoiled_buffer_blames_the_buffer():
    (batch,), model = (loader := DataLoader(rows(), 16)), RunningMean()
    model.kept.fill_(math.nan)
    found = diagnose(model, batch, model, loader)
    assert found.verdict.endswith("as the buffer kept holds NaN already")
    assert (found.samples, named(found)) == ([], []) and "It passes with 1" in str(found)
    assert model.kept.isnan()


def test_sample_is_found_though_its_step_has_spoiled_a_tensor_outside_any_module():
    state = {"mean": torch.ones(())}

    def step(x):
        loss = masked_errors(x).mean()
        return loss / state["mean"].lerp_(loss, 0.1)

    batch = rows(empty=[3])
    assert step(batch).isnan() and state["mean"].isnan()
    assert diagnose(step, batch).samples == [3]


def test_python_number_that_the_step_has_spoiled_does_not_clear_the_batch():
    state = {"mean": 1.0}

    def step(x):
        loss = masked_errors(x).mean()
        state["mean"] = 0.9 * state["mean"] + 0.1 * loss.item()
        return loss / state["mean"]

    batch = rows(empty=[3])
    assert step(batch).isnan() and step(rows()).isnan()
    report = str(diagnose(step, batch))
    assert "a Python number" in report and "not cleared" in report
    assert "No one sample is the cause" not in report


@pytest.mark.parametrize("seed", range(6))
def test_run_that_has_diverged_names_no_file(seed):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 1))
    optimizer = torch.optim.SGD(model.parameters(), 3)
    loader = DataLoader(torch.randn(512, 4), 16)

    def step(x):
        return F.mse_loss(model(x)[:, 0], x.sum(1))

    for batch in loader:
        if not (loss := step(batch)).isfinite():
            break
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert not loss.isfinite() and all(each.isfinite().all() for each in model.parameters())
    found = diagnose(step, batch, model, loader)
    assert found.verdict.endswith("grown too large for all samples"), found
    others_pass = "It overflows first at" in str(found)
    assert named(found) == [] and bool(found.samples) == others_pass


def test_many_ordinary_samples_that_fail_are_given_one_example():
    (batch,) = loader = DataLoader(rows(32), 32)
    found = diagnose(lambda x: (x[:, 0] - 1.4).log().mean(), batch, loader=loader)
    assert found.verdict.endswith("with many of the batch's samples")
    assert len(named(found)) == 1 and "suspect the step before any file" in str(found)


def test_step_that_takes_its_data_from_the_loop_does_not_clear_the_batch():
    batch = rows(empty=[3])
    found = diagnose(lambda _: batch.log().mean(), batch)
    assert found.verdict.endswith("the step used no tensor of the batch that it was given")
    assert found.samples == [] and "No one sample is the cause" not in str(found)


def test_sound_sample_of_a_class_whose_centre_was_spoiled_earlier_is_not_blamed():
    centres = torch.ones(16)
    centres[5] = math.nan
    (batch,) = loader = DataLoader(list(zip(rows(), range(16), strict=True)), 16)
    found = diagnose(lambda b: (b[0][:, 0] - centres[b[1]]).square().mean(), batch, loader=loader)
    assert found.verdict.endswith("from outside the step holds NaN already")
    assert (found.samples, named(found)) == ([], [])


@pytest.mark.parametrize(("weight", "large"), [(1e-3, (4e4, 1e5)), (100, (400, 1000))])
def test_second_large_sample_is_no_sign_that_the_model_has_diverged(weight, large):
    layer, data = nn.Linear(4, 1), rows(8) / 2
    nn.init.constant_(layer.weight, weight / 4)
    data[4], data[5] = large

    def step(x):
        with torch.autocast("cpu", torch.float16):
            return layer(x).float().mean()

    assert step(data[:5]).isfinite()
    found = diagnose(step, data, layer)
    assert found.verdict.endswith("with the sample at place 5, but only in float16")


def test_norm_that_overflows_is_not_called_a_pass():
    layer, data = nn.Linear(4, 1), rows()
    data[3] *= 1e12
    layer(data).square().mean().backward()
    assert nn.utils.clip_grad_norm_(layer.parameters(), 1).isinf()
    found = diagnose(lambda x: layer(x).square().mean(), data, layer)
    assert not found.reproduced and found.verdict.endswith("so large that their norm is not")


def test_nan_that_was_spread_over_the_batch_before_the_step_does_not_clear_it():
    logs = rows(empty=[3]).log()
    report = str(diagnose(torch.sum, logs - logs.mean(0)))
    assert "One sample can do that" in report and "No one sample" not in report


def test_second_batch_that_may_have_been_parted_on_the_wrong_axis_is_named():
    batch = {"labelled": rows(4), "other": rows(8, empty=[3])}
    found = diagnose(lambda b: b["labelled"].sum() + b["other"].log().sum(), batch)
    assert found.samples == [] and "if the field other has them on its second axis" in str(found)
