"""What `diagnose` returns."""

from collections.abc import Iterator

import torch

from sureload._explaining.wording import counted, listed, printable
from sureload.torch._diagnosis.blame import Blame, place_words
from sureload.torch._diagnosis.evidence import Evidence
from sureload.torch._diagnosis.origins import Origin, Site
from sureload.torch._diagnosis.rerun import Ending, error_words


def _dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _module_words(name: str) -> str:
    return f"the module {name}" if name else "the model itself"


class Diagnosis:
    """Why a step failed. Print it: the verdict comes first."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._blame = evidence, Blame(evidence)
        outcome, in_float32 = evidence.outcome, evidence.in_float32
        self.reproduced: bool = outcome.ending is not Ending.PASSED
        """The step raised, or its loss or a gradient was not finite."""
        self.samples: list[int] = [] if self._blame.is_the_models else evidence.culprits.samples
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
            if evidence.outcome.norm_overflows:
                return "the gradients are finite, but so large that their norm is not"
            if evidence.outcome.ended_at_backward:
                return "the step passed this time, up to its first backward(), where each run ends"
            return "the step passed this time, with a finite loss and finite gradients"
        if evidence.ignores_batch and evidence.culprits.all_fail:
            return f"{self._failure}, but the step used no tensor of the batch that it was given"
        if origin and evidence.was_there_before:
            return f"{self._failure}, as {origin.held_by} holds {origin.value} already"
        if evidence.has_diverged:
            return f"{self._failure}, as the model's values have grown too large for all samples"
        half = ""
        if self.precision and evidence.half is not None:
            half = f", but only in {_dtype_name(evidence.half)}"
        if self._blame.is_the_mixes:
            return f"{self._failure} because of which samples share the batch{half}"
        if self._blame.are_many:
            return f"{self._failure} with many of the batch's samples{half}"
        if len(self.samples) > 1:
            return f"{self._failure} with the samples at {place_words(self.samples)} together{half}"
        if self.samples and evidence.size > 1:
            sample = f"the sample at {place_words(self.samples)}"
            if self._blame.is_recognised and self._blame.may_have_diverged:
                return f"{self._failure} with {sample}, whose values do not stand out{half}"
            return f"{self._failure} {'with' if half else 'because of'} {sample}{half}"
        if evidence.culprits.all_fail:
            return f"{self._failure} with every part of the batch that was tried{half}"
        return f"{self._failure}{half}"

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
        if self._blame.may_have_diverged:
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
        if not self.reproduced and outcome.norm_overflows:
            yield "See if a sample stands out in loader.explain(). If not, the run has diverged."
            return
        if not self.reproduced:
            if outcome.ended_at_backward:
                yield "If it has several, give diagnose a function for the loss that failed."
            yield "The cause may be in its draws, in weights that have changed, or on another rank."
            return
        yield from self._blame.lines()
        if outcome.error is not None:
            yield f"It is raised{self._at(outcome.site)[1:] or ' by the step'}:"
            yield f"  {error_words(outcome.error)}"
        elif outcome.origin is not None:
            yield from self._about_origin(outcome.origin)
        yield from self._about_precision()
        if evidence.mended:
            start = "It passes with" if evidence.passes_if_mended else "These runs had"
            yield f"{start} 1 in place of what was not finite in {listed(evidence.mended, 60)}."
        if evidence.nan_buffers:
            names = listed(evidence.nan_buffers, 30)
            yield f"Buffers held NaN before these runs, and will spoil evaluation: {names}."
        yield f"This took {counted(evidence.runs, 'run')} of the step."

    def __str__(self) -> str:
        return printable(self._lines())

    __repr__ = __str__
