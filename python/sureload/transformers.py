"""A callback for the Hugging Face Trainer."""

import functools
from typing import Any

import transformers

from sureload._training_watch import TrainingWatch

__all__ = ["Callback"]


class Callback(transformers.TrainerCallback):
    """Adds the training loader's `stats` to the Trainer's logs, and logs its `explain()` when the
    loss is not finite. Use it as `trainer.add_callback(Callback(trainer))`."""

    def __init__(self, trainer: transformers.Trainer) -> None:
        self._watch = TrainingWatch()
        self._totals: dict[str, float] = {}
        # The Trainer hides a loss of NaN from callbacks, and calls its reporters before them.
        training_step, log = trainer.training_step, trainer.log

        @functools.wraps(training_step)
        def step_and_look(*arguments: Any, **options: Any) -> Any:
            loss = training_step(*arguments, **options)
            self._watch.see_loss(loss, trainer.state.global_step)
            return loss

        @functools.wraps(log)
        def log_with_totals(logs: dict[str, float], *arguments: Any, **options: Any) -> None:
            logs.update(self._totals)
            self._totals = {}
            log(logs, *arguments, **options)

        vars(trainer).update(training_step=step_and_look, log=log_with_totals)

    def on_train_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        loader = others["train_dataloader"]
        self._watch.follow([loader])
        if (attachment := getattr(loader, "_sureload", None)) is not None:
            # It takes all the batches of a step first, and Accelerate one more.
            attachment.reporting.runner.session.remember_at_least(
                args.gradient_accumulation_steps + 2
            )

    def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        if control.should_log:
            self._totals = self._watch.totals()

    def on_epoch_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        self._totals = self._watch.totals()
