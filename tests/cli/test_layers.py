import json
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
        ("io", "loader/policy/outage.h", True),
        ("storage", "loader/samples/table.h", False),
        ("pipeline", "tools/terminal.h", False),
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
