"""Damage that a Dataset or its libraries hold on to, and would give out later with no read."""

import base64
import concurrent.futures
import ctypes
import dataclasses
import errno
import fcntl
import functools
import gc
import os
import pickle
import sys
import weakref
from collections.abc import Container, Set
from contextlib import nullcontext
from typing import Any

from sureload import _native
from sureload._errors import PolicyError
from sureload._findings import Finding
from sureload._shared_file import SharedFile

_MOST_HELD = 100_000
_MAY_BE_HELD = "; that was at an earlier try, whose result may have been cached"


class HeldDamage:
    """What a Dataset has been refused. Its cache may be in shared memory or on disk, so workers
    tell each other through `journal`, which has a line for each sample."""

    def __init__(self, journal: SharedFile | None = None) -> None:
        self._cached: dict[int, tuple[Finding, frozenset[str]]] = {}
        self._in_futures: dict[str, Finding] = {}
        self._journal = journal
        self._known: set[int] = set()
        self._known_size = 0
        """These two say what this process has read of the journal."""
        if journal is not None:
            fcntl.fcntl(journal.descriptor, fcntl.F_SETFL, os.O_APPEND)

    def _catch_up(self) -> None:
        if self._journal is None:
            return
        descriptor, start = self._journal.descriptor, self._known_size
        if (size := os.lseek(descriptor, 0, os.SEEK_END)) == start:
            return
        *lines, unfinished = os.pread(descriptor, size - start, start).split(b"\n")
        news = dict(pickle.loads(base64.b64decode(line)) for line in lines)
        self._cached.update(news)
        self._known.update(news)
        self._known_size = size - len(unfinished)

    def samples(self) -> Set[int]:
        """The ids of those that may have cached damage."""
        self._catch_up()
        return self._cached.keys()

    def note(self, sample: int, verdict: Finding, files: list[str]) -> None:
        """For a sample that came out in spite of a damaged file."""
        if len(self.samples()) >= _MOST_HELD or verdict.message.endswith(_MAY_BE_HELD):
            return
        verdict = dataclasses.replace(verdict, message=verdict.message + _MAY_BE_HELD)
        held = self._cached[sample] = verdict, frozenset(files) - {verdict.path}
        if self._journal is not None and sample not in self._known:
            line = base64.b64encode(pickle.dumps((sample, held))) + b"\n"
            os.write(self._journal.descriptor, line)

    def verdict_on(self, sample: int, files: list[str], absent: Container[str]) -> Finding | None:
        """A sample that no longer asks for the damaged file, nor reads any other in its place, has
        it from a cache. One that does is judged by what it finds."""
        self._catch_up()
        verdict, sound = self._cached.get(sample, (None, frozenset[str]()))
        if verdict is None or verdict.path in absent or not sound.issuperset(files):
            self._cached.pop(sample, None)
            return None
        return verdict

    def leave_to_its_future(self, verdict: Finding) -> bool:
        """Whether the error for that file waits in a Future, as when a Dataset reads ahead. The
        verdict then belongs to the sample that asks for the result."""
        future = concurrent.futures.Future
        finished = (each for each in gc.get_referrers(future) if type(each) is future)
        errors = (each.exception() for each in finished if each.done() and not each.cancelled())
        if not any(refused_path(error) == verdict.path and _is_unseen(error) for error in errors):
            return False
        if len(self._in_futures) < _MOST_HELD:
            self._in_futures[verdict.path] = verdict
        return True

    def verdict_behind(self, error: BaseException) -> Finding | None:
        """For an error that may have come out of such a Future."""
        return self._in_futures.get(refused_path(error) or "")


_by_dataset: dict[tuple[int, str], HeldDamage] = {}


def damage_held_by(dataset: Any, policy: str) -> HeldDamage:
    """A Dataset's caches outlive a loader, so its loaders with one policy get the same object."""
    key = id(dataset), policy
    held = _by_dataset.get(key) or HeldDamage(SharedFile())
    # A list or a range takes no weak reference, and has no cache either.
    if type(dataset).__weakrefoffset__ and key not in _by_dataset:
        _by_dataset[key] = held
        weakref.finalize(dataset, _by_dataset.pop, key)
    return held


def refused_path(error: BaseException | None) -> str | None:
    """The file that an open was refused for, or "" for a read. None for any other error."""
    if not isinstance(error, OSError) or error.errno not in (errno.EIO, errno.ENOENT):
        return None
    return (
        os.fsdecode(error.filename) if isinstance(error.filename, str | bytes | os.PathLike) else ""
    )


def _is_unseen(error: BaseException | None) -> bool:
    """An error that `result()` has raised again has that caller at the top of its traceback."""
    trace = error and error.__traceback__
    return bool(trace and trace.tb_frame.f_globals["__name__"] == "concurrent.futures.thread")


@functools.lru_cache(maxsize=1)
def _hdf5_libraries(modules: int) -> set[str]:
    """Those that are loaded, which changes only with the number of `modules`."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = {line[line.index("/") :].rstrip("\n") for line in maps if "/libhdf5" in line}
    return {path for path in paths if os.path.exists(path)}


def _open_datasets(hdf5: ctypes.CDLL) -> list[ctypes.c_int64]:
    all_files, datasets = ctypes.c_int64(0x1F), 0x2
    count = max(hdf5.H5Fget_obj_count(all_files, datasets), 0)
    ids = (ctypes.c_int64 * count)()
    found = hdf5.H5Fget_obj_ids(all_files, datasets, ctypes.c_size_t(count), ids)
    return [ctypes.c_int64(each) for each in ids[: max(found, 0)]]


def _file_of(hdf5: ctypes.CDLL, dataset: ctypes.c_int64) -> tuple[str, bool]:
    """Its name, and whether it is open for writing."""
    name, intent = ctypes.create_string_buffer(4096), ctypes.c_uint()
    hdf5.H5Iget_file_id.restype = ctypes.c_int64
    file = ctypes.c_int64(hdf5.H5Iget_file_id(dataset))
    hdf5.H5Fget_name(file, name, ctypes.c_size_t(len(name)))
    hdf5.H5Fget_intent(file, ctypes.byref(intent))
    hdf5.H5Fclose(file)
    return os.fsdecode(name.value), bool(intent.value & 1)


def empty_hdf5_buffers(verdicts: list[Finding]) -> None:
    """HDF5 keeps 64 KiB around the last rows that it read of a dataset, and trusts that buffer even
    if the read failed. The next rows would then be wrong ones. Refreshing the dataset drops it."""
    damaged = {os.path.realpath(verdict.path): verdict for verdict in verdicts}
    h5py: Any = sys.modules.get("h5py")
    with h5py._objects.phil if h5py else nullcontext():
        for hdf5 in map(ctypes.PyDLL, _hdf5_libraries(len(sys.modules))):
            for dataset in _open_datasets(hdf5):
                name, writes = _file_of(hdf5, dataset)
                if (verdict := damaged.get(os.path.realpath(name))) is None:
                    continue
                hdf5.H5Dget_offset.restype = ctypes.c_int64
                # Only a dataset that lies in one piece has that buffer, or an offset.
                if hdf5.H5Dget_offset(dataset) >= 0 and (writes or hdf5.H5Drefresh(dataset) < 0):
                    raise PolicyError(
                        f"{_native.describe(verdict)}. HDF5 would give that block to later "
                        "samples too; restore the file, or open it only for reading"
                    )
