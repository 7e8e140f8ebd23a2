import csv
import io
import json
import os
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest
import sureload
from made_up_logs import HOSTILE, epoch, fault, start, stop, write_log


def test_a_file_is_one_line_over_all_epochs_and_ranks(drive, cli):
    for rank in (0, 1):
        cli("load", drive, "--epochs", 3, "--rank", rank, "--world-size", 2, "--batch-size", 4)
    text = cli("log", "sureload-logs").stdout
    assert "3 epochs, 2 ranks, 600 samples delivered" in text
    assert "Bad on disk: 6 files" in text
    assert "Refused, with no sign of damage: 2 files" in text
    (line,) = [line for line in text.splitlines() if "town03/lidar/0003.bin" in line]
    assert re.search(r"does not exist \[missing; rejected \d times in 3 epochs\]", line)
    for cluster in ("reason: checksum", "field: points", "folder: town", "class: town", "time: "):
        assert f"By {cluster}" in text
    assert "sureload log sureload-logs --exclude-list >> bad.txt" in text
    assert "thinned" not in text


def test_folder_to_clean_run(drive, cli):
    Path("spec.yaml").write_text(cli("infer", "data").stdout)
    cli("load", "spec.yaml", "--batch-size", 8, "--policy", "fail", "--log", "first", status=1)
    assert "stopped by its policy in epoch 0, at step 0" in cli("log", "first").stdout
    cli("load", "spec.yaml", "--batch-size", 8, "--shuffle")
    damaged = cli("log", "--exclude-list").stdout
    refused = cli("log", "--exclude-list", "--reason", "non_finite").stdout
    assert (damaged.count("\n"), refused.count("\n")) == (5, 1)
    Path("bad.txt").write_text(damaged + refused)
    Path("spec.yaml").write_text(Path("spec.yaml").read_text().replace("# exclude:", "exclude:"))
    clean = cli("load", "spec.yaml", "--batch-size", 8, "--policy", "fail", "--log", "clean")
    assert "194 delivered, 0 rejected" in clean.stdout
    assert "there were no faults" in cli("log", "clean").stdout


def test_repeats_of_a_resume_are_removed_but_not_those_of_another_epoch(cli):
    write_log("a", start(), fault("x", position=2), fault("y", position=5))
    resumed = start(time="2026-01-01T01:00:00.000Z", position=4)
    write_log("b", resumed, fault("y", position=5), epoch(0), fault("y", epoch=1, position=5))
    lines = cli("log", "logs", "--json", "--event", "rejected").lines
    assert [(r["epoch"], r["path"]) for r in lines] == [(0, "x"), (0, "y"), (1, "y")]


def test_storage_is_told_from_bad_files(cli):
    write_log(
        "a",
        start(host="node7"),
        fault("nfs/recovered", "checksum", event="recovered"),
        fault("nfs/zeros_once", "checksum"),
        fault("disk/always"),
        fault("disk/always_eio", "unreadable"),
        epoch(0),
        fault("disk/always", epoch=1),
        fault("disk/always_eio", "unreadable", epoch=1),
        fault("nfs/slow_once", "timeout", epoch=1),
        fault("disk/locked", "unreadable", epoch=1, message="cannot be read: Permission denied"),
        fault("disk/mended", "non_finite", epoch=1, event="repaired"),
        fault("disk/first", epoch=1, also=[{"path": "disk/second", "reason": "empty"}]),
        epoch(1),
    )
    bad = ["always", "always_eio", "first", "locked", "second"]
    listed = cli("log", "logs", "--exclude-list")
    assert listed.stdout.split() == [f"disk/{name}" for name in bad]
    assert "left out 2 files" in listed.stderr
    # A filter hides records, but must not make a lasting fault look transient.
    assert (
        cli("log", "logs", "--exclude-list", "--epoch", 0).stdout.split()
        == listed.stdout.split()[:2]
    )
    assert cli("log", "logs", "--exclude-list", "--event", "repaired").stdout == "disk/mended\n"
    text = cli("log", "logs").stdout
    assert "Passing faults of the storage: 3 files" in text
    assert "By host: node7 100%\n  By folder: nfs 100%" in text


def test_an_epoch_that_one_rank_left_proves_nothing(cli):
    write_log("a", start(world_size=2), fault("x"), epoch(0), epoch(1))
    write_log("b", start(world_size=2, rank=1), epoch(0, rank=1), epoch(1, rank=1, complete=False))
    assert cli("log", "logs", "--exclude-list").stdout == "x\n"


