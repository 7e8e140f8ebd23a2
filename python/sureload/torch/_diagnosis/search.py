"""Finds the fewest samples with which a step fails, in about log2(batch) runs if one is enough."""

import bisect
import dataclasses
import itertools
import random
from collections.abc import Callable, Iterator

Places = list[int]
Fails = Callable[[Places], bool]

_MOST_TOGETHER = 4
_MOST_FURTHER = 3
_SINGLES = 8


@dataclasses.dataclass
class Culprits:
    samples: Places = dataclasses.field(default_factory=list)
    further: Places = dataclasses.field(default_factory=list)
    """Those that fail the step even without the others."""
    rest_passes: bool = False
    witness: Places = dataclasses.field(default_factory=list)
    """The smallest part with `samples` that was seen to fail."""
    all_fail: bool = False
    """No part of the batch passed. With neither this nor samples, it takes many together."""


def _parts(places: Places) -> Iterator[Places]:
    """Halves, quarters, and then single samples, which must not keep step with a periodic fault."""
    for count in (2, 4):
        ends = [len(places) * part // count for part in range(count + 1)]
        yield from (places[start:end] for start, end in itertools.pairwise(ends) if end > start)
    yield from ([place] for place in random.Random(0).sample(places, min(_SINGLES, len(places))))


class _Search:
    """Where it can, it tries suspects together with samples that are known to pass. A batch of one
    can fail for reasons of its own, such as a standard deviation."""

    def __init__(self, fails: Fails, size: int) -> None:
        self._ask = fails
        self._known = {frozenset(range(size)): True}

    def fails(self, places: Places) -> bool:
        if (key := frozenset(places)) not in self._known:
            self._known[key] = self._ask(sorted(places))
        return self._known[key]

    def fewest(self, places: Places, sound: Places) -> Places:
        """`places` fail, and `sound` among them pass. Empty if it takes too many."""
        needed: Places = []
        order, passing = sound + [place for place in places if place not in sound], len(sound)
        while len(needed) < _MOST_TOGETHER:
            # The shortest start of the order that fails ends with a sample that is needed.
            length = bisect.bisect(
                range(len(order)), False, passing + 1, key=lambda n: self.fails(needed + order[:n])
            )
            *order, last = order[:length]
            needed, passing = [*needed, last], 0
            if not order or self.fails(needed) or self._fails_in_any_company(needed, order):
                return sorted(needed)
        return []

    def smallest_failing(self, needed: Places) -> Places:
        failing = (part for part, fails in self._known.items() if fails and part >= set(needed))
        return min(map(sorted, failing), key=len)

    def _fails_in_any_company(self, needed: Places, others: Places) -> bool:
        """As under a loss that compares each sample with the others."""
        company = others[0], others[-1]
        return len(others) > 2 and all(self.fails([*needed, other]) for other in company)


def find_culprits(fails: Fails, size: int, suspect: int | None) -> Culprits:
    """For a batch of `size` samples, at least two, that fails as a whole.

    `suspect` is a place at which the whole batch was seen to fail. If the rest passes, that settles
    it. A loss that needs each sample's partner would fail on most parts, and mislead the search.
    """
    search, places = _Search(fails, size), list(range(size))
    if suspect is not None and not search.fails([place for place in places if place != suspect]):
        return Culprits([suspect], rest_passes=True, witness=places)
    sound = next((part for part in _parts(places) if not search.fails(part)), None)
    if sound is None:
        return Culprits(all_fail=True)
    culprits = Culprits(found := search.fewest(places, sound))
    while found:
        places = [place for place in places if place not in found]
        sound = [place for place in sound if place not in found]
        culprits.rest_passes = not places or not search.fails(places)
        if culprits.rest_passes or len(culprits.further) >= _MOST_FURTHER:
            break
        found = search.fewest(places, sound)
        if 0 < len(found) < len(culprits.samples):
            culprits.samples, culprits.further = found, culprits.further + culprits.samples
        else:
            culprits.further += found
    culprits.witness = search.smallest_failing(culprits.samples)
    return culprits
