"""A callback for Lightning."""

import importlib.util
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sureload._training_watch import TrainingWatch

# Each of Lightning's two packages refuses the other's callbacks.
if TYPE_CHECKING or (
    "lightning.pytorch" in sys.modules
    or ("pytorch_lightning" not in sys.modules and importlib.util.find_spec("lightning"))
):
    import lightning.pytorch as pl
else:
    import pytorch_lightning as pl

__all__ = ["Callback"]


class Callback(pl.Callback):
    """Logs the training loaders' `stats`, and their `explain()` when the loss is not finite."""

    def __init__(self) -> None:
        self._watch = TrainingWatch()
        self._logged_step = -1

    def on_train_epoch_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._watch.follow(pl.utilities.CombinedLoader(trainer.train_dataloader).flattened)

    def on_train_batch_end(
        self,
        trainer: pl.Trainer,
        pl_module: pl.LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
    ) -> None:
        loss = outputs.get("loss") if isinstance(outputs, Mapping) else outputs
        self._watch.see_loss(loss, trainer.global_step)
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
