"""Finds the samples that fail a step, and makes sure that they are the cause."""

import contextlib

import torch

from sureload.torch._diagnosis.evidence import Evidence
from sureload.torch._diagnosis.origins import Origin, Origins
from sureload.torch._diagnosis.rerun import Ending, Outcome, Rerun, error_words
from sureload.torch._diagnosis.search import Culprits, Places, find_culprits
from sureload.torch._diagnosis.splitting import Splitter

_OTHER_DRAWS = 2
_NEAR_THE_LIMIT = 0.75
"""As a power of a dtype's largest value: 4,094 in float16."""


class _CannotSplit(Exception):
    pass


class _Parts:
    """Tries parts of the batch for the failure that the whole has."""

    def __init__(self, rerun: Rerun, splitter: Splitter, whole: Outcome) -> None:
        self._rerun, self._splitter, self._whole = rerun, splitter, whole
        self._keeps_size = bool(splitter.left_whole)

    def fails(self, places: Places, seed: int | None = None) -> bool:
        """Some steps need the full size, and batch norm more than one sample. After an error that
        the whole batch does not have, the other places are therefore filled with copies."""
        taken = places
        if self._keeps_size:
            size, own = self._splitter.size, set(places)
            taken = [p if p in own else places[p % len(places)] for p in range(size)]
        backward = self._whole.ending is not Ending.BAD_LOSS
        outcome = self._rerun.run(self._splitter.take(taken), backward=backward, seed=seed)
        if outcome.error is None or outcome.path == self._whole.path:
            return outcome.ending is self._whole.ending
        if self._keeps_size:
            raise _CannotSplit(f"a part of the batch raises {error_words(outcome.error)}")
        self._keeps_size = True
        return self.fails(places, seed)


def choose_splitter(ways: list[Splitter], rerun: Rerun, whole: Outcome) -> Splitter:
    """Eight photos in a list could be eight fields of three samples, but the step refuses that."""
    for splitter in ways if len(ways) > 1 else ():
        half = splitter.take(list(range((splitter.size + 1) // 2)))
        if rerun.run(half, backward=False).path in ((), whole.path):
            return splitter
    return ways[0]


def _suspect(origin: Origin | None, size: int) -> int | None:
    """The one place at which the first bad tensor was bad, if it has a row for each sample."""
    is_one = origin is not None and len(origin.rows) == size and sum(origin.rows) == 1
    return origin.rows.index(True) if origin and is_one and not origin.is_weight else None


def _search(rerun: Rerun, splitter: Splitter, evidence: Evidence) -> None:
    outcome, parts = evidence.outcome, _Parts(rerun, splitter, evidence.outcome)
    found = find_culprits(parts.fails, splitter.size, _suspect(outcome.origin, splitter.size))
    if found.all_fail and outcome.error and (trimmed := splitter.trimmed()):
        # A sample that is too long has made all the others so, by their padding.
        parts = _Parts(rerun, trimmed, outcome)
        with contextlib.suppress(_CannotSplit):
            found = find_culprits(parts.fails, splitter.size, None)
            evidence.trimmed = bool(found.samples)
    company = [place for place in found.witness if place not in found.samples]

    def is_the_cause(seed: int) -> bool:
        return parts.fails(found.witness, seed) and not (company and parts.fails(company, seed))

    if found.samples and rerun.draws and not any(map(is_the_cause, range(_OTHER_DRAWS))):
        evidence.unsplit = "other random draws give another result, so those are the cause"
    else:
        evidence.culprits = found


def find_samples(rerun: Rerun, splitter: Splitter, evidence: Evidence, sizes: list[int]) -> None:
    outcome = evidence.outcome
    if not splitter.can_split or (splitter.size == 1 and sizes and 1 not in sizes):
        evidence.unsplit = "none could be told apart in the batch"
    elif splitter.size > 1:
        try:
            _search(rerun, splitter, evidence)
        except _CannotSplit as reason:
            evidence.unsplit = str(reason)
    elif rerun.run(splitter.take([0, 0])).ending is Ending.PASSED:
        evidence.unsplit = "the batch's one sample passes in a batch of two; set drop_last=True"
    elif not (outcome.origin and outcome.origin.is_weight):
        evidence.culprits = Culprits([0])


def try_in_company(rerun: Rerun, splitter: Splitter, evidence: Evidence) -> None:
    """A contrastive loss fails on a sound sample that is alone of its class."""
    culprits, places = evidence.culprits, list(range(splitter.size))
    bad = [*culprits.samples, *culprits.further]
    sound = [place for place in places if place not in bad]

    def passes(copies: Places) -> bool:
        backward = evidence.outcome.ending is not Ending.BAD_LOSS
        return rerun.run(splitter.take(places + copies), backward=backward).ending is Ending.PASSED

    if evidence.is_isolated and sound:
        # If any company will do, it is the batch's size that has helped.
        evidence.needs_company = passes(bad) and not passes(sound[:1] * len(bad))


def measure_the_rest(rerun: Rerun, splitter: Splitter, evidence: Evidence) -> None:
    """In a model that has diverged, the sample that overflows first is much like the others."""
    origin, culprits = evidence.outcome.origin, evidence.culprits
    bad = {*culprits.samples, *culprits.further}
    rest = [place for place in range(splitter.size) if place not in bad]
    is_the_models = origin and origin.may_be_overflow and (origin.is_learned or origin.in_backward)
    if origin and is_the_models and culprits.rest_passes and rest:
        part = splitter.take([rest[place % len(rest)] for place in range(splitter.size)])
        rerun.run(
            part, origins := Origins(evidence.model, part, origin), backward=origin.in_backward
        )
        if origins.largest >= torch.finfo(origin.dtype).max ** _NEAR_THE_LIMIT:
            evidence.others_reach = origins.largest
