import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("SURELOAD_BUILD", ROOT / "build"))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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
def write_spec(tmp_path):
    def write(**spec):
        path = tmp_path / "spec.yaml"
        path.write_text(json.dumps(spec, default=str))
        return path

    return write


@pytest.fixture
def drive(tmp_path, cli):
    """The demo's dataset, indexed and then damaged. Gives its spec."""
    script = [sys.executable, ROOT / "examples/drive/make_data.py"]
    subprocess.run([*script, "generate", tmp_path], check=True)
    cli("index", tmp_path / "drive.yaml", status=1)
    subprocess.run([*script, "damage", tmp_path], check=True)
    return tmp_path / "drive.yaml"
