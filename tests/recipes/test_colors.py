"""The photometric steps, against torchvision's on uint8 tensors."""

import collections

import numpy as np
import pytest
import sureload
import torch
from PIL import Image
from recipe_tools import assert_alike, draws, levels_apart, photo, same, stored, tensor, transformed
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

NOISE = np.random.default_rng(0).integers(0, 256, (37, 53, 3), np.uint8)
IMAGES = {
    "photo": photo(),
    "noise": NOISE,
    "gray": NOISE[..., 0],
    "flat": np.full((13, 14, 3), 77, np.uint8),
}
ADJUSTMENTS = {
    "brightness": (F.adjust_brightness, (0, 0.6, 1.7)),
    "contrast": (F.adjust_contrast, (0, 0.6, 1.7)),
    "saturation": (F.adjust_saturation, (0, 0.6, 1.7)),
    "hue": (F.adjust_hue, (-0.5, -0.07, 0.31)),
}
images = pytest.mark.parametrize("pixels", IMAGES.values(), ids=IMAGES)


@images
@pytest.mark.parametrize("name", ADJUSTMENTS)
def test_color_jitter(pixels, name):
    theirs, factors = ADJUSTMENTS[name]
    for factor in factors:
        (ours,) = transformed(pixels, {"color_jitter": {name: [factor, factor]}})
        assert levels_apart(ours, theirs(tensor(pixels), factor)).max() <= 1


@images
def test_grayscale_solarize_and_blur(pixels):
    given = tensor(pixels)
    cases = [
        ("grayscale", F.rgb_to_grayscale(given, len(given))),
        *(
            ({"grayscale": {"num_output_channels": n}}, F.rgb_to_grayscale(given, n))
            for n in (1, 3)
        ),
        ({"solarize": {"threshold": 77, "p": 1}}, F.solarize(given, 77)),
    ]
    for size, sigma in (([23, 23], 2.0), ([23, 23], 0.1), ([3, 9], 5.0), ([23, 1], 0.8)):
        step = {"gaussian_blur": {"kernel_size": size, "sigma": sigma}}
        cases.append((step, F.gaussian_blur(given, size, [sigma, sigma])))
    for step, theirs in cases:
        assert levels_apart(transformed(pixels, step)[0], theirs).max() <= 1, step


@pytest.mark.parametrize(
    "step",
    ["grayscale", {"grayscale": {"num_output_channels": 1}}, {"color_jitter": {"saturation": 0.9}}],
)
def test_gray_keeps_its_levels(step):
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16, 1)
    for ours in transformed(ramp.repeat(3, 2), step, count=20):
        assert (ours == ramp).all()


def test_grayscale_is_pillows():
    same(transformed(NOISE, "grayscale")[0][..., 0], Image.fromarray(NOISE).convert("L"))


def test_blur_that_is_wider_than_the_image():
    (ours,) = transformed(
        np.full((1, 2, 3), 9, np.uint8), {"gaussian_blur": {"kernel_size": 23, "sigma": 2}}
    )
    same(ours, np.full((1, 2, 3), 9))


def operations(transform, pixels, bins, magnitude):
    """What each of the transform's operations gives, by its name, in each direction."""
    for name, (magnitudes, signed) in transform._AUGMENTATION_SPACE.items():
        values = magnitudes(bins, *pixels.shape[:2])
        for sign in (1, -1) if signed else (1,):
            value = 0.0 if values is None else sign * float(values[magnitude])
            result = transform._apply_image_or_video_transform(
                tensor(pixels), name, value, transform.interpolation, transform._fill
            )
            yield name, result.permute(1, 2, 0).numpy()


def count_operations(results, known):
    """A turn may take the neighbour of a pixel that lies on an edge. Else, 1 level is allowed."""
    names = collections.Counter()
    for ours in results:
        distances = ((levels_apart(ours, theirs), name) for name, theirs in known)
        share, _, name = min(((apart > 1).mean(), apart.mean(), name) for apart, name in distances)
        assert share <= (0.05 if name.startswith(("Shear", "Rotate")) else 0), name
        names[name] += 1
    return names


@pytest.mark.parametrize("magnitude", [9, 23])
@pytest.mark.parametrize("gray", [False, True])
def test_rand_augment_takes_each_of_torchvisions_operations_equally_often(magnitude, gray):
    pixels = photo(40, 56)[..., : 1 if gray else 3].clip(40, 210)
    fill = 7 if gray else [7, 80, 200]
    step = {"rand_augment": {"num_ops": 1, "magnitude": magnitude, "fill": fill}}
    known = list(operations(v2.RandAugment(fill=fill), pixels, 31, magnitude))
    names = count_operations(transformed(pixels, step, count=700), known)
    if gray:
        names["Identity"] = names["Color"] = (names["Identity"] + names["Color"]) / 2
    assert len(names) == 14
    assert 25 < min(names.values()) <= max(names.values()) < 80


