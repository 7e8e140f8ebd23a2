"""Sets up the native watch on files, in each process that loads samples."""

import contextlib
import dataclasses
import functools
import os
import site
import sys
import sysconfig
from collections import Counter
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import Any

from sureload import _native
from sureload._errors import OutageError, PolicyError
from sureload._findings import NO_READS, Finding, Reads, Try, add_reads, current, logger
from sureload._fork import Origin
from sureload._held_damage import HeldDamage, empty_hdf5_buffers
from sureload._manifest import Manifest
from sureload._shared_file import SharedFile

STRANGER = 2
"""The native Kin of a thread that no sample has started."""

_warned = False


@functools.cache
def library_folders() -> tuple[str, ...]:
    """Where installed code is. Each ends with a slash."""
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    for prefix in (sys.prefix, sys.base_prefix):
        folders += [os.path.join(prefix, name) for name in ("lib", "share", "etc", "ssl")]
    return tuple(os.path.join(os.path.abspath(folder), "") for folder in folders)


def install() -> bool:
    """Covers all libraries that are loaded now. Returns whether it could, and warns once if not."""
    global _warned
    failure = _native.hook_libc()
    if failure and not _warned:
        _warned = True
        logger.warning(
            "the files that samples read cannot all be watched (%s), so each sample counts as "
            "one unverified read",
            failure,
        )
    return not failure


@dataclasses.dataclass
class Outcome:
    """What the watch saw of one call: the native SampleWatch::Outcome."""

    files: list[str] = dataclasses.field(default_factory=list)
    reads: Reads = NO_READS
    absent: dict[str, int] = dataclasses.field(default_factory=dict)
    used_aside: dict[str, int] = dataclasses.field(default_factory=dict)
    """The files that only other threads used, with their Kin."""
    written: list[str] = dataclasses.field(default_factory=list)
    findings: list[Finding] = dataclasses.field(default_factory=list)
    verdicts: list[Finding] = dataclasses.field(default_factory=list)
    """Faults of files, which reject the sample even if the dataset swallowed their exceptions."""
    outsider: str = ""
    failed_a_read: bool = False
    disturbance: Finding | None = None
    """Damage that another thread met meanwhile, for this sample or for other work."""
    crowded: bool = False
    """A sample of another loader was loading too."""
    gave_damage: bool = False
    """The dataset was given damaged bytes or pixels, and no error."""

    def without_code(self) -> "Outcome":
        """A sample may import a module, or warn with a line of one. That is no read of data."""
        code = module_files()
        if code.isdisjoint(self.files):
            return self
        files = [name for name in self.files if name not in code]
        verified, examined, unverified, once = self.reads
        unverified = max(unverified - len(self.files) + len(files), examined)
        outsider = "" if self.outsider in code else self.outsider
        reads = verified, examined, unverified, once
        return dataclasses.replace(self, files=files, reads=reads, outsider=outsider)


