"""Asks a failed step three questions: where does it fail, for which samples, and in float32 too?"""

import threading
from typing import Any

import torch

from sureload._errors import SpecError
from sureload._explaining.history import of_loader
from sureload.torch._diagnosis import iterators, samples, tree
from sureload.torch._diagnosis.alone import NeedsOtherRanks
from sureload.torch._diagnosis.carriers import find_carriers
from sureload.torch._diagnosis.evidence import Evidence
from sureload.torch._diagnosis.finiteness import holds_nan
from sureload.torch._diagnosis.naming import Delivery, as_delivered, find_sources
from sureload.torch._diagnosis.origins import Origins
from sureload.torch._diagnosis.report import Diagnosis
from sureload.torch._diagnosis.rerun import Ending, Rerun, Step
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
    evidence = Evidence(rerun.run(copy, origins), model=model, half=origins.half)
    evidence.ignores_batch, evidence.kept = origins.ignores_batch, origins.kept
    if evidence.outcome.ending is Ending.PASSED:
        return evidence
    ways = splitters(batch, sizes := [len(each.ids) for each in known if each])
    ways = [as_delivered(deliveries, way) for way in ways]
    splitter = samples.choose_splitter(ways, rerun, evidence.outcome)
    evidence.size, evidence.left_whole = splitter.size, splitter.left_whole
    if len({each.axis for each in splitter.stacked}) > 1:
        evidence.time_first = [each.name for each in splitter.stacked if each.axis]
    if evidence.half is not None:
        evidence.in_float32 = rerun.run(tree.copied(batch), float32=True)
    samples.find_samples(rerun, splitter, evidence, sizes)
    samples.measure_the_rest(rerun, splitter, evidence)
    samples.try_in_company(rerun, splitter, evidence)
    sources = find_sources(deliveries, splitter)
    evidence.carriers = find_carriers(rerun, splitter, evidence.culprits, sources)
    buffers = model.named_buffers() if model is not None else ()
    evidence.nan_buffers = [name for name, buffer in buffers if holds_nan(buffer)]
    return evidence


def _gather_twice(
    rerun: Rerun, batch: Any, model: torch.nn.Module | None, deliveries: list[Delivery]
) -> Evidence:
    """The step that failed may have left its NaN in a running mean, which now fails sound samples.
    If so, the questions are asked again without it."""
    evidence = _gather(rerun, batch, model, deliveries)
    kept = [(name, tensor) for name, tensor in evidence.kept if tensor is not None]
    if kept and evidence.may_be_spoiled:
        rerun.mended = [tensor for _, tensor in kept]
        again = _gather(rerun, batch, model, deliveries)
        evidence.passes_if_mended = again.outcome.ending is Ending.PASSED
        if again.findings != evidence.findings:
            evidence = evidence if evidence.passes_if_mended else again
            evidence.mended = list(dict.fromkeys(name for name, _ in kept))
    evidence.runs = rerun.count
    return evidence


def diagnose_delivered(
    step: Step, batch: Any, model: torch.nn.Module | None, deliveries: list[Delivery]
) -> Diagnosis:
    if not running.acquire(blocking=False):
        # The step itself calls `diagnose`.
        return Diagnosis(Evidence(obstacle="it is being run by diagnose already"))
    try:
        with iterators.kept_from_the_step():
            return Diagnosis(_gather_twice(Rerun(step, model), batch, model, deliveries))
    except iterators.TakesItems as line:
        reason = f"it takes items from an iterator or a loader, at {line}; put those in its batch"
        return Diagnosis(Evidence(obstacle=reason))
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
