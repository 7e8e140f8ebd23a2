"""The Cursor against a model, over random calls. Nothing here imports torch."""

import itertools
import os
import random

import pytest
from sureload._cursor import Cursor, Pass, Place, Stage, Start

SEEDS = int(os.environ.get("SURELOAD_MODEL_SEEDS", "200"))
END, BROKEN = "end", "broken"


class Driver:
    """The least that a loader does around its Cursor. A batch is its epoch and step."""

    def __init__(self, steps):
        self.steps, self.cursor = steps, Cursor()

    def iter(self):
        return self.cursor.open(Pass())

    def next(self, own):
        if own.stage is Stage.INTERRUPTED:
            own.leave()
            return BROKEN
        if own.stage in (Stage.ENDED, Stage.LEFT):
            return END
        if own.stage is not Stage.RUNNING and not self.cursor.begin(own):
            return END
        if own.complete:
            self.cursor.end(own)
            return END
        self.cursor.advance(own, own.epoch, own.position + 1)
        if own.position == self.steps:
            self.cursor.complete(own)
        return own.epoch, own.position - 1

    def set_epoch(self, epoch):
        self.cursor.set_epoch(epoch)

    def save(self):
        return self.cursor.place()[:2]

    def load(self, state):
        self.cursor.load(Place(*state))


class Model:
    """What the manual says. Each iterator is the list of the batches that it has left, and all else
    is worked out anew from a diary of events."""

    def __init__(self, steps):
        self.steps, self.diary, self.left = steps, [], []

    def since(self, *kinds):
        """The last event of those kinds, and all that came after it."""
        last = max((i for i, event in enumerate(self.diary) if event[0] in kinds), default=-1)
        return self.diary[last] if last >= 0 else ("nothing",), self.diary[last + 1 :]

    def last_batch(self):
        """The one that counts since the last load. An older epoch's end outranks a peek."""
        batch = None
        for kind, *value in self.since("load")[1]:
            finished_later = (
                batch and kind == "end" and batch[1] == self.steps - 1 and batch[0] > value[0]
            )
            if kind in ("batch", "end") and not finished_later:
                batch = tuple(value)
        return batch

    def plan(self):
        """The loaded state that still holds, the chosen epoch, and whether a pass is empty."""
        (kind, *state), later = self.since("load", "begin")
        loaded, chosen, empty = tuple(state) if kind == "load" else None, None, False
        for kind, *value in later:
            if kind == "set":
                empty = chosen is None and loaded == (value[0] + 1, 0)
                chosen = None if empty else value[0]
            elif kind == "empty":
                chosen, empty = loaded[0], False
        return loaded, chosen, empty

    def iter(self):
        self.left.append(None)
        return len(self.left) - 1

    def next(self, number):
        if self.left[number] is None:
            (loaded, chosen, empty), last = self.plan(), self.last_batch()
            epoch, step = loaded or (last[0] + 1 if last else 0, 0)
            epoch, step = (epoch, step) if chosen in (None, epoch) else (chosen, 0)
            batches = [(epoch, each) for each in range(step, self.steps)]
            self.left[number] = [] if empty else [*batches, (END, epoch)]
            self.diary.append(("empty",) if empty else ("begin",))
        if not self.left[number]:
            return END
        batch = self.left[number].pop(0)
        if batch != BROKEN:
            self.diary.append(
                ("end", batch[1], self.steps - 1) if END in batch else ("batch", *batch)
            )
        return END if batch != BROKEN and END in batch else batch

    def set_epoch(self, epoch):
        self.diary.append(("set", epoch))

    def save(self):
        (loaded, chosen, _), last = self.plan(), self.last_batch()
        place = divmod(last[0] * self.steps + last[1] + 1, self.steps) if last else loaded or (0, 0)
        return place if chosen in (None, place[0], last and last[0]) else (chosen, 0)

    def load(self, state):
        self.diary.append(("load", *state))
        self.left = [[BROKEN] if each else each for each in self.left]


def play(seed, kind):
    """Gives all that the loader answered."""
    rng = random.Random(seed)
    loader, iterators, states, seen = kind(rng.randint(1, 4)), [], [(0, 0)], []
    for call in rng.choices(["iter", "next", "set_epoch", "save", "load"], [3, 14, 1, 3, 1], k=120):
        if call == "iter" or not iterators:
            iterators.append(loader.iter())
        elif call == "next":
            seen.append(loader.next(rng.choice(iterators[-3:])))
        elif call == "set_epoch":
            loader.set_epoch(max(states[-1][0] + rng.randint(-1, 1), 0))
        elif call == "save":
            states.append(loader.save())
            seen.append(("saved", states[-1]))
        else:
            loader.load(states[-1] if rng.random() < 0.7 else rng.choice(states))
    return seen


@pytest.mark.parametrize("first", range(0, 10 * SEEDS, 100))
def test_cursor_agrees_with_the_model(first):
    for seed in range(first, first + 100):
        assert play(seed, Driver) == play(seed, Model), seed


def test_random_calls_reach_every_state():
    starts, stages = set(), set()

    class Watched(Driver):
        def next(self, own):
            starts.add(self.cursor.start)
            stages.add(own.stage)
            return super().next(own)

    for seed in range(100):
        play(seed, Watched)
    assert (starts, stages) == (set(Start), set(Stage))


@pytest.mark.parametrize("steps", [1, 3])
def test_run_that_resumes_at_any_step_takes_each_batch_once(steps):
    def train(driver, first_epoch):
        for epoch in range(first_epoch, 3):
            driver.set_epoch(epoch)
            own = driver.iter()
            for batch in iter(lambda: driver.next(own), END):  # noqa: B023
                yield batch, driver.save()

    whole = list(train(Driver(steps), 0))
    assert [batch for batch, _ in whole] == list(itertools.product(range(3), range(steps)))
    for done, ((epoch, _), state) in enumerate(whole, 1):
        resumed = Driver(steps)
        resumed.load(state)
        assert list(train(resumed, epoch)) == whole[done:]


@pytest.mark.parametrize(
    ("place", "told", "begins"),
    [
        (Place(2, 8, 2), 2, (2, 8)),
        (Place(2, 8, 2), 3, (3, 0)),
        (Place(3, 0, 2), 2, None),
        (Place(3, 0, 2), 3, (3, 0)),
        (Place(3, 0), 2, (3, 0)),
    ],
)
def test_epoch_that_only_the_sampler_is_told_decides_how_a_state_resumes(place, told, begins):
    cursor = Cursor()
    cursor.load(place)
    cursor.hear_sampler(told, leads=False)
    own = cursor.open(Pass())
    assert ((own.epoch, own.position) if cursor.begin(own) else None) == begins


def test_chosen_epoch_is_not_passed_because_the_sampler_was_told_it_too():
    cursor = Cursor()
    cursor.load(Place(2, 8, 2))
    cursor.set_epoch(3)
    cursor.hear_sampler(3, leads=True)
    assert cursor.next_epoch == 3


def test_cursor_imports_no_torch(python):
    assert python("import sys, sureload._cursor; print('torch' in sys.modules)").stdout == "False\n"
