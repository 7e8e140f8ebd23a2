import csv
import re

import lightning
import pytest
import sureload
import sureload.lightning
import tiny
import torch


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.parametrize(
    ("framework", "steps", "delivered"),
    [("lightning", [3, 4, 6, 8], 30), ("trainer", [1, 2, 3, 4, 4], 32)],
)
def test_totals_are_logged_and_a_nan_is_explained(recipe, framework, steps, delivered, ranks):
    tiny.write_photos()
    tiny.damage()
    (logged, said), *_ = recipe("callbacks.py", framework, "guarded", ranks=ranks)
    ours = [entry for entry in logged if "sureload/delivered" in entry]
    assert [entry["step"] for entry in ours] == steps
    rejections = sum("reason" in record for record in sureload.read_log())
    assert rejections >= 2
    assert ours[-1]["sureload/delivered"] == delivered
    assert ours[-1]["sureload/rejected"] == ours[-1]["sureload/rejected_suspect"] == rejections
    (explanation,) = (message for message in said if "the loss is not finite" in message)
    assert "epoch 0, step 2\n" in explanation and "photos/" in explanation
    assert "no fault found by these checks" in explanation


def test_callback_says_so_if_the_loader_is_not_guarded(recipe):
    tiny.write_photos()
    ((logged, said),) = recipe("callbacks.py", "trainer", "stock")
    assert not [key for entry in logged for key in entry if "sureload" in key]
    unguarded, diagnosis = said
    assert "NOT guarded" in unguarded
    assert "The NaN comes from a Python number, which is used in the model itself" in diagnosis
    assert re.search(r"at tiny.py:\d+ in forward", diagnosis)


def test_lightnings_callback_takes_native_loaders(points):
    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(2, 1)

        def training_step(self, batch):
            return self.layer(batch["a"]["p"] + batch["b"]["p"]).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    spec, logger = points(8, bad=[2]), lightning.pytorch.loggers.CSVLogger("csv", "", "")
    loaders = {name: sureload.Loader(spec, 2, output="torch", policy="replace") for name in "ab"}
    trainer = lightning.Trainer(
        accelerator="cpu", max_epochs=1, logger=logger, callbacks=sureload.lightning.Callback()
    )
    trainer.fit(Module(), loaders)
    with open("csv/metrics.csv") as file:
        (row,) = csv.DictReader(file)
    assert (row["sureload/delivered"], row["sureload/rejected"]) == ("16", "2")
