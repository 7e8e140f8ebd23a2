"""DataLoader(native=True), against the same loader in Python."""

import copy
import functools
import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest
import sureload
import torch
from PIL import Image
from recipe_tools import assert_alike, faults, photo
from sureload.torch import DataLoader
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
generations = pytest.mark.parametrize("t", [v1, v2], ids=["v1", "v2"])


@pytest.fixture(autouse=True)
def photos(in_scratch_folder):
    for i in range(12):
        path = Path(f"data/{'ab'[i % 2]}{{x}}/{i}.{'png' if i == 5 else 'jpg'}")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo(48 + i, 64, i)).convert("L" if i == 3 else "RGB").save(path)


def to_tensor(t):
    return [t.ToTensor()] if t is v1 else [t.ToImage(), t.ToDtype(torch.float32, scale=True)]


def folder(t, *steps):
    return datasets.ImageFolder("data", t.Compose(list(steps)))


def plain(size=16):
    return folder(v1, v1.RandomResizedCrop(size), v1.ToTensor())


FIXED = {
    "evaluation": lambda t: [t.Resize(40), t.CenterCrop(32), *to_tensor(t), t.Normalize(MEAN, STD)],
    "bicubic": lambda t: [t.Resize((20, 30), t.InterpolationMode.BICUBIC), *to_tensor(t)],
    "uint8": lambda t: [
        t.Resize((20, 30)),
        t.Pad([1, 2, 3, 4], 9),
        t.RandomVerticalFlip(1),
        t.PILToTensor(),
    ],
    "tensor_first": lambda t: [
        t.PILToTensor(),
        t.Resize((20, 30)),
        t.ConvertImageDtype(torch.float32),
        t.RandomHorizontalFlip(1),
    ],
    "gray": lambda t: [t.Grayscale(), t.CenterCrop(30), *to_tensor(t), t.Normalize([0.5], [0.25])],
    "gray_again": lambda t: [t.Grayscale(), v2.RGB(), t.CenterCrop(30), *to_tensor(t)],
    "padded_crop": lambda t: [
        t.Resize((20, 30)),
        t.RandomCrop((26, 34), [1, 2, 3, 4], fill=200),
        *to_tensor(t),
    ],
}


@generations
@pytest.mark.parametrize("name", FIXED)
def test_fixed_transforms_give_stock_batches_within_2_levels(t, name):
    dataset = folder(t, *FIXED[name](t))
    dataset = data.Subset(data.Subset(dataset, range(11, 0, -1)), [0, 8, 2, 3, 4, 5, 6])
    loader = DataLoader(dataset, 3, native=True, num_workers=2)
    assert len(loader) == 3
    for ours, theirs in zip(loader, data.DataLoader(dataset, 3), strict=True):
        assert (type(ours), len(ours)) == (list, 2)
        level = (
            1
            if theirs[0].dtype == torch.uint8
            else 1 / 255 / (0.22 if name in ("evaluation", "gray") else 1)
        )
        torch.testing.assert_close(ours[0], theirs[0], atol=2.01 * level, rtol=0)
        torch.testing.assert_close(ours[1], theirs[1])
    assert loader.stats.delivered == 7


