"""What `diagnose` returns."""

import dataclasses
from collections.abc import Iterator

import torch

from sureload._explaining.explanation import Lead
from sureload._explaining.wording import counted, listed, printable, sample_line
from sureload.torch._diagnosis.carriers import Carriers
from sureload.torch._diagnosis.naming import Source
from sureload.torch._diagnosis.origins import Origin, Site
from sureload.torch._diagnosis.rerun import Ending, Outcome
from sureload.torch._diagnosis.search import Culprits

_LONGEST_ERROR = 200


@dataclasses.dataclass
class Evidence:
    """All that the runs of the step have shown."""

    outcome: Outcome = dataclasses.field(default_factory=lambda: Outcome(Ending.PASSED))
    obstacle: str = ""
    """Why the step could not be run."""
    size: int = 0
    culprits: Culprits = dataclasses.field(default_factory=Culprits)
    unsplit: str = ""
    """Why no parts of the batch could be tried."""
    left_whole: list[str] = dataclasses.field(default_factory=list)
    half: torch.dtype | None = None
    in_float32: Outcome | None = None
    carriers: dict[int, Carriers] = dataclasses.field(default_factory=dict)
    """For each place that is blamed."""
    nan_buffers: list[str] = dataclasses.field(default_factory=list)
    model: torch.nn.Module | None = None
    trimmed: bool = False
    """The samples were found only once the others had lost their padding."""
    others_reach: float = 0.0
    """What the sound samples make at the origin, if that is close to overflowing too."""
    runs: int = 0


def error_words(error: BaseException | None) -> str:
    text = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {text[:_LONGEST_ERROR]}{'...' * (len(text) > _LONGEST_ERROR)}"


def _dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _module_words(name: str) -> str:
    return f"the module {name}" if name else "the model itself"


def _places(places: list[int]) -> str:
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


