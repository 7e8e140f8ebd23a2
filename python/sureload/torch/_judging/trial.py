"""One try at one sample: what the dataset gave or raised, and the files that it used."""

import dataclasses
import functools
import inspect
import tarfile
import traceback
import zipfile
from typing import Any

from sureload import _native
from sureload._errors import BadSample
from sureload._findings import Finding, Try
from sureload._held_damage import refused_path
from sureload._stock_torch.internals import PortableError
from sureload._watch import Outcome
from sureload.torch._judging import leaves
from sureload.torch._judging.swaps import SwapTrace

LOOKED_FOR, ASKED_FOR, OPENED = range(3)
"""How a file was found absent: the native SampleWatch::Want."""

_MOST_ABSENT = 3
"""A sample that lacks more files than this was trying names."""


def member_in(value: Any) -> str | None:
    if isinstance(value, tarfile.TarInfo):
        return value.name
    if isinstance(value, zipfile.ZipInfo):
        return value.filename
    # WebDataset's name for a sample.
    if type(value) is not dict or "__key__" not in value:
        return None
    return (
        f"{value['__key__']} of {value['__url__']}" if "__url__" in value else str(value["__key__"])
    )


@dataclasses.dataclass
class Failure:
    """What is kept of an exception. The exception itself would keep its frames alive."""

    fault: Finding
    portable: PortableError
    panic: bool
    """Native code gave up, so no traceback says in which call."""
    ended_a_generator: bool
    refusal: bool
    """It is the error with which the watch keeps a file from a library."""
    at_member: str
    """How the fault's message ends, if it arose in a member of an archive."""
    files: list[str] = dataclasses.field(default_factory=list)
    """Those that the failing call used, if that is known."""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        """For the exception that is being handled."""
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        if isinstance(error, BadSample):
            fault = dataclasses.replace(error._finding)
        else:
            fault = Finding("exception", f"{type(error).__name__}: {error}")
        fault.traceback = traceback.format_exc()
        members = (member_in(value) for f in frames[:0:-1] for value in f.f_locals.values())
        member = next(filter(None, members), None)
        fault.message += (at_member := f" (at the member {member})" if member else "")
        generator = any(frame.f_code.co_flags & inspect.CO_GENERATOR for frame in frames[1:])
        panic, refusal = not isinstance(error, Exception), refused_path(error) is not None
        return cls(fault, PortableError(), panic, generator, refusal, at_member)


@dataclasses.dataclass
class Trial:
    tried: Try
    sample: Any = None
    failure: Failure | None = None
    watch: _native.Watch | None = None
    seen: Outcome = dataclasses.field(default_factory=Outcome)
    swap: SwapTrace | None = None
    """What the dataset did once Python had found a file absent."""
    raw_types: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The dtypes that files were read as."""
    doubted: bool = False
    """Its files have been read past the cache."""

    @property
    def passed(self) -> bool:
        return not self.tried.rejections

    @functools.cached_property
    def forms(self) -> leaves.Forms:
        return leaves.forms_of(self.sample)

    def lacking(self, want: int) -> list[str]:
        """The absent files that were wanted at least so much, unless they are too many."""
        names = [name for name, how in self.seen.absent.items() if how >= want]
        return names if len(names) <= _MOST_ABSENT else []

    def loading_fault(self) -> Finding | None:
        """Why there is no sample to check."""
        if self.seen.verdicts:
            verdict, failure = self.seen.verdicts[0], self.failure
            if failure is None:
                return dataclasses.replace(verdict, traceback="")
            # The exception may say more of where the bytes were.
            told = failure.fault.message
            message = told if verdict.message in told else verdict.message + failure.at_member
            return dataclasses.replace(verdict, message=message, traceback=failure.fault.traceback)
        if self.failure is not None:
            return self.failure.fault
        return Finding("exception", "the dataset returned None") if self.sample is None else None
