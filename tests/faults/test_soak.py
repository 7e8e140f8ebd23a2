"""A long run on a mount that fails at random. `./run soak` makes it a million samples."""

import collections
import faulthandler
import os
from pathlib import Path

import numpy as np
import sureload

SAMPLES = int(os.environ.get("SURELOAD_SOAK_SAMPLES", "20000"))
FILES = 2000


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def test_no_wrong_byte_no_lost_record_and_flat_memory(mount, cli, capfd):
    rng = np.random.default_rng(0)
    truth = rng.integers(1, 2**32, (FILES, 2500), np.uint32)
    Path("disk").mkdir()
    for number, values in enumerate(truth):
        values.tofile(f"disk/{number:04}.bin")
    cli("index", "disk", "--manifest", "manifest")
    mounted = mount("random:80")
    # No rule can tell these integers from garbage, so all rests on the checksum.
    fields = {"x": {"path": "{n}.bin", "format": "raw", "dtype": "uint32"}}
    spec = {
        "root": "mount",
        "manifest": "manifest",
        "fields": fields,
        "io": {"backoff": 0.001, "timeout": 0.3},
    }
    # With a sampler, nothing is read beyond the last epoch, so each fault has its step.
    order = list(range(FILES))
    memory = []
    with sureload.Loader(spec, 50, sampler=order, policy="replace") as loader, capfd.disabled():
        for _ in range(SAMPLES // FILES):
            faulthandler.dump_traceback_later(120, exit=True, file=2)
            rng.shuffle(order)
            for batch in loader:
                assert np.array_equal(batch["x"], truth[loader.last.ids])
            memory.append(resident_mib())
        faulthandler.cancel_dump_traceback_later()
    stats = loader.stats
    fired = collections.Counter(path for _, path in mounted.fired())
    logged = collections.Counter(r["path"] for r in sureload.read_log() if "reason" in r)
    early, late = max(memory[: len(memory) // 2]), max(memory[len(memory) // 2 :])
    print(
        f"{stats.delivered} samples, {fired.total()} faults, {stats.recovered} recovered, ", end=""
    )
    print(f"{stats.rejected} rejected; peak {early:.0f} MiB, and {late:.0f} in the second half")
    assert stats.delivered == SAMPLES
    assert fired.total() >= SAMPLES // 100
    assert fired - logged == {}
    assert logged.total() == stats.recovered + stats.rejected
    assert late < early + 8