def module_files() -> frozenset[str]:
    return _module_files(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _module_files(count: int) -> frozenset[str]:
    """`count` is that of the modules. A lazy one must not be woken by a look at its attributes."""
    modules = [each for each in list(sys.modules.values()) if issubclass(type(each), ModuleType)]
    files = (object.__getattribute__(each, "__dict__").get("__file__") for each in modules)
    return frozenset(file for file in files if isinstance(file, str))


@dataclasses.dataclass
class Calls:
    """Some calls of a function in a row. `_native.fetch` reads and fills it."""

    scan: _native.Scan | None
    first_slot: int = 0
    last: bool = False
    """No second try will follow."""
    earlier: _native.Watch | None = None
    gives_cut_files: bool = False
    gives_damage: bool = False
    on_absence: Callable[[tuple[str, FrameType | None]], None] | None = None
    watcher: _native.Watcher | None = None
    activity: int = 0
    samples: list[Any] = dataclasses.field(default_factory=list)
    traces: dict[int, tuple[_native.Watch | None, Any, tuple[Try, ...]]] = dataclasses.field(
        default_factory=dict
    )
    """For the calls that used files: the watch, the members of its Outcome, and the notes."""
    notes: list[Try] = dataclasses.field(default_factory=list)
    _outer_notes: list[Try] | None = None

    def __enter__(self) -> None:
        """Within this, our own readers on this thread leave their notes here."""
        self._outer_notes, current.notes = current.notes, self.notes

    def __exit__(self, *exception: object) -> None:
        current.notes = self._outer_notes

    def outcome(self, index: int) -> tuple[_native.Watch | None, Outcome]:
        """Of one call, with its notes' findings and reads."""
        watch, members, notes = self.traces.get(index, (None, None, ()))
        outcome = Outcome(*members).without_code() if watch else Outcome()
        if outcome.failed_a_read:
            empty_hdf5_buffers(outcome.verdicts)
        for note in notes:
            outcome.findings += note.findings
            outcome.reads = add_reads(outcome.reads, note.reads)
        return watch, outcome


def stop_for_damage(finding: Finding) -> PolicyError:
    return PolicyError(
        f"{_native.describe(finding)}. Code other than a sample has read it, such as a Dataset's "
        "__init__, a collate_fn that caches or a thread that reads ahead, so no sample can be "
        "replaced for it. Restore the file or, if the change was meant, run "
        "`sureload index --update`"
    )


class FileChecks:
    """How one loader has files checked. It goes to the workers as they start. `io` and `policy` are
    JSON."""

    def __init__(self, io: str, manifest: Manifest | None, policy: str, held: HeldDamage) -> None:
        self.manifest = manifest
        self._io = io
        self._policy = policy
        self._memory = SharedFile()
        """The checksums that a rank's workers remember for each other."""
        os.ftruncate(self._memory.descriptor, _native.memory_size)
        self._watcher: tuple[Origin, _native.Watcher] | None = None
        self.false_alarms: Counter[str] = Counter()
        """By ending, how often an absent file has turned out to be an optional one."""
        self.held_damage = held

    def close(self) -> None:
        self._watcher = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_watcher": None, "_warned": _warned}

    def __setstate__(self, state: dict[str, Any]) -> None:
        global _warned
        _warned |= state.pop("_warned")
        vars(self).update(state)

    def watcher(self, activity: int = 0) -> _native.Watcher:
        """This process's. The first call gives the address of its native FileActivity, or 0."""
        if self._watcher is None or not self._watcher[0].is_here:
            made = _native.Watcher(
                self._io,
                self.manifest._native if self.manifest else None,
                self._memory.descriptor,
                list(library_folders()),
                _native.Policy.from_json(self._policy),
                activity,
            )
            self._watcher = Origin(), made
        return self._watcher[1]

    def verify_maps(self) -> Try:
        """Verifies the files of the manifest that this process has mapped, unless that is done."""
        files, findings = self.watcher().verify_maps()
        for failure in (finding for finding in findings if finding.event == "rejected"):
            kind = PolicyError if failure.reason == "checksum" else OutageError
            raise kind(f"a mapped file cannot be used: {_native.describe(failure)}")
        return Try(name="a mapped file", findings=findings, reads=(0, 0, 0, files))

    def begin_pass(self) -> Try:
        """For the main process, before its workers start. Gives what to log of the files that the
        program has read or mapped so far, and raises if it has taken in damage."""
        # Forked workers inherit both.
        install()
        module_files()
        findings, reads = _native.take_standing_findings()
        for damage in (finding for finding in findings if finding.event == "rejected"):
            raise stop_for_damage(damage)
        maps = self.verify_maps()
        reads = add_reads(reads, maps.reads)
        return Try(name="the start", findings=findings + maps.findings, reads=reads)

    @contextlib.contextmanager
    def guarding_maps(self) -> Iterator[None]:
        """While it lasts, a touch of a damaged block of a map is noticed."""
        watcher = self.watcher()
        watcher.arm()
        try:
            yield
        finally:
            stray = watcher.disarm()
        if stray is not None:
            raise stop_for_damage(stray)
