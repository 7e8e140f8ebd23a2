"""Steps in 2D, against torchvision's."""

import numpy as np
import pytest
import torch
from PIL import Image
from recipe_tools import assert_alike, draws, levels_apart, photo, same, stored, tensor, transformed
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

BILINEAR = {"interpolation": F.InterpolationMode.BILINEAR}
BOXES = np.array(
    [[10, 12, 50, 40], [70, 30, 126, 94], [0, 0, 128, 96], [100, 2, 110, 9]], np.float32
)
KEYPOINTS = np.array([[30, 20], [64, 48], [90.5, 70.25]], np.float32)
LABELS = np.kron(np.arange(1, 49, dtype=np.uint8).reshape(6, 8), np.ones((16, 16), np.uint8))


def fill(x):
    return 255 if isinstance(x, tv_tensors.Mask) else 0


def affine(x, angle=0.0, scale=1.0, shear=(0.0, 0.0)):
    return F.affine(x, angle, [0, 0], scale, list(shear), fill=fill(x), **BILINEAR)


FIXED = {
    "hflip": ([{"hflip": 1}], F.horizontal_flip),
    "vflip": ([{"vflip": 1}], F.vertical_flip),
    "resize": ([{"resize": [50, 200]}], lambda x: F.resize(x, [50, 200])),
    "center_crop": ([{"center_crop": [50, 61]}], lambda x: F.center_crop(x, [50, 61])),
    "crop": ([{"crop": [20, 30, 60, 70]}], lambda x: F.crop(x, 20, 30, 60, 70)),
    "pad": ([{"pad": [1, 2, 30, 4]}], lambda x: F.pad(x, [1, 2, 30, 4], fill(x))),
    "pad_xy": ([{"pad": [3, 5]}], lambda x: F.pad(x, [3, 5], fill(x))),
    "random_scale": ([{"random_scale": [0.6, 0.6]}], lambda x: F.resize(x, [58, 77])),
    "letterbox": (
        [{"letterbox": 100}],
        lambda x: F.pad(F.resize(x, [75, 100]), [0, 12, 0, 13], fill(x)),
    ),
    "rotate": ([{"rotate": [25, 25]}], lambda x: F.rotate(x, 25, fill=fill(x), **BILINEAR)),
    "quarter": (
        [{"rotate": [-90, -90]}],
        lambda x: F.rotate(x, -90.0001, fill=fill(x), **BILINEAR),
    ),
    "affine": (
        [{"affine": {"degrees": [15, 15], "scale": [1.3, 1.3], "shear": [10, 10, -5, -5]}}],
        lambda x: affine(x, 15, 1.3, (10, -5)),
    ),
    "zoom_out": ([{"affine": {"scale": [0.7, 0.7]}}], lambda x: affine(x, scale=0.7)),
    "crop_then_pad": (
        [{"crop": [20, 30, 60, 70]}, {"hflip": 1}, {"pad": 25}],
        lambda x: F.pad(F.horizontal_flip(F.crop(x, 20, 30, 60, 70)), [25], fill(x)),
    ),
    "crop_then_rotate": (
        [{"crop": [20, 30, 60, 70]}, {"rotate": [40, 40]}, {"vflip": 1}],
        lambda x: F.vertical_flip(
            F.rotate(F.crop(x, 20, 30, 60, 70), 40, fill=fill(x), **BILINEAR)
        ),
    ),
}


