"""Releases of Accelerate and Lightning under which a run may start, but not resume."""

import sys
import types

import accelerate
import pytest
import sureload
import torch
from accelerate import data_loader
from sureload.torch import DataLoader
from torch.utils import data


def shuffled():
    return DataLoader(torch.arange(12), 2, shuffle=True, seed=0)


def ids(loader):
    return torch.cat(list(loader)).tolist()


@pytest.fixture
def epochs():
    loader = shuffled()
    return [ids(loader) for _ in range(3)]


@pytest.mark.parametrize("version", ["0.33.0", "0.9.0.dev0"])
def test_an_old_accelerate_neither_skips_batches_nor_loads_a_state(monkeypatch, epochs, version):
    monkeypatch.setattr(accelerate, "__version__", version)
    loader = data_loader.prepare_data_loader(shuffled())
    assert [ids(loader), ids(accelerate.skip_first_batches(loader, 0))] == epochs[:2]
    refusal = f"under accelerate {version}, .* install accelerate 0.34 or later"
    with pytest.raises(sureload.SpecError, match=refusal):
        ids(accelerate.skip_first_batches(loader, 1))
    other = data_loader.prepare_data_loader(shuffled())
    other.load_state_dict(loader.state_dict())
    with pytest.raises(sureload.SpecError, match=refusal):
        ids(other)
    unguarded = data_loader.prepare_data_loader(data.DataLoader(torch.arange(4), 2))
    assert ids(accelerate.skip_first_batches(unguarded, 1)) == [2, 3]


def test_the_oldest_accelerate_that_resumes_is_let_through(monkeypatch, epochs):
    monkeypatch.setattr(accelerate, "__version__", "0.34.0")
    loader = data_loader.prepare_data_loader(shuffled())
    assert ids(accelerate.skip_first_batches(loader, 1)) == epochs[0][2:]


def test_before_0_34_a_prepared_loader_is_one_of_torchs_and_hears_its_epoch(monkeypatch, epochs):
    class Shard(data.DataLoader):
        skip_batches = iteration = 0

        def set_epoch(self, epoch):
            self.iteration = epoch

    old = types.ModuleType("accelerate.data_loader")
    vars(old).update(
        DataLoaderShard=Shard,
        DataLoaderDispatcher=type("Dispatcher", (data.DataLoader,), {}),
        skip_first_batches=None,
    )
    monkeypatch.setitem(sys.modules, old.__name__, old)
    monkeypatch.setattr(accelerate, "__version__", "0.33.0")
    ours = shuffled()
    loader = Shard(ours.dataset, batch_sampler=ours.batch_sampler, collate_fn=ours.collate_fn)
    loader.set_epoch(2)
    assert ids(loader) == epochs[2]
    loader.skip_batches = 1
    with pytest.raises(sureload.SpecError, match=r"under accelerate 0\.33\.0"):
        ids(loader)


@pytest.mark.parametrize("package", ["lightning.pytorch", "pytorch_lightning"])
def test_lightning_1_trains_from_the_start_and_does_not_resume(monkeypatch, epochs, package):
    class FitLoop:
        def on_advance_start(self):
            pass

    def wrapper(**held):
        return type("Wrapper", (), {"__module__": f"{package}.trainer.supporters", **held})()

    def start_epoch(loader, epoch, checkpoint=None):
        loop, combined = FitLoop(), wrapper(loaders={"a": [wrapper(loader=loader)]})
        loop.trainer = types.SimpleNamespace(
            train_dataloader=combined, current_epoch=epoch, ckpt_path=checkpoint
        )
        loop.on_advance_start()
        return ids(loader)

    top = package.partition(".")[0]
    monkeypatch.setitem(sys.modules, top, types.SimpleNamespace(__version__="1.9.5"))
    fit_loop = types.SimpleNamespace(FitLoop=FitLoop)
    monkeypatch.setitem(sys.modules, f"{package}.loops.fit_loop", fit_loop)
    assert [start_epoch(shuffled(), epoch) for epoch in range(3)] == epochs
    with pytest.raises(sureload.SpecError, match=f"under {top} 1.9.5, .* {top} 2.0 or later"):
        start_epoch(shuffled(), 1, "epoch=0.ckpt")
    assert start_epoch(data.DataLoader(torch.arange(2)), 1, "epoch=0.ckpt") == [0, 1]
