"""Reads one file with retries and a checksum, and reads it again before blaming it."""

import dataclasses
import functools
import os
import weakref
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from sureload import _findings, _native
from sureload._errors import BadSample, bad_sample
from sureload._findings import Finding, Try
from sureload._manifest import Manifest, as_manifest
from sureload._spec import Path, to_json

T = TypeVar("T")

_in_use: "weakref.WeakSet[Manifest]" = weakref.WeakSet()
"""The manifests that have verified a file."""


@functools.lru_cache(maxsize=8)
def _reader(io: str) -> _native.Reader:
    return _native.Reader(io)


class CheckedFile:
    """A file that has been read. `reading.fault` says if that failed.

    `decodes` says that its decoder would notice a cut, so that the read counts as examined.
    """

    def __init__(
        self,
        path: Path,
        manifest: Manifest | Path | None,
        io: Mapping[str, Any] | None,
        decodes: bool,
    ) -> None:
        self._decodes = decodes
        self.path = os.fsdecode(path)
        self._reader = _reader(to_json(io) if io else "{}")
        known = as_manifest(manifest)
        self.reading = self._reader.read(self.path, known._native if known else None)
        _findings.report(Try(files=[self.path]))
        if known and self.reading.listed:
            _in_use.add(known)
        if known and self.reading.outside:
            known._note_outsider(os.path.abspath(self.path), known in _in_use)

    def locate(self, finding: Finding, event: str = "rejected") -> Finding:
        """The finding, as one about this file."""
        reading = self.reading
        return dataclasses.replace(
            finding, path=self.path, event=event, reads=reading.reads, bypass=reading.bypass
        )

    def reread(self, suspicion: Finding) -> bool:
        """Reads past the cache, unless that has been done. Returns whether the bytes changed."""
        if self.reading.settled:
            return False
        self._reader.reread(self.reading, suspicion)
        return self.reading.changed

    def decode(self, decoder: Callable[[_native.Reading], T]) -> T:
        """Runs `decoder`, which raises BadSample, on bytes that can be trusted."""
        while True:
            if self.reading.fault is not None:
                raise bad_sample(self.locate(self.reading.fault))
            try:
                result = decoder(self.reading)
            except BadSample as error:
                if not self.reread(error._finding):
                    error._finding = self.locate(error._finding)
                    raise
            else:
                self._reader.remember(self.reading)
                self._report()
                return result

    def _report(self) -> None:
        earlier = self.reading.earlier_fault
        recovered = [self.locate(earlier, "recovered")] if earlier else []
        reads = (1, 0, 0, 0) if self.reading.listed else (0, self._decodes, 1, 0)
        _findings.report(Try(findings=recovered, reads=reads))


def unless_fault(result: T | Finding) -> T:
    if isinstance(result, Finding):
        raise bad_sample(result)
    return result
