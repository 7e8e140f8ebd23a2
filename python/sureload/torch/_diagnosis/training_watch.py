"""What the frameworks' callbacks share: totals for a logger, and a report on a bad step."""

import collections
import contextlib
import dataclasses
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch

from sureload._explaining.history import of_loader
from sureload._findings import logger
from sureload._reports import Stats
from sureload._stock_torch import generators
from sureload.torch._diagnosis import tree
from sureload.torch._diagnosis.diagnose import diagnose_delivered
from sureload.torch._diagnosis.evidence import Evidence
from sureload.torch._diagnosis.finiteness import are_finite, holds_nan
from sureload.torch._diagnosis.naming import Delivery
from sureload.torch._diagnosis.report import Diagnosis
from sureload.torch._diagnosis.rerun import Step, error_words

_MOST_DIAGNOSES = 3


def _may_have_overflowed(loss: torch.Tensor, scale: float) -> bool:
    """Whether the scale alone can have made Inf of a loss of a sane size."""
    largest = torch.finfo(loss.dtype).max / torch.finfo(torch.float16).max
    return scale > largest and not holds_nan(loss)


class TrainingWatch:
    """Follows one run's training loaders, which a framework may build anew for each epoch."""

    def __init__(self) -> None:
        self._current: list[weakref.ref[Any]] = []
        self._seen: list[tuple[weakref.ref[Any], dict[str, float]]] = []
        self._was_bad = self._is_bad = False
        self._warned = False
        self._diagnoses = 0
        self._batch: Any = None
        self._deliveries: list[Delivery] = []
        self._rewind: Callable[[], None] = lambda: None

    def __reduce__(self) -> tuple[Any, ...]:
        return TrainingWatch, ()

    def follow(self, loaders: Iterable[Any]) -> None:
        self._current = []
        for loader in loaders:
            if isinstance(getattr(loader, "stats", None), Stats):
                self._current.append(weakref.ref(loader))
                if history := of_loader(loader):
                    history.label = dataclasses.replace(history.label, role="training")
                if not any(known() is loader for known, _ in self._seen):
                    self._seen.append((weakref.ref(loader), {}))
            elif not self._warned:
                self._warned = True
                logger.warning(
                    "the training data's %s is NOT guarded, so the callback cannot name its "
                    "samples; call sureload.torch.install() before it is built",
                    type(loader).__name__,
                )

    def totals(self) -> dict[str, float]:
        """Summed over the ranks, which must all call it. Each key starts with `sureload/`."""
        for reference, numbers in self._seen:
            if (loader := reference()) is not None:
                numbers.update(loader.stats)
        parts: list[Any] = [[numbers for _, numbers in self._seen]]
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            own, parts = parts[0], [None] * torch.distributed.get_world_size()
            torch.distributed.all_gather_object(parts, own)
        totals: collections.Counter[str] = collections.Counter()
        for part in parts:
            for numbers in part:
                totals.update(numbers)
        return {f"sureload/{name}": value for name, value in totals.items()}

    def begin_step(self, batch: Any) -> None:
        """Keeps the draws and the batch, which the step may take apart, to run it again."""
        histories = (of_loader(reference()) for reference in self._current)
        self._deliveries = [(history, history.last) for history in histories if history]
        self._batch = tree.with_own_containers(batch)
        self._rewind = generators.torch_restorer()
        self._was_bad, self._is_bad = self._is_bad, False

    def end_step(self) -> None:
        self._batch = None

    def what_went_wrong(
        self, loss: Any, model: torch.nn.Module | None, scaler: Any, is_scaled: bool = False
    ) -> str:
        """After a backward pass of `model`, or a step with none. It speaks once for a streak of bad
        steps, as only the first batch can be the cause."""
        losses = [] if loss is None else [torch.as_tensor(loss)]
        weights = model.parameters() if model is not None else ()
        if are_finite([*losses, *(each.grad for each in weights if each.grad is not None)]):
            return ""
        scale = 1 if scaler is None else scaler.get_scale()
        if not are_finite(losses) and not (is_scaled and _may_have_overflowed(losses[0], scale)):
            fault = "the loss is not finite"
        elif scale <= 1:
            fault = "a gradient is not finite"
        else:
            return ""  # A scaler finds its scale by overflowing, and skips those steps.
        is_known, self._is_bad = self._was_bad or self._is_bad, True
        return "" if is_known else fault

    def report_error(
        self, error: BaseException, number: int, step: Step | str, model: torch.nn.Module
    ) -> None:
        """For one that ends the run. Out of memory, running the step again would tell nothing."""
        in_a_step = self._batch is not None and isinstance(error, Exception)
        if in_a_step and not isinstance(error, MemoryError | torch.cuda.OutOfMemoryError):
            self.report(f"{type(error).__name__} was raised", number, step, model)
        self.end_step()

    def report(self, fault: str, number: int, step: Step | str, model: torch.nn.Module) -> None:
        """`step` runs a batch again, or says why that cannot be done."""
        self._diagnoses += 1
        if self._diagnoses > _MOST_DIAGNOSES:
            step = f"{_MOST_DIAGNOSES} steps of this run have been diagnosed"
        diagnosis = (
            Diagnosis(Evidence(obstacle=step)) if isinstance(step, str) else self._run(step, model)
        )
        lines = [f"{fault} at global step {number}", str(diagnosis)]
        lines += [
            "\n" + history.explain(own).under_heading("The data alone")
            for history, own in self._deliveries
        ]
        logger.warning("%s", message := "\n".join(lines))
        for history, _ in self._deliveries[:1]:
            history.log("diagnosis", {"message": message})

    def _run(self, step: Step, model: torch.nn.Module) -> Diagnosis:
        with contextlib.ExitStack() as stack:
            stack.callback(generators.torch_restorer())
            stack.enter_context(torch.enable_grad())
            self._rewind()
            try:
                return diagnose_delivered(step, self._batch, model, self._deliveries)
            except Exception as error:  # The run would have gone on without us.
                return Diagnosis(Evidence(obstacle=f"diagnose met {error_words(error)}"))
