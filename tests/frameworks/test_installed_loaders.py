"""Stock loaders under `install`, as frameworks rebuild, combine and resume them."""

import pickle

import accelerate
import lightning
import pytest
import sureload
import torch
import transformers
from accelerate.data_loader import prepare_data_loader
from lightning.fabric.utilities.distributed import DistributedSamplerWrapper
from sureload.torch import install
from torch.utils.data import DataLoader, IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader
from toy_datasets import Calls, Items
from toy_streams import Counted

NAN = torch.tensor([0, torch.nan])


def dispatched(loader):
    accelerate.PartialState(cpu=True)
    return prepare_data_loader(loader, "cpu", 1, 0, put_on_device=True, dispatch_batches=True)


def test_last_is_the_dispatched_batch(monkeypatch):
    with install():
        loader = dispatched(DataLoader(Items(8), 2))
    pairs = [(loader.last.ids, batch[:, 0].tolist()) for batch in loader]
    assert pairs == [([i, i + 1], [i, i + 1]) for i in range(0, 8, 2)]
    monkeypatch.setattr(loader.state, "num_processes", 2)
    with pytest.raises(sureload.Error, match="dispatch_batches=False"):
        _ = loader.last


def test_original_reports_on_the_loader_that_accelerate_made():
    with install() as handle:
        original = DataLoader(Items(8, {1: NAN}), 2, shuffle=True)
        assert len(list(prepare_data_loader(original, num_processes=1, process_index=0))) == 4
    assert original.stats.rejected == 1
    assert [loader.stats.rejected for loader in handle.loaders] == [1]


def test_prepared_loader_is_guarded_after_pickling():
    with install(policy="skip"):
        loader = DataLoader(Items(8, {1: NAN}), 2, shuffle=True)
        prepared = prepare_data_loader(loader, num_processes=1, process_index=0)
    assert sum(map(len, pickle.loads(pickle.dumps(prepared)))) == 7


class Module(lightning.LightningModule):
    def __init__(self, make=None):
        super().__init__()
        self.layer, self.make, self.seen = torch.nn.Linear(2, 1), make, []

    def train_dataloader(self):
        return self.make()

    def predict_dataloader(self):
        return self.make()

    def training_step(self, batch):
        batch = torch.cat(batch) if isinstance(batch, list) else batch
        self.seen.append(batch[:, 0].tolist())
        return self.layer(batch.float()).sum()

    def predict_step(self, batch):
        return batch

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-4)


def trainer(**options):
    saver = lightning.pytorch.callbacks.ModelCheckpoint(".", "saved", enable_version_counter=False)
    return lightning.Trainer(accelerator="cpu", logger=False, callbacks=saver, **options)


def test_original_reports_on_the_loader_that_lightning_made():
    with install(evaluation="skip"):
        loader = DataLoader(Items(8, {3: NAN}), 2)
        assert len(torch.cat(trainer().predict(Module(), loader))) == 7
    assert (loader.stats.rejected, loader.last.ids) == (1, [6, 7])


@pytest.mark.parametrize(
    ("limit", "stop", "end"), [("max_epochs", 1, 3), ("max_steps", 3, 12), ("max_steps", 5, 12)]
)
@pytest.mark.parametrize("sizes", [[10], [10, 6]])
def test_lightning_resumes_where_it_stopped(sizes, limit, stop, end):
    def fit(until, checkpoint=None):
        module = Module(lambda: [DataLoader(Items(size), 2, shuffle=True) for size in sizes])
        trainer(**{limit: until}).fit(module, ckpt_path=checkpoint)
        return module.seen

    with install(seed=0):
        whole = fit(end)
        assert fit(stop) + fit(end, "saved.ckpt") == whole


@pytest.mark.parametrize("limit", [{"max_epochs": 3}, {"max_steps": 12}])
@pytest.mark.parametrize("when", [{"every_n_train_steps": 1}, {"every_n_epochs": 1}])
@pytest.mark.parametrize("validates", [False, True])
def test_lightning_resumes_from_each_of_its_checkpoints(limit, when, validates):
    def fit(folder, checkpoint=None):
        module = Module(lambda: DataLoader(Items(8), 2, shuffle=True))
        if validates:
            module.validation_step = lambda *_: None
            module.val_dataloader = lambda: DataLoader(Items(4), 2)
        saver = lightning.pytorch.callbacks.ModelCheckpoint(folder, "{step}", save_top_k=-1, **when)
        lightning.Trainer(accelerator="cpu", logger=False, callbacks=saver, **limit).fit(
            module, ckpt_path=checkpoint
        )
        return module.seen

    with install(seed=0):
        whole = fit("whole")
        for step in (4, 8) if "every_n_epochs" in when else (3, 4, 5, 8):
            assert fit("rest", f"whole/step={step}.ckpt") == whole[step:], step


