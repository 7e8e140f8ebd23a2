"""The recipes in examples/recipes, and their previews."""

import base64
import io
import itertools
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import sureload
import torch
import yaml
from manual import ROOT, blocks
from PIL import Image
from recipe_tools import photo, stored

EXAMPLES = ROOT / "examples/recipes"
recipes = pytest.mark.parametrize("recipe", sorted(path.stem for path in EXAMPLES.glob("*.yaml")))


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    subprocess.run([sys.executable, EXAMPLES / "generate.py", folder], check=True)
    return folder


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return lambda recipe, **options: runpy.run_path(str(EXAMPLES / f"{recipe}.py"), **options)


@pytest.mark.slow
@recipes
def test_it_trains(generated, script, recipe, monkeypatch, capsys, caplog):
    monkeypatch.setattr(sys, "argv", ["train", str(generated / f"{recipe}.yaml"), "--epochs", "4"])
    torch.manual_seed(0)
    script(recipe, run_name="__main__")
    losses = [
        float(loss) for loss in re.findall(r"loss (\S+), 0 rejected", capsys.readouterr().out)
    ]
    assert len(losses) == 4
    # Four epochs of 24 photos tell no two views apart.
    assert min(losses[1:]) < losses[0] or (recipe == "two_view" and np.isfinite(losses).all())
    assert "role" not in caplog.text


@pytest.mark.slow
@recipes
def test_its_spec_is_valid_as_written_and_as_logged(recipe, root):
    schema = json.loads((root / "docs/spec.schema.json").read_text())
    jsonschema.validate(yaml.safe_load((EXAMPLES / f"{recipe}.yaml").read_text()), schema)
    logged = sureload._native.Spec.from_file(str(EXAMPLES / f"{recipe}.yaml")).to_json()
    jsonschema.validate(json.loads(logged), schema)
    assert sureload._native.Spec.from_json(logged, ".").to_json() == logged


def samples_of(batch):
    """Each sample's values as bytes, without padding."""
    for i in range(len(next(iter(batch.values())))):
        yield [
            (
                value[i][: batch[f"{name}_lengths"][i]] if f"{name}_lengths" in batch else value[i]
            ).tobytes()
            for name, value in batch.items()
        ]


