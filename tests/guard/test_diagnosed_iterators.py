"""`diagnose` takes no item from an iterator or a loader, as it could not put that back."""

import builtins
import itertools
import tempfile
import weakref

import pytest
import torch
from sureload.torch import DataLoader, diagnose

BAD = torch.tensor([[1.0], [0], [2]])


def endless(loader):
    while True:
        yield from loader


def by_generator(loader):
    items = endless(loader)
    return lambda: next(items)


def by_cycle(loader):
    items = itertools.cycle(loader)
    return lambda: next(items)


def by_new_passes(loader):
    return lambda: next(iter(loader))


def by_restarting(loader):
    items = [iter(loader)]

    def take():
        try:
            return next(items[0])
        except:  # noqa: E722
            items[0] = iter(loader)
            return next(items[0])

    return take


def by_restarting_a_list(loader):
    return by_restarting(list(loader))


def by_counting(loader):
    batches, numbers = list(loader), itertools.count()
    return lambda: batches[next(numbers) % len(batches)]


WAYS = [by_generator, by_cycle, by_new_passes, by_restarting, by_restarting_a_list, by_counting]


@pytest.mark.parametrize("kind", [DataLoader, torch.utils.data.DataLoader])
@pytest.mark.parametrize("way", WAYS)
def test_second_loader_goes_on_as_it_would_have(way, kind):
    def run(calls_it):
        torch.manual_seed(0)
        take, taken = way(kind(torch.arange(12.0), 4, shuffle=True)), []

        def step(x):
            taken.append((other := take()).tolist())
            return x.log().sum() + other.sum()

        assert not step(BAD).isfinite()
        if calls_it:
            found = diagnose(step, BAD)
            assert "takes items from an iterator or a loader, at test_diagnosed_it" in found.verdict
        for _ in range(7):
            step(BAD)
        return taken

    assert run(True) == run(False)


def test_iterators_that_the_step_makes_are_its_own():
    layer, stock = torch.nn.Linear(1, 1), (builtins.next, builtins.iter)

    def step(x):
        x = next(iter({"x": x}.values())).to(next(layer.parameters()).dtype)
        return layer(x.log()).sum()

    assert diagnose(step, BAD, layer).samples == [1]
    assert (builtins.next, builtins.iter) == stock


@pytest.mark.parametrize(
    "counting",
    [
        lambda: type("Custom", (torch.autograd.Function,), {}),
        lambda: weakref.finalize(torch.ones(1), int),
        lambda: tempfile.TemporaryDirectory().cleanup(),
    ],
    ids=["autograd", "finalize", "tempfile"],
)
def test_libraries_may_take_from_their_own_iterators(counting, monkeypatch):
    def step(x):
        counting()
        return x.log().sum()

    taken = []
    with monkeypatch.context() as patch:
        patch.setattr(builtins, "next", lambda items, stock=next: taken.append(1) or stock(items))
        counting()
    assert taken and diagnose(step, BAD).samples == [1]


def test_name_that_the_step_bound_to_iter_is_harmless_afterwards():
    bound = []
    diagnose(lambda x: bound.append(iter) or x.log().sum(), BAD)
    assert bound[0] is not iter and next(bound[0](DataLoader(range(2), 2))).tolist() == [0, 1]


COMPILED = """
import torch
from sureload.torch import diagnose

print(diagnose(lambda x: x.log().sum(), torch.tensor([[1.0], [0]])).samples)
first = torch.compile(lambda xs: next(iter(xs)) + 1, backend="eager", fullgraph=True)
print(first([torch.ones(())]).item())
"""


def test_compiler_that_diagnose_imported_knows_next_and_iter(python):
    assert python(COMPILED).stdout == "[1]\n2.0\n"
