import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import sureload

RANDOM = "{shape: [H, W, 3]}\n    role: none\n    transform: [{random_resized_crop: 32}, hflip]"


@pytest.fixture
def explain(cli):
    def run(line, *more, status=0):
        where = ["--epoch", line["epoch"], "--step", line["step"]]
        return cli("explain", "sureload-logs", *where, "--json", *more, status=status).lines[0]

    return run


def same(rebuilt, line):
    return {key: rebuilt[key] for key in line} == line


@pytest.mark.parametrize("policy", ["replace", "skip"])
def test_every_step_of_every_rank_is_rebuilt(drive, cli, explain, policy):
    drive.write_text(drive.read_text().replace("{shape: [H, W, 3]}", RANDOM))
    flags = ["--batch-size", 24, "--shuffle", "--seed", 5, "--epochs", 2, "--world-size", 3]
    for rank in (0, 2):
        lines = cli("load", drive, *flags, "--rank", rank, "--policy", policy, "--json").lines
        assert all(same(explain(line, "--rank", rank), line) for line in lines)
    assert cli("log", "--json", "--event", "rejected").lines


def test_a_fault_that_has_passed_is_still_replaced(drive, cli, explain):
    Path("data/town01/rgb/0002.jpg").rename("away.jpg")
    line = cli("load", drive, "--batch-size", 4, "--json").lines[0]
    assert line["replaced"] == [False, False, True, False]
    Path("away.jpg").rename("data/town01/rgb/0002.jpg")
    rebuilt = explain(line)
    assert same(rebuilt, line)
    assert ([f["reason"] for f in rebuilt["faults"]], rebuilt["changed"]) == (["missing"], [])


def test_a_logged_spec_is_rebuilt_though_a_new_run_would_refuse_it(drive, cli, explain):
    steps = (
        "color: stored\n    transform: [{center_crop: 8}, {lut: {0: 1, 1: 2, 2: 3, 255: 4, 9: 0}}]"
    )
    drive.write_text(
        drive.read_text().replace("color: stored", f"{steps}\n    background: 9\n    role: none")
    )
    line = cli("load", drive, "--batch-size", 8, "--json").lines[0]
    (log,) = Path("sureload-logs").iterdir()
    for file, key in ((drive, ", 9: 0"), (log, ',"9":0')):
        assert key in file.read_text()
        file.write_text(file.read_text().replace(key, ""))
    assert "the lut needs the key 9" in cli("load", drive, status=2).stderr
    assert same(explain(line), line)


def test_a_late_epoch_after_a_resume_with_another_batch_size(points, write_spec, cli, explain):
    spec = write_spec(**points(20, bad=[3, 11]))
    loader = sureload.Loader(spec, 3, shuffle=True)
    loader.set_epoch(80)
    next(iter(loader))
    loader.close()
    Path("state").write_text(json.dumps(loader.state_dict()))
    flags = ["--batch-size", 2, "--shuffle", "--epochs", 82, "--state", "state", "--json"]
    lines = cli("load", spec, *flags).lines
    assert all(same(explain(line), line) for line in lines)
    assert explain({"epoch": 80, "step": 0})["ids"] == loader.last.ids
    assert "never took" in cli("explain", "--epoch", 3, "--step", 0, status=2).stderr


def test_the_log_outlives_the_spec_its_exclusions_and_the_bad_files(
    points, write_spec, cli, explain
):
    Path("bad.txt").write_text("000\n")
    spec = write_spec(**points(20, bad=[3]), exclude="bad.txt")
    lines = cli("load", spec, "--batch-size", 8, "--shuffle", "--json").lines
    for path in (spec, "bad.txt", "points/003.bin"):
        Path(path).unlink()
    assert all(same(explain(line), line) for line in lines)
    shutil.copy("points/001.bin", "points/new.bin")
    assert "it had 19 samples" in cli("explain", "--epoch", 0, "--step", 0, status=2).stderr


def test_changed_files_are_named(points, write_spec, cli, explain):
    spec = write_spec(**points(8))
    first, second = cli("load", spec, "--batch-size", 4, "--json").lines
    assert explain(first)["changed"] == []
    shutil.copy2("points/000.bin", "points/001.bin")
    Path("points/005.bin").write_bytes(b"cut")
    assert [change[:19] for change in explain(first)["changed"]] == ["001.bin was changed"]
    assert "sample 005 passed then, but not now" in explain(second, status=1)["changed"][-1]
    assert "NOT the batch" in cli("explain", "--epoch", 0, "--step", 1, status=1).stdout


def test_statistics_and_saved_arrays_are_those_of_the_batch(drive, explain):
    drive.write_text(drive.read_text().replace("collate: concat", "collate: list"))
    with sureload.Loader(drive, 4) as loader:
        batch = next(iter(loader))
    rebuilt = explain({"epoch": 0, "step": 0}, "--save", "batch.npz")
    assert (rebuilt["names"], rebuilt["files"]) == (loader.last.names, loader.last.files)
    statistics = [rebuilt["fields"]["rgb"][key] for key in ("min", "max", "mean", "std")]
    assert statistics == pytest.approx([f(batch["rgb"]) for f in (np.min, np.max, np.mean, np.std)])
    for saved in (np.load("batch.npz"), sureload.load("batch.npz")):
        assert np.array_equal(saved["rgb"], batch["rgb"])
        assert np.array_equal(saved["points.3"], batch["points"][3])


def test_what_cannot_be_rebuilt_says_why(points, write_spec, cli):
    spec = write_spec(**points(8, bad=[5]))
    cli("load", spec, "--policy", "fail", status=1)
    stopped = cli("explain", "--epoch", 0, "--step", 5, status=1)
    assert "the policy stopped" in stopped.stderr
    assert "005.bin" in stopped.stdout
    list(sureload.Loader(spec, samples=[{"n": "001"}], run="rows"))
    listed = cli("explain", "--epoch", 0, "--step", 0, status=2).stderr
    assert "holds 2 runs" in listed
    assert "\n  rows  " in listed
    assert (
        "loader.replay"
        in cli("explain", "--epoch", 0, "--step", 0, "--run", "rows", status=2).stderr
    )


def test_a_killed_run_is_rebuilt_with_a_caveat(points, write_spec, cli, explain):
    lines = cli("load", write_spec(**points(8, bad=[2])), "--json").lines
    (log,) = Path("sureload-logs").iterdir()
    log.write_text(log.read_text()[:-40])
    assert same(explain(lines[6]), lines[6])
    assert cli("explain", "--epoch", 0, "--step", 1).stderr == ""
    assert "does not show that the run reached" in cli("explain", "--epoch", 0, "--step", 6).stderr


def test_another_repair_than_the_logged_one_is_noticed(points, write_spec, cli, explain):
    rules = [{"reason": "missing", "action": "fill", "value": 0}]
    Path("rows.csv").write_text("n\n000\n001\n")
    spec = write_spec(**points(2), samples="rows.csv", policy={"rules": rules})
    line = cli("load", spec, "--json").lines[1]
    Path("points/001.bin").unlink()
    assert explain(line, status=1)["changed"] == [
        "sample 001 had nothing mended then, and has p repaired for missing now"
    ]


def test_the_cache_hides_no_change(points, write_spec, cli, explain):
    spec = write_spec(**points(2), cache={"path": "cache", "bytes": "1MiB"})
    line = cli("load", spec, "--json").lines[1]
    shutil.rmtree("cache")
    Path("points/001.bin").write_bytes(bytes(8))
    for _ in ("fetched", "cached"):
        assert "001.bin was changed" in explain(line)["changed"][0]
