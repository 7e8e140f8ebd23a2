"""Whatever roles and steps a spec has, it is refused, or its labels stay on their objects."""

import collections
import os

import numpy as np
import sureload
from saving import put, same

SEEDS = int(os.environ.get("SURELOAD_MODEL_SEEDS", "200")) * 12
HEIGHT, WIDTH, SAMPLES = 60, 80, 6
# An object's number, times this, is its red in the photo and its id in the mask.
RED = 60
IN_2D = [
    "hflip",
    {"hflip": 0.3},
    {"vflip": 1},
    {"random_crop": {"size": 44, "pad": True}},
    {"random_resized_crop": {"size": 48, "scale": [0.3, 1]}},
    {"random_resized_crop": {"size": 48, "scale": [0.5, 1]}},
    {"resize": [90, 100]},
    {"center_crop": 50},
    {"pad": [9, 0, 0, 7]},
    {"rotate": 25},
    {"random_scale": [0.8, 1.5]},
    {"random_apply": {"steps": ["vflip"]}},
]
IN_3D = ["flip_y", {"rotate_z": 90}, "shuffle_points", {"crop_range": [-20, -20, -9, 20, 20, 9]}]
RIGHT = {
    "photo": {"role": "image"},
    "mask": {"role": "mask"},
    "boxes": {"role": "boxes"},
    "kinds": {"rows_of": "boxes"},
    "keypoints": {"role": "keypoints", "coordinates": {"visibility": 2}},
    "points": {"role": "points"},
    "classes": {"rows_of": "points"},
    "cubes": {"role": "boxes3d"},
}
LEADERS = {"kinds": "boxes", "classes": "points", "cubes": "points"}


def write_scenes():
    rng = np.random.default_rng(0)
    for n in range(SAMPLES):
        photo = rng.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
        mask = np.zeros((HEIGHT, WIDTH), np.uint8)
        boxes = []
        for number in range(1, 3 + n % 2):
            left, top = 26 * number - 24, int(rng.integers(2, 36))
            mask[top : top + 22, left : left + 20] = RED * number
            boxes.append([left, top, left + 20, top + 22, number])
        photo[..., 0] = mask
        boxes = np.array(boxes, np.float32)
        centres = (boxes[:, :2] + boxes[:, 2:4]) / 2
        points = np.c_[rng.uniform(-30, 30, (40 + n, 2)), np.zeros(40 + n), np.arange(40 + n)]
        points[0, :2] = 5, 9
        put(f"photo/{n}.png", photo)
        put(f"mask/{n}.png", mask)
        put(f"half/{n}.png", mask[::2, ::2])
        put(f"boxes/{n}.npy", boxes)
        put(f"kinds/{n}.npy", boxes[:, 4].astype(int))
        put(f"keypoints/{n}.npy", np.c_[centres, np.ones(len(boxes)), boxes[:, 4]][:, None])
        put(f"points/{n}.npy", points)
        put(f"classes/{n}.npy", points[:, 3].astype(int))
        put(f"cubes/{n}.npy", np.array([[5, 9, 0, 2, 2, 2, 0.5]]))


def some(rng, choices, most=2):
    return [choices[i] for i in rng.choice(len(choices), rng.integers(1, most + 1), False)]


