"""Samplers and iterators under DataLoader(native=True), against torch's and the guard's."""

import itertools
import json
from pathlib import Path

import lightning
import pytest
import sureload
import torch
from PIL import Image
from recipe_tools import faults
from sureload.torch import DataLoader
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1


@pytest.fixture
def folder():
    """Each sample's label is its index."""
    for i in range(12):
        Path(f"data/{i:02}").mkdir(parents=True)
        Image.new("RGB", (4, 4)).save(f"data/{i:02}/a.png")
    return datasets.ImageFolder("data", v1.Compose([v1.CenterCrop(3), v1.ToTensor()]))


def ids(batches):
    return [label for _, labels in batches for label in labels.tolist()]


def seeded(seed=1):
    return torch.Generator().manual_seed(seed)


SAMPLERS = {
    "random": lambda folder, g: data.RandomSampler(folder, generator=g),
    "weighted": lambda folder, g: data.WeightedRandomSampler(range(1, 13), 12, generator=g),
    "subset": lambda folder, g: data.SubsetRandomSampler(range(-9, 3), generator=g),
    "repeats a part": lambda folder, g: data.RandomSampler(range(5), num_samples=12, generator=g),
}
samplers = pytest.mark.parametrize("sampler", SAMPLERS.values(), ids=SAMPLERS)


@samplers
@pytest.mark.parametrize("seed", [None, 0])
def test_a_samplers_generator_gives_stocks_order(folder, sampler, seed):
    ours = DataLoader(folder, 4, sampler=sampler(folder, seeded()), native=True, seed=seed)
    stock = data.DataLoader(folder, 4, sampler=sampler(folder, seeded()))
    orders = [ids(ours) for _ in range(3)]
    assert orders == [ids(stock) for _ in range(3)]
    assert ids([ours.replay(1, 2)]) == orders[1][8:]
    assert ids(ours) == ids(stock)


@samplers
def test_a_seed_gives_a_sampler_with_no_generator_the_guards_order(folder, sampler):
    def orders(native, global_seed):
        torch.manual_seed(global_seed)
        part = data.Subset(folder, [*range(12), 0])
        loader = DataLoader(part, 4, sampler=sampler(folder, None), native=native, seed=0)
        return [ids(loader), ids(loader)]

    assert orders(True, 1) == orders(True, 2) == orders(False, 3)


@pytest.mark.parametrize("steps", [1, 3])
def test_a_state_holds_the_samplers_generator(folder, steps):
    def make(seed):
        return DataLoader(folder, 4, sampler=SAMPLERS["random"](folder, seeded(seed)), native=True)

    loader, resumed = make(1), make(2)
    ids(loader)
    batches = iter(loader)
    ids(itertools.islice(batches, steps))
    state = json.loads(json.dumps(loader.state_dict()))
    resumed.load_state_dict(state)
    rest = [order for order in (ids(batches), ids(loader), ids(loader)) if order]
    assert [ids(resumed) for _ in rest] == rest
    del state["sampler"]["generators"]["now"]
    with pytest.raises(sureload.SpecError, match="damaged"):
        make(2).load_state_dict(state)


class Endless(data.Sampler):
    def __len__(self):
        return 12

    def __iter__(self):
        return itertools.cycle(range(12))


def test_an_endless_sampler_is_refused_and_auto_falls_back(folder):
    with pytest.raises(sureload.SpecError, match="sampler Endless has not ended"):
        DataLoader(folder, 4, sampler=Endless(), native=True)
    loader = DataLoader(folder, 4, sampler=Endless(), native="auto")
    assert ids(itertools.islice(loader, 4)) == [*range(12), 0, 1, 2, 3]


@pytest.mark.parametrize("key", [12, 1.5, [1, 2]])
def test_a_sampler_of_other_keys_is_refused(folder, key):
    with pytest.raises(sureload.SpecError, match="which is no index of the dataset"):
        DataLoader(folder, 4, sampler=[0, key], native=True)


