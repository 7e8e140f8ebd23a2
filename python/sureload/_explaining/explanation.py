"""What `explain()` returns."""

import bisect
import dataclasses
import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from sureload._explaining.label import Label
from sureload._explaining.leads import Oddity, Trait, oddities
from sureload._explaining.measures import Measures, by_field
from sureload._explaining.wording import counted, listed, printable, sample_line, sample_name
from sureload._reports import BatchInfo

_MOST_LINES = 24
_MOST_SAMPLES = 4
_OF_MANY = {
    Trait.NOT_FINITE: "NaN or Inf",
    Trait.TOO_LARGE: "values that are Inf in float16",
    Trait.TOO_SMALL: "values that are 0 in float16",
}
_NEXT = (
    "To run the step again and find its cause: sureload.torch.diagnose(step, batch, model, loader)"
)


@dataclasses.dataclass(frozen=True)
class Lead:
    """One way in which a sample stands out."""

    batch: BatchInfo = dataclasses.field(repr=False)
    place: int | None
    """In the batch. None where the dataset gave the batch ready-made."""
    field: str
    message: str

    @property
    def name(self) -> str | None:
        return None if self.place is None else self.batch.names[self.place]


def _are_others(
    earlier: Sequence[tuple[Measures, list[Any]]], batches: list[BatchInfo]
) -> Iterator[bool]:
    """For each earlier sample, from the last back, whether it has not come again since. In a small
    dataset, an odd sample would else be held against itself."""
    seen = {key for batch in batches for key in batch.ids if type(key) is int}
    for (_, samples, _), ids in reversed(earlier):
        for key in reversed(ids) if len(ids) == samples else [None] * samples:
            yield type(key) is not int or key not in seen
            seen.add(key if type(key) is int else -1)