def inner(mask):
    """The pixels whose neighbours all equal them."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(mask, 1, "edge"), (3, 3))
    return windows.min((2, 3)) == windows.max((2, 3))


@pytest.mark.parametrize("name", FIXED)
def test_with_fixed_parameters_each_role_moves_as_in_torchvision(name):
    steps, theirs = FIXED[name]
    pixels = photo()
    fields = {
        "image": stored("image", pixels, role="image"),
        "mask": stored("mask", LABELS, role="mask", background=255),
        "boxes": stored("boxes", BOXES, role="boxes"),
        "index": stored("index", np.arange(4), rows_of="boxes"),
        "points": stored("points", KEYPOINTS, role="keypoints"),
    }
    ours = {key: values[0] for key, values in draws(fields, augment=steps).items()}

    mask = theirs(tv_tensors.Mask(LABELS)).numpy()
    assert inner(mask).mean() > 0.4
    same(ours["mask"][inner(mask)], mask[inner(mask)])
    apart = levels_apart(ours["image"], theirs(tensor(pixels)))
    # torchvision blends the outermost pixels of a turned tensor with the fill, and Pillow does not.
    edge = ~inner(np.pad(mask, 1, constant_values=255) == 255)[1:-1, 1:-1]
    assert apart[~edge].max() <= 2

    boxes = theirs(tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=(96, 128))).numpy()
    left = (boxes[:, 2:] > boxes[:, :2]).all(1)
    same(ours["index"], np.flatnonzero(left))
    np.testing.assert_allclose(ours["boxes"], boxes[left], atol=0.01)
    points = theirs(tv_tensors.KeyPoints(KEYPOINTS, canvas_size=(96, 128))).numpy()
    seen = ((points > 1) & (points < np.array(mask.shape[::-1]) - 2)).all(1)
    assert seen.any()
    assert np.abs(ours["points"] - points)[seen].max() <= 1.42

    (alone,) = transformed(pixels, *steps)
    same(alone, ours["image"])


@pytest.mark.parametrize("size", [(31, 47), (96, 60), (224, 224)])
@pytest.mark.parametrize("gray", [False, True])
def test_bicubic_and_nearest_resizing(size, gray):
    pixels = photo()[..., 0] if gray else photo()
    (ours,) = transformed(pixels, {"resize": {"size": size, "interpolation": "nearest"}})
    rows, columns = (
        (2 * np.arange(n) + 1) * m // (2 * n) for n, m in zip(size, (96, 128), strict=True)
    )
    same(ours, pixels[rows][:, columns])
    (ours,) = transformed(pixels, {"resize": {"size": size, "interpolation": "bicubic"}})
    assert levels_apart(ours, Image.fromarray(pixels).resize(size[::-1], Image.BICUBIC)).max() <= 1
    assert (
        levels_apart(ours, F.resize(tensor(pixels), list(size), F.InterpolationMode.BICUBIC)).max()
        <= 2
    )


def test_bicubic_overshoot_is_clamped():
    stripes = np.repeat(np.tile(np.array([0, 0, 255, 255], np.uint8), (8, 4))[..., None], 3, 2)
    (ours,) = transformed(
        stripes, {"resize": {"size": [8, 50], "interpolation": "bicubic"}}, role="image"
    )
    assert levels_apart(ours, Image.fromarray(stripes).resize((50, 8), Image.BICUBIC)).max() <= 1


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_turning_while_shrinking_does_not_alias(dtype, interpolation):
    checks = (np.indices((300, 300)).sum(0) % 2 * 200).astype(dtype)
    steps = [
        {"resize": {"size": 70, "interpolation": interpolation}},
        {"rotate": [20, 20]},
        {"center_crop": 40},
    ]
    (ours,) = draws({"x": stored("x", checks, role="image")}, augment=steps)["x"]
    assert ours.dtype == dtype
    assert np.abs(ours.astype(float) - 100).max() <= 2


DRAWN = {
    "flips": (["hflip", {"vflip": 0.2}], [v2.RandomHorizontalFlip(), v2.RandomVerticalFlip(0.2)]),
    "rotate": ([{"rotate": 30}], [v2.RandomRotation(30)]),
    "affine": (
        [{"affine": {"degrees": 20, "translate": [0.1, 0.05], "scale": [0.7, 1.2], "shear": 10}}],
        [v2.RandomAffine(20, (0.1, 0.05), (0.7, 1.2), 10)],
    ),
    "padded_crop": (
        [{"random_crop": {"size": [110, 120], "pad": True}}],
        [v2.RandomCrop((110, 120), pad_if_needed=True)],
    ),
    "resized_crop": (
        [{"random_resized_crop": {"size": 64, "scale": [0.5, 1]}}],
        [v2.RandomResizedCrop(64, (0.5, 1))],
    ),
    "random_apply": (
        [{"random_apply": {"p": 0.3, "steps": [{"rotate": 20}, {"pad": 9}]}}],
        [v2.RandomApply([v2.RandomRotation(20), v2.Pad(9)], 0.3)],
    ),
}


@pytest.mark.parametrize("name", DRAWN)
def test_draws_have_torchvisions_distribution(name):
    steps, transforms = DRAWN[name]
    box = np.array([[50, 38, 66, 50]], np.float32)
    fields = {"x": stored("x", LABELS, role="mask"), "box": stored("box", box, role="boxes")}
    ours = np.concatenate(draws(fields, 1000, augment=steps)["box"])
    torch.manual_seed(0)
    given = tv_tensors.BoundingBoxes(box, format="XYXY", canvas_size=(96, 128))
    assert_alike(ours, torch.cat([v2.Compose(transforms)(given) for _ in range(1000)]))
    assert len(np.unique(ours, axis=0)) > 3


def test_random_scale_is_uniform():
    widths = [
        x.shape[1] for x in transformed(LABELS, {"random_scale": [0.5, 2]}, count=1000, role="mask")
    ]
    assert_alike(widths, np.random.default_rng(0).uniform(64, 256, 1000).round())


@pytest.mark.parametrize(("idle", "own"), [("bicubic", "nearest"), ("nearest", None)])
def test_a_resizing_that_changes_nothing_lends_the_next_step_no_filter(idle, own):
    pixels = photo(20, 26)
    turn = {"rotate": {"degrees": [20, 20]} | ({"interpolation": own} if own else {})}
    resize = {"resize": {"size": 20, "interpolation": idle}}
    same(transformed(pixels, resize, turn), transformed(pixels, turn))
