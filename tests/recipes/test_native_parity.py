"""Under native=True, any pipeline on any image is refused by name, or gives what torchvision does.

The documented bounds are for one step, and a later step may magnify a level without limit. So each
step is judged alone: torchvision is given what our earlier steps left, and one of its draws must
give what we did.
"""

import collections
import os
import warnings

import pytest
import sureload
import torch
from drawn_pipelines import Pipelines
from image_kinds import write_every_kind
from PIL import Image
from sureload.torch import DataLoader
from torch.nn.functional import max_pool2d
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import functional as F

SEEDS = int(os.environ.get("SURELOAD_PARITY_SEEDS", "150")) * 3
MOST_DRAWS = 20_000
TURNING = ("RandomRotation", "RandomAffine", "RandAugment", "TrivialAugmentWide")
SOLARIZING = ("RandomSolarize", "RandAugment", "TrivialAugmentWide")
UNLIKE_PILLOW = {
    *("LAB.tif", "LAB deflated.tif", "F.ppm", "CMYK of 16 bits.tif", "premultiplied.tif"),
    *("int8.tif", "uint32.tif", "white is 0 in 16 bits.tif"),
}


@pytest.fixture
def files():
    return write_every_kind("wide/a", 20, 26) + write_every_kind("tall/a", 25, 17)


@pytest.fixture(autouse=True)
def on_one_thread():
    """On such small images, torch's other threads only spin."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def folder_of(path, transforms):
    folder = datasets.ImageFolder(path.parent.parent, v1.Compose(transforms), is_valid_file=bool)
    folder.samples = [(str(path), 0)]
    return folder


def load(path, transforms, native=True, **options):
    with DataLoader(folder_of(path, transforms), native=native, log=None, **options) as loader:
        ((images, _),) = loader
    return images[0]


def test_every_kind_of_image_comes_as_from_pillow_or_is_refused_by_name():
    refused, paths = set(), write_every_kind("data/a")
    for path in paths:
        theirs = folder_of(path, [v1.PILToTensor()])[0][0]
        try:
            ours = load(path, [v1.PILToTensor()])
        except sureload.SpecError as error:
            assert str(path) in str(error)
            refused.add(path.name)
            ours = load(path, [v1.PILToTensor()], "auto")
        rounded = path.name in ("YCbCr.tif", "up to 1000.ppm", "up to 65535.ppm")
        torch.testing.assert_close(ours, theirs, atol=int(rounded), rtol=0, msg=path.name)
    assert refused == UNLIKE_PILLOW
    assert len(paths) > 120


def leaf_of(transform):
    while hasattr(transform, "transforms"):
        (transform,) = transform.transforms
    return transform


def highest(image, reach=1):
    return max_pool2d(image.float(), 2 * reach + 1, 1, reach)


def lowest(image, reach=1):
    return -highest(-image.float(), reach)


class Step:
    """One of torchvision's, with its input as a tensor."""

    def __init__(self, transform, given, on_pillow):
        self.transform, self.given, self.leaf = transform, given, leaf_of(transform)
        self.name = type(self.leaf).__name__
        # Pillow rounds the hue to 8 bits, so that step is held to what it does to tensors.
        self.on_pillow = on_pillow and getattr(self.leaf, "hue", None) is None
        mode = getattr(self.leaf, "interpolation", None)
        self.mode = {0: "nearest", 3: "bicubic"}.get(mode, str(getattr(mode, "value", mode)))
        self.input = self.as_input(given)

    def as_input(self, tensor):
        return F.to_pil_image(tensor.byte()) if self.on_pillow else tensor.to(self.given.dtype)

    def run(self, seed, other=None):
        torch.default_generator.manual_seed(seed)
        image = self.input if other is None else self.as_input(other)
        result = self.transform(image if self.on_pillow else image.clone())
        return (
            F.pil_to_tensor(result)
            if isinstance(result, Image.Image)
            else result.as_subclass(torch.Tensor)
        )

    def rim(self, seed):
        """Where a turned image meets its fill, or the edge."""
        plains = [self.run(seed, torch.full_like(self.given, level)) for level in (0, 1)]
        rim = torch.stack([highest(plain) - lowest(plain) > 1e-4 for plain in plains]).any(0)
        rim[:, [0, -1]] = rim[:, :, [0, -1]] = True
        return rim

    def gives(self, ours, seed, level):
        """Whether that draw is ours, within the bounds of docs/transforms.md."""
        theirs = self.run(seed)
        if (theirs.shape, theirs.dtype) != (ours.shape, ours.dtype):
            return False
        if self.name == "RandomErasing" and self.leaf.value in (None, "random"):
            return torch.equal(*((each - self.given).abs() > 1e-6 for each in (ours, theirs)))
        adjustments = ("brightness", "contrast", "saturation", "hue")
        count = sum(getattr(self.leaf, name, None) is not None for name in adjustments)
        allowed = 2.01 * level * max(2 ** (count - 1), 1)
        ours, apart = ours.float(), (ours.float() - theirs).abs()
        fine = apart <= allowed
        if fine.all():
            return True
        if self.name in SOLARIZING and self.given[~fine].unique().numel() == 1:
            # One level lies on the threshold, where v1 and v2 differ too.
            fine |= (ours + theirs - 255 * level).abs() <= allowed
        if self.mode == "bicubic" and not theirs.is_floating_point():
            if apart.mean() > 40:
                return False
            spread = self.run(seed, highest(self.given, 2)).float() - self.run(
                seed, lowest(self.given, 2)
            )
            fine |= apart <= allowed + spread * (0.3 if self.name in TURNING else 0.15)
        if fine.float().mean() < 0.4:
            return False
        if self.mode.startswith("nearest"):
            low, high = (self.run(seed, near(self.given)) for near in (lowest, highest))
            fine |= (ours >= low.float() - allowed) & (ours <= high.float() + allowed)
        return bool((fine | self.rim(seed) if self.name in TURNING else fine).all())


