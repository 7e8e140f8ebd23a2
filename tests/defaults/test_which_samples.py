"""No file is left out in silence, and nothing that is held out gets in."""

import numpy as np
import pytest
import sureload
from saving import batches, put, refusal

FIELDS = {"x": {"path": "{route}/{frame}.npy"}}
WINDOW = {"x": {"paths": ["{route}/{frame-1}.npy", "{route}/{frame}.npy"]}}


@pytest.fixture(autouse=True)
def frames(in_scratch_folder):
    for n in range(60):
        put(f"data/r{n // 6}/{n:02}.npy", np.array(n))


def values(fields=FIELDS, **spec):
    loaded = batches({"root": "data", "fields": fields, **spec}, 1)
    return {int(value) for batch in loaded for value in batch["x"].ravel()}


def test_files_that_were_added_since_index_are_loaded_and_counted(cli, write_spec):
    spec = write_spec(root="data", manifest="m", fields=FIELDS)
    cli("index", spec)
    put("data/new/60.npy", np.array(60))
    loader = sureload.Loader(spec, 61)
    assert next(iter(loader))["x"].max() == 60
    assert (loader.stats.verified, loader.stats.unverified) == (60, 1)
    assert max(values(manifest="m", listing="manifest")) == 59


@pytest.mark.parametrize("other", ["npz", "npy.gz"])
def test_files_of_another_ending_are_refused_until_the_spec_decides(other, cli, write_spec):
    put(f"data/r0/60.{other}", "")
    put("data/r0/61.txt", "")
    message = refusal({"root": "data", "fields": FIELDS})
    assert f"1 file with another ending, such as r0/60.{other}" in message
    assert '`path: "{route}/{frame}.{ext}"`' in message
    assert (
        message
        in cli("index", write_spec(root="data", manifest="m", fields=FIELDS), status=2).stderr
    )
    assert len(values(listing="found")) == 60


@pytest.mark.parametrize(
    "lines",
    [
        "data/r0/01.npy",
        "01",
        "r0/00\nR0/01.NPY",
        "r0/00\nr0/01.png",
        "r0/00\n01.npy",
        "r0/00\ndata/r0/01.npy",
    ],
)
def test_an_exclude_list_that_misses_what_it_means_is_refused(lines):
    put("held.txt", lines)
    assert "exclude: " in refusal({"root": "data", "fields": FIELDS, "exclude": "held.txt"})


@pytest.mark.parametrize("lines", ["", "# none yet", "r0/01\ndeleted/07.npy"])
def test_an_exclude_list_may_be_empty_or_name_files_that_have_gone(lines):
    put("held.txt", lines)
    assert len(values(exclude="held.txt")) == 60 - lines.count("r0")


def test_a_path_that_matches_no_file_is_refused_though_a_rule_would_fill_it():
    fields = FIELDS | {"y": {"path": "{route}/lables/{frame}.txt", "format": "table", "columns": 5}}
    rules = [{"reason": "missing", "action": "fill", "value": 0}]
    spec = {"root": "data", "fields": fields, "policy": {"rules": rules}}
    assert "fields.y: no file matches" in refusal(spec)
    assert len(batches(spec | {"listing": "found"})) == 15


def test_the_parts_of_a_split_may_share_an_exclude_list():
    put("held.txt", "r0/01")
    parts = [values(exclude="held.txt", split={"part": part}) for part in ([0, 0.5], [0.5, 1])]
    assert parts[0] | parts[1] == set(range(60)) - {1}


@pytest.mark.parametrize("by", [{}, {"by": "{frame}"}])
def test_a_split_may_not_cut_through_windows(by):
    spec = {"root": "data", "fields": WINDOW, "split": {"part": [0, 0.5], **by}}
    assert '`by: "{route}"`' in refusal(spec)
    train, held = (values(WINDOW, split={"part": p, "by": "{route}"}) for p in ([0, 0.5], [0.5, 1]))
    assert (train & held, len(train | held)) == (set(), 60)


def test_a_split_may_not_go_by_row_numbers():
    rows = [{"x": n} for n in range(40)]
    spec = {"fields": {"x": {"value": "{x}"}}, "split": {"part": [0, 0.5]}}
    assert '`by: "{x}"`' in refusal(spec, samples=rows)
    spec["split"]["by"] = "{x}"
    whole, rest = (set(batches(spec, 40, samples=r)[0]["x"].tolist()) for r in (rows, rows[1:]))
    assert rest == whole - {0}
