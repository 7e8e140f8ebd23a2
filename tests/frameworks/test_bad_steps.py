"""The callbacks diagnose the first bad step, and change nothing of the run."""

from pathlib import Path

import lightning
import numpy as np
import pytest
import sureload
import sureload.lightning
import sureload.torch
import sureload.transformers
import torch
import transformers
from bad_steps import Length, LogOf

pytestmark = pytest.mark.usefixtures("one_thread")
BAD = 21


class Rows(torch.utils.data.Dataset):
    def __init__(self, fault):
        Path("data").mkdir(exist_ok=True)
        for index in range(32):
            row = np.random.default_rng(index).random(6, np.float32) + 0.5
            row[0] *= not (fault == "loss" and index == BAD)
            row[1] *= not (fault == "gradient" and index == BAD) and fault != "every gradient"
            row[2] *= -1 if fault == "error" and index == BAD else 1
            np.save(f"data/{index:02}.npy", row)

    def __len__(self):
        return 32

    def __getitem__(self, index):
        return {"x": np.load(f"data/{index:02}.npy")}


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        layers = torch.nn.Linear(6, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout(0.1)
        self.body, self.log_of, self.length = torch.nn.Sequential(*layers), LogOf(), Length()

    def forward(self, x):
        CALLS.append(None)
        torch.distributions.Exponential(x[:, 2], validate_args=True)
        out = self.body(x).float() + 3
        return {"loss": (self.length(out * x[:, 1:2]) + self.log_of(x[:, 0])).mean()}


CALLS = []


class Module(lightning.LightningModule):
    def __init__(self, manual=False):
        super().__init__()
        self.net, self.automatic_optimization = Net(), not manual

    def training_step(self, batch, batch_idx):
        loss = self.net(batch.pop("x"))["loss"]
        self.log("calls", 1.0, on_step=False, on_epoch=True, reduce_fx="sum", batch_size=1)
        if not self.automatic_optimization:
            self.optimizers().zero_grad()
            self.manual_backward(loss)
            self.optimizers().step()
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


def under_lightning(fault, watched=True, scaler=None, accumulate=1, manual=False):
    plugins = scaler and lightning.pytorch.plugins.MixedPrecision("16-mixed", "cpu", scaler)
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        accumulate_grad_batches=accumulate,
        callbacks=[sureload.lightning.Callback()] * watched,
        plugins=plugins,
    )
    loaders = [sureload.torch.DataLoader(Rows(fault), 4, drop_last=last) for last in (True, False)]
    module = Module(manual)
    module.validation_step = lambda batch, batch_idx: None
    trainer.fit(module, *loaders)
    assert trainer.callback_metrics["calls"] == 8
    return module.net


def trainer_arguments(accumulate):
    return transformers.TrainingArguments(
        "out",
        use_cpu=True,
        num_train_epochs=1,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=accumulate,
        report_to=[],
        save_strategy="no",
        disable_tqdm=True,
    )


def under_trainer(fault, watched=True, scaler=None, accumulate=1):
    with sureload.torch.install():
        trainer = transformers.Trainer(
            Net(), trainer_arguments(accumulate), train_dataset=Rows(fault)
        )
        if scaler:
            trainer.accelerator.scaler = scaler
        if watched:
            trainer.add_callback(sureload.transformers.Callback(trainer))
        trainer.train()
    return trainer.model


def reports(caplog):
    return [r.getMessage() for r in caplog.records if "\nVerdict: " in r.getMessage()]


def bits(model):
    return [each.numpy().tobytes() for each in (*model.state_dict().values(), torch.rand(1))]


