"""Bad items of a stream: their places, the steps of each rank, and resuming."""

import itertools
import json
import os
import random

import manual
import pytest
import sureload
import torch
from sureload.torch import DataLoader
from torch.utils import data
from toy_streams import NO_BUDGET, Counted, Plain, WithCountingIterator, firsts, value_of

SEEDS = int(os.environ.get("SURELOAD_MODEL_SEEDS", "200"))


@pytest.fixture
def rank(monkeypatch):
    def become(number, size=2):
        monkeypatch.setenv("RANK", str(number))
        monkeypatch.setenv("WORLD_SIZE", str(size))

    return become


def draw_case(rng):
    size, kind = rng.randint(6, 30), rng.choice([Plain, Counted, "late", WithCountingIterator])
    flaws = ["nan", "none"] + ["raise"] * (kind is not Plain)
    share = rng.choice([0.1, 0.3, 0.6])
    options = {"batch_size": rng.choice([None, 1, 2, 4]), "num_workers": 2 * (rng.random() < 0.1)}
    options["drop_last"] = bool(options["batch_size"]) and rng.random() < 0.4
    # Each worker's first two batches start with a good item.
    workers = max(options["num_workers"], 1)
    good = {n * (options["batch_size"] or 1) * workers + w for n in (0, 1) for w in range(workers)}
    bad = {i: rng.choice(flaws) for i in range(size) if rng.random() < share and i not in good}

    def stream():
        return Counted(size, bad, late=True) if kind == "late" else kind(size, bad)

    return stream, bad, options, firsts(data.DataLoader(Plain(size), **options))


@pytest.mark.parametrize("action", [None, "replace", "skip"])
@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_rank_takes_the_steps_of_a_clean_stream(seed, action, rank, faults):
    stream, bad, options, clean = draw_case(random.Random(seed))
    rank(1)
    loader = DataLoader(
        stream(), policy=NO_BUDGET | ({"on_bad": action} if action else {}), **options
    )
    steps = [(firsts([batch])[0], loader.last) for batch in loader]
    assert len(steps) == len(clean)
    for (batch, last), wanted in zip(steps, clean, strict=True):
        assert not bad.keys() & batch and last.ids == batch
        if action == "skip":
            good = [index for index in wanted if index not in bad]
            assert (batch, any(last.padding)) == (good, False) if good else last.padding == [True]
        else:
            assert last.replaced == [index in bad for index in wanted]
            assert all(a == b for a, b in zip(batch, wanted, strict=True) if b not in bad)
    assert loader.stats.delivered == sum(len(batch) for batch, _ in steps)
    assert sorted(record["id"] for record in faults()) == sorted(bad)


@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_stream_with_a_state_resumes_at_any_step(seed, rank):
    rng = random.Random(seed)
    stream, _, options, _ = draw_case(rng)
    if type(stream()) is Plain:
        return test_stream_with_a_state_resumes_at_any_step(seed + 1000, rank)
    rank(0, rng.choice([1, 2]))
    options |= {"policy": NO_BUDGET | rng.choice([{}, {"on_bad": "replace"}]), "log": None}

    def run(state):
        loader = DataLoader(stream(), **options)
        loader.load_state_dict(json.loads(state))
        return [(firsts([b]), loader.last.step, json.dumps(loader.state_dict())) for b in loader]

    whole = run("{}")
    for done in rng.sample(
        range(1, len(whole) + 1), min(len(whole), 2 if options["num_workers"] else 9)
    ):
        rest = run(whole[done - 1][2])
        assert [step[:2] for step in rest] == [step[:2] for step in whole[done:]], done
        if len(rest) > 1:
            assert [step[:2] for step in run(rest[0][2])] == [step[:2] for step in rest[1:]], done


def test_lone_rank_drops_a_bad_item_unless_told_to_replace_it(faults):
    stream = Plain(8, {1: "nan", 6: "shape"})
    assert firsts(DataLoader(stream, 4)) == [[0, 2, 3, 4], [5, 7]]
    assert [record["action"] for record in faults()] == ["skip", "skip"]
    assert firsts(DataLoader(stream, 4, policy="replace")) == [[0, 3, 2, 3], [4, 5, 7, 7]]
    assert [(r["action"], r["substitute"]) for r in faults()] == [("replace", 3), ("replace", 7)]


def test_substitute_is_untouched_by_what_was_done_to_its_original():
    seen = []
    for item in DataLoader(Plain(5, {1: "nan", 4: "nan"}), None, policy="replace"):
        seen.append(int(item[0]))
        item += 100
    assert seen == [0, 2, 2, 3, 3]


def test_stream_with_no_good_item_stops(rank):
    rank(0)
    with pytest.raises(sureload.PolicyError, match="No good item"):
        list(DataLoader(Plain(3, dict.fromkeys(range(3), "nan")), 2))


def test_fail_stops_after_the_earlier_batches(rank):
    rank(0)
    batches = iter(DataLoader(Plain(8, {5: "nan"}), 2, policy="fail"))
    assert firsts(itertools.islice(batches, 2)) == [[0, 1], [2, 3]]
    with pytest.raises(sureload.PolicyError, match="rejected 5"):
        next(batches)


