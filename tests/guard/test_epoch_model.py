"""The guarded DataLoader against the Cursor's model, over the same random calls."""

import pytest
from sureload.torch import DataLoader
from test_cursor import BROKEN, END, SEEDS, Model, play


class Guarded:
    def __init__(self, steps, **options):
        self.loader = DataLoader(range(2 * steps), 2, shuffle=True, log=None, **options)
        self.states = {}
        self.save()

    def iter(self):
        return iter(self.loader)

    def next(self, batches):
        try:
            next(batches)
        except StopIteration:
            return END
        except RuntimeError as error:
            assert "this iterator has ended" in str(error)
            return BROKEN
        return self.loader.last.epoch, self.loader.last.step

    def set_epoch(self, epoch):
        self.loader.set_epoch(epoch)

    def save(self):
        state = self.loader.state_dict()
        self.states[place := (state["epoch"], state["position"] // 2)] = state
        return place

    def load(self, place):
        self.loader.load_state_dict(self.states[place])


@pytest.mark.parametrize("options", [{}, {"seed": 0}])
@pytest.mark.parametrize("first", range(0, SEEDS, 25))
def test_guard_agrees_with_the_model(first, options):
    for seed in range(first, first + 25):
        assert play(seed, lambda steps: Guarded(steps, **options)) == play(seed, Model), seed
