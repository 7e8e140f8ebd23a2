"""`diagnose` on real small models, for each kind of fault that it is meant to tell apart."""

import math
import random

import numpy as np
import pytest
import sureload
import torch
import torch.nn.functional as F
from bad_steps import BAD, FAULTS, MODELS, Case
from sureload.torch import DataLoader, diagnose
from torch import nn

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("model", MODELS)
def test_sample_module_and_precision_are_found(model, fault):
    case = Case(model, fault)
    assert case.fails(), "the fault did not fire"
    found = diagnose(case.step, case.batch, case.model)
    print(found)
    assert found.reproduced
    assert found.samples == ([] if fault == "weights" else [BAD])
    assert (found.module, found.precision) == (case.module, fault == "float16")
    assert case.words in str(found)
    assert str(found).startswith("Verdict: ") and len(str(found).splitlines()) <= 10


@pytest.mark.parametrize("model", MODELS)
def test_sound_step_is_not_reproduced(model):
    case = Case(model, None)
    found = diagnose(case.step, case.batch, case.model)
    assert (found.reproduced, found.samples, found.module) == (False, [], None)
    assert not found.precision and "passed this time" in str(found)


def everything(model, optimizer):
    grads = [p.grad for p in model.parameters() if p.grad is not None]
    moments = [t for state in optimizer.state.values() for t in state.values()]
    draws = torch.tensor([random.random(), np.random.rand(), torch.rand(()).item()])
    tensors = [*model.state_dict().values(), *grads, *moments, draws]
    return [t.detach().numpy().tobytes() for t in tensors]


@pytest.mark.slow
@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("model", MODELS)
def test_run_that_goes_on_is_bit_for_bit_the_same(model, fault, told):
    def run(calls_it):
        case = Case(model, fault)
        optimizer = torch.optim.Adam(case.model.parameters())
        for step in range(2):
            case.step(case.sound).backward()
            # Between a forward and a backward pass, and with gradients that are accumulating.
            loss = case.step(case.sound)
            if calls_it and step == 0:
                assert diagnose(case.step, case.batch, case.model if told else None).reproduced
            loss.backward()
            optimizer.step()
        return everything(case.model, optimizer)

    assert run(True) == run(False)


