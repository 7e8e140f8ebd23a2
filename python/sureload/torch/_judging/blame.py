"""Names the file behind a sample's fault, if there is evidence against one."""

import dataclasses
import os
from collections.abc import Set
from typing import Any

import numpy as np

from sureload import _native
from sureload._findings import Finding
from sureload.torch._judging import leaves
from sureload.torch._judging.leaves import Array
from sureload.torch._judging.trial import ASKED_FOR, Trial

_OF_VALUES = ("non_finite", "range", "values", "sparse", "overflow")
_MOST_LISTED = 256
_MATCHED_VALUES = 8
"""So many values in a row, found in a file's bytes, are no coincidence."""


def ending_of(path: str) -> str:
    return os.path.splitext(path)[1]


def blame(trial: Trial, symptom: Finding, leaf: Any, often_absent: Set[str]) -> Finding:
    """The symptom with its file, and with the cause if a codec finds one. Without evidence it lists
    the sample's files instead. Those must have been doubted.

    `leaf` is the value at fault. `often_absent` are the endings of files that good samples lacked.
    """
    watch, files = trial.watch, trial.tried.files
    if symptom.path:
        # The watch's own verdicts say already which part of the file they are about.
        return watch.locate(symptom, symptom.path, True) if watch else symptom
    suspects = {name: watch.suspect(name) for name in files} if watch else {}
    damaged = [(name, cause) for name, (cause, _) in suspects.items() if cause is not None]
    # A fault that the policy lets through has been logged as such, and explains no other.
    kept = {finding.path for finding in trial.tried.findings if finding.event == "kept"}
    damaged = [each for each in damaged if each[0] not in kept or symptom.reason == "exception"]
    if watch and damaged:
        name, cause = min(damaged, key=lambda each: each[0] not in symptom.message)
        return watch.locate(_caused_by(cause, symptom), name, True)
    if symptom.reason not in (*_OF_VALUES, "custom") and (
        absent := _absent(trial, symptom, often_absent)
    ):
        missing = _caused_by(Finding("missing", "does not exist"), symptom)
        return dataclasses.replace(missing, path=absent, reads=1)
    if trial.failure is None:
        named = [name for name in suspects if _holds(trial, name, symptom, leaf)]
    elif trial.failure.panic:
        named = files
    else:
        used = [name for name in trial.failure.files if name in suspects]
        named = [name for name in used if name in symptom.message] or used
        # A file that decodes in full is not why a line that also does other things has failed.
        named = [name for name in named if not suspects[name][1] and symptom.reason != "custom"]
    if watch and len(named) == 1:
        return watch.locate(symptom, named[0], False)
    return dataclasses.replace(symptom, files=files[:_MOST_LISTED])


def _caused_by(cause: Finding, symptom: Finding) -> Finding:
    if cause.reason == symptom.reason:
        return symptom
    message = f"{cause.message} (seen as {symptom.reason}: {symptom.message})"
    return dataclasses.replace(symptom, reason=cause.reason, message=message)


def _absent(trial: Trial, symptom: Finding, often_absent: Set[str]) -> str | None:
    told = [name for name in trial.seen.absent if name in symptom.message]
    wanted = [name for name in trial.lacking(ASKED_FOR) if ending_of(name) not in often_absent]
    # A name that is part of another, as a.tif is of a.tif.aux, is told along with it.
    return max(told, key=len) if told else next(iter(wanted), None)


def _holds(trial: Trial, name: str, symptom: Finding, leaf: Any) -> bool:
    """Whether the file itself has the values, or the shape, that the leaf is faulted for."""
    values = leaves.as_array(leaf)
    stored = trial.watch.bytes(name) if trial.watch else None
    if values is None or stored is None:
        return False
    raw = trial.raw_types.get(name)
    if raw is not None and raw.kind in "biuf" and raw.itemsize > 1:
        arrays = [stored[: stored.size // raw.itemsize * raw.itemsize].view(raw)]
    else:
        arrays = [array for array in _native.stored_arrays(stored) if isinstance(array, np.ndarray)]
    if symptom.reason == "non_finite":
        if arrays:
            return any(a.dtype.kind in "fc" and not np.isfinite(a).all() for a in arrays)
        return values.dtype.kind == "f" and _has_bytes_of(stored, values, ~np.isfinite(values))
    if symptom.reason in _OF_VALUES:
        return any(_has_same_fault(array, values, symptom) for array in arrays) or (
            not arrays and _has_bytes_of(stored, values, _offenders(values, symptom))
        )
    if symptom.reason == "shape":
        return any(
            a.size == values.size > 0 if raw is not None else _sizes(a) == _sizes(values) != []
            for a in arrays
        )
    # A type is the file's only if nothing has cast it since.
    return symptom.reason == "dtype" and any(
        raw is None and a.dtype == values.dtype and _sizes(a) == _sizes(values) for a in arrays
    )


def _sizes(array: Array) -> list[int]:
    return sorted(size for size in array.shape if size != 1)


def _offenders(values: Array, symptom: Finding) -> Array:
    if symptom.reason == "sparse" or values.dtype.kind not in "iuf":
        return np.zeros(values.shape, bool)
    found: Array = np.isclose(values, float(symptom.found), rtol=1e-6, atol=0)
    return found


def _has_same_fault(stored: Array, values: Array, symptom: Finding) -> bool:
    if symptom.reason == "sparse":
        # Its share of zeros, which a crop may have raised, must be as bad.
        least = float(symptom.expected.rpartition(" ")[2])
        return bool(np.count_nonzero(stored) < least * stored.size)
    # A photo holds nearly any value of its mask, but has another number of axes.
    alike = stored.ndim == 1 or len(_sizes(stored)) == len(_sizes(values))
    return alike and bool(_offenders(stored, symptom).any())


def _has_bytes_of(stored: Array, values: Array, offenders: Array) -> bool:
    """For formats that we cannot decode, but that mostly store values as they are."""
    if not offenders.any():
        return False
    start = min(int(offenders.argmax()), max(values.size - _MATCHED_VALUES, 0))
    run = values.reshape(-1)[start : start + _MATCHED_VALUES].tobytes()
    return len(run) >= _MATCHED_VALUES and run in stored.tobytes()
