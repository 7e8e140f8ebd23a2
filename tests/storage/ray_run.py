"""Indexes on Ray, and kills the worker whose part is stuck in the mount's slow read."""

import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

import ray
import sureload.ray
from machine import open_files

killed = []


def kill_the_stuck_worker():
    while not Path("journal").read_text():
        time.sleep(0.05)
    for process in Path("/proc").glob("[0-9]*"):
        try:
            names = open_files(process.name)
        except OSError:
            continue
        if any(name.endswith("town03/lidar/0020.bin") for name in names):
            killed.append(int((process / "stat").read_text().rpartition(")")[2].split()[1]))
            assert b"ray::" in Path(f"/proc/{killed[-1]}/cmdline").read_bytes()
            os.kill(killed[-1], signal.SIGKILL)


ray.init()
threading.Thread(target=kill_the_stuck_worker, daemon=True).start()
indexed = sureload.ray.index(sys.argv[1], update=True, parts=4, log="logs")
report = {"killed": len(killed), "ok": indexed.ok, "index": indexed.findings}
report["check"] = sureload.ray.check("disk").findings
for _ in range(2):
    sureload.ray.index("disk/town01", manifest="disk/town01/m", parts=2)
try:
    sureload.ray.check({"root": "absent", "fields": {"x": {"path": "{n}"}}})
except sureload.Error as error:
    report["error"] = str(error)
print(json.dumps(report))
