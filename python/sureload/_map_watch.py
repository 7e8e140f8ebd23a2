"""Calls a Loader's `map` function under the watch on files that a guarded Dataset has."""

import collections
import dataclasses
import json
from collections.abc import Callable
from typing import TypeVar

from sureload import _decoders, _native, _watch
from sureload._findings import Finding, Try
from sureload._held_damage import HeldDamage
from sureload._manifest import Manifest
from sureload._spec import to_json

T = TypeVar("T")

_MOST_OPEN = 256
"""A second try comes soon after the first. An older call that had none has passed its checks."""


@dataclasses.dataclass
class Watched:
    """What the watch saw of one call."""

    tried: Try = dataclasses.field(default_factory=Try)
    """Its rejections are the faults of files, which count whatever the function made of them."""
    watch: _native.Watch | None = None
    absent: list[str] = dataclasses.field(default_factory=list)
    alone: bool = False
    """No other sample of the process loads meanwhile."""
    ambiguous: bool = False
    """Damage was met that may be this call's or that of one beside it."""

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
        self._files = _watch.FileChecks(io, manifest, policy, HeldDamage())
        self._open: collections.OrderedDict[int, _native.Watch] = collections.OrderedDict()

    def begin(self) -> Try:
        """For when the threads start. Gives what to log of the files read or mapped so far."""
        return self._files.begin_pass()

    def close(self) -> None:
        self._open.clear()
        self._files.close()

    def call(self, call: _native.MapCall, function: Callable[[], T], watched: Watched) -> T:
        """Gives what `function` returns or raises, and fills in `watched` either way."""
        failure, watcher = call.first_failure, self._files.watcher()
        earlier = self._open.pop(call.key, None)
        calls = _watch.Calls(None, last=failure is not None, watcher=watcher)
        if failure is not None and earlier is not None:
            watched.tried.findings, calls.earlier = earlier.doubt(failure), earlier
        _watch.install()
        returned = False
        with calls, _decoders.wrapped, self._files.guarding_maps():
            try:
                _native.fetch(lambda _: function(), [None], calls)
                returned = True
            finally:
                self._absorb(call, calls, returned, watched)
        result: T = calls.samples[0]
        return result

    def _absorb(
        self, call: _native.MapCall, calls: _watch.Calls, returned: bool, watched: Watched
    ) -> None:
        tried, held = watched.tried, self._files.held_damage
        watched.watch, outcome = calls.outcome(0)
        tried.files, tried.rejections = outcome.files, outcome.verdicts
        tried.findings, tried.reads = tried.findings + outcome.findings, outcome.reads
        watched.absent = [name for name, want in outcome.absent.items() if want]
        by_hearsay = outcome.disturbance is not None
        if outcome.disturbance is not None and outcome.crowded and not watched.alone:
            watched.ambiguous = not call.alone
            tried.rejections = tried.rejections or [outcome.disturbance]
        if watched.watch is not None:
            self._open[call.key] = watched.watch
            if len(self._open) > _MOST_OPEN:
                self._open.popitem(last=False)[1].remember()
        may_have_cached = returned and not watched.ambiguous
        if by_hearsay:
            # The other thread may have been at other work. A next try shows that, if it reads.
            may_have_cached &= bool(tried.files or watched.absent)
        if not tried.rejections and (
            cached := held.verdict_on(call.id, tried.files, watched.absent)
        ):
            tried.rejections = [cached]
        elif tried.rejections and may_have_cached:
            held.note(call.id, tried.rejections[0], [] if by_hearsay else tried.files)