@pytest.mark.slow
@recipes
def test_global_batches_are_the_same_on_any_threads_and_ranks_and_resume_and_replay(
    generated, script, recipe, cli
):
    shutil.copytree(generated, "copy")
    spec = f"copy/{recipe}.yaml"
    victim = Path(
        "copy",
        yaml.safe_load(Path(spec).read_text())["root"],
        sureload.Dataset(spec)._native.paths(5)[0],
    )
    victim.write_bytes(victim.read_bytes()[:1001])
    function = script(recipe).get("merge_sweeps")

    def make(size, rank=0, **options):
        options |= {"shuffle": True, "seed": 3, "drop_last": True, "policy": {"budget": "none"}}
        return sureload.Loader(spec, 6 // size, rank=rank, world_size=size, map=function, **options)

    def steps(size, state=None, **options):
        loaders = [make(size, rank, log=None, **options) for rank in range(size)]
        for loader in loaders:
            loader.load_state_dict(state or {})
        for _ in range(2):
            for batches in zip(*loaders, strict=True):
                yield list(itertools.chain(*zip(*map(samples_of, batches), strict=True)))

    with make(1, threads=1) as loader:
        expected, places, state = [], [], None
        for batch in itertools.chain(loader, loader):
            expected.append(list(samples_of(batch)))
            places.append((loader.last.epoch, loader.last.step, any(loader.last.replaced)))
            state = state or loader.state_dict()
    assert loader.stats.rejected > 0
    assert list(steps(1, threads=5)) == list(steps(3, threads=2)) == expected
    assert list(steps(2, state)) == expected[1:]

    index = next(i for i, place in enumerate(places) if place[2])
    epoch, step, _ = places[index]
    assert list(samples_of(make(1).replay(epoch, step))) == expected[index]
    explained = cli(
        "explain",
        "sureload-logs",
        "--epoch",
        epoch,
        "--step",
        step,
        "--save",
        "b.npz",
        status=2 if function else 0,
    )
    if function:
        assert "loader.replay" in explained.stderr
    else:
        first = next(iter(batch))
        assert [each.tobytes() for each in np.load("b.npz")[first]] == [
            s[0] for s in expected[index]
        ]


def pictures(page):
    return [
        np.asarray(Image.open(io.BytesIO(base64.b64decode(png))))
        for png in re.findall(r"base64,([^\"]+)", page)
    ]


@pytest.mark.slow
@recipes
def test_its_preview_has_a_section_for_each_sample(generated, recipe, cli):
    cli("load", generated / f"{recipe}.yaml", "--preview", "p.html")
    page = Path("p.html").read_text()
    sections = page.count("<section>")
    assert sections == len(sureload.Dataset(generated / f"{recipe}.yaml"))
    panels = {"two_view": 2, "voc": 2, "depth": 2, "driving": 6}.get(recipe, 1)
    assert len(pictures(page)) == panels * sections
    assert ("<polygon" in page) == (recipe in ("yolo", "coco", "kitti"))
    assert not Path("sureload-logs").exists()


def test_the_preview_shows_what_training_gets_and_keeps_text_as_text(cli, write_spec):
    name = "<img src=x onerror='alert(1)'>&"
    np.save(f"{name}.npy", photo())
    mask = np.zeros((96, 128), np.uint8)
    mask[20:60, 30:90] = 1
    Path("t.csv").write_text(f"n\n{name}\n")
    fields = {
        name: {
            "path": "{n}.npy",
            "role": "image",
            "transform": [
                {"solarize": 99},
                {"normalize": "imagenet"},
                "chw",
                {"random_erasing": 0},
            ],
        },
        "mask": stored("mask", mask, role="mask"),
        "boxes": stored("boxes", [[30, 20, 90, 60]], role="boxes", collate="pad"),
        "text": {"value": "{n}"},
    }
    spec = write_spec(
        samples="t.csv",
        fields=fields,
        augment=[{"random_resized_crop": {"size": 64, "scale": [0.5, 1]}}],
    )
    cli("load", spec, "--preview", "p.html", "--seed", 4)
    page = Path("p.html").read_text()
    assert "<img" not in page
    (batch,) = sureload.Loader(spec, seed=4)
    image, tinted = pictures(page)
    pixels = (
        batch[name][0].transpose(1, 2, 0) * [0.229, 0.224, 0.225] + [0.485, 0.456, 0.406]
    ) * 255
    np.testing.assert_allclose(image, pixels, atol=0.01)
    np.testing.assert_array_equal((tinted != image).any(2), batch["mask"][0] == 1)
    corners = re.findall(r"[\d.]+", re.search(r'points="([^"]+)', page)[1])
    np.testing.assert_allclose(
        np.array(corners, float)[[0, 1, 4, 5]], batch["boxes"][0, 0], atol=0.06
    )


def test_the_preview_takes_what_training_takes(cli, write_spec):
    for name in ("a", "b"):
        np.save(f"{name}.npy", photo().astype(np.uint16) * 256)
    Image.new("L", (128, 96)).save("a.png")
    steps = [{"scale": 1 / 256}, {"cast": "uint8"}, "grayscale", "chw"]
    fields = {
        "image": {"path": "{n}.npy", "role": "image", "transform": steps},
        "mask": {"path": "{n}.png", "role": "mask"},
    }
    policy = {"on_bad": "fail", "rules": {"reason": "missing", "action": "fill", "value": 255}}
    spec = write_spec(fields=fields, augment="hflip", policy=policy)
    assert "with 2 samples" in cli("load", spec, "--preview", "p.html").stdout


@pytest.mark.slow
def test_the_manuals_code_runs(cli, monkeypatch):
    generate, train, preview = (
        shlex.split(line, comments=True) for line in blocks("docs/recipes.md", "sh")[0].splitlines()
    )
    for _, path, argument in (generate, train):
        subprocess.run([sys.executable, ROOT / path, argument], check=True)
    cli(*preview[1:])
    monkeypatch.chdir("recipes")
    (spec,) = blocks("docs/recipes.md", "yaml")
    Path("manual.yaml").write_text(spec)
    assert ": 24 delivered, 0 rejected" in cli("load", "manual.yaml", "--batch-size", 4).stdout
    (mapped,) = blocks("docs/recipes.md", "python")
    names = {"sureload": sureload, "np": np}
    exec(mapped, names)
    assert next(iter(names["loader"]))["voxels_offsets"].shape == (9,)
    (native,) = blocks("docs/torch.md", "python", "On the native pipeline")
    exec(native, names)
    assert next(iter(names["loader"]))[0].shape == (8, 3, 224, 224)