class Diagnosis:
    """Why a step failed. Print it: the verdict comes first."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        outcome, in_float32 = evidence.outcome, evidence.in_float32
        self.reproduced: bool = outcome.ending is not Ending.PASSED
        """The step raised, or its loss or a gradient was not finite."""
        self.samples: list[int] = evidence.culprits.samples
        """The places in the batch of the fewest samples that cause it. Empty if any batch would, or
        if the report says that they could not be found."""
        self.module: str | None = outcome.module
        """The name in `model` of the first module whose output or gradient is not finite, or of the
        one that raised. "" is the model itself."""
        self.precision: bool = in_float32 is not None and in_float32.ending is Ending.PASSED
        """Whether the step passes in float32, with autocast off."""
        self.error: Exception | None = outcome.error
        """What the step raised."""

    @property
    def _failure(self) -> str:
        outcome = self._evidence.outcome
        if outcome.ending is Ending.RAISED:
            return f"the step raises {type(outcome.error).__name__}"
        return f"{'the loss' if outcome.ending is Ending.BAD_LOSS else 'a gradient'} is not finite"

    @property
    def verdict(self) -> str:
        evidence, origin = self._evidence, self._evidence.outcome.origin
        if evidence.obstacle:
            return f"the step was not run again, as {evidence.obstacle}"
        if not self.reproduced:
            if evidence.outcome.ended_at_backward:
                return "the step passed this time, up to its first backward(), where each run ends"
            return "the step passed this time, with a finite loss and finite gradients"
        if origin and origin.is_weight:
            return f"{self._failure}, as {origin.held_by} holds {origin.value} already"
        if evidence.others_reach:
            return f"{self._failure}, as the model's values have grown too large for all samples"
        half = ""
        if self.precision and evidence.half is not None:
            half = f", but only in {_dtype_name(evidence.half)}"
        if len(self.samples) > 1:
            return f"{self._failure} with the samples at {_places(self.samples)} together{half}"
        if evidence.culprits.further and not evidence.culprits.rest_passes:
            return f"{self._failure} with many of the batch's samples{half}"
        if self.samples and evidence.size > 1:
            sample = f"the sample at {_places(self.samples)}"
            if self._known_samples and self._may_have_diverged:
                return f"{self._failure} with {sample}, whose values do not stand out{half}"
            return f"{self._failure} {'with' if half else 'because of'} {sample}{half}"
        if evidence.culprits.all_fail:
            return f"{self._failure} with every part of the batch that was tried{half}"
        return f"{self._failure}{half}"

    def _sample_lines(self, place: int) -> Iterator[str]:
        carriers = self._evidence.carriers[place]
        if names := carriers.strangers:
            yield f"  The cause may be in the field {names}, whose values are not this loader's."
            yield "  If that is made from this loader's samples, and not from another's, then:"
        elif len(carriers.sources) > 1:
            yield f"  Place {place} holds parts of these samples, and the cause may be in only one:"
        for source in carriers.sources:
            yield from _source_lines(source, place)

    @property
    def _known_samples(self) -> list[tuple[Source, int]]:
        """Those that are blamed, with their places as delivered."""
        return [
            (source, own)
            for place in self.samples
            for source in self._evidence.carriers[place].sources
            if source and source.is_sure and (own := source.places[place]) is not None
        ]

    @property
    def _may_have_diverged(self) -> bool:
        """An ordinary sample can be the first for which a model's outputs get out of range."""
        evidence, origin = self._evidence, self._evidence.outcome.origin
        if not (origin and origin.is_learned and origin.may_be_overflow) or evidence.others_reach:
            return False
        known = self._known_samples
        return not any(lead.place == own for source, own in known for lead in _leads(source))

    def _about_samples(self) -> Iterator[str]:
        evidence, culprits = self._evidence, self._evidence.culprits
        if evidence.others_reach:
            yield (
                f"It overflows first at {_places(self.samples)}, but the other samples reach "
                f"{evidence.others_reach:.3g} there. Look at the learning rate, not at a file."
            )
        for place in self.samples:
            yield from self._sample_lines(place)
        if culprits.further:
            yield f"Without that, it still fails at {_places(sorted(culprits.further))}."
            for place in sorted(culprits.further):
                yield from self._sample_lines(place)
        if evidence.trimmed:
            yield "It is too long: the others fail only when they are padded to its length."
        if evidence.unsplit:
            yield f"No sample was singled out, as {evidence.unsplit}."
        elif evidence.size == 1:
            yield "The batch has one sample, so this cannot tell whether others would fail too."
        elif self.samples:
            rest = evidence.size - len(self.samples) - len(culprits.further)
            ending = "pass" if culprits.rest_passes else "hold more that fail"
            if rest > 1:
                yield f"The other {rest} of the {evidence.size} samples {ending}."
            elif rest:
                yield f"The other sample {'passes' if culprits.rest_passes else 'fails too'}."
        elif culprits.all_fail:
            yield "No one sample is the cause: look at the model, or at what all samples share."
            if self.error is not None:
                yield "If your step changes its batch, give diagnose a copy from before it ran."
        else:
            yield "No few samples are the cause: only many together fail, as when a sum overflows."
        if evidence.left_whole and not evidence.unsplit and not culprits.rest_passes:
            names = listed(evidence.left_whole, 50)
            yield f"The cause may be in the field {names}, which could not be parted into samples."

    def _at(self, site: Site) -> str:
        if site.module is not None:
            inside = f"in {_module_words(site.module)} ({site.kind})"
        elif self._evidence.model is not None:
            inside = "outside the model" + f", in a {site.kind}" * bool(site.kind)
        else:
            inside = f"in a {site.kind}" * bool(site.kind)
        return "".join(f", {part}" for part in (inside, site.line and f"at {site.line}") if part)

    def _about_origin(self, origin: Origin) -> Iterator[str]:
        name, dtype = origin.site.operation.strip("_"), _dtype_name(origin.dtype)
        at = self._at(origin.site)
        if origin.held_by:
            used = at and f", which is used{at[1:]}"
            yield f"The {origin.value} comes from {origin.held_by}{used}."
        else:
            maker = f"a cast to {dtype}" if name == "to_copy" else f"`{name}` in {dtype}"
            maker = f"the backward pass of {maker}" if origin.in_backward else maker
            yield f"The first {origin.value} is made by {maker}{at}."
            yield from [f"  It was given {origin.inputs}."] * bool(origin.inputs)
        if self._may_have_diverged:
            yield "  The weights share in that. If the data looks sound, suspect the learning rate."
        if self.module and self.module != origin.site.module:
            yield f"From there it reaches an output or a gradient of the module {self.module}."
        if origin.is_weight:
            yield "An earlier step did that. From a checkpoint, diagnose the first bad gradient."

    def _about_precision(self) -> Iterator[str]:
        evidence, again = self._evidence, self._evidence.in_float32
        if again is None or evidence.half is None:
            yield from ["The step uses no half precision."] * (self.error is None)
        elif self.precision:
            other = ", or use bfloat16" * (evidence.half == torch.float16)
            yield f"It passes in float32 with autocast off. Keep that part in float32{other}."
        elif again.error is not None and again.path[0] is not type(self.error):
            yield f"It could not be tried in float32: {error_words(again.error)}"
        else:
            yield "It fails in float32 too, so precision is not the cause."

    def _lines(self) -> Iterator[str]:
        evidence, outcome = self._evidence, self._evidence.outcome
        yield f"Verdict: {self.verdict}."
        if evidence.obstacle:
            return
        if not self.reproduced:
            if outcome.ended_at_backward:
                yield "If it has several, give diagnose a function for the loss that failed."
            yield "The cause may be in its draws, in weights that have changed, or on another rank."
            return
        yield from self._about_samples()
        if outcome.error is not None:
            yield f"It is raised{self._at(outcome.site)[1:] or ' by the step'}:"
            yield f"  {error_words(outcome.error)}"
        elif outcome.origin is not None:
            yield from self._about_origin(outcome.origin)
        yield from self._about_precision()
        if evidence.nan_buffers:
            names = listed(evidence.nan_buffers, 30)
            yield f"Buffers held NaN before these runs, and will spoil evaluation: {names}."
        yield f"This took {counted(evidence.runs, 'run')} of the step."

    def __str__(self) -> str:
        return printable(self._lines())

    __repr__ = __str__
