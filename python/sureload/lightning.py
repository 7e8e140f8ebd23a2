"""A callback for Lightning."""

import importlib.util
import inspect
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch

from sureload.torch._diagnosis.diagnose import running
from sureload.torch._diagnosis.rerun import Step
from sureload.torch._diagnosis.training_watch import TrainingWatch

# Each of Lightning's two packages refuses the other's callbacks.
if TYPE_CHECKING or (
    "lightning.pytorch" in sys.modules
    or ("pytorch_lightning" not in sys.modules and importlib.util.find_spec("lightning"))
):
    import lightning.pytorch as pl
else:
    import pytorch_lightning as pl

__all__ = ["Callback"]


def _scaler(trainer: pl.Trainer) -> Any:
    return getattr(trainer.precision_plugin, "scaler", None)


def _ignore(*arguments: Any, **options: Any) -> None:
    pass


def _backward(loss: torch.Tensor, *arguments: Any, **options: Any) -> None:
    """Lightning's would scale the loss, and tell DDP."""
    torch.autograd.backward(loss)


class Callback(pl.Callback):
    """Logs the training loaders' `stats`, and diagnoses a step that raises, or whose loss or
    gradient is not finite."""

    def __init__(self) -> None:
        self._watch = TrainingWatch()
        self._logged_step = -1
        self._loss: torch.Tensor | None = None
        self._index = self._backward_passes = 0

    def on_train_epoch_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._watch.follow(pl.utilities.CombinedLoader(trainer.train_dataloader).flattened)

    def on_train_batch_start(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, batch: Any, batch_idx: int
    ) -> None:
        self._watch.begin_step(batch)
        self._index, self._backward_passes = batch_idx, 0

    def on_before_backward(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, loss: torch.Tensor
    ) -> None:
        self._loss = loss.detach()

    def on_after_backward(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        """The optimizer has yet to take its step, so the weights are those that failed."""
        if not running.locked():
            self._backward_passes += 1
            self._look(trainer, pl_module, self._loss, pl_module)

    def _look(
        self, trainer: pl.Trainer, module: pl.LightningModule, loss: Any, trained: Any
    ) -> None:
        is_scaled = trained is not None
        if fault := self._watch.what_went_wrong(loss, trained, _scaler(trainer), is_scaled):
            self._watch.report(fault, trainer.global_step, self._step(trainer, module), module)

    def on_exception(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, exception: BaseException
    ) -> None:
        step = self._step(trainer, pl_module)
        self._watch.report_error(exception, trainer.global_step, step, pl_module)

    def _step(self, trainer: pl.Trainer, module: pl.LightningModule) -> Step | str:
        """What runs the present step again, or why nothing can."""
        takes = inspect.signature(module.training_step).parameters
        open_ended = any(each.kind is each.VAR_POSITIONAL for each in takes.values())
        rest = [self._index] * (len(takes) > 1 or open_ended)

        def step(batch: Any) -> Any:
            # Diagnosing puts a module's attributes back after each run.
            vars(module).update(log=_ignore, log_dict=_ignore, manual_backward=_backward)
            with trainer.precision_plugin.train_step_context():
                return module.training_step(batch, *rest)

        obstacle = "it takes its batches from an iterator" * ("dataloader_iter" in takes)
        if self._backward_passes > 1:
            obstacle = "an optimizer may have changed the weights since it began"
        return obstacle or step

    def on_train_batch_end(
        self,
        trainer: pl.Trainer,
        pl_module: pl.LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
    ) -> None:
        loss = outputs.get("loss") if isinstance(outputs, Mapping) else outputs
        # With a scaler, only now is the loss seen as it was.
        if loss is not None and (not self._backward_passes or _scaler(trainer)):
            self._look(trainer, pl_module, loss, None)
        self._watch.end_step()
        every = trainer.log_every_n_steps  # type: ignore[attr-defined]
        if every and trainer.global_step and trainer.global_step % every == 0:
            self._log(trainer)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._log(trainer)

    def _log(self, trainer: pl.Trainer) -> None:
        if trainer.global_step == self._logged_step:
            return
        self._logged_step, totals = trainer.global_step, self._watch.totals()
        for logger in trainer.loggers if totals else ():
            logger.log_metrics(totals, step=trainer.global_step)
