"""Faults of the process and its surroundings."""

import json
import os
import resource
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
import sureload
from sureload.torch import DataLoader


@pytest.fixture
def command(build):
    return str(build / "bin/sureload")


@pytest.mark.parametrize("batches", [1, 70, 400])
def test_kill_during_load_loses_no_record_of_a_delivered_batch(
    points, write_spec, cli, command, batches
):
    spec = write_spec(**points(50, bad=range(0, 50, 5)), policy={"budget": "none"})
    with subprocess.Popen(
        [command, "load", spec, "--epochs", "9999", "--shuffle", "--json"], stdout=subprocess.PIPE
    ) as run:
        lines = [run.stdout.readline() for _ in range(batches)]
        run.kill()
        lines += run.stdout.readlines()
    assert run.returncode == -signal.SIGKILL
    delivered = [json.loads(line) for line in lines if line.endswith(b"\n")]
    logged = {(r["epoch"], r["step"]) for r in cli("log", "--json", "--event", "rejected").lines}
    assert {(b["epoch"], b["step"]) for b in delivered if b["replaced"][0]} <= logged
    last = delivered[-1]
    assert (
        cli("explain", "--epoch", last["epoch"], "--step", last["step"], "--json").lines[0][
            "digest"
        ]
        == last["digest"]
    )


def test_kill_during_index_leaves_the_old_manifest(points, cli, command):
    points(20)
    Path("out").mkdir()
    index = ["index", "points", "--manifest", "out/manifest"]
    cli(*index)
    old = Path("out/manifest").read_bytes()
    points(999)

    # The kernel kills it at the very write that would take the new manifest past this size.
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    assert (
        subprocess.run([command, *index], preexec_fn=limit, capture_output=True).returncode
        == -signal.SIGXFSZ
    )
    for number in range(999):
        Path(f"points/{number}.jpg").write_text("no image")
    # Its records fill the pipe, so it is still at work when the signal comes.
    with subprocess.Popen([command, *index, "--json"], stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        run.kill()
    assert run.returncode == -signal.SIGKILL
    assert Path("out/manifest").read_bytes() == old
    assert [path.name for path in Path("out").glob("[!.]*")] == ["manifest"]
    assert "1978 new" in cli(*index, status=1).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "cause"), [("size=8k", "No space left"), ("ro", "Read-only file system")]
)
def test_a_log_that_cannot_be_written_stops_the_run_before_the_batch(
    points, write_spec, command, options, cause
):
    if subprocess.run(
        ["unshare", "-rm", "mount", "-t", "tmpfs", "none", "."], capture_output=True
    ).returncode:
        pytest.skip("mounting a tmpfs in a namespace is not allowed here")
    spec = write_spec(**points(200, bad=range(0, 200, 2)), policy={"budget": "none"})
    Path("logs").mkdir()
    script = (
        f'mount -t tmpfs -o {options} none logs; "$@"; status=$?; cp -r logs kept; exit $status'
    )
    run = subprocess.run(
        [
            "unshare",
            "-rm",
            "sh",
            "-c",
            script,
            "-",
            command,
            "load",
            spec,
            "--log",
            "logs",
            "--json",
        ],
        capture_output=True,
        text=True,
    )
    assert run.returncode == 2
    assert "cannot write the log logs" in run.stderr
    assert cause in run.stderr
    replaced = {b["step"] for b in map(json.loads, run.stdout.splitlines()) if b["replaced"][0]}
    assert replaced <= {r.get("step") for r in sureload.read_log("kept")}
    assert bool(replaced) == (options != "ro")


def test_few_descriptors_never_cost_a_sample(points, write_spec, cli, command):
    load = [
        "load",
        str(write_spec(**points(300))),
        "--batch-size",
        "50",
        "--json",
        "--threads",
        "8",
    ]
    expected = cli(*load).stdout
    statuses = set()
    for most in range(4, 24):
        run = subprocess.run(
            [command, *load],
            capture_output=True,
            text=True,
            timeout=60,
            preexec_fn=lambda most=most: resource.setrlimit(resource.RLIMIT_NOFILE, (most, most)),
        )
        statuses.add(run.returncode)
        assert expected.startswith(run.stdout)
        assert (
            run.stdout == expected if run.returncode == 0 else "Too many open files" in run.stderr
        )
    assert statuses == {0, 2}


