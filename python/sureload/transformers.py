"""A callback for the Hugging Face Trainer."""

import functools
import inspect
from typing import Any

import transformers

from sureload.torch._diagnosis.diagnose import running
from sureload.torch._diagnosis.training_watch import TrainingWatch

__all__ = ["Callback"]


def _loss_of(trainer: Any, model: Any, items: Any, inputs: Any) -> Any:
    """The part of the Trainer's step before the backward pass."""
    counts = "num_items_in_batch" in inspect.signature(trainer.compute_loss).parameters
    options = {"num_items_in_batch": items} if counts else {}
    with trainer.compute_loss_context_manager():
        return trainer.compute_loss(model, trainer._prepare_inputs(inputs), **options)


class Callback(transformers.TrainerCallback):
    """Adds the training loader's `stats` to the Trainer's logs, and diagnoses a step that
    raises, or whose loss or gradient is not finite.

    Use it as `trainer.add_callback(Callback(trainer))`.
    """

    def __init__(self, trainer: Any) -> None:
        self._watch = TrainingWatch()
        self._totals: dict[str, float] = {}
        # The Trainer hides a loss of NaN from callbacks, and calls its reporters before them.
        training_step, log = trainer.training_step, trainer.log

        @functools.wraps(training_step)
        def step_and_look(model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
            watch, number = self._watch, trainer.state.global_step
            items = arguments[0] if arguments else options.get("num_items_in_batch")
            step = functools.partial(_loss_of, trainer, model, items)
            watch.begin_step(inputs)
            try:
                loss = training_step(model, inputs, *arguments, **options)
            except Exception as error:
                watch.report_error(error, number, step, trainer.model)
                raise
            if fault := watch.what_went_wrong(loss, model, trainer.accelerator.scaler):
                watch.report(fault, number, step, trainer.model)
            watch.end_step()
            return loss

        @functools.wraps(log)
        def log_with_totals(logs: dict[str, float], *arguments: Any, **options: Any) -> None:
            if not running.locked():
                logs.update(self._totals)
                self._totals = {}
                log(logs, *arguments, **options)

        vars(trainer).update(training_step=step_and_look, log=log_with_totals)

    def on_train_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        self._watch.follow([others["train_dataloader"]])

    def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        if control.should_log:
            self._totals = self._watch.totals()

    def on_epoch_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        self._totals = self._watch.totals()
