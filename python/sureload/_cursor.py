"""Where a loader is in its epochs, and where its next pass will start.

Both loaders tell their Cursor of each `iter`, step, `set_epoch` and loaded state, and ask it for
the epoch of a new pass and the place to save. The log, the sampler and the workers only follow.
"""

import dataclasses
import enum
import weakref
from typing import Generic, NamedTuple, TypeVar


class Place(NamedTuple):
    """What a checkpoint holds of the cursor."""

    epoch: int = 0
    position: int = 0
    """The samples that all ranks together have taken of the epoch."""
    sampler_epoch: int | None = None
    """What the sampler had been told. At position 0 it is of the epoch before, and is given only if
    the caller's loop had not left that epoch."""


class Start(enum.Enum):
    """What decides where the next pass starts."""

    FOLLOWING = "at the epoch after the latest pass's"
    CHOSEN = "at the epoch that set_epoch was given"
    LOADED = "at a loaded place"
    LOADED_AND_CHOSEN = "at the chosen epoch, and at the loaded position if that is in it"
    EMPTY = "nowhere: the caller is back in an epoch that the loaded place has finished"


class Stage(enum.Enum):
    """The life of one iterator. It takes its epoch only at its first `next`, since Lightning makes
    iterators that it never uses, and sets the epoch after making one."""

    OPENED = "iter() has made it"
    OUTDATED = "it has not begun, and what it prepared predates a set_epoch, a load or a close"
    RUNNING = "it has an epoch"
    ENDED = "the caller has seen StopIteration"
    LEFT = "it was dropped, or an error stopped it"
    INTERRUPTED = "the loader was closed or given a state under it"


@dataclasses.dataclass(eq=False)
class Pass:
    """How far one iterator has come. Only this module changes these members."""

    stage: Stage = Stage.OPENED
    epoch: int = 0
    position: int = 0
    sampler_epoch: int | None = None
    complete: bool = False
    """Its epoch has no more steps, though the caller may never ask for the end."""

    def leave(self) -> None:
        if self.stage is not Stage.ENDED:
            self.stage = Stage.LEFT


P = TypeVar("P", bound=Pass)


class Cursor(Generic[P]):
    """Several passes may run at once, each in an epoch of its own. Use it from one thread."""

    def __init__(self) -> None:
        self.start = Start.FOLLOWING
        self.latest: P | None = None
        """The pass that began or delivered last."""
        self.loaded: Place | None = None
        """Until a pass begins."""
        self.chosen: int | None = None
        self.has_begun = False
        self._passes: weakref.WeakSet[P] = weakref.WeakSet()

    @property
    def next_epoch(self) -> int:
        if self.chosen is not None:
            return self.chosen
        return self.loaded.epoch if self.loaded else self.latest.epoch + 1 if self.latest else 0

    @property
    def is_under_way(self) -> bool:
        return any(each.stage is Stage.RUNNING for each in self._passes)

    def place(self) -> Place:
        """The place after the last delivered batch, or the start of another chosen epoch."""
        latest, place = self.latest, self.loaded or Place()
        if latest and not latest.complete:
            place = Place(latest.epoch, latest.position, latest.sampler_epoch)
        elif latest:
            in_loop = latest.stage is not Stage.ENDED and latest.sampler_epoch == latest.epoch
            place = Place(latest.epoch + 1, 0, latest.epoch if in_loop else None)
        # Frameworks tell a pass its own epoch after they have begun it.
        stays = self.chosen in (None, place.epoch, latest and latest.epoch)
        return place if stays else Place(self.next_epoch)

    def load(self, place: Place) -> None:
        self.interrupt()
        self.start, self.loaded, self.chosen, self.latest = Start.LOADED, place, None, None

    def set_epoch(self, epoch: int) -> None:
        self._move(Stage.OPENED, Stage.OUTDATED)
        self._choose(epoch)

    def catch_up(self, epoch: int) -> None:
        """Moves on to a framework's epoch. Never back, as it may take several passes in one."""
        if epoch > self.next_epoch or (epoch == self.next_epoch and self.start is Start.EMPTY):
            self._choose(epoch)

    def hear_sampler(self, epoch: int | None, leads: bool) -> None:
        """For a pass that is about to begin, as a loop may tell only the sampler. With `leads`,
        the sampler's epoch counts as a framework's."""
        if self.start is Start.FOLLOWING and leads:
            self.catch_up(epoch or 0)
        elif self.start is Start.LOADED and self.loaded and self.loaded.sampler_epoch is not None:
            if self.loaded.position and (epoch or 0) > self.loaded.sampler_epoch:
                self._choose(self.loaded.epoch + 1)
            elif not self.loaded.position and epoch == self.loaded.sampler_epoch:
                self.start = Start.EMPTY

    def _choose(self, epoch: int) -> None:
        loaded = self.loaded if self.start in (Start.LOADED, Start.EMPTY) else None
        if loaded and not loaded.position and epoch == loaded.epoch - 1:
            self.start = Start.EMPTY
        else:
            self.start = Start.LOADED_AND_CHOSEN if self.loaded else Start.CHOSEN
            self.chosen = epoch

    def open(self, new: P) -> P:
        self._passes.add(new)
        return new

    def begin(self, own: P) -> bool:
        """Gives the pass its epoch and position. Returns False if it has nothing to deliver."""
        if self.start is Start.EMPTY:
            self.start, self.chosen = Start.LOADED_AND_CHOSEN, self.next_epoch
            own.stage = Stage.ENDED
            return False
        own.stage, own.epoch = Stage.RUNNING, self.next_epoch
        own.position = self.loaded.position if self.loaded and self.loaded.epoch == own.epoch else 0
        self.start, self.loaded, self.chosen = Start.FOLLOWING, None, None
        self.latest, self.has_begun = own, True
        return True

    def advance(self, own: P, epoch: int, position: int, sampler_epoch: int | None = None) -> None:
        """For each step. An endless iterator goes on into later epochs, and a sampler may yield
        more than its length said."""
        own.epoch, own.position, own.complete = epoch, position, False
        own.sampler_epoch, self.latest = sampler_epoch, own

    def complete(self, own: P) -> None:
        own.complete = True

    def end(self, own: P) -> None:
        """The next pass follows the last epoch that was finished, whatever was peeked at since."""
        own.stage, own.complete = Stage.ENDED, True
        if not (self.latest and self.latest.complete and self.latest.epoch > own.epoch):
            self.latest = own

    def interrupt(self) -> None:
        self._move(Stage.OPENED, Stage.OUTDATED)
        self._move(Stage.RUNNING, Stage.INTERRUPTED)

    def _move(self, old: Stage, new: Stage) -> None:
        for each in self._passes:
            if each.stage is old:
                each.stage = new
