"""Ties a guard to a DataLoader of any class."""

import itertools
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sureload._errors import Error
from sureload._reports import BatchInfo, Explanation, Stats
from sureload.torch import _builder, _step_replay
from sureload.torch._arguments import Arguments, make_guard
from sureload.torch._collate import GuardedCollate
from sureload.torch._guard import Guard
from sureload.torch._parts import Parts, parts_of, skipping
from sureload.torch._pass import Pass

KEY = "_sureload"
"""Of the attachment, among its loader's attributes."""

_alive: "weakref.WeakValueDictionary[int, Attachment]" = weakref.WeakValueDictionary()
_numbers = itertools.count()


class Attachment:
    """It makes its guard at the first use, since subclasses and frameworks change a loader's
    sampler after building it."""

    def __init__(self, loader: Any, arguments: Arguments, same_sizes: bool = False) -> None:
        self.loader: Callable[[], Any] = weakref.ref(loader)
        self.arguments = arguments
        self._same_sizes = same_sizes
        self._successor: Attachment | None = None
        """Of the loader that a framework made of ours."""
        self._guard: Guard | None = None
        self._whole: Any = None
        """The loader that ours continues, whose guard it shares."""
        _alive[next(_numbers)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.loader(), self.arguments, self._same_sizes)

    def for_copy(self, loader: Any) -> "Attachment":
        return type(self)(loader, self.arguments, self._same_sizes)

    def _stand_for(self, other: "Attachment") -> None:
        """Hears that a framework has made our loader of the other's."""

    def note_lightning(self, trains: bool) -> None:
        """Hears that Lightning's `fit` uses the loader, for training or else for validation."""
        self.guard.resumes_roughly |= trains and self.guard.parts.streams

    def find_original(self) -> None:
        """Has the loader of which a framework is making ours report on ours."""
        original = _builder.original()
        other = getattr(original, "__dict__", {}).get(KEY)
        if other is not None and other is not self and other.loader() is original:
            other._successor = self
        # Accelerate's own loaders hold one of torch's.
        held = getattr(original, "__dict__", {}).get("base_dataloader", original)
        if (source := getattr(held, "__dict__", {}).get(KEY)) not in (None, self):
            self._stand_for(source)

    def find_whole_loader(self) -> None:
        """Joins the loader of which ours only skips the first batches, if there is one."""
        loader = self.loader()
        indices, skipped = skipping(loader)
        if skipped is None:
            return
        for other in reversed(list(_alive.values())):
            whole = other.loader()
            if (
                other is not self
                and getattr(whole, "dataset", None) is loader.dataset
                and skipping(whole)[0] is indices
                and other.arguments == self.arguments
            ):
                self._whole = whole
                self._stand_for(other)
                return

    def parts(self) -> Parts:
        if (loader := self.loader()) is None:
            raise Error("this method is of a loader that has been dropped")
        return parts_of(loader, self._same_sizes)

    def _make_guard(self) -> Guard:
        return make_guard(self.parts(), self.arguments)

    @property
    def guard(self) -> Guard:
        if self._guard is None:
            self._guard = vars(self._whole)[KEY].guard if self._whole else self._make_guard()
        return self._guard

    @property
    def _collate(self) -> GuardedCollate | None:
        """The collate function, if the loader is ours and so hands its own on."""
        loader = self.loader()
        ours = getattr(type(loader), "_guards_itself", False)
        return vars(loader)["collate_fn"] if ours else None

    @property
    def _rebuilt(self) -> Guard | None:
        if self._collate is not None:
            guard: Guard | None = self._collate.rebuilt
            return guard
        successor = self._successor
        if successor is None:
            return None
        return successor._guard if successor.loader() is None else successor.guard

    @property
    def is_under_way(self) -> bool:
        return bool(self._guard and self._guard.under_way)

    @property
    def is_superseded(self) -> bool:
        return self._successor is not None and not (self._guard and self._guard.session.passes)

    @property
    def reporting(self) -> Guard:
        """Our guard, or that of the loader which a framework made of this one and iterates."""
        rebuilt = self._rebuilt
        return rebuilt if rebuilt is not None and rebuilt.session.passes else self.guard

    def new_pass(self) -> Pass:
        if self._collate is not None:
            self._collate.rebuilt = None
        self._successor = None
        self.guard.parts, self.guard.in_the_loop = self.parts(), None
        return Pass(self.guard)

    @property
    def last(self) -> BatchInfo | None:
        guard = self.reporting
        return guard.in_the_loop or (guard.session.history[-1] if guard.session.history else None)

    @property
    def stats(self) -> Stats:
        return self.reporting.stats()

    def close(self) -> None:
        self.reporting.close()

    def explain(self) -> Explanation:
        return Explanation(self.reporting.session.history)

    def replay(self, epoch: int, step: int, *, run: str | None = None) -> Any:
        self.reporting.in_the_loop = None
        return _step_replay.replay(self.reporting, epoch, step, run)

    def set_epoch(self, epoch: int) -> None:
        self.guard.parts = self.parts()
        self.guard.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return self.reporting.save()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for guard in (self.guard, self._rebuilt):
            if guard is not None:
                guard.load(state)


class Batches(Iterator[Any]):
    """A pass, with the parts of torch's iterator that training loops and subclasses use."""

    _workers = ()
    """The guard restarts a worker that is killed, so none is handed out."""

    def __init__(self, attachment: Attachment) -> None:
        self._attachment = attachment
        self._pass = attachment.new_pass()
        self._parts = attachment.guard.parts
        self._dataset = self._parts.dataset

    def __next__(self) -> Any:
        return next(self._pass)

    def __len__(self) -> int:
        parts = self._parts
        if not parts.streams:
            return len(parts.indices) - parts.skipped
        steps, rest = divmod(len(parts.dataset), parts.batch_size)
        return steps + (rest > 0 and not parts.collation.drop_last)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        """As in torch, persistent workers serve one iterator, which starts again."""
        self._attachment.guard.under_way.discard(self._pass)
        self._pass = self._attachment.new_pass()

    def _shutdown_workers(self) -> None:
        self._pass.close()
