"""Local files that other programs hold, write or remove during a run."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import sureload

HOLDER = """
import fcntl, os, signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
fcntl.fcntl(os.open(sys.argv[1], os.O_RDWR), fcntl.F_SETLEASE, fcntl.F_WRLCK)
print("held", flush=True)
signal.sigwait([signal.SIGIO])
time.sleep(1)
"""

WRITER = """
import array, itertools, os, time
file = os.open("points/001.bin", os.O_WRONLY)
for k in itertools.count(1):
    os.pwrite(file, array.array("f", [k]) * 2_000_000, 0)
    print(flush=True)
    time.sleep(0.003 * (k % 8))
"""


@pytest.mark.parametrize("leased", ["points/001.bin", "manifest"])
def test_a_lease_is_waited_for(points, cli, leased):
    spec = points(3) | {"manifest": "manifest"}
    cli("index", "points", "--manifest", "manifest")
    with subprocess.Popen([sys.executable, "-c", HOLDER, leased], stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"held\n":
            pytest.skip("leases cannot be taken here")
        loader = sureload.Loader(spec, policy="fail")
        assert len(list(loader)) == 3
        assert loader.stats.recovered == 0
        assert holder.wait(10) == 0


@pytest.mark.slow
def test_a_file_that_is_overwritten_arrives_old_or_new(points):
    spec = points(2) | {"policy": {"on_bad": "skip", "budget": "none"}, "io": {"backoff": 0}}
    np.zeros(2_000_000, np.float32).tofile("points/001.bin")
    seen = set()
    with subprocess.Popen([sys.executable, "-c", WRITER], stdout=subprocess.PIPE) as writer:
        try:
            loader = sureload.Loader(spec, samples=[{"n": "001"}], log=None)
            while len(seen) < 100:
                for batch in loader:
                    assert batch["p"].min() == batch["p"].max()
                    seen.add(batch["p"].max())
        finally:
            writer.kill()


def test_a_log_folder_that_vanishes_stops_the_run(points):
    batches = iter(sureload.Loader(points(30, bad=[20]), log="logs"))
    next(batches)
    shutil.rmtree("logs")
    with pytest.raises(sureload.OutageError, match="has been deleted"):
        list(batches)
