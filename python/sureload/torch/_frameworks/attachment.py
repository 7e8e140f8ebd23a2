"""Ties a guard to a DataLoader of any class."""

import dataclasses
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sureload import _patches
from sureload._errors import Error, SpecError
from sureload._explaining.explanation import Explanation
from sureload._explaining.history import History
from sureload._explaining.label import Label, where_made
from sureload._findings import logger
from sureload._reports import BatchInfo, Stats
from sureload.torch._epochs.guarded_pass import GuardedPass
from sureload.torch._epochs.options import GuardOptions
from sureload.torch._epochs.runner import PythonRunner
from sureload.torch._image_folder.obstacles import Obstacle
from sureload.torch._image_folder.runner import NativeRunner
from sureload.torch._judging.tuple_names import tuple_names
from sureload.torch._sampling.loader_parts import LoaderParts, parts_of

Runner = PythonRunner | NativeRunner

KEY = "_sureload"
"""Of the attachment, among its loader's attributes."""


@dataclasses.dataclass(eq=False)
class GuardedCollate:
    """The collate function of one of our loaders. Whoever builds a new loader from the parts of
    ours hands it on, and the attachment with it."""

    function: Callable[[Any], Any]
    dataset: Any = None
    attachment: "Attachment | None" = None

    def __call__(self, samples: Any) -> Any:
        return self.function(samples)

    def __reduce__(self) -> tuple[Any, ...]:
        return GuardedCollate, (self.function,)


class Attachment:
    """It makes its runner at the first use, since subclasses and frameworks change a loader's
    sampler after building it."""

    def __init__(self, loader: Any, options: GuardOptions) -> None:
        _patches.enable()  # It may have been unpickled in a new process.
        self.loader: Callable[[], Any] = weakref.ref(loader)
        self.options = options
        self.made_at, self.role = where_made(), ""
        self.is_read_ahead = False
        """The framework asks for each batch while the one before it is still to be trained on."""
        self._state_in_the_loop: dict[str, Any] | None = None
        self._runner: Runner | None = None
        self._native_seed: int | None = None
        self._successor: Attachment | None = None
        """Of the loader that a framework made of ours."""
        self._whole: Any = None
        """The loader whose first batches ours skips, and whose runner it shares."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.loader(), self.options), {"made_at": self.made_at}

    def for_loader(self, loader: Any) -> "Attachment":
        """A new one like this."""
        return Attachment(loader, self.options)

    def methods(self) -> list[str]:
        """Those that a loader of another class gets."""
        return ["explain", "replay", "state_dict", "load_state_dict", "set_epoch", "close"]

    def follow(self, original: "Attachment", skips: bool) -> None:
        """Hears that a framework has made our loader of the original's."""
        original._successor, self.made_at = self, original.made_at
        if isinstance(original._runner, NativeRunner):
            self._native_seed = original._runner.seed
        self._whole = original.loader() if skips else None

    def note_lightning(self, trains: bool) -> None:
        """Hears that Lightning's `fit` uses the loader, for training or else for validation."""
        self.role = "training" if trains else self.role or "validation"
        if isinstance(guard := self.runner, PythonRunner):
            guard.resumes_roughly |= trains and guard.parts.streams

    def parts(self) -> LoaderParts:
        if (loader := self.loader()) is None:
            raise Error("this method is of a loader that has been dropped")
        collate = vars(loader).get("collate_fn") or loader.collate_fn
        return parts_of(loader, collate.function if type(collate) is GuardedCollate else collate)

    def _make_guard(self) -> PythonRunner:
        return PythonRunner(self.parts(), self.options)

    def _in_python(self, obstacle: Obstacle) -> PythonRunner:
        if self.options.native != "auto":
            raise SpecError(f"native=True cannot be had: {obstacle}") from None
        logger.warning("loading in Python, since %s", obstacle)
        guard = self._make_guard()
        if isinstance(native := self._runner, NativeRunner):
            guard.set_epoch(native.session.cursor.next_epoch)
            native.retire()
        return guard

    @property
    def runner(self) -> Runner:
        if self._whole is not None:
            return vars(self._whole)[KEY].runner  # type: ignore[no-any-return]
        if self._runner is None and self.options.native:
            try:
                self._runner = NativeRunner(self.parts(), self.options, self._native_seed)
            except Obstacle as obstacle:
                self._runner = self._in_python(obstacle)
        self._runner = self._runner or self._make_guard()
        return self._runner

    def is_under_way(self) -> bool:
        return bool(self._runner and self._runner.session.cursor.is_under_way)

    @property
    def _has_run(self) -> bool:
        used = self._runner or self._whole
        return used is not None and self.runner.session.cursor.has_begun

    @property
    def is_superseded(self) -> bool:
        return self._successor is not None and not self._has_run

    @property
    def reporting(self) -> "Attachment":
        """This one, or that of the loader which a framework made of ours and iterates."""
        later = self._successor and self._successor.reporting
        return later if later and later._has_run else self

    def new_pass(self) -> Iterator[Any]:
        self._successor = self._state_in_the_loop = None
        self.runner.parts = self.parts()
        try:
            batches = self.runner.new_pass()
        except Obstacle as obstacle:
            self._whole, self._runner = None, self._in_python(obstacle)
            batches = self._runner.new_pass()
        runner, history = self.runner, self.runner.session.history
        names = tuple_names(runner.parts.dataset) if isinstance(runner, PythonRunner) else ()
        role = self.role or history.label.role
        history.label = Label(self.made_at, role, names, runner.parts.collation.is_the_users)
        history.in_the_loop = None
        return batches

    def read_ahead(self, batches: Iterator[Any]) -> Any:
        """`last` and the state stay at the batch before, unless that was the epoch's last."""
        history = self.runner.session.history
        before = history.newest, self.runner.save()
        history.in_the_loop = self._state_in_the_loop = None
        batch = next(batches)
        history.in_the_loop, self._state_in_the_loop = before
        return batch

    def note_reading_ahead(self) -> None:
        """Hears that the newest batch goes to the caller, though the framework takes more first."""
        history = self.runner.session.history
        history.in_the_loop = history.newest

    @property
    def _history(self) -> History:
        return self.reporting.runner.session.history

    @property
    def last(self) -> BatchInfo | None:
        return self._history.last

    @property
    def stats(self) -> Stats:
        return self.reporting.runner.session.stats()

    def close(self) -> None:
        self.reporting.runner.close()

    def explain(self) -> Explanation:
        return self._history.explain()

    def replay(self, epoch: int, step: int, *, run: str | None = None) -> Any:
        self._history.in_the_loop = None
        return self.reporting.runner.replay(epoch, step, run)

    def set_epoch(self, epoch: int) -> None:
        self.runner.parts = self.parts()
        self.runner.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return self.reporting._state_in_the_loop or self.reporting.runner.save()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._state_in_the_loop = None
        is_the_guards = (
            isinstance(state, Mapping)
            and state.get("dataset") == type(self.runner.parts.dataset).__name__
        )
        # Earlier releases ran a rebuilt loader in Python, and only there does its place hold.
        if (
            is_the_guards
            and self._native_seed is not None
            and isinstance(self._runner, NativeRunner)
        ):
            logger.warning("loading in Python, as the run that saved this state did")
            self._runner = self._make_guard()
        self.runner.load(state)
        later = self._successor
        if later is not None and later._whole is None and later.loader() is not None:
            later.load_state_dict(state)