DRAWN = {
    "rand_augment": lambda t: [
        t.RandomResizedCrop(24),
        t.RandomHorizontalFlip(),
        t.RandAugment(fill=128),
        *to_tensor(t),
        t.Normalize(MEAN, STD),
        t.RandomErasing(0.25, value="random"),
    ],
    "trivial": lambda t: [
        t.RandomCrop(24, 4),
        t.TrivialAugmentWide(),
        *to_tensor(t),
        t.RandomErasing(),
    ],
    "colors": lambda t: [
        t.RandomResizedCrop(24),
        t.RandomApply([t.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
        t.RandomGrayscale(0.2),
        t.GaussianBlur(5),
        t.RandomSolarize(128, 0.2),
        *to_tensor(t),
    ],
    "turns": lambda t: [
        t.RandomRotation(20),
        t.RandomAffine(10, (0.1, 0.2), (0.8, 1.2), 5),
        t.RandomCrop((60, 24), pad_if_needed=True),
        *to_tensor(t),
    ],
}


@pytest.mark.slow
@generations
@pytest.mark.parametrize("name", DRAWN)
def test_random_transforms_give_stocks_distribution(t, name):
    dataset = data.Subset(folder(t, *DRAWN[name](t)), [0] * 500)
    torch.manual_seed(0)
    features = []
    for loader in (DataLoader(dataset, 500, native=True), data.DataLoader(dataset, 500)):
        ((images, _),) = loader
        values = torch.cat(
            [images.mean((2, 3)), images.std((2, 3)), images[..., :8, :8].mean((2, 3))], 1
        )
        features.append(values + torch.empty_like(values).uniform_(-0.01, 0.01))
    assert_alike(*features)


class OwnItems(datasets.ImageFolder):
    def __getitem__(self, index):
        return super().__getitem__(index)[0]


class OwnFlip(v1.RandomHorizontalFlip):
    pass


def soft_labels():
    dataset = cropped()
    dataset.samples = [(path, label / 2) for path, label in dataset.samples]
    return dataset


def having(holder, **attributes):
    vars(holder).update(attributes)
    return holder


def hooked(transform):
    transform.register_forward_hook(lambda module, given, result: result.rotate(90))
    return transform


def floats(*steps):
    return folder(v1, v1.CenterCrop(9), v1.ToTensor(), *steps)


def cropped(*steps):
    return folder(v1, v1.CenterCrop(9), *steps, v1.ToTensor())


@pytest.mark.parametrize(
    ("make", "options", "obstacle"),
    [
        (lambda: data.TensorDataset(torch.ones(4)), {}, "is a TensorDataset"),
        (lambda: OwnItems("data", cropped().transform), {}, "OwnItems has a __getitem__"),
        (lambda: datasets.ImageFolder("data", cropped().transform, float), {}, "target_transform"),
        (lambda: datasets.ImageFolder("data", loader=len), {}, "a loader of its own"),
        (lambda: cropped(lambda x: x), {}, "<lambda> is not one of torchvision's"),
        (lambda: cropped(OwnFlip()), {}, "OwnFlip is not one of torchvision's"),
        (lambda: cropped(v1.AutoAugment()), {}, "AutoAugment has no native step"),
        (lambda: cropped(v1.Pad(1, padding_mode="reflect")), {}, "Pad has padding_mode='reflect'"),
        (
            lambda: cropped(v1.Resize(5, v1.InterpolationMode.LANCZOS)),
            {},
            "interpolation='lanczos'",
        ),
        (lambda: cropped(v1.Pad(1, (1, 2, 3))), {}, "second value of fill"),
        (soft_labels, {}, "a label that is a float"),
        (cropped, {"collate_fn": list}, "collate_fn"),
        (cropped, {"checks": None}, "`checks`"),
        (cropped, {"checked_reads": False}, "`checked_reads`"),
        (cropped, {"num_workers": 1, "timeout": 60}, "`timeout`"),
        (cropped, {"num_workers": 1, "sample_timeout": 60}, "`sample_timeout`"),
        (cropped, {"num_workers": 1, "worker_init_fn": torch.manual_seed}, "worker_init_fn"),
        (lambda: having(cropped(), cache={}), {}, "ImageFolder has the unknown attribute `cache`"),
        (
            lambda: having(data.Subset(cropped(), [1]), transform=None),
            {},
            "Subset has the unknown attribute `transform`",
        ),
        (lambda: data.Subset(cropped(), []), {}, "the dataset is empty"),
        (lambda: cropped(having(v1.Pad(1), edge=2)), {}, "Pad has the unknown attribute `edge`"),
        (lambda: cropped(having(v2.Pad(1), forward=copy.copy)), {}, "attribute `forward`"),
        (lambda: cropped(hooked(v1.Pad(1))), {}, "Pad has a forward hook"),
        (
            lambda: cropped(having(v2.RandomResizedCrop(5), ratio=(1, 1))),
            {},
            "RandomResizedCrop has had its ratio changed",
        ),
        (lambda: cropped(v1.Pad(-1)), {}, "Pad does not fit its native step"),
        (lambda: floats(v1.Resize(5, v1.InterpolationMode.NEAREST)), {}, "use NEAREST_EXACT"),
        (lambda: floats(v1.Grayscale(), v1.Grayscale(3)), {}, "v1 ignores on a gray tensor"),
        (lambda: floats(v2.RandomRotation(9, fill=-1)), {}, "RandomRotation has fill=-1"),
    ],
)
def test_what_is_in_the_way_is_named_and_auto_falls_back(caplog, make, options, obstacle):
    with pytest.raises(sureload.SpecError, match=obstacle):
        DataLoader(make(), 4, native=True, **options)
    loader = DataLoader(make(), 4, native="auto", **options)
    assert len(list(loader)) == len(loader)
    assert (caplog.text.count("loading in Python, since"), obstacle in caplog.text) == (1, True)


@pytest.mark.parametrize(
    ("owner", "name", "obstacle"),
    [
        (v1.CenterCrop, "forward", "CenterCrop has a forward of its own"),
        (datasets.DatasetFolder, "__getitem__", "ImageFolder has a __getitem__ of its own"),
        (datasets.folder, "pil_loader", "a loader of its own"),
    ],
)
def test_a_patch_of_torchvision_itself_is_named(monkeypatch, owner, name, obstacle):
    stock = getattr(owner, name)
    monkeypatch.setattr(owner, name, functools.wraps(stock)(lambda *given: stock(*given)))
    with pytest.raises(sureload.SpecError, match=obstacle):
        DataLoader(cropped(), native=True)


def test_an_argument_of_a_newer_torch_is_named_once_it_is_given(monkeypatch):
    stock = data.DataLoader.__init__

    def initialise(self, *arguments, echoes=1):
        self.echoes = echoes
        stock(self, *arguments)

    added = inspect.signature(initialise).parameters["echoes"]
    initialise.__signature__ = inspect.Signature(
        [*inspect.signature(stock).parameters.values(), added]
    )
    monkeypatch.setattr(data.DataLoader, "__init__", initialise)
    assert len(list(DataLoader(cropped(), native=True))) == 12
    with pytest.raises(sureload.SpecError, match="`echoes` is given"):
        DataLoader(cropped(), echoes=2, native=True)


def test_damage_is_caught_with_the_manifest_of_a_parent_folder(cli):
    transform = plain().transform
    Path("all").mkdir()
    Path("data").rename("all/train")
    cli("index", "all", "--manifest", "manifest")
    path = Path("all/train/a{x}/4.jpg")
    path.write_bytes(path.read_bytes()[:-9] + b"x" + path.read_bytes()[-8:])
    dataset = datasets.ImageFolder("all/train", transform)
    with DataLoader(dataset, 4, native=True, manifest="manifest", policy="skip") as loader:
        assert sum(len(labels) for _, labels in loader) == 11
    assert (loader.stats.verified, loader.stats.unverified) == (11, 0)
    assert [(f["reason"], f["path"]) for f in faults()] == [("checksum", "train/a{x}/4.jpg")]


def test_torchs_seed_decides_and_states_resume_and_replay():
    def make(seed):
        torch.manual_seed(seed)
        return DataLoader(plain(), 4, shuffle=True, native=True)

    loader = make(0)
    batches = iter(loader)
    first, state = next(batches), loader.state_dict()
    rest = list(batches)
    torch.testing.assert_close(next(iter(make(0))), first)
    resumed = make(1)
    assert not torch.equal(next(iter(resumed))[0], first[0])
    resumed.load_state_dict(state)
    torch.testing.assert_close(list(resumed), rest)
    for each in (loader, resumed):
        each.dataset.transform.transforms[0].size = (9, 9)
    torch.testing.assert_close(list(resumed), list(loader))
    loader = make(0)
    torch.testing.assert_close(loader.replay(0, 1), rest[0])
    assert "finite" in str(loader.explain())


def test_a_sampler_gives_the_order():
    sampler = data.DistributedSampler(plain(), 2, 1)
    loader = DataLoader(plain(), 4, sampler=sampler, native=True, drop_last=True)
    for epoch in (3, 1):
        sampler.set_epoch(epoch)
        assert [loader.last.ids for _ in loader] == [list(sampler)[:4]]


def test_a_transform_that_changes_between_epochs_is_followed():
    dataset = plain()
    loader = DataLoader(dataset, 12, native=True)
    for epoch, size in enumerate((16, 24, 32)):
        dataset.transform.transforms[0].size = (size, size)
        ((images, _),) = loader
        assert (images.shape, loader.last.epoch) == ((12, 3, size, size), epoch)
    dataset.transform = np.asarray
    with pytest.raises(sureload.SpecError, match="asarray is not one of torchvision's"):
        iter(loader)


def test_auto_goes_on_in_python_with_the_next_epoch():
    loader = DataLoader(plain(), 12, native="auto")
    epochs = [loader.last.epoch for _ in loader]
    loader.dataset.transform.transforms.append(torch.neg)
    epochs += [loader.last.epoch for images, _ in loader if images.max() <= 0]
    assert epochs == [0, 1]


@pytest.mark.parametrize(
    "duplicate", [copy.copy, lambda loader: pickle.loads(pickle.dumps(loader))]
)
def test_a_copy_is_native_too(duplicate):
    with duplicate(DataLoader(plain(), 4, native=True)) as loader:
        assert len(list(loader)) == 3
    assert [r["loader"] for r in sureload.read_log() if r["event"] == "start"] == ["native"]
