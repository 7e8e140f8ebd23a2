"""Whether a loader goes in order, and the warning for one that then loses a sample."""

import itertools
import numbers
from collections.abc import Iterable
from typing import Any

from sureload._findings import logger

_LOOKED_AT = 1024


def ascends(indices: Iterable[Any]) -> bool:
    """Whether the first indices, or batches of them, do. A last few may start over, as padding."""
    flat = (key for item in indices for key in (item if isinstance(item, list) else [item]))
    keys = list(itertools.islice(flat, _LOOKED_AT))
    if not all(isinstance(key, numbers.Integral) for key in keys):
        return False
    rising = sum(1 for _ in itertools.takewhile(lambda p: p[0] < p[1], itertools.pairwise(keys)))
    return rising + 1 >= min(len(keys), max(8, len(keys) // 2))


def warn_of_shifted_outputs(world_size: int) -> None:
    gathers = ", and a short batch breaks a gather across ranks" if world_size > 1 else ""
    logger.warning(
        "this loader goes in order, and has replaced or skipped a sample, so its outputs no longer "
        "match the dataset by position%s. Match them by `loader.last.ids`, or use the policy "
        "`fail`; see Evaluation in docs/frameworks.md",
        gathers,
    )
