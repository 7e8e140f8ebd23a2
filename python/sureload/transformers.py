"""A callback for the Hugging Face Trainer."""

import collections
import functools
import inspect
from typing import Any

import transformers

from sureload._explaining.history import of_loader
from sureload.torch._diagnosis.diagnose import Delivery, running
from sureload.torch._diagnosis.training_watch import TrainingWatch

__all__ = ["Callback"]


def _loss_of(trainer: Any, model: Any, items: Any, inputs: Any) -> Any:
    """The part of the Trainer's step before the backward pass."""
    counts = "num_items_in_batch" in inspect.signature(trainer.compute_loss).parameters
    options = {"num_items_in_batch": items} if counts else {}
    with trainer.compute_loss_context_manager():
        return trainer.compute_loss(model, trainer._prepare_inputs(inputs), **options)


class Callback(transformers.TrainerCallback):
    """Adds the training loader's `stats` to the Trainer's logs, and diagnoses a step whose
    loss or gradient is not finite. Use it as `trainer.add_callback(Callback(trainer))`."""

    def __init__(self, trainer: Any) -> None:
        self._watch = TrainingWatch()
        self._totals: dict[str, float] = {}
        self._taken = collections.deque[list[Delivery]]()
        """The Trainer takes all batches of an optimizer's step before it trains on any."""
        # The Trainer hides a loss of NaN from callbacks, and calls its reporters before them.
        training_step, log = trainer.training_step, trainer.log
        take: Any = getattr(trainer, "get_batch_samples", None)

        @functools.wraps(training_step)
        def step_and_look(model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
            watch = self._watch
            watch.begin_step(inputs, self._taken.popleft() if self._taken else watch.deliveries())
            loss = training_step(model, inputs, *arguments, **options)
            if fault := watch.what_went_wrong(loss, model, trainer.accelerator.scaler):
                items = arguments[0] if arguments else options.get("num_items_in_batch")
                step = functools.partial(_loss_of, trainer, model, items)
                watch.report(fault, trainer.state.global_step, step, trainer.model)
            watch.end_step()
            return loss

        @functools.wraps(log)
        def log_with_totals(logs: dict[str, float], *arguments: Any, **options: Any) -> None:
            if not running.locked():
                logs.update(self._totals)
                self._totals = {}
                log(logs, *arguments, **options)

        def take_and_note(batches: Any, *arguments: Any, **options: Any) -> Any:
            self._taken.clear()
            return take(map(self._note, batches), *arguments, **options)

        vars(trainer).update(training_step=step_and_look, log=log_with_totals)
        if take is not None:
            vars(trainer).update(get_batch_samples=take_and_note)

    def _note(self, batch: Any) -> Any:
        self._taken.append(self._watch.deliveries())
        return batch

    def on_train_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        self._watch.follow([loader := others["train_dataloader"]])
        if history := of_loader(loader):
            # Accelerate takes one batch more.
            history.remember_at_least(args.gradient_accumulation_steps + 2)

    def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        if control.should_log:
            self._totals = self._watch.totals()

    def on_epoch_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        self._totals = self._watch.totals()