def test_resuming_reads_nothing_that_was_delivered_and_keeps_the_draws():
    class Noisy(Counted):
        read = ()

        def __iter__(self):
            for value in super().__iter__():
                self.read += (int(value[0]),)
                yield value + torch.rand(())

    loader, resumed = DataLoader(Noisy(12), 2, seed=1), DataLoader(Noisy(12), 2, seed=1)
    batches = iter(loader)
    next(batches), next(batches)
    resumed.load_state_dict(loader.state_dict())
    assert torch.equal(torch.cat(list(resumed)), torch.cat(list(batches)))
    assert resumed.dataset.read == tuple(range(4, 12))
    assert (len(torch.cat(list(resumed))), resumed.last.epoch) == (12, 1)


def test_large_state_is_saved_less_often_and_resumes_as_exactly():
    class Large(Counted):
        saves = 0

        def state_dict(self):
            self.saves += 1
            return super().state_dict() | {"buffer": bytes(300_000)}

    loader, resumed = DataLoader(Large(40), 2), DataLoader(Large(40), 2)
    list(itertools.islice(loader, 13))
    resumed.load_state_dict(loader.state_dict())
    assert loader.dataset.saves == 4
    assert firsts(resumed) == firsts(data.DataLoader(Plain(40), 2))[13:]


def test_state_of_another_rank_gives_the_place_and_not_the_items(rank, caplog):
    class Half(Counted):
        def __init__(self, rank):
            super().__init__(8)
            self.start = 100 * rank

        def __iter__(self):
            return (value + self.start for value in super().__iter__())

        def state_dict(self):
            return {"done": self.done, "start": self.start}

        def load_state_dict(self, state):
            vars(self).update(state)

    rank(0)
    next(iter(loader := DataLoader(Half(0), 2)))
    state = loader.state_dict()
    rank(1)
    (resumed := DataLoader(Half(1), 2)).load_state_dict(state)
    assert firsts(resumed) == [[102, 103], [104, 105], [106, 107]]
    assert "is rank 0's" in caplog.text


def test_state_for_other_workers_or_with_a_changed_number_is_refused():
    next(iter(loader := DataLoader(Counted(8), 2)))
    state = loader.state_dict()
    with pytest.raises(sureload.SpecError, match="another num_workers"):
        DataLoader(Counted(8), 2, num_workers=2).load_state_dict(state)
    state["bookmarks"]["workers"][0]["skip"] += 1
    with pytest.raises(sureload.SpecError, match="damaged"):
        DataLoader(Counted(8), 2).load_state_dict(state)


def test_stored_checkpoint_of_a_stream_resumes(root):
    golden = json.loads((root / "tests/golden/v1.stream_state.json").read_text())
    loader = DataLoader(Counted(20, {9: "nan"}), 2, num_workers=2, policy="replace")
    loader.load_state_dict(golden["state"])
    assert firsts(loader) == golden["rest"]


@pytest.mark.parametrize("broken", ["arguments", "raises", "unpicklable"])
def test_state_dict_that_cannot_be_used_stops_nothing(broken):
    methods = {
        "arguments": lambda self, samples_yielded: {},
        "raises": lambda self: 1 / 0,
        "unpicklable": lambda self: {"f": lambda: 0},
    }
    stream = type("Odd", (Counted,), {"state_dict": methods[broken]})(6)
    assert firsts(DataLoader(stream, 3)) == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize("state", ["constant", "reset", "stuck"])
def test_generator_whose_state_cannot_move_it_on_repeats_nothing(state):
    class Odd(Counted):
        def __iter__(self):
            try:
                yield from super().__iter__()
            finally:
                self.done *= state != "reset"

        def state_dict(self):
            return {"done": 0} if state == "constant" else {"done": self.done, "at": 7 * self.done}

    seen = []
    with pytest.raises(ValueError, match="cannot go on"):
        for batch in DataLoader(Odd(12, {5: "raise"}, late=True), 2):
            seen += firsts([batch])
    assert seen == [[0, 1], [2, 3]]


def test_iterator_whose_helper_generator_always_raises_shows_its_traceback():
    class Mapped(data.IterableDataset):
        def __iter__(self):
            return map(lambda _: list(1 / n for n in [0]), itertools.count())

    with pytest.raises(ZeroDivisionError, match="all that were tried"):
        next(iter(DataLoader(Mapped(), 3, policy=NO_BUDGET)))


def test_damage_since_the_checkpoint_does_not_end_a_resumed_epoch_in_silence(rank):
    rank(0)
    list(itertools.islice(loader := DataLoader(Counted(12), 2), 3))
    state = loader.state_dict()
    rank(1)
    (resumed := DataLoader(Counted(12, {0: "raise"}, late=True), 2)).load_state_dict(state)
    with pytest.raises(ValueError, match="cannot go on"):
        list(resumed)


def test_stream_that_counts_after_it_yields_goes_past_each_bad_record():
    class Last(Counted):
        def __iter__(self):
            for index in range(self.done, self.size):
                yield value_of(index, self.bad)
                self.done += 1

    loader = DataLoader(Last(12, dict.fromkeys([3, 4, 11], "raise")), 3, policy=NO_BUDGET)
    assert firsts(loader) == [[0, 1, 2], [5, 6, 7], [8, 9, 10]]


def test_manuals_example_resumes():
    (example,) = manual.blocks("docs/streams.md", "python")
    exec(example, names := {})
    assert names["resumed"].stats.delivered == 8