def test_a_batch_sampler_that_changes_is_followed(folder):
    loader = DataLoader(folder, 5, native=True)
    assert len(ids(loader)) == 12
    loader.batch_sampler.drop_last = True
    assert len(ids(loader)) == 10
    loader.batch_sampler.pad = True
    with pytest.raises(sureload.SpecError, match="BatchSampler has the unknown attribute `pad`"):
        iter(loader)


def peeking_after(step):
    def use(loader):
        for number, batch in enumerate(loader):
            yield batch
            if number == step:
                yield next(iter(loader))

    return use


def side_by_side(loader):
    first, second = iter(loader), iter(loader)
    for batch in first:
        yield batch
        yield next(second)


def nested(loader):
    for number, batch in enumerate(loader):
        yield batch
        yield from loader if number == 1 else ()


@pytest.mark.parametrize("use", [peeking_after(0), peeking_after(2), side_by_side, nested])
@pytest.mark.parametrize("own_sampler", [False, True])
def test_several_iterators_have_the_guards_epochs_and_steps(folder, use, own_sampler):
    def make(native):
        order = {"shuffle": True}
        if own_sampler:
            order = {"sampler": SAMPLERS["weighted"](folder, None)}
        return DataLoader(folder, 4, **order, seed=0, native=native)

    def places(loader):
        batches = itertools.chain(use(loader), loader)
        return [(loader.last.epoch, loader.last.step, ids([batch])) for batch in batches]

    ours, alone = places(make(True)), make(True)
    assert [place[:2] for place in ours] == [place[:2] for place in places(make(False))]
    orders = [ids(alone) for _ in range(3)]
    assert all(batch == orders[epoch][4 * step : 4 * step + 4] for epoch, step, batch in ours)


def test_a_preview_changes_neither_the_state_nor_the_epochs_rejections(folder):
    Path("data/09/a.png").write_bytes(b"")
    folder.samples[9] = ("data/09/a.png", 8)
    loader = DataLoader(folder, 4, native=True, policy={"on_bad": "skip", "budget": "none"})
    batches = iter(loader)
    assert (len(batches), ids([next(batches), next(iter(loader))])) == (3, [0, 1, 2, 3] * 2)
    assert ids([next(batches)]) == [4, 5, 6, 7]
    assert [loader.state_dict()[key] for key in ("epoch", "position")] == [0, 8]
    assert ids(batches) == [8, 10, 11]
    assert [(fault["epoch"], fault["path"]) for fault in faults()] == [(0, "09/a.png")]


@pytest.mark.parametrize("other", [v1.CenterCrop(2), lambda image: image.crop((0, 0, 2, 2))])
def test_an_iterator_outlives_a_preview_with_another_transform(folder, other):
    loader = DataLoader(folder, 4, native="auto")
    batches = iter(loader)
    next(batches)
    folder.transform.transforms[0] = other
    assert next(iter(loader))[0].shape == (4, 3, 2, 2)
    assert ids(batches) == list(range(4, 12))


def test_closing_ends_every_iterator(folder):
    loader = DataLoader(folder, 4, native=True)
    iterators = [iter(loader), iter(loader)]
    ids(map(next, iterators))
    loader.close()
    for batches in iterators:
        with pytest.raises(RuntimeError, match="this iterator has ended"):
            next(batches)


@pytest.mark.slow
def test_lightning_may_seed_the_workers_and_reload_the_loader(folder, monkeypatch):
    def make():
        return DataLoader(folder, 4, shuffle=True, num_workers=1, seed=0, native=True)

    class Module(lightning.LightningModule):
        train_dataloader = staticmethod(make)

        def training_step(self, batch):
            seen[self.current_epoch] += ids([batch])

        def configure_optimizers(self):
            return None

    monkeypatch.setenv("PL_SEED_WORKERS", "1")
    seen, alone = [[], []], make()
    options = {"logger": False, "enable_checkpointing": False, "accelerator": "cpu"}
    trainer = lightning.Trainer(max_epochs=2, reload_dataloaders_every_n_epochs=1, **options)
    trainer.fit(Module())
    assert trainer.train_dataloader.worker_init_fn is not None
    assert seen == [ids(alone), ids(alone)]
