"""Faults as plain values, which cross between native code and processes, and where they go."""

import dataclasses
import logging
import threading
from typing import Literal

from sureload import _native

logger = logging.getLogger("sureload")


def _hide_secrets(record: logging.LogRecord) -> bool:
    """A message may quote an exception of the user's, and that a signed URL."""
    record.msg, record.args = _native.without_secrets(record.getMessage()), ()
    return True


logger.addFilter(_hide_secrets)


@dataclasses.dataclass
class Finding:
    """A fault, where it was, and what was done. The bindings rely on the order of the fields."""

    reason: str
    message: str
    field: str = ""
    path: str = ""
    expected: str = ""
    found: str = ""
    row: int | None = None
    event: str = "rejected"
    action: str = ""
    reads: int = 0
    bypass: str = ""
    traceback: str = ""
    shard: str = ""
    offset: int = 0
    files: list[str] = dataclasses.field(default_factory=list)
    length: int = 0
    """Of the range at `offset` in which the fault lies, or 0."""
    partial: bool = False


Reads = tuple[int, int, int, int]
"""How many were verified, examined, unverified and verified once, as in Stats."""

NO_READS = (0, 0, 0, 0)


def add_reads(a: Reads, b: Reads) -> Reads:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]


@dataclasses.dataclass
class Try:
    """What came of trying one sample."""

    attempt: int = 0
    id: int = -1
    name: str = ""
    findings: list[Finding] = dataclasses.field(default_factory=list)
    rejections: list[Finding] = dataclasses.field(default_factory=list)
    reads: Reads = NO_READS
    files: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class StreamCall:
    """What the decoders do during one call of a stream's iterator."""

    gives_damage: bool
    """They reject the item without raising, since an error would end a generator."""
    sifts: Literal["no", "drop", "repeat"] = "no"
    """What a library's stage does with a sample that is found bad within it. See sifting.py."""
    sound: int = 0
    damaged: list[Finding] = dataclasses.field(default_factory=list)
    """These two are of the images that were decoded from memory and handed to the stream."""
    sound_since_damage: int = 0
    sifted: list[Try] = dataclasses.field(default_factory=list)
    """The samples that a stage has taken out, with their faults. They are not among `damaged`."""
    marked: list[Finding] = dataclasses.field(default_factory=list)
    """The faults that images carry as a mark. A later call may be the one to sift them."""
    gave_a_file: bool = False
    """The stream was handed the values of a damaged file."""


class _Current(threading.local):
    notes: list[Try] | None = None
    stream_call: StreamCall | None = None


current = _Current()
"""Where our own readers say what they did, while a guarded DataLoader loads on this thread."""


def report(note: Try) -> None:
    """Hands what was read, and what was recovered, repaired or kept, to the guarded DataLoader, or
    else to logging."""
    if current.notes is not None:
        current.notes.append(note)
        return
    for finding in note.findings:
        logger.warning("%s: %s", finding.event, _native.describe(finding))
