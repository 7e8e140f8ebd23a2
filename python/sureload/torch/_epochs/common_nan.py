"""Stops an epoch in which many samples held NaN, where it was too short to spend the budget.

The ledger does that as a whole dataset goes by. It cannot for a stream, or for one rank's part.
"""

import collections
import json
import re

from sureload import _native
from sureload._errors import PolicyError
from sureload.torch._fetching.messages import StepReport

_FEWEST = 8
"""Fewer may be accidents, however short the epoch is."""


class NonFiniteCount:
    """Of one epoch. Substitutes do not count."""

    def __init__(self) -> None:
        self._samples = 0
        self._rejected: collections.Counter[str] = collections.Counter()

    def add(self, report: StepReport) -> None:
        self._samples += report.slots
        for tries in report.eventful.values():
            for rejection in tries[0].rejections[:1]:
                if rejection.reason == "non_finite" and rejection.field:
                    # The items of a list below the top share one rule.
                    self._rejected[re.sub(r"(?<=\.)\d+(?=\.|$)", "*", rejection.field)] += 1

    def stop_if_common(self) -> None:
        for field, count in self._rejected.most_common(1):
            if count >= _FEWEST and _native.is_by_design(count, self._samples):
                raise PolicyError(
                    f"{field} held NaN or Inf in {count} of this epoch's {self._samples} samples"
                    f"\nIf such samples are valid, pass checks={{{json.dumps(field)}: "
                    '{"finite": False}}'
                )
