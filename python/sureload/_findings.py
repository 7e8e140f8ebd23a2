"""Faults as plain values, which cross between native code and processes, and where they go."""

import dataclasses
import logging
import threading

from sureload import _native

logger = logging.getLogger("sureload")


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


@dataclasses.dataclass
class Try:
    """What came of trying one sample."""

    attempt: int = 0
    id: int = -1
    name: str = ""
    findings: list[Finding] = dataclasses.field(default_factory=list)
    rejections: list[Finding] = dataclasses.field(default_factory=list)
    unverified: int = 0
    files: list[str] = dataclasses.field(default_factory=list)


class _Current(threading.local):
    tried: Try | None = None


current = _Current()
"""The sample that a guarded DataLoader is loading on this thread, if any."""


def report(findings: list[Finding], unverified: int = 0) -> None:
    """Hands what was recovered, repaired or kept to the guarded DataLoader, or else to logging."""
    if current.tried is not None:
        current.tried.findings += findings
        current.tried.unverified += unverified
        return
    for finding in findings:
        logger.warning("%s: %s", finding.event, _native.describe(finding))