class Explanation:
    """What the last few batches held. Print it: the verdict comes first."""

    def __init__(
        self,
        batches: Iterable[BatchInfo],
        earlier: Sequence[tuple[Measures, list[Any]]],
        label: Label,
    ) -> None:
        self.batches = list(batches)
        """Oldest first."""
        self._label = label
        self._measures = [*(each[0] for each in earlier), *(b._measures for b in self.batches)]
        self._kept = list(_are_others(earlier, self.batches))[::-1]
        sizes = [batch._measures[1] for batch in self.batches]
        self._starts = list(itertools.accumulate(sizes, initial=sum(self._kept)))
        self._kept += [True] * sum(sizes)
        self._samples = self._starts[-1]

    @functools.cached_property
    def _oddities(self) -> list[Oddity]:
        found = oddities(by_field(self._measures, self._kept), self._samples, self._starts[0])
        return sorted(found, key=lambda oddity: (oddity.trait, oddity.count))

    @functools.cached_property
    def _identities(self) -> dict[int, int]:
        """For each sample of `batches`, its first appearance in them. They may span epochs."""
        firsts: dict[int, int] = {}
        identities = {sample: sample for sample in range(self._starts[0], self._samples)}
        for start, batch in zip(self._starts, self.batches, strict=False):
            for sample, key in enumerate(batch.ids, start):
                if type(key) is int and batch._measures[1] == len(batch.ids):
                    identities[sample] = firsts.setdefault(key, sample)
        return identities

    def _repeats(self, samples: Collection[int]) -> int:
        return len(samples) - len({self._identities[sample] for sample in samples})

    def _lead(self, oddity: Oddity, sample: int) -> Lead:
        number = bisect.bisect(self._starts, sample) - 1
        batch, alike = self.batches[number], oddity.count - 1 - self._repeats(oddity.words)
        others = counted(self._samples - 1 - self._repeats(self._identities), "other")
        message = f"{self._label.shown(oddity.field)} {oddity.words[sample]}"
        if alike:
            message += f", like {alike} of the {others}"
        elif self._samples > 1 and oddity.trait is not Trait.FAR:
            message += f", unlike the {others}"
        is_one = batch._measures[1] == len(batch.ids)
        return Lead(batch, sample - self._starts[number] if is_one else None, oddity.field, message)

    @functools.cached_property
    def leads(self) -> list[Lead]:
        """The likeliest cause first: those of the last batch, and then by how harmful they are."""
        found: dict[tuple[str, int], Lead] = {}
        for oddity in self._oddities:
            for sample in reversed(oddity.words) if oddity.is_rare else ():
                found.setdefault((oddity.field, sample), self._lead(oddity, sample))
        return sorted(found.values(), key=lambda lead: lead.batch is not self.batches[-1])

    @property
    def _uninspected(self) -> list[str]:
        names = dict.fromkeys(name for batch in self.batches for name in batch.uninspected)
        return [self._label.shown(name) for name in names]

    @property
    def clean(self) -> bool:
        """Whether all could be inspected, and these checks found nothing to say of it."""
        return not (self._oddities or self._uninspected)

    def _of_many(self) -> list[str]:
        """For harmful traits that are too common to tell one sample from the others."""
        lines = []
        for trait, words in _OF_MANY.items():
            if own := [each for each in self._oddities if each.trait is trait and not each.is_rare]:
                fields = listed([self._label.shown(each.field) for each in own], 50)
                name = self._lead(own[0], max(own[0].words)).name
                share = f"{own[0].count} of {self._samples}{f', such as {name}' if name else ''}"
                lines.append(f"many samples hold {words} in {fields} ({share})")
        return lines

    @property
    def verdict(self) -> str:
        if not self.batches:
            return "no batch has been delivered yet"
        if self.leads:
            lead = self.leads[0]
            who = "the batch" if lead.place is None else sample_name(lead.batch, lead.place)
            when = (
                ""
                if lead.batch is self.batches[-1]
                else f", of the earlier step {lead.batch.step},"
            )
            return f"{who}{when} stands out: {lead.message}"
        if of_many := self._of_many():
            return f"no one sample stands out, but {of_many[0]}"
        if self._uninspected:
            return (
                f"no fault found by these checks, which leave out {listed(self._uninspected, 50)}"
            )
        when = " before collate_fn" * self._label.collates
        found = f"all is finite and fits float16{when}, and no sample stands out"
        return f"no fault found by these checks: {found}"

    def _lead_lines(self) -> list[str]:
        by_sample: dict[tuple[int, int | None], list[Lead]] = {}
        for lead in self.leads:
            by_sample.setdefault((id(lead.batch), lead.place), []).append(lead)
        lines = []
        for first, *more in list(by_sample.values())[:_MOST_SAMPLES]:
            batch, place = first.batch, first.place
            who = "its batch, which came ready-made" if place is None else sample_line(batch, place)
            at = "" if place is None else f", place {place}"
            also = listed([self._label.shown(lead.field) for lead in more], 30)
            lines.append(f"  epoch {batch.epoch}, step {batch.step}{at}: {who}")
            lines.append(f"    {first.message}{f'; see also {also}' if more else ''}")
        if (rest := len(by_sample) - _MOST_SAMPLES) > 0:
            lines.append(f"  and {counted(rest, 'more sample')}, in `.leads`")
        return ["Leads", *lines] if lines else []

    def _batch_lines(self, room: int) -> list[str]:
        batch, shown = self.batches[-1], self._label.shown
        fields = [f"  {shown(name)}: NOT INSPECTED" for name in batch.uninspected]
        # The odd ones come first, as there may not be room for all.
        odd = {oddity.field for oddity in self._oddities}
        for name in sorted(batch.fields, key=lambda name: name not in odd):
            fields.append(f"  {shown(name)}: {batch.fields[name]}")
        room -= 1
        if len(batch.ids) <= room - min(len(fields), room // 2) and any(batch.files):
            samples = [f"  {sample_line(batch, place)}" for place in range(len(batch.ids))]
        else:
            where = "; `.batches[-1].files` has their files" * any(batch.files)
            samples = [f"  {counted(len(batch.ids), 'sample')}: {listed(batch.names, 60)}{where}"]
        if len(fields) > (room := room - len(samples)):
            rest = counted(len(fields) - room + 1, "more field")
            fields[room - 1 :] = [f"  and {rest}, in `.batches[-1].fields`"]
        return [f"The last batch: epoch {batch.epoch}, step {batch.step}", *fields, *samples]

    def _lines(self, heading: str) -> list[str]:
        lines = [f"{heading}: {self.verdict}."]
        if not self.batches:
            return lines
        number = len(self.batches)
        looked_at = "batch" if number == 1 else f"{number} batches"
        lines.append(f"This is of the last {looked_at} of {self._label}.")
        lines += self._lead_lines()
        lines += [f"Also, {line}." for line in self._of_many()[0 if self.leads else 1 :]]
        return lines + self._batch_lines(_MOST_LINES - 1 - len(lines))

    def under_heading(self, heading: str) -> str:
        """The report for a place within another, with no advice."""
        return printable(self._lines(heading))

    def __str__(self) -> str:
        return self.under_heading("Verdict") + f"\n{_NEXT}" * bool(self.batches)

    __repr__ = __str__