def draw_spec(rng):
    """Gives it, and whether it was written as the manual teaches."""
    careful = rng.random() < 0.25
    names = ["photo", *some(rng, ["mask", "boxes", "keypoints", "points"], 3)]
    names += [name for name, leader in LEADERS.items() if leader in names and rng.random() < 0.6]
    with_role = 1 if careful else rng.choice([0, 0.7, 1])
    fields = {}
    for name in names:
        folder = "half" if name == "mask" and rng.random() < 0.3 else name
        ending = "png" if name in ("photo", "mask") else "npy"
        fields[name] = {"path": f"{folder}/{{n}}.{ending}", "collate": "list"}
        if rng.random() < with_role:
            fields[name] |= RIGHT[name]
        elif name == "mask" and rng.random() < 0.7:
            fields[name]["color"] = str(rng.choice(["stored", "gray"]))
    if "keypoints" in fields and "boxes" in fields and careful:
        fields["keypoints"]["rows_of"] = "boxes"
    augment = []
    if careful or rng.random() < 0.5:
        augment = some(rng, IN_2D) + (some(rng, IN_3D) if "points" in names else [])
    if not careful and (not augment or rng.random() < 0.3):
        steps = some(rng, [*IN_2D, "rand_augment"])
        for name, field in fields.items():
            chance = rng.random()
            if name == "photo" or chance < (0.6 if name == "mask" else 0.1):
                field["transform"] = steps
            elif name == "mask" and chance < 0.8:
                field["transform"] = some(rng, IN_2D)
    return {"fields": fields, "augment": augment}, careful


def inner(picture, value, reach):
    """Where that value is, away from its edges."""
    padded = np.pad(picture == value, reach)
    side = 2 * reach + 1
    return np.lib.stride_tricks.sliding_window_view(padded, (side, side)).all((2, 3))


def check_pictures(sample):
    red = sample["photo"][..., 0]
    if "mask" in sample:
        mask = sample["mask"] if sample["mask"].ndim == 2 else sample["mask"][..., 0]
        assert set(np.unique(mask)) <= {0, RED, 2 * RED, 3 * RED}
        for number in (1, 2, 3):
            rows, columns = np.nonzero(inner(red, RED * number, 5))
            scale = np.divide(mask.shape, red.shape)
            places = ((rows + 0.5) * scale[0]).astype(int), ((columns + 0.5) * scale[1]).astype(int)
            same(mask[places], RED * number)
    for number in (1, 2, 3) if "boxes" in sample else ():
        rows, columns = np.nonzero(inner(red, RED * number, 2))
        if rows.size:
            ((left, top, right, bottom, _),) = sample["boxes"][sample["boxes"][:, 4] == number]
            assert left <= columns.min() <= columns.max() < right
            assert top <= rows.min() <= rows.max() < bottom
    for x, y, visible, number in sample["keypoints"][:, 0] if "keypoints" in sample else ():
        if visible:
            near = red[max(int(y) - 2, 0) : int(y) + 3, max(int(x) - 2, 0) : int(x) + 3]
            assert RED * number in near


def check_rows(sample):
    if "kinds" in sample:
        same(sample["kinds"], sample["boxes"][:, 4])
    if "keypoints" in sample and "boxes" in sample:
        same(sample["keypoints"][:, 0, 3], sample["boxes"][:, 4])
    if "classes" in sample:
        same(sample["classes"], sample["points"][:, 3])
    if "cubes" in sample:
        first = sample["points"][sample["points"][:, 3] == 0]
        np.testing.assert_allclose(sample["cubes"][:, :3], first[:, :3], atol=1e-6)


def test_each_spec_is_refused_or_keeps_its_labels():
    write_scenes()
    outcomes = collections.Counter()
    for seed in range(SEEDS):
        spec, careful = draw_spec(np.random.default_rng(seed))
        try:
            (batch,) = sureload.Loader(spec, SAMPLES, seed=seed, log=None, threads=1)
        except sureload.SpecError as error:
            assert not careful, (seed, spec, error)
            outcomes["refused"] += 1
            continue
        outcomes["careful" if careful else "loaded"] += 1
        for i in range(SAMPLES):
            sample = {name: values[i] for name, values in batch.items()}
            try:
                check_rows(sample)
                # RandAugment changes the reds, and is allowed only where no label can be left.
                if "rand_augment" in spec["fields"]["photo"].get("transform", []):
                    assert not {"mask", "boxes", "keypoints"} & set(sample)
                else:
                    check_pictures(sample)
            except (AssertionError, ValueError) as error:
                raise AssertionError(f"seed {seed}: {spec}") from error
    assert min(outcomes[each] for each in ("refused", "careful", "loaded")) >= SEEDS // 30, outcomes
