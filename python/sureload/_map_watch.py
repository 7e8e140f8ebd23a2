"""Calls a Loader's `map` function under the watch on files that a guarded Dataset has."""

import collections
import contextlib
import dataclasses
import json
import os
import threading
from collections.abc import Callable
from typing import Any

from sureload import _decoders, _findings, _native, _watch
from sureload._findings import Finding, Try, add_reads
from sureload._fork import lock_for
from sureload._held_damage import empty_hdf5_buffers
from sureload._manifest import Manifest
from sureload._spec import to_json

_MOST_OPEN = 256
"""A second try comes soon after the first. An older call that had none has passed its checks."""


@dataclasses.dataclass
class Watched:
    """What the watch saw of one call."""

    tried: Try = dataclasses.field(default_factory=Try)
    """Its rejections are the faults of files, which count whatever the function made of them."""
    watch: _native.Watch | None = None
    absent: list[str] = dataclasses.field(default_factory=list)

    def explain(self, symptom: Finding) -> Finding:
        """The symptom with the file that caused it, if there is evidence against one."""
        if symptom.path or self.watch is None:
            return symptom
        self.watch.doubt(symptom)
        causes = [(name, self.watch.suspect(name)[0]) for name in self.tried.files]
        causes += [(name, Finding("missing", "does not exist")) for name in self.absent]
        for name, cause in causes:
            if cause is not None:
                message = f"{cause.message} (seen as {symptom.reason}: {symptom.message})"
                return dataclasses.replace(symptom, reason=cause.reason, message=message, path=name)
        return symptom


class MapWatch:
    def __init__(self, spec: _native.Spec) -> None:
        described = json.loads(spec.to_json())
        root, path = described["root"], described.get("manifest")
        manifest = Manifest(path, root) if path and "://" not in root else None
        io, policy = to_json(described["io"]), to_json(described["policy"])
        # Calls run side by side, so a thread that none of them started belongs to none.
        self._files = _watch.FileChecks(io, manifest, policy, all_threads=False)
        self._open: collections.OrderedDict[int, _native.Watch] = collections.OrderedDict()
        self._lock: threading.RLock = lock_for(self)
        self._at_start = Try()

    def begin(self) -> None:
        """For when the threads start."""
        self._at_start = self._files.begin_pass()

    def close(self) -> None:
        self._open.clear()
        self._files.close()

    def call(self, call: _native.MapCall, function: Callable[[], Any], watched: Watched) -> Any:
        """Gives what `function` returns or raises, and fills in `watched` either way."""
        failure, watcher = call.first_failure, self._files.watcher()
        earlier = self._open.pop(call.key, None)
        calls = _watch.Calls(None, last=failure is not None, watcher=watcher)
        if failure is not None and earlier is not None:
            watched.tried.findings, calls.earlier = earlier.doubt(failure), earlier
        _watch.install()
        _findings.current.notes = calls.notes
        # Once a call has touched a damaged page of a map, those beside it would find it open.
        alone = self._lock if watcher.guards_maps else contextlib.nullcontext()
        returned = False
        with alone, _decoders.wrapped, self._files.guarding_maps():
            try:
                _native.fetch(lambda _: function(), [None], calls)
                returned = True
            finally:
                _findings.current.notes = None
                self._absorb(call, calls, returned, watched)
        return calls.samples[0]

    def _absorb(
        self, call: _native.MapCall, calls: _watch.Calls, returned: bool, watched: Watched
    ) -> None:
        tried, held = watched.tried, self._files.held_damage
        watched.watch, members, notes = calls.traces.get(0, (None, None, ()))
        if watched.watch is not None:
            outcome = _watch.Outcome(*members).without_code()
            tried.files, tried.rejections = outcome.files, outcome.verdicts
            tried.findings, tried.reads = tried.findings + outcome.findings, outcome.reads
            watched.absent = [name for name, want in outcome.absent.items() if want]
            if outcome.failed_a_read:
                empty_hdf5_buffers(outcome.verdicts)
            self._open[call.key] = watched.watch
            if len(self._open) > _MOST_OPEN:
                self._open.popitem(last=False)[1].remember()
        if not tried.rejections and (cached := held.verdict_on(call.id, tried.files)):
            tried.rejections = [cached]
        elif tried.rejections and returned and (calls.last or not _may_be_anothers(tried)):
            held.note(call.id, tried.rejections[0], tried.files)
        at_start, self._at_start = self._at_start, Try()
        for note in (*notes, at_start):
            tried.findings += note.findings
            tried.reads = add_reads(tried.reads, note.reads)


def _may_be_anothers(tried: Try) -> bool:
    """A touch of a map is held against all calls that ran at the time."""
    return os.path.isabs(path := tried.rejections[0].path) and path not in tried.files