@pytest.mark.parametrize("accumulate", [1, 4])
@pytest.mark.parametrize(("fault", "module"), [("loss", "log_of"), ("gradient", "length")])
@pytest.mark.parametrize("train", [under_lightning, under_trainer])
def test_first_bad_step_is_diagnosed_before_the_optimizer_spoils_the_weights(
    cli, caplog, train, fault, module, accumulate
):
    watched = bits(train(fault, accumulate=accumulate))
    (report,) = reports(caplog)
    diagnosis = report.partition("\n\n")[0]
    assert f"{fault} is not finite because of the sample" in diagnosis
    assert f"sample {BAD}: data/{BAD}.npy" in diagnosis and "not recognised" not in diagnosis
    assert f"{module} (" in diagnosis and "the training loader, made at" in report
    assert [r["message"] for r in sureload.read_log() if r["event"] == "diagnosis"] == [report]
    summary = cli("log", "sureload-logs").stdout
    assert f"sample {BAD}: data/{BAD}.npy" in summary and "there were no faults" not in summary
    assert watched == bits(train(fault, False, accumulate=accumulate))


@pytest.mark.parametrize("train", [under_lightning, under_trainer])
def test_step_that_raises_is_diagnosed_and_its_error_goes_on(caplog, train):
    with pytest.raises(ValueError, match="Expected parameter rate"):
        train("error", accumulate=4)
    (report,) = reports(caplog)
    assert report.startswith("ValueError was raised at global step")
    assert f"sample {BAD}: data/{BAD}.npy" in report.partition("\n\n")[0]


def test_last_is_the_batch_in_training_while_the_trainer_accumulates():
    seen = []

    def look(module, arguments, options):
        rows = [np.load(files[0]) for files in installation.loaders[0].last.files]
        seen.append(np.array_equal(rows, options["x"]))

    model = Net()
    model.register_forward_pre_hook(look, with_kwargs=True)
    with sureload.torch.install() as installation:
        transformers.Trainer(model, trainer_arguments(3), train_dataset=Rows(None)).train()
    assert seen == [True] * 8


def test_step_that_draws_from_a_second_loader_is_not_run_again(caplog, monkeypatch):
    stock = Module.training_step

    def run(watched):
        others, taken = iter(sureload.torch.DataLoader(range(64))), []

        def training_step(self, batch, batch_idx):
            taken.append(next(others).item())
            return stock(self, batch, batch_idx)

        monkeypatch.setattr(Module, "training_step", training_step)
        return bits(under_lightning("loss", watched)), taken, next(others).item()

    assert run(True) == run(False)
    (report,) = reports(caplog)
    assert "takes items from an iterator or a loader" in report


def test_manual_optimization_is_diagnosed(caplog):
    watched = bits(under_lightning("loss", manual=True))
    (report,) = reports(caplog)
    assert f"sample {BAD}: data/{BAD}.npy" in report.partition("\n\n")[0]
    assert watched == bits(under_lightning("loss", False, manual=True))


@pytest.mark.parametrize("train", [under_lightning, under_trainer])
def test_overflow_that_a_scaler_skips_is_no_bad_step(caplog, train):
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**127, backoff_factor=2.0**-30)
    CALLS.clear()
    train(None, scaler=scaler)
    assert 1 < scaler.get_scale() < 2.0**127, "nothing overflowed"
    assert (reports(caplog), len(CALLS)) == ([], 8)


@pytest.mark.parametrize("train", [under_lightning, under_trainer])
def test_gradient_that_no_scale_mends_is_diagnosed(caplog, train):
    train("every gradient", scaler=torch.amp.GradScaler("cpu", init_scale=8.0))
    (report,) = reports(caplog)
    assert report.startswith("a gradient is not finite at global step 3") and "`sqrt`" in report


def test_bad_loss_under_a_scaler_is_diagnosed(caplog):
    under_lightning("loss", scaler=torch.amp.GradScaler("cpu", init_scale=8.0))
    (report,) = reports(caplog)
    assert f"sample {BAD}: data/{BAD}.npy" in report.partition("\n\n")[0]


def test_log_says_which_loader_trains(cli):
    under_lightning(None)
    summary = cli("log", "sureload-logs").stdout
    assert "the training loader, made at test_bad_steps.py" in summary
    assert "the validation loader, made at test_bad_steps.py" in summary
    under_trainer(None, watched=False)
    assert "by transformers.get_train_dataloader" in cli("log", "sureload-logs").stdout