def test_trivial_augment_gives_only_what_torchvision_can():
    pixels = photo(40, 56) // 2 + 40
    known = [
        each
        for magnitude in range(4)
        for each in operations(v2.TrivialAugmentWide(), pixels, 4, magnitude)
    ]
    results = transformed(pixels, {"trivial_augment": {"num_magnitude_bins": 4}}, count=300)
    assert len(count_operations(results, known)) >= 13


DRAWN = {
    "color_jitter": (
        {"color_jitter": {"brightness": 0.4, "contrast": 0.6, "saturation": 1.5, "hue": 0.1}},
        v2.ColorJitter(0.4, 0.6, 1.5, 0.1),
    ),
    "grayscale": ({"grayscale": 0.2}, v2.RandomGrayscale(0.2)),
    "solarize": ({"solarize": 100}, v2.RandomSolarize(100)),
    "gaussian_blur": ({"gaussian_blur": 9}, v2.GaussianBlur(9)),
    "rand_augment": ("rand_augment", v2.RandAugment()),
    "trivial_augment": ("trivial_augment", v2.TrivialAugmentWide()),
    "random_erasing": ("random_erasing", v2.RandomErasing()),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", DRAWN)
def test_draws_have_torchvisions_distribution(name):
    step, transform = DRAWN[name]
    pixels = photo(24, 32)

    def features(results):
        results = np.asarray(results, float)
        values = np.c_[results.mean((1, 2)), results.std((1, 2)), results[:, :9, :9].mean((1, 2))]
        # Outcomes that are equal but for rounding must not count as different.
        return values + np.random.default_rng(0).uniform(-2, 2, values.shape)

    torch.manual_seed(0)
    theirs = [transform(tensor(pixels)).permute(1, 2, 0).numpy() for _ in range(800)]
    assert_alike(features(transformed(pixels, step, count=800)), features(theirs))


def test_erasing_is_the_same_before_and_after_chw_and_fills_with_normal_noise():
    erase = {"random_erasing": {"p": 1, "value": "random", "scale": [0.3, 0.3]}}
    normalize = {"normalize": {"mean": [9, 9, 9], "std": 0.1}}
    (ours,) = transformed(photo(), normalize, "chw", erase)
    same(transformed(photo(), normalize, erase, "chw")[0], ours)
    same(transformed(photo(), normalize, erase)[0], ours.transpose(1, 2, 0))
    noise = ours[ours > -50]
    assert noise.size / ours.size == pytest.approx(0.3, abs=0.01)
    assert_alike(noise, np.random.default_rng(0).normal(size=10_000))
    (colored,) = transformed(photo(), {"random_erasing": {"p": 1, "value": [1, 2, 3]}})
    assert (colored == [1, 2, 3]).all(2).mean() > 0.01


@pytest.mark.parametrize("reduce", [False, True])
def test_views_are_independent_draws_from_one_decode(reduce):
    Image.fromarray(photo(300, 400)).save("a.jpg")
    steps = [{"random_resized_crop": {"size": 32, "scale": [0.01, 0.3]}}, {"solarize": 90}, "chw"]
    field = {"path": "a.jpg", "transform": steps}
    fields = {"one": field, "two": field | {"views": 2, "reduce": reduce}}
    fields["whole"] = field | {"views": 2, "check": {"range": [0, 255]}}
    (batch,) = sureload.Loader({"fields": fields}, 50, sampler=[0] * 50, log=None)
    assert batch["two"].shape == (50, 2, 3, 32, 32)
    same(batch["whole"][:, 0], batch["one"])
    assert np.median(np.abs(batch["two"].astype(int) - batch["whole"])) <= 2 * reduce
    assert reduce or np.array_equal(batch["two"], batch["whole"])
    assert len({view.tobytes() for views in batch["two"] for view in views}) == 100


def test_a_step_does_not_write_to_what_another_field_shares():
    jitter = {"color_jitter": {"brightness": [0, 0]}}
    batch = draws(
        {
            "dark": stored("x", NOISE, transform=[jitter]),
            "plain": {"path": "x.npy", "collate": "stack"},
        }
    )
    same(batch["plain"][0], NOISE)
    assert batch["dark"][0].max() == 0


@pytest.mark.parametrize(
    ("pixels", "step", "message"),
    [
        (NOISE.astype(np.float32), "grayscale", "need uint8"),
        (np.zeros((9, 9, 4), np.uint8), "rand_augment", r"need \[H, W\] or \[H, W, 3\]"),
        (NOISE, {"random_erasing": {"p": 0, "value": "random"}}, "after normalize"),
    ],
)
def test_what_a_step_cannot_take_is_rejected_whatever_is_drawn(pixels, step, message):
    with pytest.raises(sureload.PolicyError, match=message):
        transformed(pixels, step)
