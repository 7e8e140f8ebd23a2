"""What both loaders need to build a past step again."""

import datetime
import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from sureload import _native
from sureload._errors import SpecError
from sureload._findings import logger

T = TypeVar("T")


def order_as_logged(
    samplers: list[Any],
    epoch: int,
    past: _native.PastStep | None,
    draw: Callable[[], T],
    matches: Callable[[T, str], bool],
) -> T:
    """Draws the order that the samplers gave in `epoch`, and leaves their own epochs as they are.

    Their user may have told them that epoch or never any, so both are tried against the log.
    """
    settable = [sampler for sampler in samplers if hasattr(sampler, "set_epoch")]
    present = [getattr(sampler, "epoch", None) for sampler in settable]
    logged = past.order if past else ""
    if past and not logged:
        logger.warning("the log lacks that epoch's end, so the sampler's order cannot be verified")
    try:
        for told in dict.fromkeys([epoch, *(e for e in present if e is not None), 0]):
            for sampler in settable:
                sampler.set_epoch(told)
            order = draw()
            if not logged or matches(order, logged):
                return order
    finally:
        for sampler, before in zip(settable, present, strict=True):
            if before is not None:
                sampler.set_epoch(before)
    raise SpecError(
        f"the sampler gives another order than it did in epoch {epoch}, so no step of that epoch "
        "can be replayed; the run must have had a seed=, and the order must depend only on that "
        "and on what set_epoch was told"
    )


def warn_of_no_fingerprint(past: _native.PastStep | None) -> None:
    """With no `past`, it has been said that no log holds the step."""
    if past is not None:
        logger.warning(
            "the log of %s has no fingerprint of that batch, so nothing was compared with it",
            past.run,
        )


def warn_of_changed_files(paths: Iterable[str], past: _native.PastStep | None) -> None:
    if past is None:
        return
    began = datetime.datetime.fromisoformat(past.began.replace("Z", "+00:00")).timestamp()
    for path in paths:
        if os.path.exists(path) and os.stat(path).st_ctime > began + 0.001:
            logger.warning("%s was changed or replaced after that epoch began", path)
