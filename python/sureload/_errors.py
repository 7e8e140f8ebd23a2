"""The exceptions that sureload raises."""

import errno
import os
from collections.abc import Iterable
from typing import Any

from sureload import _native
from sureload._findings import Finding, logger

_NOTE = "sureload: this was raised for"
_MOST_NAMED = 64


class Error(Exception):
    """Base of all that sureload raises."""


class SpecError(Error, ValueError):
    """A spec, table, manifest, saved state or argument is wrong."""


class OutageError(Error, RuntimeError):
    """The machine or the storage as a whole failed, so no sample is to blame."""


class PolicyError(Error, RuntimeError):
    """The policy stopped the run: a `fail` action, a spent budget, or no substitute."""


class BadSample(Error):
    """One sample cannot be used. Raise it in your own Dataset to reject a sample."""

    def __init__(
        self,
        message: str = "rejected by the dataset",
        reason: str = "custom",
        path: str | os.PathLike[str] | None = None,
        field: str | None = None,
    ) -> None:
        if reason not in _native.reasons:
            raise SpecError(
                f"unknown reason {reason!r}; {_native.suggest(reason, _native.reasons)}"
            )
        self._finding = Finding(reason, str(message), field or "", os.fsdecode(path or ""))
        super().__init__(message)

    @property
    def reason(self) -> str:
        """A reason code, such as "truncated"."""
        return self._finding.reason

    @property
    def path(self) -> str | None:
        return self._finding.path or None

    @property
    def field(self) -> str | None:
        return self._finding.field or None

    def __str__(self) -> str:
        return _native.describe(self._finding)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args, self.__dict__


def bad_sample(finding: Finding, kind: type[BadSample] = BadSample) -> BadSample:
    error = kind(finding.message)
    error._finding = finding
    return error


def is_no_fault_of_a_sample(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC)
    if isinstance(error, RuntimeError) and not isinstance(error, Error):
        return "can't allocate memory" in str(error) or "shared memory" in str(error)
    ours = isinstance(error, Error) and not isinstance(error, BadSample)
    return ours or isinstance(
        error, MemoryError | ImportError | KeyboardInterrupt | SystemExit | GeneratorExit
    )


def note_place(error: BaseException, samples: str, files: Iterable[str]) -> None:
    """Says where an error that passes through arose. The first caller knows that best."""
    notes = getattr(error, "__notes__", [])
    ours = isinstance(error, Error | StopIteration) or any(n.startswith(_NOTE) for n in notes)
    # What we raise again for a sample has torch's wording, and names that sample already.
    if isinstance(error, Exception) and not ours and not str(error).startswith("Caught "):
        read = list(dict.fromkeys(files))
        listed = ", ".join(read[:_MOST_NAMED]) + ", and more" * (len(read) > _MOST_NAMED)
        note = _native.without_secrets(f"{_NOTE} {samples}, which read {listed or 'no file'}")
        vars(error)["__notes__"] = [*notes, note]
        # Python 3.10 prints no notes.
        logger.error("%s: %s\n%s", type(error).__name__, error, note)