class Restless(nn.Module):
    """It changes itself in each way that real models do."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(8, 4, max_norm=0.5)
        self.layer = nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4))
        self.teacher = nn.Linear(4, 4).requires_grad_(False)
        self.register_buffer("queue", torch.zeros(16))
        self.register_buffer("mean", torch.zeros(()))
        self.noise, self.rng = torch.Generator().manual_seed(1), np.random.default_rng(1)
        self.steps, self.seen = 0, []
        self.counts, self.by_name = np.zeros(8), {"sizes": []}

    def forward(self, ids, scale):
        self.teacher.weight.data = self.teacher.weight.data * 0.9
        self.teacher.bias.data.mul_(0.9)
        x = self.layer(self.table(ids)) + torch.rand(4, generator=self.noise) + self.rng.normal()
        self.queue[self.steps % 16] = x.detach().sum()
        self.mean = 0.9 * self.mean + x.detach().mean()
        self.steps += 1
        self.seen.append(len(ids))
        self.counts[ids] += 1
        self.by_name["sizes"].append(len(ids))
        return (self.teacher(x).sum(1) * scale.log()).mean() * random.random() * np.random.rand()


@pytest.mark.filterwarnings("ignore:Detected call of `lr_scheduler")
@pytest.mark.parametrize("told", [True, False])
def test_whole_training_step_with_a_restless_model_leaves_no_trace(told):
    def run(calls_it):
        torch.manual_seed(0), random.seed(0), np.random.seed(0)
        parts = {"model": Restless()}
        parts["optimizer"] = optimizer = torch.optim.Adam(parts["model"].parameters())
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

        def train(batch):
            parts["optimizer"].zero_grad(set_to_none=False)
            schedule.step()
            batch["scale"] *= 2
            parts["model"](batch.pop("ids"), batch["scale"]).backward()
            parts["optimizer"].step()

        train({"ids": torch.arange(4), "scale": torch.ones(4)})
        bad = {"ids": torch.arange(4, 8), "scale": torch.tensor([1.0, 1, 0, 1])}
        if calls_it:
            assert diagnose(train, bad, parts["model"] if told else None).samples == [2]
            assert bad["scale"].tolist() == [1, 1, 0, 1] and "ids" in bad
        before = everything(parts["model"], optimizer)
        train({"ids": torch.arange(4), "scale": torch.ones(4)})
        own = parts["model"].steps, parts["model"].seen, schedule.get_last_lr()
        own += parts["model"].counts.tolist(), parts["model"].by_name
        return before, everything(parts["model"], optimizer), own

    assert run(True) == run(False)


def counting(loss_of):
    def step(batch):
        step.calls.append(None)
        return loss_of(batch)

    step.calls = []
    return step


@pytest.mark.parametrize("size", [2, 3, 7, 32, 100, 1024])
def test_steps_grow_with_the_logarithm_of_the_batch(size):
    for place in {0, 1, size // 2, size - 1, *random.Random(size).choices(range(size), k=4)}:
        batch = torch.ones(size, 3)
        batch[place, 1] = 0
        step = counting(lambda x: x.log().mean())
        assert diagnose(step, batch).samples == [place]
        assert len(step.calls) <= math.ceil(math.log2(size)) + 5


@pytest.mark.parametrize("seed", range(40))
def test_any_few_samples_that_fail_only_together_are_found(seed):
    rng = random.Random(seed)
    size = rng.randint(8, 70)
    needed = sorted(rng.sample(range(size), rng.randint(1, 3)))

    def step(ids):
        return torch.tensor(math.nan if set(needed) <= set(ids.tolist()) else 1.0)

    assert diagnose(step, torch.arange(size)).samples == needed


def test_each_of_several_bad_samples_is_reported_and_one_is_the_fewest():
    batch = torch.ones(32, 2)
    batch[[3, 12, 29]] = 0
    found = diagnose(lambda x: x.log().mean(), batch)
    (one,) = found.samples
    others = ", ".join(str(place) for place in (3, 12, 29) if place != one)
    assert one in (3, 12, 29) and f"still fails at places {others}." in str(found)
    assert "The other 29 of the 32 samples pass" in str(found)


def test_verdict_blames_no_one_sample_of_many_that_fail():
    found = diagnose(lambda x: x.log().mean(), (torch.arange(32.0) % 4)[:, None])
    assert found.verdict.endswith("with many of the batch's samples") and found.samples[0] % 4 == 0


@pytest.mark.parametrize("place", [0, 1, 5, 15])
def test_step_that_no_lone_sample_passes_blames_only_the_bad_one(place):
    batch = torch.rand(16, 2) + 1
    batch[place] = 0
    assert diagnose(lambda x: (x.log() / x.std(0)).mean(), batch).samples == [place]


@pytest.mark.parametrize("seed", range(6))
def test_loss_that_needs_each_samples_partner_blames_the_one_with_none(seed):
    torch.manual_seed(seed)
    labels = torch.tensor([0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7])[torch.randperm(16)]

    def step(batch):
        x, labels = batch
        partners = (labels[:, None] == labels).float().fill_diagonal_(0)
        return (((x @ x.T).log_softmax(1) * partners).sum(1) / partners.sum(1)).mean()

    assert diagnose(step, (torch.rand(16, 4), labels)).samples == [labels.tolist().index(7)]


def test_failure_that_random_draws_cause_blames_no_sample():
    def step(x):
        kept = torch.rand_like(x) < 0.7
        return ((x * kept).sum(1) / kept.sum(1)).mean()

    batch, blamed, failed = torch.ones(8, 4), 0, 0
    for seed in range(200):
        torch.manual_seed(seed)
        found = diagnose(step, batch)
        failed, blamed = failed + found.reproduced, blamed + bool(found.samples)
    assert failed >= 8 and blamed == 0


def test_model_that_has_diverged_is_blamed_and_not_the_first_sample_to_overflow():
    layer = nn.Linear(1, 1, bias=False).half()
    nn.init.constant_(layer.weight, 30000)
    batch = torch.tensor([[1.0], [0.5], [2.5], [1.5]]).half()
    found = diagnose(lambda x: layer(x).float().sum(), batch, layer)
    assert found.verdict.endswith("grown too large for all samples")
    assert "the other samples reach 3e+04 there" in str(found)


@pytest.mark.parametrize(
    ("weight", "value", "doubted"), [(50, 2, True), (1, 500, False)], ids=["weights", "sample"]
)
def test_ordinary_sample_that_overflows_comes_with_a_doubt_of_the_weights(weight, value, doubted):
    layer, data = nn.Linear(1, 1, bias=False), torch.linspace(-1, 1, 32)[:, None].repeat(1, 2)
    nn.init.constant_(layer.weight, weight)
    data[:, 1], data[9, 1] = data[:, 1] / 2, value
    (batch,) = loader = DataLoader(data, 32)
    found = diagnose(lambda x: layer(x[..., None]).exp().mean(), batch, layer, loader)
    assert found.samples == [9]
    assert ("suspect the learning rate" in str(found)) is doubted
    assert found.verdict.endswith("whose values do not stand out") is doubted


def test_count_of_zero_is_shown_as_the_divisor_and_casts_no_doubt_on_the_weights():
    layer, mask = nn.Linear(1, 1), torch.arange(8)[:, None] > 0
    found = diagnose(lambda m: ((layer(m.float()) * m).sum(1) / m.sum(1)).mean(), mask, layer)
    assert found.samples == [0] and ", and of 0 to 1." in str(found)
    assert "learning rate" not in str(found)


def test_log_of_a_zero_in_the_data_casts_no_doubt_on_the_weights():
    layer = nn.Linear(1, 1)
    found = diagnose(lambda x: layer(x.log()).mean(), torch.arange(8.0)[:, None], layer)
    assert found.samples == [0] and "learning rate" not in str(found)


def test_lone_sample_that_batch_norm_refuses_is_not_blamed():
    model, loader = nn.BatchNorm1d(3), DataLoader(torch.rand(5, 3), 4)
    *_, batch = loader
    found = diagnose(lambda x: model(x).sum(), batch, loader=loader)
    assert (found.reproduced, found.samples) == (True, []) and "drop_last=True" in str(found)


def test_scaler_within_the_step_is_left_out():
    layer, scaler = nn.Linear(2, 1).half(), torch.amp.GradScaler("cpu")
    found = diagnose(
        lambda x: scaler.scale(layer(x).float().sum()).backward(), torch.ones(4, 2).half()
    )
    assert not found.reproduced and "up to its first backward()" in found.verdict


def test_step_that_needs_its_batch_size_gets_it():
    batch = torch.ones(16, 4)
    batch[9, 2] = 0
    assert diagnose(lambda x: x.view(16, 2, 2).log().mean(), batch).samples == [9]


def test_sum_that_overflows_blames_no_sample():
    found = diagnose(lambda x: x.half().sum(), torch.full((64, 2), 600.0))
    assert (found.reproduced, found.samples, found.precision) == (True, [], True)
    assert "only many together fail" in str(found)


def test_mask_of_minus_infinity_is_not_taken_for_the_cause():
    class Mask(nn.Module):
        def forward(self, x):
            return x.masked_fill(torch.arange(4) > 2, -math.inf)

    class Log(nn.Module):
        def forward(self, x):
            return x[:, :3].log()

    model = nn.Sequential(Mask(), nn.Softmax(1), nn.Threshold(0.01, 0), Log())
    batch = torch.zeros(8, 4)
    batch[6, 0] = -9
    found = diagnose(lambda x: model(x).mean(), batch, model)
    assert (found.samples, found.module) == ([6], "3")


def test_nan_that_where_hides_from_the_loss_is_found_in_the_gradient():
    layer = nn.Linear(1, 1, bias=False)
    nn.init.ones_(layer.weight)

    def step(x):
        y = layer(x)
        return torch.where(y > 0, y.sqrt(), 0).sum()

    found = diagnose(step, torch.tensor([[1.0], [2], [-1], [4]]), layer)
    assert found.samples == [2] and "a gradient is not finite" in found.verdict
    assert "`sqrt`" in str(found)


def test_weights_of_half_precision_are_tried_in_float32_and_stay_as_they_are():
    model = nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2)).half()
    nn.init.constant_(model[0].weight, 300)
    batch = torch.ones(4, 2)
    batch[1] = 300
    found = diagnose(lambda x: model(x.to(model[0].weight.dtype)).square().sum(), batch, model)
    assert (found.samples, found.module, found.precision) == ([1], "0", True)
    assert {p.dtype for p in model.parameters()} == {torch.float16}


def test_call_within_autocast_is_diagnosed_under_it():
    layer = nn.Linear(2, 2)
    batch = torch.ones(4, 2)
    batch[3] = 1e5
    with torch.autocast("cpu", torch.float16):
        found = diagnose(lambda x: layer(x).float().sum(), batch, layer)
    assert (found.samples, found.precision) == ([3], True)
    assert "a cast to float16" in str(found)


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointed_model_is_diagnosed(reentrant):
    case = Case("transformer", "backward")
    case.is_half = True

    def step(batch):
        start = torch.ones((), requires_grad=True)
        run = torch.utils.checkpoint.checkpoint
        return run(lambda one: case.step(batch) * one, start, use_reentrant=reentrant)

    found = diagnose(step, case.batch, case.model)
    assert (found.samples, found.module, found.precision) == ([BAD], case.module, False)
    assert "It fails in float32 too" in str(found)
    assert all(p.grad is None for p in case.model.parameters())


def test_compiled_model_is_diagnosed_and_is_still_compiled_afterwards():
    ran = []

    def backend(graph, inputs):
        return lambda *arguments: ran.append(None) or graph(*arguments)

    class Log(nn.Module):
        def forward(self, x):
            return (x * 2).log()

    model = torch.compile(nn.Sequential(Log(), nn.Linear(2, 1)), backend=backend)
    batch = torch.ones(8, 2)
    batch[5] = 0
    model(batch)
    found = diagnose(lambda x: model(x).sum(), batch, model)
    assert (found.samples, found.module) == ([5], "_orig_mod.0")
    ran.clear()
    model(batch)
    assert ran


def test_nan_in_the_batch_is_traced_to_its_field():
    batch = {"x": torch.ones(4, 2), "depth": torch.ones(4, 2)}
    batch["depth"][2, 0] = math.nan
    found = diagnose(lambda b: F.l1_loss(b["x"], b["depth"]), batch)
    assert found.samples == [2] and "comes from the batch's field depth" in str(found)


def test_step_that_calls_diagnose_itself_ends():
    inner = []

    def step(x):
        if not (loss := x.log().sum()).isfinite():
            inner.append(diagnose(step, x))
        return loss

    step(torch.tensor([[1.0], [0]]))
    assert inner[-1].samples == [1] and not any(each.reproduced for each in inner[:-1])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((lambda batch: None, torch.ones(2)), "returns its loss"),
        ((torch.ones(()), torch.ones(2)), "step must be a function"),
        ((torch.sum, torch.ones(2), DataLoader(range(2))), "model must be"),
        ((torch.sum, torch.ones(2), None, torch.utils.data.DataLoader(range(2))), "not guarded"),
    ],
)
def test_misuse_is_refused(arguments, words):
    with pytest.raises(sureload.SpecError, match=words):
        diagnose(*arguments)


def test_torch_is_as_it_was_after_an_interruption():
    def step(batch):
        raise KeyboardInterrupt

    def functions():
        return torch.autograd.backward, dict(vars(torch.utils.checkpoint.CheckpointFunction))

    before = functions()
    with pytest.raises(KeyboardInterrupt):
        diagnose(step, torch.ones(2))
    assert functions() == before and not nn.modules.module._global_forward_hooks
    assert diagnose(torch.log, torch.tensor([1.0, 0])).samples == [1]