def test_a_file_that_is_replaced_while_it_is_read_is_never_mixed(cli):
    Path("data").mkdir()
    versions = [np.full(1 << 18, value, np.float32) for value in (1, 2)]
    versions[0].tofile("data/a.bin")
    cli("index", "data", "--manifest", "manifest")
    stop = threading.Event()

    def rewrite():
        with open("data/a.bin", "r+b", buffering=0) as file:
            while not stop.is_set():
                for version in reversed(versions):
                    os.pwrite(file.fileno(), version.tobytes(), 0)

    fields = {"p": {"path": "{n}.bin", "format": "raw", "dtype": "float32"}}
    spec = {"root": "data", "manifest": "manifest", "fields": fields, "io": {"backoff": 0}}
    writer = threading.Thread(target=rewrite)
    writer.start()
    try:
        with sureload.Loader(spec, policy={"on_bad": "skip", "budget": "none"}) as loader:
            while loader.stats.rejected + loader.stats.recovered < 50:
                assert all((batch["p"] == 1).all() for batch in loader)
    finally:
        stop.set()
        writer.join()


class Files:
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return np.fromfile(self.paths[index], np.float32)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["native", "guarded"])
def test_odd_entries_cost_at_most_their_own_sample(points, kind):
    spec = points(40)
    os.mkfifo("points/fifo.bin")
    os.symlink("loop.bin", "points/loop.bin")
    os.symlink(".", "points/again")
    os.link("points/001.bin", os.fsdecode(b"points/caf\xe9.bin"))
    Path(os.fsdecode(b"points/bad\xff.bin")).write_bytes(b"cut")
    spec["fields"]["p"]["path"] = "{n**}.bin"
    paths = sorted(Path("points").glob("*.bin"))
    loader = (
        sureload.Loader(spec, policy="skip")
        if kind == "native"
        else DataLoader(Files(paths), policy="skip", io={"timeout": 2})
    )
    assert len(list(loader)) == 41
    records = [r for r in sureload.read_log() if "reason" in r]
    assert [r["reason"] for r in records] == ["truncated", "unreadable", "unreadable"]
    assert bytes.fromhex(records[0]["path_hex"]).endswith(b"bad\xff.bin")


def damaged(whole):
    for at in range(0, len(whole), 5):
        yield whole[:at]
        yield whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :]


def test_a_damaged_manifest_is_refused_by_name(points, write_spec, cli):
    spec = write_spec(**points(9), manifest="manifest")
    cli("index", spec)
    expected = cli("load", spec, "--json").stdout
    for content in damaged(Path("manifest").read_bytes()):
        Path("manifest").write_bytes(content)
        run = cli("load", spec, "--json", status=None)
        assert (run.returncode, run.stdout) == (0, expected) or (
            run.returncode == 2 and "manifest:" in run.stderr
        )
    assert cli("index", spec, status=2)
    assert Path("manifest").read_bytes() == content


def test_a_damaged_checkpoint_is_refused_by_name(points, write_spec, cli):
    load = ["load", write_spec(**points(9)), "--state", "state.json"]
    cli(*load)
    whole = Path("state.json").read_bytes()
    flipped = [
        whole.replace(b'"epoch":1', b'"epoch":3'),
        whole.replace(b'"position":0', b'"position":4'),
    ]
    for content in [*damaged(whole.strip()), *flipped]:
        if content.count(b'"checksum"') == 0 and content.endswith(b"}"):
            continue  # The flip made it an unknown key, and all that counts is whole.
        Path("state.json").write_bytes(content)
        assert "state.json" in cli(*load, status=2).stderr, content
        assert Path("state.json").read_bytes() == content