def attachment_on(loader: Any) -> Attachment | None:
    """The one that it has. From Accelerate 0.34 on, a prepared loader holds one of torch's."""
    held = getattr(loader, "__dict__", {}).get("base_dataloader", loader)
    return getattr(held, "__dict__", {}).get(KEY)


class Batches(Iterator[Any]):
    """A pass, with the parts of torch's iterator that training loops and subclasses use."""

    _workers = ()
    """The guard restarts a worker that is killed, so none is handed out."""

    def __init__(self, attachment: Attachment) -> None:
        _patches.enable()
        self._attachment = attachment
        self._pass = attachment.new_pass()
        self._parts = attachment.runner.parts
        self._dataset = self._parts.dataset

    def __next__(self) -> Any:
        attachment = self._attachment
        return attachment.read_ahead(self._pass) if attachment.is_read_ahead else next(self._pass)

    def __len__(self) -> int:
        parts = self._parts
        if not parts.streams:
            return len(parts.indices) - parts.skipped
        steps, rest = divmod(len(parts.dataset), parts.batch_size)
        return steps + (rest > 0 and not parts.collation.drop_last)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        """As in torch, persistent workers serve one iterator, which starts again."""
        if isinstance(self._pass, GuardedPass):
            self._pass.leave()
        self._pass = self._attachment.new_pass()

    def _shutdown_workers(self) -> None:
        self._pass.close()  # type: ignore[attr-defined]


def iterate(loader: Any, attachment: Attachment) -> Batches:
    """What torch's `__iter__` does, but that would take any iterator that a subclass builds."""
    kept = loader._iterator
    if isinstance(kept, Batches) and kept._attachment is attachment:
        kept._reset(loader)
        return kept
    batches, persists = Batches(attachment), loader.persistent_workers and loader.num_workers > 0
    loader._iterator = batches if persists and not attachment.options.native else None
    return batches
