import json
import re
import shlex
import subprocess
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
