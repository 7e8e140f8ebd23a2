"""A `sureload.torch.DataLoader`, of which frameworks make new ones."""

import accelerate
import datasets
import lightning
import pyarrow
import pytest
import sureload
import torch
from accelerate.data_loader import prepare_data_loader
from sureload.torch import DataLoader
from toy_datasets import Calls, Items


def noisy(size):
    return Calls(lambda index: torch.tensor([index, torch.rand(())]), range(size))


def values(batches):
    return [batch.sum(1).tolist() for batch in batches]


@pytest.mark.parametrize("ranks", [1, 2])
def test_accelerates_epoch_reaches_the_guard(ranks):
    def make(epoch=None):
        ours = DataLoader(noisy(12), 2, shuffle=True, seed=0)
        loader = prepare_data_loader(ours, num_processes=ranks, process_index=0)
        if epoch is not None:
            loader.set_epoch(epoch)
        return loader

    loader = make()
    whole = [values(loader) for _ in range(3)]
    assert whole[0] != whole[1] != whole[2]
    assert values(make(2)) == whole[2]
    assert values(accelerate.skip_first_batches(make(2), 1)) == whole[2][1:]
    loader, other = make(1), make()
    assert values([next(iter(loader))]) == whole[1][:1]
    other.load_state_dict(loader.state_dict())
    assert [values(other), values(other)] == [whole[1][1:], whole[2]]


def test_skipped_batches_are_not_loaded_and_the_arguments_stay():
    calls = []
    dataset = Calls(lambda i: calls.append(i) or Items()[i], range(8))
    loader = DataLoader(dataset, 2, checks=lambda x: bool(x[0] != 7), policy="skip")
    assert values(accelerate.skip_first_batches(loader, 2)) == [[8, 10], [12]]
    assert min(calls) == 4
    assert loader.stats.rejected == 1


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize("dispatch", [False, True])
def test_sharded_stream_keeps_the_arguments(shards, dispatch):
    accelerate.PartialState(cpu=True)
    table = datasets.Dataset(pyarrow.table({"x": [0.0, 1, 2, 3] * 2}), fingerprint="x")
    stream = table.to_iterable_dataset(num_shards=shards)
    ours = DataLoader(stream, 4, checks=lambda sample: sample["x"] < 3, policy="fail")
    loader = prepare_data_loader(
        ours, num_processes=2, process_index=0, dispatch_batches=dispatch, put_on_device=True
    )
    with pytest.raises(sureload.PolicyError):
        list(loader)


class Module(lightning.LightningModule):
    def __init__(self, size):
        super().__init__()
        self.layer, self.size, self.seen = torch.nn.Linear(2, 1), size, {}

    def train_dataloader(self):
        return DataLoader(noisy(self.size), 2, shuffle=True, seed=0)

    def training_step(self, batch):
        self.seen.setdefault(self.current_epoch, []).extend(batch.sum(1).tolist())
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


def fit(size, epochs, checkpoint=None, **options):
    module = Module(size)
    saver = lightning.pytorch.callbacks.ModelCheckpoint(".", "{epoch}", save_top_k=-1)
    lightning.Trainer(
        accelerator="cpu", logger=False, max_epochs=epochs, callbacks=saver, **options
    ).fit(module, ckpt_path=checkpoint)
    return module.seen


@pytest.mark.parametrize(
    "options", [{}, {"reload_dataloaders_every_n_epochs": 1}, {"limit_train_batches": 0.9}]
)
def test_lightnings_epoch_reaches_the_guard(options):
    whole = fit(20, 3, **options)
    assert len({tuple(epoch) for epoch in whole.values()}) == 3
    assert fit(20, 3, "epoch=0.ckpt", **options) == {1: whole[1], 2: whole[2]}
    assert fit(20, 3, "epoch=1.ckpt", **options) == {2: whole[2]}


def test_lightning_resumes_on_a_dataset_that_has_grown():
    fit(8, 1)
    resumed = fit(9, 2, "epoch=0.ckpt")
    assert len(resumed[1]) == 9
    assert resumed == {1: fit(9, 2)[1]}