def torchvision_fails(path, transforms):
    """On any of its draws. Some fail on only one operation in 14."""
    torch.manual_seed(0)
    folder = folder_of(path, transforms)
    names = {type(leaf_of(transform)).__name__ for transform in transforms}
    try:
        for _ in range(150 if names & {"RandAugment", "TrivialAugmentWide"} else 20):
            folder[0]
    except (TypeError, ValueError, RuntimeError, IndexError, KeyError, AttributeError):
        return True
    return False


def compare_steps(path, drawn, seed, counts):
    given, on_pillow, gain = load(path, [v1.PILToTensor()]), True, 1.0
    for count, each in enumerate(drawn, 1):
        step = Step(each.transform, given, on_pillow)
        on_pillow &= step.name not in ("ToTensor", "PILToTensor", "ToImage")
        transforms = [other.transform for other in drawn[:count]]
        given = load(path, transforms + [v1.PILToTensor()] * on_pillow, seed=seed)
        gain /= float(min(getattr(step.leaf, "std", [1])))
        level = gain / 255 if given.is_floating_point() else 1
        if each.has_few_outcomes:
            assert any(step.gives(given, draw, level) for draw in range(MOST_DRAWS)), step.leaf
            counts[step.name] += 1
        else:
            outcomes = (step.run(draw) for draw in range(100))
            assert any((given.shape, given.dtype) == (o.shape, o.dtype) for o in outcomes), (
                step.leaf
            )


def judge(path, drawn, seed, counts):
    transforms = [each.transform for each in drawn]
    if torchvision_fails(path, transforms):
        return "torchvision fails"
    try:
        load(path, transforms, seed=seed)
    except sureload.SpecError as error:
        names = {type(each).__name__ for t in transforms for each in (t, leaf_of(t))}
        assert any(name in str(error) for name in (*names, path.name)), error
        torch.manual_seed(seed)
        ((theirs, _),) = data.DataLoader(folder_of(path, transforms))
        torch.manual_seed(seed)
        torch.testing.assert_close(load(path, transforms, "auto"), theirs[0], atol=0, rtol=0)
        return "refused"
    compare_steps(path, drawn, seed, counts)
    return "equal" if all(each.has_few_outcomes for each in drawn) else "partly compared"


@pytest.mark.slow
def test_any_pipeline_on_any_image_is_refused_by_name_or_equals_torchvisions(files):
    verdicts, steps = collections.Counter(), collections.Counter()
    warnings.simplefilter("ignore")
    for seed in range(SEEDS):
        draw = Pipelines(seed)
        path, drawn = draw.choice(files), draw.pipeline()
        try:
            verdicts[judge(path, drawn, seed, steps)] += 1
        except Exception as error:
            raise AssertionError(f"seed {seed}: {path} under {drawn}") from error
    print(dict(verdicts), dict(steps))
    assert verdicts["equal"] > SEEDS / 3
    assert verdicts["refused"] > SEEDS / 10
    assert len(steps) == 25
