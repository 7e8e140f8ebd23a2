"""Sets up the native watch on files, in each process that loads samples."""

import collections
import ctypes
import functools
import multiprocessing.reduction
import os
import site
import sys
import sysconfig
import weakref
from typing import Any

from sureload import _native
from sureload._findings import Finding, logger
from sureload._fork import Origin
from sureload._manifest import Manifest

_KEEPABLE = ("checksum", "suspect", "truncated", "corrupt", "empty")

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


def memory_file(name: str) -> int:
    """As os.memfd_create, which conda's builds of Python lack."""
    close_on_exec = 1
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), close_on_exec)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


class _SharedMemory:
    """The file behind the checksums that a rank's workers remember for each other."""

    def __init__(self, samples: int, inherited: Any = None) -> None:
        self.samples = samples
        self.descriptor = inherited.detach() if inherited else memory_file("sureload-memory")
        weakref.finalize(self, os.close, self.descriptor)
        if not inherited:
            os.ftruncate(self.descriptor, _native.memory_size(samples))

    def __reduce__(self) -> tuple[Any, ...]:
        return _SharedMemory, (self.samples, multiprocessing.reduction.DupFd(self.descriptor))


class FileChecks:
    """How one loader has files checked. It goes to the workers as they start."""

    def __init__(self, io: str, manifest: Manifest | None, policy: _native.Policy, samples: int):
        self.manifest = manifest
        self._io = io
        self._kept = [r for r in _KEEPABLE if policy.judge(Finding(r, ""), True).event == "kept"]
        self._memory = _SharedMemory(samples)
        self._watcher: tuple[Origin, _native.Watcher] | None = None
        self.false_alarms: collections.Counter[str] = collections.Counter()
        """By ending, how often an absent file has turned out to be an optional one."""

    def close(self) -> None:
        self._watcher = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_watcher": None, "_warned": _warned}

    def __setstate__(self, state: dict[str, Any]) -> None:
        global _warned
        _warned |= state.pop("_warned")
        vars(self).update(state)

    def watcher(self, activity: int, in_worker: bool) -> _native.Watcher:
        """This process's. Only in a worker can all threads be taken for the sample's."""
        if self._watcher is None or not self._watcher[0].is_here:
            made = _native.Watcher(
                self._io,
                self.manifest._native if self.manifest else None,
                self._memory.descriptor,
                self._memory.samples,
                list(library_folders()),
                self._kept,
                activity,
                in_worker,
            )
            self._watcher = Origin(), made
        return self._watcher[1]
