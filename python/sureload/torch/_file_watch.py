"""Keeps track of the files that one call of `__getitem__` reads, and finds the one to blame."""

import dataclasses
import math
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from sureload import _native
from sureload._checked_file import CheckedFile
from sureload._errors import bad_sample
from sureload._findings import Finding, Try
from sureload._manifest import Manifest

_MOST_FILES = 256
_LARGEST_EXAMINED = 256 << 20
_NOT_DATA = tuple(
    os.path.join(p, "")
    for p in ("/proc", "/sys", "/dev", sys.base_prefix + "/lib", sys.prefix + "/lib")
)


class FileWatch:
    """The files of one try. `keeps` says which reasons the policy lets through."""

    def __init__(
        self,
        tried: Try,
        manifest: Manifest | None,
        keeps: Callable[[str], bool],
        on_open: Callable[[str], None],
    ) -> None:
        self.tried = tried
        self.verdicts: list[Finding] = []
        """Faults that reject the sample even if the dataset's code swallows the exception."""
        self.raw_types: dict[str, np.dtype[Any]] = {}
        self._manifest = manifest
        self._keeps = keeps
        self._on_open = on_open
        self._files: dict[str, CheckedFile | None] = {}

    def note(self, path: str) -> None:
        """A file that was opened by other means than ours."""
        if path.startswith(_NOT_DATA) or path.endswith((".py", ".pyc", ".so")):
            return
        if path not in self._files and len(self._files) < _MOST_FILES:
            self._files[path] = None
            self.tried.files.append(path)
            self._on_open(path)

    def read(self, path: str) -> CheckedFile | None:
        """The file's verified bytes, or None where the stock call should go ahead by itself."""
        self.note(path)
        file = CheckedFile(path, self._manifest)
        if path in self._files:
            self._files[path] = file
        fault = file.reading.fault
        if fault is None:
            file.report()
        elif fault.reason in ("missing", "too_large") or (
            fault.reason == "unreadable" and os.path.isdir(path)
        ):
            return None
        else:
            self.object_to(file, fault)
        return file

    def object_to(self, file: CheckedFile, fault: Finding | None) -> None:
        """Rejects the sample for a fault in the file, unless there is none or it is kept."""
        if fault is None:
            return
        if file.reading.has_bytes and self._keeps(fault.reason):
            self.tried.findings.append(
                dataclasses.replace(file.locate(fault, "kept"), action="keep")
            )
            return
        self.verdicts.append(file.locate(fault))
        raise bad_sample(self.verdicts[-1])

    def refresh(self, symptom: Finding) -> list[CheckedFile]:
        """Reads every file past the cache, which evicts it. Returns those that changed."""
        changed = []
        for path, file in self._files.items():
            if file is None:
                if os.path.isfile(path) and os.path.getsize(path) > _LARGEST_EXAMINED:
                    _evict(path)
                    continue
                file = self._files[path] = CheckedFile(path, self._manifest)
            if file.reread(symptom) or (file.reading.earlier_fault and not file.reading.fault):
                changed.append(file)
        return changed

    def blame(self, symptom: Finding, shape: tuple[int, ...] | None) -> Finding:
        """The symptom with its file named, and with the cause if the native codecs find one.

        `shape` is that of the field at fault, which may tell which file it came from.
        """
        files = [file for file in self._files.values() if file is not None]
        if symptom.path:
            same = [file for file in files if file.path == symptom.path]
            return (
                same[0].locate(symptom)
                if same and same[0].reading.reads > symptom.reads
                else symptom
            )
        about_values = symptom.reason in ("non_finite", "range", "values", "sparse", "overflow")
        causes = [(file, self._examine(file, symptom)) for file in files]
        # An absent file may be an optional one, so it comes last, and never explains bad values.
        causes.sort(
            key=lambda cause: (
                cause[1] is None or cause[1].reason == "missing",
                cause[0].path not in symptom.message,
            )
        )
        for file, cause in causes:
            if cause is None or (
                cause.reason == "missing" and (about_values or symptom.reason == "custom")
            ):
                continue
            if cause.reason == symptom.reason:
                return file.locate(symptom)
            message = f"{cause.message} (seen as {symptom.reason}: {symptom.message})"
            return file.locate(dataclasses.replace(symptom, reason=cause.reason, message=message))
        present = [file for file in files if file.reading.fault is None]
        if len(present) > 1 and shape:
            present = [file for file in present if self._could_give(file, shape)]
        if len(present) == 1:
            return present[0].locate(symptom)
        if self.tried.files:
            listed = ", ".join(self.tried.files[:8])
            return dataclasses.replace(symptom, message=f"{symptom.message} (it read {listed})")
        return symptom

    def _could_give(self, file: CheckedFile, shape: tuple[int, ...]) -> bool:
        if (dtype := self.raw_types.get(file.path)) is not None:
            return file.reading.buffer().size == math.prod(shape) * dtype.itemsize
        array = file.reading.stored()
        if isinstance(array, Finding):
            return False
        return sorted(np.squeeze(array).shape) == sorted(size for size in shape if size != 1)

    def _examine(self, file: CheckedFile, symptom: Finding) -> Finding | None:
        reading = file.reading
        if reading.fault is not None:
            return reading.fault
        non_finite = symptom.reason == "non_finite"
        if (dtype := self.raw_types.get(file.path)) is None:
            return reading.examine(non_finite)
        if (
            non_finite
            and dtype.kind == "f"
            and dtype.isnative
            and reading.buffer().size % dtype.itemsize == 0
        ):
            return symptom if _native.measure(reading.buffer().view(dtype))[2] else None
        return None


def _evict(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    finally:
        os.close(descriptor)
