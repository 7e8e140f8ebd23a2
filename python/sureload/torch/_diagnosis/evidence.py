"""What the runs of a step have shown."""

import dataclasses

import torch

from sureload.torch._diagnosis.carriers import Carriers
from sureload.torch._diagnosis.rerun import Ending, Outcome
from sureload.torch._diagnosis.search import Culprits


@dataclasses.dataclass
class Evidence:
    outcome: Outcome = dataclasses.field(default_factory=lambda: Outcome(Ending.PASSED))
    obstacle: str = ""
    """Why the step could not be run."""
    size: int = 0
    culprits: Culprits = dataclasses.field(default_factory=Culprits)
    unsplit: str = ""
    """Why no parts of the batch could be tried."""
    left_whole: list[str] = dataclasses.field(default_factory=list)
    time_first: list[str] = dataclasses.field(default_factory=list)
    """The arrays that were parted on their second axis, where others were on their first."""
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
    needs_company: bool = False
    """The samples that were found pass beside copies of themselves."""
    ignores_batch: bool = False
    kept: list[tuple[str, torch.Tensor | None]] = dataclasses.field(default_factory=list)
    """As in `Origins`."""
    mended: list[str] = dataclasses.field(default_factory=list)
    """Those of them that were given a finite value for further runs."""
    passes_if_mended: bool = False
    runs: int = 0

    @property
    def is_isolated(self) -> bool:
        """Whether a few samples fail, and all others pass."""
        culprits = self.culprits
        return culprits.rest_passes and (len(culprits.samples) == 1 or not culprits.further)

    @property
    def findings(self) -> tuple[object, ...]:
        origin = self.outcome.origin
        return self.outcome.ending, self.culprits, origin and (origin.site, origin.held_by)

    @property
    def was_there_before(self) -> bool:
        """Whether the cause is a bad value in the weights, or in what the step keeps."""
        origin, is_general = self.outcome.origin, self.culprits.all_fail or self.passes_if_mended
        return bool(origin and (origin.is_weight or (origin.is_kept and is_general)))

    @property
    def may_be_spoiled(self) -> bool:
        """Whether what the step keeps could account for some of the samples that fail."""
        origin, culprits = self.outcome.origin, self.culprits
        if self.outcome.ending is Ending.PASSED or (origin and origin.is_weight):
            return False
        return bool(culprits.all_fail or culprits.further or (origin and origin.is_kept))

    @property
    def has_diverged(self) -> bool:
        origin, samples = self.outcome.origin, self.culprits.samples
        is_general = self.size > 1 and not (
            self.unsplit or (self.is_isolated and len(samples) == 1)
        )
        return bool(self.others_reach or (origin and origin.is_swollen and is_general))