def test_a_run_that_stopped_says_so_in_every_form(points, cli):
    with (
        pytest.raises(sureload.OutageError),
        sureload.Loader(points(99) | {"io": {"backoff": 0.001}}, shuffle=True) as loader,
    ):
        for step, _ in enumerate(loader):
            if step == 1:
                os.rename("points", "gone")
    text = cli("log", "--html", "report.html").stdout
    assert re.search(r"stopped with OutageError in epoch 0, on rank 0:\n +the data root", text)
    assert "Mend what stopped" in text and "Mend what stopped" in Path("report.html").read_text()
    assert "no faults" not in text
    (record,) = cli("log", "--json", "--event", "stop").lines
    assert record == sureload.read_log()[-1]
    row = list(csv.DictReader(io.StringIO(cli("log", "--csv").stdout)))[-1]
    assert (row["error"], row["message"]) == ("OutageError", record["message"])
    os.rename("gone", "points")
    assert len(cli("explain", "--epoch", 0, "--step", 0, "--json").lines[0]["ids"]) == 1
    assert "never took" in cli("explain", "--epoch", 0, "--step", 98, status=2).stderr


def test_a_stop_that_the_run_went_on_from_is_over(cli):
    later = {"time": "2026-01-01T01:00:00.000Z"}
    write_log("a", start(world_size=2), stop())
    write_log("b", start(world_size=2, rank=1), stop(rank=1))
    assert "on rank 0 and then on 1 other:" in cli("log", "logs").stdout
    write_log("c", start(**later), epoch(0, **later))
    text = cli("log", "logs").stdout
    assert "stopped" not in text and "there were no faults" in text


@pytest.mark.parametrize("ending", [[], [epoch(0), epoch(1, complete=False)]])
def test_a_log_that_ends_within_an_epoch_is_not_called_faultless(cli, ending):
    write_log("a", start(), *ending)
    text = cli("log", "logs").stdout
    assert f"its last epoch, {len(ending) // 2}, is incomplete" in text
    assert "no faults" not in text


def test_what_was_never_verified_is_said_once(cli):
    for run in "ab":
        write_log(run, start(run=run), epoch(0, run=run, verified=9, unopened=["*.json"]))
    assert cli("log", "logs").stdout.count("*.json") == 1


def test_a_burst_is_found_in_time(cli):
    times = ["00:00", "05:10", "05:11", "05:11", "09:00"]
    write_log(
        "a", start(), *(fault(str(i), time=f"2026-01-01T{t}:00.000Z") for i, t in enumerate(times))
    )
    assert "By time: 60% within 2 minutes from 2026-01-01 05:10 UTC" in cli("log", "logs").stdout


def test_a_thinned_class_is_named(drive, cli):
    for frame in range(20, 30):
        Path(f"data/town04/rgb/{frame:04}.jpg").unlink()
    cli("load", drive, "--epochs", 2, "--policy", "{budget: none}")
    assert "The class town04 is thinned: it lost 12 of its 50 samples (24%)" in cli("log").stdout


def test_filters_and_their_mistakes(drive, cli):
    cli("load", drive, "--epochs", 2, "--policy", "skip")
    lines = cli(
        "log", "--json", "--reason", "missing,values", "--field", "mask", "--epoch", 1
    ).lines
    assert [(r["epoch"], r["path"]) for r in lines] == [(1, "town03/semantics/0042.png")]
    assert cli("log", "--json", "--rank", 1).lines == []
    rows = list(csv.DictReader(io.StringIO(cli("log", "--csv").stdout)))
    assert [(r["event"], r["path"]) for r in rows] == [
        (r["event"], r.get("path", "")) for r in cli("log", "--json").lines
    ]
    assert 'did you mean "missing"' in cli("log", "--reason", "mising", status=2).stderr
    assert "drive-" in cli("log", "--run", "other", status=2).stderr
    assert "nowhere: there is no such log" in cli("log", "nowhere", status=2).stderr
    assert "no *.jsonl" in cli("log", "data", status=2).stderr


