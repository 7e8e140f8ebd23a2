"""`--exclude-list` names the files that are damaged now, and the summary blames no others."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import sureload
from made_up_logs import fault, start, write_log
from PIL import Image

SKIP = {"on_bad": "skip", "budget": "none"}


def picture(size=16, value=7):
    return Image.fromarray(np.full((size, size), value, np.uint8))


def load(field, **spec):
    spec |= {"root": "data", "fields": {"x": field}, "io": {"backoff": 0.001}}
    with sureload.Loader(spec, 4, shuffle=True, policy=SKIP) as loader:
        list(loader)
        return loader.stats.reasons


@pytest.fixture
def pictures():
    os.mkdir("data")
    for i in range(12):
        picture().save(f"data/{i}.png")
    return {"path": "{n}.png", "color": "stored"}


def cut(path):
    os.truncate(path, os.path.getsize(path) - 20)


@pytest.mark.parametrize(
    ("odd", "keys", "reason"),
    [
        (picture(8), {}, "shape"),
        (picture(8), {"transform": [{"random_crop": 12}]}, "shape"),
        (picture(value=9), {"check": {"values": [7]}}, "values"),
        (picture(value=9), {"check": {"range": [0, 8]}}, "range"),
        (picture(value=0), {"check": {"min_nonzero": 0.5}}, "sparse"),
    ],
)
def test_a_file_that_the_spec_refuses_is_listed_only_on_request(pictures, cli, odd, keys, reason):
    odd.save("data/3.png")
    cut("data/4.png")
    assert load(pictures | keys) == {reason: 1, "truncated": 1}
    listed = cli("log", "--exclude-list", "--html", "report.html")
    assert listed.stdout == "4.png\n"
    assert "left out 1 file refused by a rule or a step" in listed.stderr
    assert cli("log", "--exclude-list", "--reason", reason).stdout == "3.png\n"
    summary = cli("log").stdout
    assert "Bad on disk: 1 file\n  4.png" in summary
    assert "Refused, with no sign of damage: 1 file\n  3.png" in summary
    assert f"add `--reason {reason}`" in summary
    assert Path("report.html").read_text().count('"on disk"]') == 1


@pytest.mark.parametrize("reason", ["ambiguous", "unsupported", "too_large", "custom", "suspect"])
def test_other_refusals_are_no_damage(cli, reason):
    write_log("a", start(), fault("sound.png", reason))
    assert cli("log", "logs", "--exclude-list").stdout == ""
    summary = cli("log", "logs").stdout
    assert "Bad on disk" not in summary
    assert ("Set the key that their message names" in summary) == (reason == "ambiguous")


def test_a_sound_file_that_lacks_the_key_is_no_missing_file(cli):
    os.mkdir("data")
    for i in range(6):
        np.savez(f"data/{i}.npz", **{"b" if i == 2 else "a": np.ones(2)})
    assert load({"path": "{n}.npz", "key": "a"}) == {"missing": 1}
    assert cli("log", "--exclude-list").stdout == ""
    summary = cli("log").stdout
    assert "look at its `format` and `key`" in summary
    assert "Copy or download" not in summary


@pytest.mark.parametrize("manifest", [None, "m"])
def test_a_file_that_was_restored_is_left_out(pictures, cli, manifest):
    cli("index", "data", "--manifest", "m")
    shutil.copytree("data", "backup")
    for name in ("1.png", "2.png"):
        cut(f"data/{name}")
    assert sum(load(pictures, manifest=manifest).values()) == 2
    assert cli("log", "--exclude-list").stdout == "1.png\n2.png\n"
    shutil.copy("backup/1.png", "data")
    listed = cli("log", "--exclude-list")
    assert (listed.stdout, listed.stderr) == (
        "2.png\n",
        "sureload: left out 1 file found to be sound now\n",
    )
    assert "Sound now: 1 file\n  1.png" in cli("log").stdout


def test_a_file_that_was_away_or_was_indexed_anew_is_left_out(pictures, cli):
    cli("index", "data", "--manifest", "m")
    os.rename("data/1.png", "away")
    picture(value=8).save("data/2.png")
    assert load(pictures, manifest="m") == {"missing": 1, "checksum": 1}
    assert cli("log", "--exclude-list").stdout == "1.png\n2.png\n"
    os.rename("away", "data/1.png")
    assert cli("log", "--exclude-list").stdout == "2.png\n"
    cli("index", "data", "--manifest", "m", "--update")
    assert cli("log", "--exclude-list").stdout == ""


def test_far_from_its_data_it_goes_by_the_log_and_says_so(pictures, cli):
    cut("data/1.png")
    load(pictures)
    shutil.rmtree("data")
    listed = cli("log", "--exclude-list")
    assert listed.stdout == "1.png\n"
    assert "could not look at 1 file again, and went by the log" in listed.stderr
    assert "cannot open the folder" in listed.stderr


def test_a_datasets_files_are_looked_at_again_too(pictures, cli):
    from sureload.torch import DataLoader

    class Samples:
        def __len__(self):
            return 6

        def __getitem__(self, index):
            with open(f"data/{index}.pkl", "rb") as file:
                label = pickle.load(file)
            return np.array(Image.open(f"data/{index}.png")), label

    for i in range(6):
        Path(f"data/{i}.pkl").write_bytes(pickle.dumps([i] * 40))
    for name in ("1.png", "2.png", "3.pkl", "4.pkl"):
        cut(f"data/{name}")
    assert len(list(DataLoader(Samples(), policy=SKIP))) == 2
    assert len(cli("log", "--exclude-list").stdout.split()) == 4
    picture().save("data/1.png")
    Path("data/3.pkl").write_bytes(pickle.dumps([3] * 40))
    assert cli("log", "--exclude-list").stdout == "data/2.png\ndata/4.pkl\n"


def test_the_advice_for_a_folder_names_no_spec(pictures, cli):
    cli("index", "data", "--manifest", "m")
    cut("data/1.png")
    cli("check", "data", "--manifest", "m", "--log", "logs", status=1)
    assert f"`sureload index {os.getcwd()}/data --manifest m --update`" in cli("log", "logs").stdout
