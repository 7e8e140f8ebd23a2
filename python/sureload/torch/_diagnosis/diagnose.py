"""Asks a failed step three questions: where does it fail, for which samples, and in float32 too?"""

import threading
from typing import Any

import torch

from sureload._errors import SpecError
from sureload._explaining.history import of_loader
from sureload.torch._diagnosis import tree
from sureload.torch._diagnosis.alone import NeedsOtherRanks
from sureload.torch._diagnosis.carriers import find_carriers
from sureload.torch._diagnosis.finiteness import holds_nan
from sureload.torch._diagnosis.naming import Delivery, as_delivered, find_sources
from sureload.torch._diagnosis.origins import Origins
from sureload.torch._diagnosis.report import Diagnosis, Evidence
from sureload.torch._diagnosis.rerun import Ending, Rerun, Step
from sureload.torch._diagnosis.samples import choose_splitter, find_samples, measure_the_rest
from sureload.torch._diagnosis.splitting import splitters

running = threading.Lock()
"""Held while a step is being run again."""


def _gather(
    rerun: Rerun, batch: Any, model: torch.nn.Module | None, deliveries: list[Delivery]
) -> Evidence:
    known = [
        each for history, own in deliveries for each in (own or history.last, *history.batches)
    ]
    origins = Origins(model, copy := tree.copied(batch))
    evidence = Evidence(rerun.run(copy, origins), model=model)
    if evidence.outcome.ending is Ending.PASSED:
        return evidence
    ways = splitters(batch, sizes := [len(each.ids) for each in known if each])
    splitter = choose_splitter([as_delivered(deliveries, w) for w in ways], rerun, evidence.outcome)
    evidence.size, evidence.left_whole = splitter.size, splitter.left_whole
    evidence.half = origins.half
    if evidence.half is not None:
        evidence.in_float32 = rerun.run(tree.copied(batch), float32=True)
    find_samples(rerun, splitter, evidence, sizes)
    measure_the_rest(rerun, splitter, evidence)
    sources = find_sources(deliveries, splitter)
    evidence.carriers = find_carriers(rerun, splitter, evidence.culprits, sources)
    buffers = model.named_buffers() if model is not None else ()
    evidence.nan_buffers = [name for name, buffer in buffers if holds_nan(buffer)]
    evidence.runs = rerun.count
    return evidence


def diagnose_delivered(
    step: Step, batch: Any, model: torch.nn.Module | None, deliveries: list[Delivery]
) -> Diagnosis:
    if not running.acquire(blocking=False):
        # The step itself calls `diagnose`.
        return Diagnosis(Evidence(obstacle="it is being run by diagnose already"))
    try:
        return Diagnosis(_gather(Rerun(step, model), batch, model, deliveries))
    except NeedsOtherRanks as reason:
        return Diagnosis(Evidence(obstacle=f"{reason}, which needs the other ranks"))
    finally:
        running.release()


def diagnose(
    step: Step, batch: Any, model: torch.nn.Module | None = None, loader: Any = None
) -> Diagnosis:
    """Finds out why a training step raised, or gave a loss or a gradient that is not finite.

    It calls `step(batch)`, which returns the loss, several times: on all of the batch, on parts of
    it, and in float32. With `model`, the result names the module, and with `loader`, which must be
    one of sureload's, the samples' files. Weights, buffers, gradients and generators are left as
    they were, and no collective is called. docs/nan.md has examples.
    """
    if not callable(step):
        raise SpecError(f"step must be a function of a batch, not a {type(step).__name__}")
    if model is not None and not isinstance(model, torch.nn.Module):
        raise SpecError(f"model must be a torch.nn.Module, not a {type(model).__name__}")
    history = None if loader is None else of_loader(loader)
    if loader is not None and history is None:
        raise SpecError(
            f"this {type(loader).__name__} is not guarded, so it cannot name samples; leave "
            "`loader` out, or make it a sureload.torch.DataLoader"
        )
    return diagnose_delivered(step, batch, model, [(history, None)] if history else [])
