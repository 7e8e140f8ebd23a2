"""No damaged byte of any format may crash the process, hang it, or stop the run.

`./run fuzz` makes every trial, and the tests a share that the seed picks.
"""

import json
import os
import subprocess

import pytest
from small_files import SMALL_FILES

SHARE = os.environ.get("SURELOAD_SWEEP_SHARE", "0.03")
SEED = os.environ.get("SURELOAD_SWEEP_SEED", "0")


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL_FILES)
def test_no_damaged_byte_stops_the_run(name, build, record_property):
    write, options = SMALL_FILES[name]
    write(name)
    size = os.path.getsize(name)
    # Even the smallest file has a few hundred trials.
    share = max(float(SHARE), 30 / size)
    field = json.dumps({"path": name} | options)
    command = [build / "bin/sureload_sweep", name, field, str(share), SEED]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr
    counts = json.loads(done.stdout)
    record_property(
        "sweep", counts | {"files": 1, "bytes": size, "failures": len(counts["failures"])}
    )
    assert counts["failures"] == []
    assert counts["rejected"] > 0
