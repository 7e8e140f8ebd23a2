"""Log records written by hand, for what a real run would take long to produce."""

import json
from pathlib import Path

HEAD = {"v": 1, "run": "run", "time": "2026-01-01T00:00:00.000Z", "rank": 0, "epoch": 0}
HOSTILE = [
    "</script><img src=x onerror=document.title='hacked'>",
    "<!--<script>",
    "=cmd|' /C calc'!A0",
    "@SUM(1);+2",
    "red\x1b[31m\x9b31m\x7f",
    "two\nforged line",
]


def start(**more):
    return HEAD | {"event": "start", "position": 0, "loader": "native", "samples": 1000} | more


def epoch(number, **more):
    totals = {"position": 1000, "steps": 1000, "delivered": 1000, "complete": True}
    return HEAD | {"event": "epoch", "epoch": number} | totals | more


def fault(path, reason="truncated", **more):
    place = {"step": more.get("position", 0), "position": 0, "id": 0, "name": path, "path": path}
    return HEAD | {"event": "rejected", "reason": reason, "message": "is bad"} | place | more


def stop(**more):
    return HEAD | {"event": "stop", "error": "OutageError", "message": "the root is gone"} | more


def write_log(name, *records):
    Path("logs").mkdir(exist_ok=True)
    Path(f"logs/{name}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
