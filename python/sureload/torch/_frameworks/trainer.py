"""Keeps `last` at the batch that the Hugging Face Trainer is training on."""

from collections.abc import Callable, Iterator
from itertools import chain, repeat
from typing import Any

from sureload import _patches
from sureload._explaining.history import History, of_loader
from sureload._reports import BatchInfo


class _Accumulated(list[Any]):
    """The batches of one step of the optimizer. The Trainer takes them all before it uses any."""

    history: History
    described: list[BatchInfo | None]

    def __iter__(self) -> Iterator[Any]:
        # A subclass of the Trainer may have added to the list.
        for batch, described in zip(
            super().__iter__(), chain(self.described, repeat(None)), strict=False
        ):
            self.history.in_the_loop = described
            yield batch


@_patches.wrapping("trainer.Trainer.get_batch_samples")
def _take_batches(
    stock: Callable[..., Any],
    trainer: Any,
    epoch_iterator: Any,
    num_batches: int,
    *rest: Any,
    **options: Any,
) -> Any:
    history = of_loader(getattr(trainer.callback_handler, "train_dataloader", None))
    if history is None:
        return stock(trainer, epoch_iterator, num_batches, *rest, **options)
    history.remember_at_least(num_batches + 2)  # Accelerate takes one more.
    described = []

    def note(batch: Any) -> Any:
        described.append(history.last)
        return batch

    history.in_the_loop = None
    batches, *others = stock(trainer, map(note, epoch_iterator), num_batches, *rest, **options)
    if len(batches) != len(described):
        return batches, *others
    own = _Accumulated(batches)
    own.history, own.described = history, described
    return own, *others
