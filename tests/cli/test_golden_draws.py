"""A released spec and seed keep their order and their draws.

Each pixel holds its own place, and `color: stored` picks the nearest, so the digests show every
draw and depend on no CPU's rounding.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import sureload

RESIZED = {"random_resized_crop": 12}
CASES = {
    "hflip": ["hflip"],
    "random_crop": [{"random_crop": [9, 11]}],
    "random_resized_crop": [RESIZED],
    "narrow_ranges": [
        {"random_resized_crop": {"size": [8, 9], "scale": [0.9, 1], "ratio": [3, 4]}}
    ],
    "flip_first": ["hflip", RESIZED],
    "flip_last": [RESIZED, {"hflip": 0.3}],
    "twice_each": [{"random_crop": 20}, "hflip", RESIZED, {"random_crop": 7}, "hflip", RESIZED],
    "between_fixed_steps": [
        {"resize": 40},
        {"cast": "int64"},
        {"random_crop": 33},
        {"center_crop": 36},
        "hflip",
        {"crop": [1, 2, 30, 31]},
        RESIZED,
        "chw",
    ],
}


def digests(cli, steps):
    for number in range(12):
        if number != 5:
            places = np.arange(24 * (30 + number), dtype=np.int32).reshape(24, -1)
            np.save(f"{number}.npy", places + 1000 * number)
    Path("5.npy").write_bytes(b"")
    field = {"path": "{n}.npy", "color": "stored", "transform": steps, "collate": "list"}
    spec = {
        "fields": {"a": field, "b": field | {"transform": steps[::2], "role": "none"}},
        "policy": {"budget": "none"},
    }
    Path("spec.yaml").write_text(json.dumps(spec))
    arguments = ["--shuffle", "--seed", 7, "--epochs", 2, "--batch-size", 4, "--json"]
    lines = cli("load", "spec.yaml", *arguments, status=None).lines
    return [line["digest"] for line in lines if "digest" in line]


@pytest.mark.parametrize("case", CASES)
def test_batches_are_the_released_ones(cli, root, case):
    golden = json.loads((root / "tests/golden/transform_draws.json").read_text())
    assert len(set(golden[case])) == 6
    assert digests(cli, CASES[case]) == golden[case]


def recipe_draws(spec):
    """The order, and for each sample what the steps left of values that no rounding decides."""
    for number in range(12):
        np.save(f"{number}.npy", np.full((16, 24, 3), 60, np.uint8))
    Path("shared").mkdir()
    np.save("shared/points.npy", np.arange(60.0).reshape(20, 3))
    erasing = [{"solarize": 0}, {"random_apply": {"steps": [{"random_erasing": 1}]}}]
    fields = {
        "image": {"path": "{n}.npy", "role": "image"},
        "views": {"path": "{n}.npy", "views": 2, "transform": erasing, "role": "none"},
        "points": {"path": "shared/points.npy", "role": "points"},
        "warp": {"matrix": "image"},
        "turn": {"matrix": "points"},
    }

    def summarise(sample, rng):
        values = [sample[name].ravel()[:6] for name in ("warp", "turn", "points")]
        return {"all": np.r_[(*values, sample["views"].sum((1, 2, 3)), rng.integers(1000))]}

    loader = sureload.Loader({"fields": fields} | spec, seed=7, map=summarise, log=None)
    return [[int(loader.last.names[0]), *batch["all"][0].round(4).tolist()] for batch in loader]


RECIPE = {
    "split": {"part": [0, 0.5]},
    "weights": "{n}",
    "augment": [
        {"random_scale": [0.5, 2]},
        {"rotate": 30},
        {"affine": {"degrees": 9, "translate": 0.2, "scale": [0.8, 1.2], "shear": [-5, 5, -5, 5]}},
        {"random_crop": {"size": 20, "pad": True}},
        "vflip",
        {"rotate_z": 45},
        "flip_x",
        "flip_y",
        {"scale_3d": [0.9, 1.1]},
        "shuffle_points",
        {"sample_points": 2},
    ],
}


def test_recipes_keep_their_order_and_draws(root):
    golden = json.loads((root / "tests/golden/recipe_draws.json").read_text())
    np.testing.assert_allclose(recipe_draws(RECIPE), golden, atol=0.001)