class Stream(IterableDataset):
    def __iter__(self):
        return ({"x": torch.tensor([torch.nan if i == 3 else i])} for i in range(8))


class Net(torch.nn.Module):
    def forward(self, x):
        return {"logits": x}


def test_streams_that_are_built_for_evaluation_go_on_unless_told_to_fail():
    arguments = transformers.TrainingArguments("out", use_cpu=True, report_to=[])

    def predictions():
        yield lambda: transformers.Trainer(Net(), arguments).predict(Stream()).predictions
        loader = DataLoader(Stream(), 2)
        yield lambda: torch.cat([batch["x"] for batch in trainer().predict(Module(), loader)])

    with install():
        assert [len(predict()) for predict in predictions()] == [7, 7]
    with install(policy="fail"):
        for predict in predictions():
            with pytest.raises(sureload.PolicyError):
                predict()


class Rows(IterableDataset):
    def __iter__(self):
        return (Items()[index] for index in range(12))


@pytest.mark.parametrize(
    "make",
    [lambda size: DataLoader(Items(12), size, shuffle=True), lambda _: DataLoader(Rows(), 2)],
)
def test_lightning_goes_on_as_with_no_guard_from_a_state_that_does_not_fit(make, caplog):
    saver = lightning.pytorch.callbacks.ModelCheckpoint(".", "{step}", every_n_train_steps=1)
    module = Module(lambda: make(4))
    with install():
        options = {"accelerator": "cpu", "logger": False, "callbacks": saver, "max_steps": 1}
        lightning.Trainer(**options).fit(Module(lambda: make(2)))
        trainer(max_steps=3).fit(module, ckpt_path="step=1.ckpt")
    assert len(module.seen) == 2
    assert "as it would with no guard" in caplog.text


@pytest.mark.parametrize("reload", [0, 1])
def test_sanity_check_does_not_take_the_seed_of_the_training_loader(reload):
    def draws():
        return Calls(lambda _: torch.rand(2), range(4))

    module, validated = Module(lambda: DataLoader(draws(), 2, shuffle=True)), []
    module.validation_step = lambda batch, *_: validated.extend(batch[:, 0].tolist())
    module.val_dataloader = lambda: DataLoader(draws(), 2)
    with install(seed=5):
        trainer(max_epochs=2, reload_dataloaders_every_n_epochs=reload).fit(module)
    alone = sureload.torch.DataLoader(draws(), 2, shuffle=True, seed=5)
    assert module.seen == [batch[:, 0].tolist() for _ in range(2) for batch in alone]
    assert len(validated) == 12
    assert set(validated).isdisjoint(draw for batch in module.seen for draw in batch)


@pytest.mark.parametrize("kind", [DataLoader, StatefulDataLoader])
def test_lightning_resumes_a_stream_although_it_reads_a_batch_ahead(kind):
    def fit(folder, checkpoint=None):
        module = Module(lambda: kind(Counted(8), batch_size=2))
        saver = lightning.pytorch.callbacks.ModelCheckpoint(
            folder, "{step}", save_top_k=-1, every_n_train_steps=1
        )
        options = {"accelerator": "cpu", "logger": False, "callbacks": saver, "max_steps": 8}
        lightning.Trainer(**options).fit(module, ckpt_path=checkpoint)
        return module.seen

    with install():
        whole = fit("whole")
        for step in (1, 3, 4, 6):
            assert fit("rest", f"whole/step={step}.ckpt") == whole[step:], step


def test_torchdatas_sampler_resumes_within_lightnings_wrapper_for_ranks():
    def make():
        sampler = StatefulDataLoader(Items(24), 2, shuffle=True).sampler
        return StatefulDataLoader(
            Items(24), 2, sampler=DistributedSamplerWrapper(sampler, 2, 1, shuffle=False)
        )

    with install():
        loader, resumed = make(), make()
    list(loader)
    next(batches := iter(loader))
    resumed.load_state_dict(loader.state_dict())
    assert torch.equal(torch.cat([*resumed, *resumed]), torch.cat([*batches, *loader]))
