"""What a report says of samples. Users delete the files that it names, so it names one only if the
failure is that sample's own."""

from collections.abc import Iterator

from sureload._explaining.explanation import Lead
from sureload._explaining.wording import listed, sample_line
from sureload.torch._diagnosis.evidence import Evidence
from sureload.torch._diagnosis.naming import Source

_NO_FILE = "Look at the learning rate, not at a file."


def place_words(places: list[int]) -> str:
    return f"place{'s' * (len(places) > 1)} {', '.join(map(str, places))}"


def _leads(source: Source) -> list[Lead]:
    explanation = source.history.explain(source.batch)
    found = (lead for lead in explanation.leads if lead.batch is explanation.batches[-1])
    return [lead for lead in found if lead.place is not None]


def _source_lines(source: Source | None, place: int) -> Iterator[str]:
    if source is None or (own := source.places[place]) is None:
        yield f"  place {place}: it cannot be told which of the loader's samples this is"
        return
    batch, leads = source.batch, _leads(source)
    if not source.is_sure:
        yield "  The samples were not recognised by their values, so do not delete a file on this."
        yield "  If it is the loader's last batch, and collate_fn keeps the order, then:"
    yield f"  epoch {batch.epoch}, step {batch.step}, place {place}: {sample_line(batch, own)}"
    messages = [lead.message for lead in leads if lead.place == own]
    yield from (f"    {message}" for message in messages[:2])
    if not source.is_sure and not messages and leads and (other := leads[0].place) is not None:
        yield f"  But another of that batch stands out, {sample_line(batch, other)}"
        yield f"    {leads[0].message}"


class Blame:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._culprits = evidence, evidence.culprits
        self._found = [*self._culprits.samples, *sorted(self._culprits.further)]

    def _recognised(self, place: int) -> list[tuple[Source, int]]:
        """The loaders' samples that are at a place, with their own places as delivered."""
        return [
            (source, own)
            for source in self._evidence.carriers[place].sources
            if source and source.is_sure and (own := source.places[place]) is not None
        ]

    def _odd_ones(self, places: list[int]) -> list[int]:
        """Those whose samples stand out."""
        return [
            place
            for place in places
            if any(lead.place == own for of, own in self._recognised(place) for lead in _leads(of))
        ]

    @property
    def is_recognised(self) -> bool:
        return any(map(self._recognised, self._culprits.samples))

    @property
    def are_many(self) -> bool:
        return bool(self._culprits.further) and not self._evidence.is_isolated

    @property
    def is_the_mixes(self) -> bool:
        return self._evidence.needs_company and not self._odd_ones(self._found)

    @property
    def is_the_models(self) -> bool:
        evidence = self._evidence
        return evidence.passes_if_mended or (evidence.has_diverged and not evidence.others_reach)

    @property
    def may_have_diverged(self) -> bool:
        """An ordinary sample can be the first for which a model's outputs get out of range."""
        evidence, origin = self._evidence, self._evidence.outcome.origin
        if not (origin and origin.is_learned and origin.may_be_overflow) or evidence.has_diverged:
            return False
        return not (self.is_the_mixes or self._odd_ones(self._culprits.samples))

    def _names(self, places: list[int]) -> Iterator[str]:
        for place in places:
            carriers = self._evidence.carriers[place]
            if field := carriers.strangers:
                yield (
                    f"  The cause may be in the field {field}, whose values are not this loader's."
                )
                yield "  If that is made from this loader's samples, and not from another's, then:"
            elif len(carriers.sources) > 1:
                yield (
                    f"  Place {place} holds parts of these samples, "
                    "and the cause may be in only one:"
                )
            for source in carriers.sources:
                yield from _source_lines(source, place)

    def _of_a_few(self) -> Iterator[str]:
        evidence, culprits = self._evidence, self._culprits
        yield from self._names(culprits.samples)
        if further := sorted(culprits.further):
            yield f"Without that, it still fails at {place_words(further)}."
            yield from self._names(further)
        if evidence.trimmed:
            yield "It is too long: the others fail only when they are padded to its length."
        if evidence.size == 1:
            yield "The batch has one sample, so this cannot tell whether others would fail too."
        elif (rest := evidence.size - len(self._found)) > 1:
            ending = "pass" if culprits.rest_passes else "fail too, when they are together"
            yield f"The other {rest} of the {evidence.size} samples {ending}."
        elif rest:
            yield f"The other sample {'passes' if culprits.rest_passes else 'fails too'}."

    def _of_many(self) -> Iterator[str]:
        more = "" if self._culprits.rest_passes else " and more"
        yield f"It fails at {place_words(sorted(self._found))}{more}."
        if odd := self._odd_ones(self._found):
            yield from self._names(odd)
        elif any(self._evidence.carriers[self._found[0]].sources) and not self.may_have_diverged:
            yield "With so many, suspect the step before any file. This is only an example:"
            yield from self._names(self._found[:1])

    def _of_all(self) -> Iterator[str]:
        evidence, origin = self._evidence, self._evidence.outcome.origin
        if evidence.ignores_batch:
            yield "Have it take its data from its argument, and not from the loop's variables."
        elif evidence.kept and evidence.may_be_spoiled:
            yield f"It uses {evidence.kept[0][0]} that is not finite, which can fail any batch."
            yield "So this batch is not cleared: its own step may have left that behind."
        elif origin and origin.is_in_batch:
            yield "All parts hold it. One sample can do that, if you mix samples before the step."
        elif evidence.time_first and not evidence.left_whole:
            names = listed(evidence.time_first, 40)
            yield f"No one sample is the cause, if the field {names} has them on its second axis."
        elif not evidence.left_whole:
            yield "No one sample is the cause: look at the model, or at what all samples share."
        if evidence.outcome.error is not None and not evidence.ignores_batch:
            yield "If your step changes its batch, give diagnose a copy from before it ran."

    def lines(self) -> Iterator[str]:
        evidence, culprits = self._evidence, self._culprits
        if evidence.unsplit:
            yield f"No sample was singled out, as {evidence.unsplit}."
            return
        if evidence.passes_if_mended:
            yield "An earlier step may have put it there, so do not delete a file of this batch."
        elif evidence.others_reach:
            yield (
                f"It overflows first at {place_words(culprits.samples)}, but the other samples "
                f"reach {evidence.others_reach:.3g} there. {_NO_FILE}"
            )
            yield from self._names(self._odd_ones(self._found))
        elif evidence.has_diverged:
            yield f"They dwarf those of the batch. {_NO_FILE}"
        elif self.is_the_mixes:
            yield f"It fails at {place_words(sorted(self._found))}, but passes with a copy added."
            yield "The loss may need two samples of a class. Look at the sampler, not at a file."
        elif self.are_many:
            yield from self._of_many()
        elif culprits.samples or evidence.size == 1:
            yield from self._of_a_few()
        elif culprits.all_fail:
            yield from self._of_all()
        else:
            yield "No small group is the cause: only many together fail, as when a sum overflows."
        if evidence.left_whole and not culprits.rest_passes:
            names = listed(evidence.left_whole, 50)
            yield f"The cause may be in the field {names}, which could not be parted into samples."
