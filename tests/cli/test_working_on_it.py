"""What ./run asks apt for, and which tests may be skipped or left out."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

# A system on which nothing is installed, and whose apt has all but the packages in $ABSENT.
FAKES = {
    "dpkg-query": "exit 1",
    "sudo": 'exec "$@"',
    "apt-get": """case $* in
        indextargets) echo lists ;;
        *install*) printf '%s\\n' "$@" >>"$ASKED" ;;
    esac""",
    "apt-cache": """case " $ABSENT " in
        *" $2 "*) echo 'Candidate: (none)' ;;
        *) echo 'Candidate: 1.0' ;;
    esac""",
}


@pytest.fixture
def install(root, tmp_path):
    (tmp_path / "bin").mkdir()
    for name, script in FAKES.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    for name in ("awk", "env", "grep"):
        (tmp_path / "bin" / name).symlink_to(f"/usr/bin/{name}")

    def run(absent):
        script = "source scripts/install.sh; need_test_packages; need_browser"
        variables = {"PATH": tmp_path / "bin", "ABSENT": absent, "ASKED": tmp_path / "asked"}
        said = subprocess.check_output(
            ["/bin/bash", "-euc", script], cwd=root, env=variables, text=True
        )
        return set(Path("asked").read_text().split()), said

    return run


def test_debian_gets_a_browser(install):
    asked, said = install("liblaszip-dev")
    assert {"chromium", "chromium-driver", "libjpeg-dev", "libavif-dev"} <= asked
    assert ("liblaszip-dev" in asked, "skipped" in said) == (False, False)


def test_ubuntu_is_asked_only_for_what_it_has_and_told_of_the_browser(install):
    absent = "chromium chromium-driver libjpeg62-turbo-dev"
    asked, said = install(absent)
    assert {"libjpeg-dev", "liblaszip-dev", "fuse3"} <= asked
    assert asked.isdisjoint(absent.split())
    assert "the tests of the report's page will be skipped" in said


SUITE = """
import pytest

@pytest.fixture
def mount(): pytest.skip("FUSE cannot be mounted here")
@pytest.fixture
def real(): pytest.skip("SURELOAD_REAL_DATA names no folder of real files")

def test_mounted(mount): pass
def test_real(real): pass
@pytest.mark.slow
def test_slow(): pytest.importorskip("no_such_tool")
def test_plain(): pass
"""


@pytest.mark.parametrize(
    ("ci", "options", "outcome"),
    [
        ("", [], "1 passed, 3 skipped"),
        ("true", [], "1 failed, 1 passed, 1 skipped, 1 error"),
        ("true", ["--quick"], "1 passed, 3 deselected"),
    ],
)
def test_in_ci_a_missing_tool_is_a_failure(ci, options, outcome):
    Path("pytest.ini").write_text("[pytest]\nmarkers = slow\n")
    Path("test_suite.py").write_text(SUITE)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "suite_rules", *options],
        env=os.environ | {"CI": ci, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines()[-1].startswith(outcome), done.stdout
    assert (done.returncode != 0) == ("failed" in outcome)
