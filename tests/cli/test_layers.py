import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("layer", "header", "allowed"),
    [
        ("codecs", "values/text.h", True),
        ("codecs", "loader/syntax/text_file.h", False),
        ("os", "values/text.h", False),
        ("policy", "loader/io/manifest.h", False),
        ("io", "loader/policy/ledger.h", False),
        ("io", "loader/syntax/text_file.h", True),
        ("storage", "loader/samples/table.h", False),
        ("pipeline", "tools/command/terminal.h", False),
    ],
)
def test_a_layer_sees_only_those_below_it(build, layer, header, allowed):
    commands = json.loads((build / "compile_commands.json").read_text())
    words = shlex.split(
        next(c["command"] for c in commands if f"/sureload_{layer}.dir/" in c["command"])
    )
    Path("probe.cc").write_text(f'#include "{header}"\n')
    flags = words[: words.index("-o")]
    done = subprocess.run([*flags, "-E", "probe.cc"], capture_output=True, text=True, check=False)
    assert (done.returncode == 0, header in done.stderr) == (allowed, not allowed), done.stderr


def test_the_manual_points_at_real_files_and_registry_lines(root):
    text = (root / "docs/architecture.md").read_text()
    rows = re.findall(r"\]\((\S+\.cc)\) \| `(\w+\((\w+)\))` in \[\S+\]\((\S+)\)", text)
    assert len(rows) == 3
    for model, line, name, registry in rows:
        assert f" {name} = {{" in (root / "docs" / model).read_text()
        assert line in (root / "docs" / registry).read_text().splitlines()


@pytest.mark.parametrize(
    ("file", "text", "fault"),
    [
        ("torch/_judging/undo.py", "", ""),
        ("torch/_judging/undo.py", "from sureload.torch._workers import pool", "does not allow"),
        ("_ranks.py", "def f():\n    import sureload.torch._install", "does not allow"),
        ("torch/_judging/leaves.py", "def f():\n    from . import undo", "import circle"),
        ("torch/_new/part.py", "", "must say its job"),
    ],
)
def test_lint_holds_python_folders_to_what_they_may_import(root, file, text, fault):
    shutil.copytree(root / "python/sureload", "source/sureload")
    (path := Path("source/sureload", file)).parent.mkdir(exist_ok=True)
    with path.open("a") as changed:
        print(text, file=changed)
    command = [sys.executable, root / "scripts/check_imports.py", "source"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, fault in done.stderr) == (int(bool(fault)), True), done.stderr


def test_no_python_code_looks_at_its_callers_frame(root):
    for path in (root / "python/sureload").rglob("*.py"):
        assert not re.search(r"_getframe|currentframe|inspect\.stack", path.read_text()), path
        # Reports say at which line a loader or a NaN was made. Nothing is decided by that.
        walks = re.search(r"walk_stack|extract_stack", path.read_text())
        assert bool(walks) == (path.name == "label.py"), path
