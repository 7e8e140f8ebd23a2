"""Reads rejection logs."""

import json
import os
from typing import Any

from sureload import _native
from sureload._findings import logger
from sureload._spec import Path


def read_log(folder: Path = "sureload-logs") -> list[dict[str, Any]]:
    """The records of all runs and ranks in a log folder, by time.

    A torn last line is passed over. So are the records that a resumed run wrote a second time.
    """
    lines, notes = _native.read_log(os.fsdecode(folder))
    for note in notes:
        logger.info("%s", note)
    return sorted(map(json.loads, lines), key=lambda record: record["time"])
