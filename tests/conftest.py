import itertools
import json
import os
import re
import secrets
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from machine import reserved_port

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("SURELOAD_BUILD", ROOT / "build"))

sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join([str(BUILD / "python"), str(ROOT / "tests/python")])
# Without compiled modules, each new process would take seconds longer to import torch.
sys.dont_write_bytecode = False
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
# A shell's background job ignores Ctrl-C, and the processes that tests interrupt inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def one_thread():
    """For tests that train. They run side by side, and torch's threads spin while they wait."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def build():
    return BUILD


@pytest.fixture
def real():
    folder = os.environ.get("SURELOAD_REAL_DATA")
    if not folder:
        pytest.skip("SURELOAD_REAL_DATA names no folder of real files")
    return Path(folder)


@pytest.fixture
def cli():
    def run(*arguments, status=0):
        command = [BUILD / "bin/sureload", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
        assert status is None or result.returncode == status, result.stdout + result.stderr
        if "--json" in arguments:
            result.lines = [json.loads(line) for line in result.stdout.splitlines()]
        return result

    return run


@pytest.fixture
def port():
    with reserved_port() as number:
        yield number


@pytest.fixture
def python(tmp_path, port):
    """Runs a script, or source text, in new processes. Gives what they printed."""

    def run(script, *arguments, ranks=None):
        if isinstance(script, str):
            (tmp_path / "script.py").write_text(script)
            script = tmp_path / "script.py"
        launcher = []
        if ranks:
            launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
            launcher += ["--master-addr=127.0.0.1", f"--master-port={port}"]
            launcher += [ROOT / "tests/python/run_rank.py"]
        command = [sys.executable, *launcher, script, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    return run


@pytest.fixture
def on_ray(monkeypatch):
    """Runs a script with a Ray cluster of its own, which can reach nothing but its own loopback."""
    isolated = [
        "unshare",
        "--map-root-user",
        "--net",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
    ]
    if subprocess.run([*isolated, "ip", "link", "set", "lo", "up"], capture_output=True).returncode:
        pytest.skip("a network namespace cannot be made here")
    start = "ray start --head --node-ip-address=127.0.0.1 --num-cpus=3"
    start += " --include-dashboard=false --disable-usage-stats --object-store-memory=100000000"

    def run(*arguments):
        # Ray's sockets need a short path.
        with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
            monkeypatch.setenv("RAY_TMPDIR", scratch)
            monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
            monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
            monkeypatch.setenv("RAY_AUTH_MODE", "token")
            monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
            monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:6379")
            script = f'ip link set lo up && {Path(sys.executable).parent}/{start} >&2 && "$@"'
            done = subprocess.run(
                [*isolated, "sh", "-c", script, "-", sys.executable, *arguments],
                capture_output=True,
                text=True,
                timeout=900,
            )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def points(tmp_path):
    """Writes files that each hold one row of their own number, or of NaN. Gives their spec."""

    def write(count, bad=()):
        (tmp_path / "points").mkdir(exist_ok=True)
        for i in range(count):
            value = float("nan") if i in bad else i
            (tmp_path / f"points/{i:03}.bin").write_bytes(struct.pack("2f", value, value))
        field = {"path": "{n}.bin", "format": "raw", "dtype": "float32"}
        return {"root": str(tmp_path / "points"), "fields": {"p": field}}

    return write


@pytest.fixture
def write_spec(tmp_path):
    def write(**spec):
        path = tmp_path / "spec.yaml"
        path.write_text(json.dumps(spec, default=str))
        return path

    return write


@pytest.fixture(scope="session")
def damaged_demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    script = [sys.executable, ROOT / "examples/drive/make_data.py"]
    subprocess.run([*script, "generate", folder], check=True)
    index = [BUILD / "bin/sureload", "index", "drive.yaml"]
    assert subprocess.run(index, cwd=folder, capture_output=True).returncode == 1
    subprocess.run([*script, "damage", folder], check=True)
    return folder


@pytest.fixture
def drive(tmp_path, damaged_demo):
    """The demo's dataset, indexed and then damaged. Gives its spec."""
    shutil.copytree(damaged_demo, tmp_path, dirs_exist_ok=True)
    return tmp_path / "drive.yaml"


class Mount:
    """Serves disk/ at mount/ through tests/fuse/faulty_mirror.cc."""

    def __init__(self, rules):
        self.point = Path("mount").resolve()
        self.point.mkdir()
        command = [BUILD / "bin/faulty_mirror", "disk", self.point, "journal", *rules]
        self.daemon = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        said = "".join(itertools.takewhile("mounted\n".__ne__, self.daemon.stdout))
        if not os.path.ismount(self.point):
            self.kill()
            assert re.search("not permitted|denied|device not found|/dev/fuse", said), said
            pytest.skip(f"FUSE cannot be mounted here: {said}")

    def fired(self):
        """Each fault that was served, and its file."""
        return [tuple(line.split(" ", 1)) for line in Path("journal").read_text().splitlines()]

    def unmount(self):
        subprocess.run(["fusermount3", "-uzq", self.point], check=False)

    def kill(self):
        self.daemon.kill()
        self.daemon.wait()
        self.daemon.stdout.close()


@pytest.fixture
def mount(in_scratch_folder):
    mounts = []
    yield lambda *rules: mounts.append(Mount(rules)) or mounts[-1]
    for mounted in mounts:
        mounted.kill()
        mounted.unmount()
