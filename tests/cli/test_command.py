import contextlib
import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

DAMAGED = {
    "town01/lidar/0033.bin": "checksum",
    "town01/rgb/0007.jpg": "checksum",
    "town02/rgb/0020.jpg": "checksum",
    "town03/lidar/0003.bin": "missing",
    "town03/semantics/0042.png": "values",
    "town04/lidar/0012.bin": "checksum",
    "town04/semantics/0039.png": "checksum",
}


def rejected(records):
    return {r["path"]: r["reason"] for r in records if r["event"] == "rejected"}


def read_logs(folder="sureload-logs"):
    files = sorted(Path(folder).glob("*.jsonl"))
    return [[json.loads(line) for line in file.read_text().splitlines()] for file in files]


def test_load_logs_every_fault_with_totals_that_add_up(cli, drive):
    result = cli("load", drive, "--batch-size", 8, "--shuffle", "--epochs", 2)
    (records,) = read_logs()
    assert records[0]["event"] == "start"
    assert records[0]["classes"] == {"town": ["town01", "town02", "town03", "town04"]}
    assert rejected(records) == DAMAGED
    epochs = [r for r in records if r["event"] == "epoch"]
    assert [e["delivered"] for e in epochs] == [200, 200]
    for event in ("rejected", "repaired"):
        assert sum(e[event] for e in epochs) == sum(r["event"] == event for r in records) > 0
    assert "town03/lidar/0003.bin does not exist" in result.stdout
    assert "\x1b" not in result.stderr


def test_log_keeps_every_key_of_the_golden_file(cli, drive, root):
    cli("load", drive, "--batch-size", 8)
    golden = [json.loads(line) for line in (root / "tests/golden/v1.jsonl").open()]
    for old, new in zip(golden, read_logs()[0], strict=True):
        assert {k: type(v) for k, v in old.items()} == {k: type(new[k]) for k in old}


def test_logged_spec_gives_the_same_batches(cli, drive, write_spec):
    first = cli("load", drive, "--batch-size", 8, "--json").lines
    again = write_spec(**read_logs()[0][0]["spec"])
    assert cli("load", again, "--batch-size", 8, "--json").lines == first


def test_ranks_share_a_run_name_and_later_runs_do_not(cli, drive):
    for _ in range(2):
        for rank in range(2):
            cli("load", drive, "--rank", rank, "--world-size", 2)
    runs = [records[0]["run"] for records in read_logs()]
    assert runs[0] == runs[1] != runs[2] == runs[3]


def test_check_reports_all_faults_and_shards_add_up(cli, drive):
    assert rejected(cli("check", drive, "--json", status=1).lines) == DAMAGED
    parts = [cli("check", drive, "--json", "--shard", f"{i}/3", status=None) for i in range(3)]
    assert sum(len(rejected(part.lines)) for part in parts) == len(DAMAGED)
    assert not Path("sureload-logs").exists()
    cli("check", drive, "--log", "audit", status=1)
    assert rejected(read_logs("audit")[0]) == DAMAGED


def test_index_accepts_changes_only_with_update(cli, tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    for name in "abc":
        (data / name).write_text(name)
    cli("index", data, "--manifest", data / "m")
    (data / "a").write_text("changed")
    (data / "b").unlink()
    (data / "d").write_text("new")
    assert "1 new" in cli("index", data, "--manifest", data / "m", status=1).stdout
    faults = cli("check", data, "--manifest", data / "m", "--json", status=1).lines
    assert rejected(faults) == {"a": "checksum", "b": "missing"}
    assert "1 changed, 1 removed" in cli("index", data, "--manifest", data / "m", "--update").stdout
    assert "Compared 3 files" in cli("check", data, "--manifest", data / "m").stdout


def test_folder_with_odd_entries(cli, tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "notes.txt").write_text("P2: 7.2 0.0")
    (tmp_path / os.fsdecode(b"caf\xe9\x1b[2J.png")).write_text("text")
    os.mkfifo(tmp_path / "pipe")
    np.savez_compressed(tmp_path / "two.npz", a=np.zeros(2), b=np.array([np.inf]))
    lines = cli("check", tmp_path, "--json", status=1).lines
    assert [line["reason"] for line in lines] == ["wrong_format", "unreadable", "non_finite"]
    assert bytes.fromhex(lines[0]["path_hex"]) == b"caf\xe9\x1b[2J.png"
    summary = cli("check", tmp_path, status=1).stdout
    assert r"caf\xe9\x1b[2J.png" in summary
    assert "1 file could only be read" in summary


@pytest.mark.parametrize("extension", ["webp", "tiff", "bmp", "ppm"])
def test_opencv_formats_pass_whole_and_fail_cut(cli, tmp_path, extension):
    pixels = np.random.default_rng(0).integers(0, 255, (9, 11, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / f"whole.{extension}", lossless=True)
    whole = (tmp_path / f"whole.{extension}").read_bytes()
    for size in range(len(whole)):
        (tmp_path / f"{size}.{extension}").write_bytes(whole[:size])
    faults = rejected(cli("check", tmp_path, "--json", status=1).lines)
    assert set(faults) == {f"{size}.{extension}" for size in range(len(whole))}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chek", "."], 'did you mean "check"?'),
        (["load", "absent.yaml"], "absent.yaml: cannot read the spec"),
        (["load", "drive.yaml", "--batch-size", 0], "--batch-size"),
        (["load", "drive.yaml", "--rank", 1], "rank must be from 0 to 0"),
        (["load", "drive.yaml", "--policy", "skp"], 'did you mean "skip"?'),
        (["load", "drive.yaml", "--log", "drive.yaml/x"], "cannot write the log"),
        (["check", "drive.yaml", "--shard", "2/2"], "--shard takes I/N"),
        (["check", "drive.yaml", "--manifest", "drive.yaml"], "drive.yaml:1: the manifest is"),
        (["index", "data"], "--manifest FILE"),
    ],
)
def test_wrong_use_exits_2(cli, drive, arguments, message):
    assert message in cli(*arguments, status=2).stderr


def test_policy_stop_exits_1(cli, drive):
    assert "town01/rgb/0007.jpg" in cli("load", drive, "--policy", "fail", status=1).stderr


def test_help_and_version(cli):
    for verb in ([], ["load"], ["check"], ["index"]):
        assert "Examples:" in cli(*verb, "--help").stdout
    assert cli("--version").stdout.startswith("sureload 0.")


def test_ctrl_c_stops_cleanly_and_the_state_resumes(cli, drive, build):
    options = ["--batch-size", "8", "--shuffle", "--json", "--state", "state.json"]
    command = [build / "bin/sureload", "load", drive, *options, "--epochs", "1000000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        first = process.stdout.readline()
        process.send_signal(signal.SIGINT)
        before = [json.loads(line) for line in [first, *process.stdout]]
    assert process.returncode == 130
    assert read_logs()[0][-1]["event"] == "epoch"
    epochs = before[-1]["epoch"] + 2
    after = cli("load", drive, *options, "--epochs", epochs).lines
    assert len({records[0]["run"] for records in read_logs()}) == 1
    assert before + after == cli("load", drive, *options[:-2], "--epochs", epochs).lines


def test_progress_bar_is_drawn_on_a_terminal(drive, build):
    reader, terminal = pty.openpty()
    with subprocess.Popen([build / "bin/sureload", "check", drive], stderr=terminal):
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(reader, 4096):
                shown += chunk
    os.close(reader)
    assert b"/200 samples" in shown
    assert b"left" in shown
