"""Calls the user's collate function under the watch on files, since it may read for its samples."""

import collections
import contextlib
import os
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from sureload import _decoders, _findings, _native, _watch
from sureload._errors import BadSample, bad_sample, is_no_fault_of_a_sample
from sureload._findings import Finding, Try, add_reads
from sureload._turns import Turn
from sureload.torch._fetching.messages import StepReport
from sureload.torch._judging import leaves


class _MetAside(BadSample):
    """A thread that is older than the call has met the damage, for it or for other work."""


def twice_if_unsure(function: Callable[[Any], Any], samples: Any) -> Any:
    """Damage that such a thread meets in a second call too is the function's own."""
    with contextlib.suppress(_MetAside):
        return function(samples)
    return function(samples)


class CollateWatch:
    """Raises BadSample for a call that meets damage. The fetcher then calls it with fewer samples,
    as after any exception, to find those for which the damage is read."""

    def __init__(self, function: Callable[[Any], Any], watcher: _native.Watcher) -> None:
        self._function = function
        self._watcher = watcher
        self._report = StepReport(0)
        self._times_met: collections.Counter[str] = collections.Counter()
        self._taken_in: list[Finding] = []
        """Damage for which the function raised nothing, so that it may have cached the result."""

    @contextlib.contextmanager
    def step(self, report: StepReport) -> Iterator[None]:
        """The calls within report their reads there."""
        self._report, self._taken_in = report, []
        self._times_met.clear()
        yield
        for damage in self._taken_in:
            if self._times_met[os.path.realpath(damage.path)] == 1:
                raise _watch.stop_for_damage(damage)

    def __call__(self, samples: Any) -> Any:
        calls = _watch.Calls(None, last=True, watcher=self._watcher)
        try:
            with calls, _decoders.wrapped, Turn(alone=False):
                _native.fetch(self._collate, [samples], calls)
        except Exception as error:
            if is_no_fault_of_a_sample(error) or not (damage := self._absorb(calls, False)):
                raise
            # Its handles would stay open, with buffers that hide the damage from the next calls.
            traceback.clear_frames(error.__traceback__)
            raise damage from error
        if damage := self._absorb(calls, True):
            raise damage
        return calls.samples[0]

    def _collate(self, samples: Any) -> Any:
        batch = self._function(samples)
        # The batch may hold views of a map, which nothing has touched yet.
        if self._watcher.has_damaged_maps():
            _native.Scan(leaves.TYPES).add(batch)
        return batch

    def _absorb(self, calls: _watch.Calls, returned: bool) -> BadSample | None:
        """Reports on a call, and gives the error for the first damage that it met."""
        watch, outcome = calls.outcome(0)
        self._tell(outcome.findings, outcome.reads)
        if watch is None:
            return None
        verdicts = [
            each for each in outcome.verdicts if not (returned and _is_anothers(each, outcome))
        ]
        if not verdicts:
            watch.remember()
            return None
        first = verdicts[0]
        self._tell(watch.doubt(first), _findings.NO_READS)
        self._times_met.update({os.path.realpath(verdict.path) for verdict in verdicts})
        if returned and outcome.used_aside.get(first.path) == _watch.STRANGER:
            return bad_sample(first, _MetAside)
        # A read that failed may well succeed in the next call.
        if returned and first.reason != "unreadable":
            self._taken_in.append(first)
        return bad_sample(first)

    def _tell(self, findings: list[Finding], reads: _findings.Reads) -> None:
        self._report.reads = add_reads(self._report.reads, reads)
        if findings:
            self._report.notes.append(Try(name="collate_fn", findings=findings))


def _is_anothers(verdict: Finding, outcome: _watch.Outcome) -> bool:
    """Whether another thread met the damage while a sample of another loader was loading."""
    met_by_another = outcome.disturbance is not None and outcome.disturbance.path == verdict.path
    return met_by_another and outcome.crowded
