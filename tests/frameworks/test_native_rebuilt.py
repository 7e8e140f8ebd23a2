"""A loader with `native=True`, of which Accelerate and Lightning make new ones."""

import accelerate
import lightning
import pytest
import sureload
import tiny
import torch
from accelerate.data_loader import prepare_data_loader
from sureload.torch import DataLoader
from torchvision import datasets, transforms


def photos():
    steps = [transforms.RandomResizedCrop(16), transforms.ToTensor()]
    return datasets.ImageFolder("photos", transforms.Compose(steps))


def native(**options):
    return DataLoader(photos(), batch_size=4, native=True, **{"shuffle": True, "seed": 0} | options)


def sums(batches):
    return [images.sum((1, 2, 3)).tolist() for images, _ in batches]


@pytest.fixture(autouse=True)
def only_native(in_scratch_folder):
    tiny.write_photos()
    yield
    assert {r["loader"] for r in sureload.read_log() if r["event"] == "start"} == {"native"}


@pytest.mark.parametrize("seed", [None, 0])
def test_prepared_loader_gives_the_originals_batches_and_reports(seed):
    def make():
        torch.manual_seed(1)
        return native(seed=seed, num_workers=2, persistent_workers=True)

    alone, original = make(), make()
    prepared = prepare_data_loader(original, None, 1, 0)
    assert [sums(prepared) for _ in range(2)] == [sums(alone) for _ in range(2)]
    assert original.stats.delivered == prepared.stats.delivered == 2 * len(photos())
    assert [prepared.last.step for _ in prepared] == list(range(len(prepared)))


@pytest.mark.parametrize("options", [{}, {"split_batches": True}, {"use_seedable_sampler": True}])
def test_ranks_get_the_samples_that_they_get_in_python(options):
    def ids(rank, make):
        torch.manual_seed(3)
        prepared = prepare_data_loader(
            make(), None, 3 - ("split_batches" in options), rank, **options
        )
        return [prepared.last.ids for _ in range(2) for _ in prepared]

    for rank in range(2):
        in_python = ids(rank, lambda: DataLoader(photos(), 4, shuffle=True, seed=0, log=None))
        assert ids(rank, native) == in_python


@pytest.mark.parametrize("ranks", [1, 2])
def test_prepared_loader_skips_batches_and_loads_a_state(ranks):
    def make(epoch):
        (prepared := prepare_data_loader(native(), None, ranks, 0)).set_epoch(epoch)
        return prepared

    loader = make(0)
    whole = [sums(loader) for _ in range(3)]
    assert whole[0] != whole[1]
    loader = make(1)
    assert sums(accelerate.skip_first_batches(loader, 1)) == whole[1][1:]
    assert sums(loader) == whole[2]
    next(iter(loader := make(1)))
    (other := make(0)).load_state_dict(loader.state_dict())
    assert [sums(other), sums(other)] == [whole[1][1:], whole[2]]


def test_state_of_a_run_in_python_resumes_there(caplog):
    earlier = prepare_data_loader(DataLoader(photos(), 4, True, seed=0, log=None), None, 1, 0)
    next(batches := iter(earlier))
    prepared = prepare_data_loader(native(log=None), None, 1, 0)
    prepared.load_state_dict(earlier.state_dict())
    assert sums(prepared) == sums(batches) and "loading in Python" in caplog.text
    assert len(list(native())) == len(prepared)


class Module(lightning.LightningModule):
    def predict_step(self, batch):
        return batch

    def predict_dataloader(self):
        return native(shuffle=False)


@pytest.mark.parametrize("built_in_a_hook", [False, True])
def test_lightning_predicts_natively(built_in_a_hook):
    trainer, loader = lightning.Trainer(accelerator="cpu", logger=False), native(shuffle=False)
    predicted = trainer.predict(Module(), None if built_in_a_hook else loader)
    assert sums(predicted) == sums(native(shuffle=False))
    assert loader.stats.delivered == (0 if built_in_a_hook else len(photos()))


def test_fabric_shards_it_natively():
    loader = native()
    sampler = torch.utils.data.DistributedSampler(loader.dataset, 2, 1)
    rebuilt = lightning.fabric.utilities.data._update_dataloader(loader, sampler)
    assert [index for _ in rebuilt for index in loader.last.ids] == list(sampler)
