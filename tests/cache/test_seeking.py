"""The seek tables that `index` writes beside a manifest."""

import shutil
from pathlib import Path

import pytest
from epochs import assert_same, run
from PIL import Image
from real_formats import picture

TABLES = Path("data.manifest.seek")


@pytest.fixture
def indexed(photos, cli):
    spec = photos() | {"manifest": "data.manifest"}
    assert "decode faster" in cli("index", "data", "--manifest", "data.manifest").stdout
    return spec


@pytest.mark.parametrize(
    "settings",
    [
        {"transform": [{"random_resized_crop": 224}, "hflip", {"normalize": "imagenet"}, "chw"]},
        {"transform": [{"random_resized_crop": 48}], "reduce": True, "views": 2},
        {"transform": [{"resize": 64}, {"center_crop": 56}], "color": "gray"},
        {"collate": "list", "color": "bgr", "check": {"min_nonzero": 0.01}},
    ],
)
def test_all_real_photos_give_the_same_batches(real, cli, settings, caplog):
    root = real / "imagenet"
    cli("index", root, "--manifest", "data.manifest")
    data = sum(path.stat().st_size for path in root.glob("*/*"))
    assert 0.01 * data < TABLES.stat().st_size <= 0.02 * data
    field = {"path": "{c}/{n}.JPEG", **settings}
    spec = {"root": str(root), "manifest": "data.manifest", "fields": {"x": field}}
    sought = run(spec)
    TABLES.unlink()
    assert_same(sought, run(spec))
    assert sought.stats.delivered == 2 * len(list(root.glob("*/*")))
    assert ".seek" not in caplog.text


@pytest.mark.parametrize("place", [0.1, 0.5, -200, -10, "cut"])
def test_damaged_tables_are_told_once_and_cost_no_sample(indexed, place, caplog):
    plain = run(indexed)
    content = bytearray(TABLES.read_bytes())
    if place == "cut":
        del content[-100:]
    else:
        content[place if place < 0 else int(place * len(content))] ^= 1
    TABLES.write_bytes(content)
    assert_same(run(indexed), plain)
    assert caplog.text.count("data.manifest.seek is damaged") == 1


def test_stale_tables_are_told_and_never_used(indexed, photos, cli, caplog):
    shutil.copy(TABLES, "old.seek")
    photos(1, first=50)
    Path("data/050.jpg").replace("data/000.jpg")
    cli("index", "data", "--manifest", "data.manifest", "--update")
    plain = run(indexed)
    assert ".seek" not in caplog.text
    shutil.copy("old.seek", TABLES)
    assert_same(run(indexed), plain)
    assert "another state of its manifest" in caplog.text


def test_a_file_that_changed_is_still_rejected(indexed):
    content = bytearray(Path("data/003.jpg").read_bytes())
    content[-50] ^= 1
    Path("data/003.jpg").write_bytes(content)
    (record,) = run(indexed, 1, policy="skip").records
    assert (record["path"], record["reason"]) == ("003.jpg", "checksum")


def test_parts_are_merged_and_other_specs_tables_stay(indexed, cli, write_spec):
    whole = TABLES.stat().st_size
    one = write_spec(root="data", manifest="data.manifest", fields={"x": {"path": "000.jpg"}})
    cli("index", one)
    assert TABLES.stat().st_size == whole
    TABLES.unlink()
    for part in ("--shard=0/2", "--shard=1/2", "--merge"):
        cli("index", "data", "--manifest", "data.manifest", part)
    assert TABLES.stat().st_size == whole
    assert not list(Path().glob(".data.manifest*"))


def test_there_are_none_if_unwanted_or_useless(photos, points, cli):
    photos()
    points(3)
    cli("index", "data", "--manifest", "data.manifest", "--no-seek")
    cli("index", "points", "--manifest", "points.manifest")
    assert not list(Path().glob("*.seek"))


def test_tables_among_the_data_are_no_sample(photos, cli):
    photos()
    for _ in range(2):
        assert "with 12 files" in cli("index", "data", "--manifest", "data/manifest").stdout
    assert Path("data/manifest.seek").exists()


def test_a_libjpeg_that_fails_the_trial_is_not_sought_in(cli, build, write_spec, monkeypatch):
    Path("data").mkdir()
    Image.fromarray(picture(0, 300)).save("data/a.jpg", quality=95)
    field = {"path": "{n}.jpg", "transform": [{"center_crop": 64}]}
    spec = write_spec(root="data", manifest="a.manifest", fields={"image": field})
    cli("index", spec)
    monkeypatch.setenv("LD_PRELOAD", str(build / "lib/libother_libjpeg.so"))
    usual = cli("load", spec, "--json")
    monkeypatch.setenv("OTHER_LIBJPEG", "1")
    other = cli("load", spec, "--json")
    assert "changed at width 300" in usual.stderr
    # The trial's own image is 128 wide.
    assert (other.stderr.count("changed at"), other.stderr.count("width 128")) == (1, 1)
    assert other.lines[0]["digest"] == usual.lines[0]["digest"]
