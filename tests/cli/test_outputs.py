"""What the command and the loaders write: who may read it, and what it may replace."""

import os
import stat
from pathlib import Path

import numpy as np
import pytest
import sureload
from PIL import Image

MANIFEST = ["out/m", "out/m.blocks", "out/m.seek"]


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def spec(usual_umask, write_spec):
    os.makedirs("above/data/a")
    os.mkdir("out")
    for i in range(4):
        noise = np.random.default_rng(i).integers(0, 255, (256, 256, 3), np.uint8)
        Image.fromarray(noise).save(f"above/data/a/{i}.jpg", quality=95)
    return write_spec(root="above/data", fields={"x": {"path": "a/{n}.jpg"}})


def modes(paths):
    return {stat.S_IMODE(os.stat(path).st_mode) for path in paths}


@pytest.mark.parametrize(
    ("path", "mode", "expected"),
    [
        ("above", 0o755, 0o644),
        ("above", 0o711, 0o644),
        ("above", 0o700, 0o600),
        ("above", 0o750, 0o640),
        ("above/data", 0o711, 0o600),
        ("above/data/a", 0o700, 0o600),
        ("above/data/a/2.jpg", 0o600, 0o600),
        ("above/data/a/2.jpg", 0o640, 0o640),
    ],
)
@pytest.mark.parametrize("in_parts", [False, True])
def test_a_manifest_is_as_readable_as_its_data(spec, cli, path, mode, expected, in_parts):
    os.chmod(path, mode)
    for flags in [["--shard=0/2"], ["--shard=1/2"], ["--merge"]] if in_parts else [[]]:
        cli("index", spec, "--manifest", "out/m", *flags)
    assert modes(MANIFEST) == {expected}


def test_a_link_leads_to_the_folders_that_count(spec, cli):
    os.mkdir("vault", 0o700)
    os.rename("above/data/a/1.jpg", "vault/1.jpg")
    os.symlink(Path("vault/1.jpg").resolve(), "above/data/a/1.jpg")
    cli("index", spec, "--manifest", "out/m", "--shard=0/1")
    assert len(list(Path("out").iterdir())) == 3
    assert modes(Path("out").iterdir()) == {0o600}


def test_a_manifest_keeps_a_stricter_mode_and_heeds_the_umask(spec, cli):
    os.umask(0o027)
    cli("index", spec, "--manifest", "out/m")
    assert modes(MANIFEST) == {0o640}
    os.umask(0o022)
    os.chmod("out/m", 0o600)
    cli("index", spec, "--manifest", "out/m")
    assert modes(MANIFEST) == {0o600}


def test_all_else_is_its_owners_alone(spec, cli):
    cli("load", spec, "--state", "out/state")
    cli("load", spec, "--preview", "out/preview")
    cli("log", "--html", "out/report")
    cli("check", spec, "--html", "out/check")
    cli("explain", "--epoch=0", "--step=0", "--save", "out/batch")
    written = [*Path("out").iterdir(), *Path("sureload-logs").iterdir()]
    assert (len(written), modes(written)) == (6, {0o600})


@pytest.mark.parametrize(
    ("store", "name"), [("files", "sureload-cache-1"), ("decoded", "sureload-decoded-1")]
)
def test_a_cache_is_closed_to_others_and_removes_only_its_own(spec, store, name):
    mine = Path("cache", name, "notes/mine.txt")
    mine.parent.mkdir(parents=True)
    mine.write_text("precious")
    cache = {"path": "cache", "bytes": 230_000, "store": store}
    fields = {"x": {"path": "a/{n}.jpg"}}
    assert len(list(sureload.Loader({"root": "above/data", "fields": fields, "cache": cache}))) == 4
    assert modes([Path("cache", name)]) == {0o700}
    assert mine.read_text() == "precious"


WRITERS = {
    "report": lambda spec: ["log", "--html"],
    "check": lambda spec: ["check", spec, "--html"],
    "preview": lambda spec: ["load", spec, "--preview"],
    "batch": lambda spec: ["explain", "--epoch=0", "--step=0", "--save"],
    "state": lambda spec: ["load", spec, "--log=other", "--state"],
    "manifest": lambda spec: ["index", spec, "--manifest"],
}


@pytest.mark.parametrize("kind", WRITERS)
def test_an_output_replaces_only_one_of_its_kind(spec, cli, kind):
    cli("load", spec)
    for name, writer in WRITERS.items():
        cli(*writer(spec), f"out/{name}")
    Path("out/page").write_text("<!DOCTYPE html><title>Mine</title>")
    np.savez("out/arrays", größe=np.ones(2))
    alike = {"report", "check"} if kind in ("report", "check") else {kind}
    for path in [*Path("out").iterdir(), spec]:
        before = path.read_bytes()
        done = cli(*WRITERS[kind](spec), path, status=0 if path.name in alike else 2)
        if path.name not in alike:
            assert (path.read_bytes(), done.stdout) == (before, "")
            assert path.name in done.stderr


def test_an_empty_file_may_be_replaced(spec, cli):
    Path("out/report").touch()
    cli("check", spec, "--html", "out/report")
    assert "sureload report" in Path("out/report").read_text()


@pytest.mark.parametrize("path", MANIFEST[1:])
def test_a_new_manifest_spares_a_namesake_of_its_side_files(spec, cli, path):
    Path(path).write_text("mine")
    assert path in cli("index", spec, "--manifest", "out/m", status=2).stderr
    assert [file.read_text() for file in Path("out").iterdir()] == ["mine"]


def test_a_state_that_cannot_be_saved_is_refused_before_the_first_batch(spec, cli):
    done = cli("load", spec, "--json", "--state", "nowhere/state", status=2)
    assert (done.stdout, "cannot write the state" in done.stderr) == ("", True)