def test_names_stay_text_and_can_be_excluded(cli, write_spec):
    Path("data").mkdir()
    for name in [*HOSTILE, "#hash", " space", "$'x'", os.fsdecode(b"caf\xe9")]:
        Path("data", name.replace("/", "")).write_bytes(b"bad")
    Path("data/good").write_bytes(bytes(4))
    fields = {"p": {"path": "{n}", "format": "raw", "dtype": "float32"}}
    cli("load", write_spec(root="data", fields=fields), "--policy", "skip")
    for flags in ([], ["--json"], ["--csv"], ["--exclude-list"]):
        assert not re.search(
            r"[\x00-\x09\x0b-\x1f\x7f-\x9f]|^forged", cli("log", *flags).stdout, re.M
        )
    cells = [cell for row in csv.reader(io.StringIO(cli("log", "--csv").stdout)) for cell in row]
    assert "'=cmd|' C calc'!A0" in cells
    assert not any(cell.startswith(("=", "+", "@")) for cell in cells)
    Path("bad.txt").write_text(cli("log", "--exclude-list").stdout)
    spec = write_spec(root="data", fields=fields, exclude="bad.txt")
    assert "1 delivered, 0 rejected" in cli("load", spec, "--policy", "fail").stdout


def test_follow_sees_new_files_and_waits_for_whole_lines(build):
    write_log("a", start())
    line = json.dumps(fault("late")) + "\n"
    with subprocess.Popen(
        [build / "bin/sureload", "log", "logs", "--follow"], stdout=subprocess.PIPE, text=True
    ) as tail:
        try:
            assert "started run" in tail.stdout.readline()
            with open("logs/a.jsonl", "a", buffering=1) as log:
                print(line[:30], end="", file=log, flush=True)
                write_log("b", start(rank=1), fault("other", rank=1))
                assert "rank 1" in tail.stdout.readline()
                assert "other" in tail.stdout.readline()
                log.write(line[30:])
            assert "late" in tail.stdout.readline()
        finally:
            tail.send_signal(signal.SIGINT)
        assert "Bad on disk: 2 files" in tail.stdout.read()


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--all", "--json"])
def test_many_records_and_ranks_need_little_memory_and_few_descriptors(build, flag):
    for rank in range(200):
        faults = (fault(f"f{rank}", epoch=e, rank=rank, position=rank) for e in range(1000))
        write_log(str(rank), start(rank=rank, world_size=200), *faults)

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (24 << 20, 24 << 20))
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))

    assert sum(path.stat().st_size for path in Path("logs").iterdir()) > 36 << 20
    text = subprocess.check_output(
        [build / "bin/sureload", "log", "logs", flag], preexec_fn=limit, text=True
    )
    assert text.count("\n") == 200_200 if flag == "--json" else text.count("1,000 times") == 200


def test_the_golden_log_is_summarised(cli, root):
    text = cli("log", root / "tests/golden/v1.jsonl").stdout
    assert "Bad on disk: 6 files" in text
    assert "Refused, with no sign of damage: 2 files" in text


def test_check_tries_the_policy_as_load_then_does(drive, cli):
    ending = cli("check", drive, status=1).stdout.partition("What the policy would do")[2]
    assert "replace 7 samples\n  drop rows of 1 sample" in ending
    assert ending.count("the budget would hold") == 1
    assert "A loader that goes in order would stop at the first" in ending
    tight = "{budget: {fraction: 0.04, window: 100}}"
    ending = cli("check", drive, "--policy", tight, status=1).stdout
    place = re.search(
        r"Shuffled, the budget would be spent in epoch (\d+), at position (\d+)", ending
    )
    cli("load", drive, "--policy", tight, "--shuffle", "--epochs", 100, status=1)
    last = cli("log", "--json", "--event", "rejected").lines[-1]
    assert (last["epoch"], last["position"]) == tuple(map(int, place.groups()))
    assert (
        "stop the run at the first of 7" in cli("check", drive, "--policy", "fail", status=1).stdout
    )


def test_check_lists_duplicates(cli):
    Path("data").mkdir()
    for name, text in zip("abcdefg", ["same"] * 4 + ["diff", "", ""], strict=True):
        Path("data", name).write_text(text)
    assert "4 files with the same 4 bytes: a, b, c, ..." in cli("check", "data").stdout
    assert cli("check", "data", "--duplicates").stdout.endswith(
        "in 1 group\n  # 4 files with the same 4 bytes\n  a\n  b\n  c\n  d\n"
    )
