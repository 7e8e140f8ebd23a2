"""The decoded cache changes no batch and no record."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import laspy
import numpy as np
import pytest
import soundfile
import yaml
from epochs import CACHE, assert_cache_changes_nothing, assert_same, run
from manual import ROOT
from PIL import Image
from recipe_tools import photo

NORMALIZE = [{"normalize": "imagenet"}, "chw"]


@pytest.mark.parametrize(
    "transform",
    [
        [{"random_resized_crop": 224}, "hflip", *NORMALIZE],
        [{"resize": 256}, {"random_crop": 224}, "hflip", *NORMALIZE],
        [{"resize": 256}, {"center_crop": 224}, *NORMALIZE],
    ],
)
def test_all_real_photos(real, cli, transform):
    root = real / "imagenet"
    cli("index", root, "--manifest", "manifest")
    field = {"path": "{c}/{n}.JPEG", "transform": transform}
    spec = {"root": str(root), "manifest": "manifest", "fields": {"x": field}}
    assert assert_cache_changes_nothing(spec, epochs=1).stats.cache_hit_rate == 1


def random_steps(rng):
    def size():
        return [rng.randint(20, 45), rng.randint(20, 45)]

    fixed = [
        lambda: {"resize": rng.randint(46, 90)},
        lambda: {"resize": {"size": [rng.randint(46, 90), 64], "interpolation": "bicubic"}},
        lambda: {"resize": [64, 64]},
        lambda: {"center_crop": [rng.randint(46, 64), rng.randint(46, 64)]},
        lambda: {"pad": rng.randint(1, 5)},
        lambda: {"letterbox": 70},
        lambda: "grayscale",
        lambda: {"gaussian_blur": {"kernel_size": 3, "sigma": 1}},
        lambda: {"lut": {"0..99": 7, "100..255": 200}},
        lambda: {"cast": rng.choice(["int16", "uint8"])},
    ]
    drawn = [
        lambda: {"random_crop": {"size": size(), "pad": True}},
        lambda: {"random_resized_crop": size()},
        lambda: "hflip",
        lambda: "vflip",
        lambda: {"rotate": 20},
        lambda: {"random_apply": {"p": 0.5, "steps": ["vflip", {"resize": size()}]}},
    ]
    last = [[], ["chw"], [{"scale": 0.1}], [{"normalize": {"mean": 0.4, "std": 0.3}}], NORMALIZE]
    steps = [rng.choice(fixed[: rng.choice([6, 10])])() for _ in range(rng.randint(0, 3))]
    return steps + [rng.choice(drawn)() for _ in range(rng.randint(0, 3))] + rng.choice(last)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SURELOAD_MODEL_SEEDS", "150"))))
def test_any_steps_on_any_image(seed):
    rng = random.Random(seed)
    kind = rng.choice(["jpg", "jpg", "png", "uint16", "float32"])
    field = {"path": "{n}." + (kind if len(kind) == 3 else "npy"), "collate": "list"}
    Path("data").mkdir()
    for i in range(4):
        pixels = photo(*(rng.choice([64, rng.randint(65, 400)]) for _ in range(2)), seed=i)
        path = Path("data", field["path"].format(n=i))
        Image.fromarray(pixels).save(path) if len(kind) == 3 else np.save(path, pixels.astype(kind))
    field["transform"] = random_steps(rng)
    field |= rng.choice([{}, {}, {"views": 2}, {"reduce": True}, {"check": {"range": [0, 255]}}])
    spec = {"root": "data", "fields": {"x": field}, "policy": {"on_bad": "skip", "budget": "none"}}
    if "reduce" in field:
        first = rng.choice([{"resize": 50}, {"center_crop": 64}, {"resize": [64, 64]}])
        field["transform"].insert(0, first)
    if "views" in field:
        field["transform"] = [step for step in field["transform"] if "random_apply" not in step]
        field["transform"] = field["transform"] or ["hflip"]
    plain = run(spec)
    for _ in range(2):
        cached = run(spec | {"cache": CACHE})
        assert cached.batches == plain.batches
        assert cached.records == plain.records
    assert cached.stats.cache_hits == plain.stats.delivered or "reduce" in field


def write_every_format(i):
    rng = np.random.default_rng(i)
    picture = Image.fromarray(photo(seed=i))
    for ending in ("png", "webp", "bmp", "tif"):
        picture.save(f"data/{i}.{ending}")
    with h5py.File(f"data/{i}.h5", "w") as file:
        file.create_dataset("a", data=rng.random((300, 500)), compression="gzip")
        file["b"] = i
    np.savez(f"data/{i}.npz", a=rng.random((i, 3)).astype(np.float16))
    cloud = laspy.LasData(laspy.LasHeader(point_format=0))
    cloud.x, cloud.y, cloud.z = rng.random((3, 50 + i))
    cloud.write(f"data/{i}.laz")
    soundfile.write(f"data/{i}.flac", rng.uniform(-1, 1, 800), 8000)
    rng.random(4 * i + 4, np.float32).tofile(f"data/{i}.bin")
    Path(f"data/{i}.json").write_text(json.dumps({"boxes": [[1, 2, 3, 4]] * i, "name": f"é{i}"}))
    Path(f"data/{i}.txt").write_text("1 2 3\n" * i)


@pytest.mark.parametrize("indexed", [False, True])
def test_every_format(indexed, cli):
    Path("data").mkdir()
    for i in range(6):
        write_every_format(i)
    fields = {
        ending: {"path": f"{{n}}.{ending}"} for ending in ("png", "webp", "bmp", "tif", "flac")
    }
    fields |= {
        "a": {"path": "{n}.h5", "key": "a"},
        "b": {"path": "{n}.h5", "key": "b"},
        "half": {"path": "{n}.npz", "key": "a", "collate": "concat"},
        "cloud": {"path": "{n}.laz", "collate": "pad"},
        "raw": {"path": "{n}.bin", "format": "raw", "dtype": "float32", "collate": "concat"},
        "boxes": {"path": "{n}.json", "format": "json", "key": "boxes", "collate": "list"},
        "name": {"path": "{n}.json", "format": "json", "key": "name"},
        "table": {"path": "{n}.txt", "format": "table", "columns": 3, "collate": "concat"},
        "bytes": {"path": "{n}.png", "format": "bytes"},
    }
    spec = {"root": "data", "fields": fields}
    if indexed:
        cli("index", "data", "--manifest", "manifest", status=None)
        spec["manifest"] = "manifest"
    stats = assert_cache_changes_nothing(spec).stats
    assert (stats.cache_hits, stats.cache_misses) == (12 * len(fields), 0)
    plain = run(spec).stats
    assert (stats.verified, stats.examined) == (plain.verified, plain.examined)


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    subprocess.run([sys.executable, ROOT / "examples/recipes/generate.py", folder], check=True)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("name", [path.name for path in ROOT.glob("examples/recipes/*.yaml")])
def test_the_example_recipes(recipes, name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(recipes, tmp_path / "copy"))
    spec = yaml.safe_load(Path(name).read_text())
    assert assert_cache_changes_nothing(spec).stats.cache_hit_rate == 1


@pytest.mark.parametrize("indexed", [False, True])
def test_kept_and_repaired_faults_are_logged_as_if_read(photos, cli, indexed):
    spec = photos(6)
    cut = Path("data/001.jpg")
    cut.write_bytes(cut.read_bytes()[:-3000])
    for i in range(6):
        np.save(f"data/{i:03}.npy", np.array([[1.0, 2], [np.nan if i % 2 else 0, 500 * (i == 2)]]))
    Path("data/004.npy").unlink()
    rows = {"path": "{n}.npy", "check": {"range": [0, 9]}, "collate": "concat", "role": "none"}
    spec["fields"]["rows"] = rows
    rules = [
        {"reason": "truncated", "action": "keep"},
        {"reason": "non_finite", "action": "drop_rows"},
        {"reason": "range", "action": "keep"},
        {"reason": "missing", "action": "fill", "value": 0},
    ]
    spec["policy"] = {"rules": rules}
    if indexed:
        cli("index", "data", "--manifest", "manifest", status=1)
        spec["manifest"] = "manifest"
    warm = assert_cache_changes_nothing(spec)
    assert {record["action"] for record in warm.records} == {"keep", "drop_rows", "fill"}
    assert warm.stats.cache_misses == 0

    # Entries hold no verdicts, so a stricter policy holds at once.
    strict = spec | {"policy": {"on_bad": "skip", "budget": "none"}}
    plain = run(strict)
    assert plain.stats.rejected == 10
    assert_same(run(strict | {"cache": CACHE}), plain)


def test_a_value_that_a_later_step_refuses_is_found_in_a_shrunk_entry():
    depth = np.zeros((200, 200), np.uint16)
    depth[100, 100] = 300
    np.save("a.npy", depth)
    np.save("b.npy", depth * 0)
    steps = [{"resize": 20}, {"random_crop": 8}]
    spec = {
        "fields": {"x": {"path": "{n}.npy", "role": "image", "transform": steps}},
        "policy": "skip",
    }
    assert assert_cache_changes_nothing(spec).stats.rejected == 0
    steps.append({"cast": "uint8"})
    assert assert_cache_changes_nothing(spec).stats.reasons == {"overflow": 2}


def test_a_map_that_writes_to_its_arrays_or_fails(photos, cli):
    spec = photos() | {"manifest": "manifest", "policy": "skip"}
    spec["fields"] = {"x": {"path": "{n}.jpg", "collate": "list"}, "n": {"value": "{n}"}}
    cli("index", "data", "--manifest", "manifest")

    def darken(sample, rng):
        if int(sample["n"]) == 5:
            raise ValueError("not this one")
        sample["x"] //= 2
        return {"x": sample["x"][:8, :8]}

    warm = assert_cache_changes_nothing(spec, map=darken)
    assert warm.stats.reasons == {"exception": 2}
    assert warm.stats.cache_hits == 22


def test_a_files_doubt_is_not_lost_in_the_cache():
    pages = [Image.fromarray(photo(seed=i)) for i in range(2)]
    pages[0].save("a.tif", save_all=True, append_images=pages[1:])
    pages[0].save("b.tif")
    spec = {"fields": {"x": {"path": "{n}.tif"}}, "policy": "skip"}
    assert assert_cache_changes_nothing(spec).stats.reasons == {"ambiguous": 2}
