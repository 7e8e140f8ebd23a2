"""Reads rejection logs."""

import json
import pathlib
from collections.abc import Iterator
from typing import Any

from sureload._errors import SpecError
from sureload._findings import logger
from sureload._spec import Path

_VERSION = 1


def _read_file(file: pathlib.Path) -> Iterator[dict[str, Any]]:
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                record = json.loads(line)
                version, _ = record["v"], (record["run"], record["event"], record["time"])
            except (ValueError, KeyError, TypeError):
                if line.endswith(b"\n"):
                    raise SpecError(f"{file}:{number}: this is not a sureload record") from None
                logger.info("%s:%d: the last line is torn, as after a crash", file, number)
                return
            if version != _VERSION:
                raise SpecError(f"{file}:{number}: log version {version} needs a newer sureload")
            yield record


def read_log(folder: Path = "sureload-logs") -> list[dict[str, Any]]:
    """The records of all runs and ranks in a log folder, by time.

    A torn last line is passed over. So are the records that a resumed run wrote a second time.
    """
    path = pathlib.Path(folder)
    if not path.exists():
        raise SpecError(f"{path}: there is no such log")
    files = [
        list(_read_file(f)) for f in (sorted(path.glob("*.jsonl")) if path.is_dir() else [path])
    ]
    writers: dict[tuple[Any, ...], int] = {}
    records = []
    for writer, file in enumerate(sorted(filter(None, files), key=lambda file: file[0]["time"])):
        for record in file:
            if record.get("step") is not None:
                names = ("run", "event", "epoch", "position", "attempt", "id", "path", "reason")
                if writers.setdefault(tuple(record.get(name) for name in names), writer) != writer:
                    continue
            records.append(record)
    return sorted(records, key=lambda record: record["time"])
