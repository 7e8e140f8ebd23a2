"""Tells whose fault a place of the batch carries, where it holds parts of several samples.

It does so if the batch joins two loaders' batches, or has a second target for mixup. The arrays
that carry the fault are those for which a sound place's values let the step pass.
"""

import dataclasses

from sureload._explaining.wording import listed
from sureload.torch._diagnosis.naming import Source, find_copies
from sureload.torch._diagnosis.rerun import Ending, Rerun
from sureload.torch._diagnosis.search import Culprits
from sureload.torch._diagnosis.splitting import Splitter


@dataclasses.dataclass
class Carriers:
    """What is at one place."""

    sources: list[Source | None]
    strangers: str = ""
    """The fields that were found in no loader's batch, if the fault may lie in those alone."""


def _strangers(sure: list[Source], copies: list[Source], splitter: Splitter) -> set[int]:
    """Unless the loaders' own fields can account for all arrays, changed as these may be."""
    if len(splitter.stacked) <= sum(len(source.batch.fields) for source in sure):
        return set()
    return set(range(len(splitter.stacked))).difference(*(each.arrays for each in sure + copies))


def find_carriers(
    rerun: Rerun, splitter: Splitter, culprits: Culprits, sources: list[Source | None]
) -> dict[int, Carriers]:
    """For each place that is blamed."""
    bad = [*culprits.samples, *culprits.further]
    sure = [source for source in sources if source and source.is_sure]
    copies = find_copies(sure, splitter)
    strangers = _strangers(sure, copies, splitter) if sure else set()
    if len(sure) + len(copies) + bool(strangers) < 2:
        return {place: Carriers(sources) for place in bad}
    unsure = [source for source in sources if not (source and source.is_sure)]
    names = listed([splitter.stacked[number].name for number in sorted(strangers)], 40)
    sound = [place for place in range(splitter.size) if culprits.rest_passes and place not in bad]

    def carries(arrays: set[int], place: int) -> bool:
        if not arrays or not sound:
            return False
        left_out = set(bad).difference(culprits.samples if place in culprits.samples else [place])
        places = [sound[0] if each in left_out else each for each in range(splitter.size)]
        part = splitter.swapped(arrays, place, sound[0]).take(places)
        return rerun.run(part).ending is Ending.PASSED

    def at(place: int) -> Carriers:
        if found := [source for source in sure + copies if carries(source.arrays, place)]:
            return Carriers([*found])
        if unsure and carries(strangers, place):
            return Carriers(unsure)
        return Carriers(sources + copies, "" if unsure else names)

    return {place: at(place) for place in bad}
