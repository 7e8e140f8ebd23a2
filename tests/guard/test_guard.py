import collections
import dataclasses
import functools
import json
import multiprocessing
import os
import pickle
import random

import numpy as np
import pytest
import sureload
import torch
from PIL import Image
from sureload.torch import DataLoader
from torch.utils import data
from toy_datasets import Calls, Counting, Items, Noisy, broken, hang, segfault

NAN = torch.tensor([0, torch.nan])


def firsts(batches):
    return [int(value) for batch in batches for value in batch[:, 0]]


def rejections():
    return {r["id"]: r for r in sureload.read_log() if r["event"] == "rejected"}


def reasons():
    return {id_: record["reason"] for id_, record in rejections().items()}


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        lambda: {"batch_size": 4, "shuffle": True},
        lambda: {"batch_size": None, "shuffle": True},
        lambda: {"batch_size": 4, "shuffle": True, "generator": torch.Generator().manual_seed(1)},
        lambda: {"batch_size": 4, "sampler": data.WeightedRandomSampler([1] * 22, 9)},
        lambda: {"batch_sampler": [[3, 1], [2], [7, 8, 9]], "collate_fn": torch.cat},
        lambda: {"batch_size": 4, "shuffle": True, "num_workers": 2, "drop_last": True},
        lambda: {"batch_size": 4, "shuffle": True, "num_workers": 2, "persistent_workers": True},
        lambda: {
            "batch_size": 4,
            "num_workers": 1,
            "multiprocessing_context": "spawn",
            "persistent_workers": True,
        },
    ],
)
def test_clean_batches_and_generators_equal_stock_torchs(options):
    def run(loader_type):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(3)
        loader = loader_type(Noisy(), **options())
        batches = [batch.tolist() for _ in range(2) for batch in loader]
        return len(loader), batches, random.random(), np.random.rand(), torch.rand(()).item()

    assert run(DataLoader) == run(data.DataLoader)


def test_seed_makes_augmentation_the_same_for_any_workers():
    def run(**options):
        dataset = Noisy()
        dataset.use_own = False
        loader = DataLoader(dataset, 4, shuffle=True, seed=7, **options)
        return [[batch.tolist() for batch in loader] for _ in range(2)]

    alone = run()
    assert alone[0] != alone[1]
    assert run(num_workers=1) == run(num_workers=2, persistent_workers=True) == alone


@pytest.mark.parametrize("workers", [0, 2])
def test_each_kind_of_bad_sample_is_replaced_and_logged(workers):
    def refuse():
        raise sureload.BadSample("has no boxes", reason="sparse")

    odd = {
        0: torch.zeros(3),
        5: None,
        9: broken,
        11: NAN,
        20: np.array(["a", "b"]),
        21: refuse,
        30: {"x": 1},
    }
    loader = DataLoader(Items(60, odd), 4, num_workers=workers, policy="replace")
    delivered = firsts(loader)
    assert len(delivered) == 60
    assert set(delivered) == set(range(60)) - set(odd)
    assert reasons() == {
        0: "shape",
        5: "exception",
        9: "exception",
        11: "non_finite",
        20: "dtype",
        21: "sparse",
        30: "shape",
    }
    assert 'raise KeyError("label")' in rejections()[9]["traceback"]
    assert loader.stats.delivered == 60


def test_bug_in_every_sample_shows_its_own_traceback():
    with pytest.raises(KeyError, match=r'(?s)in broken.*raise KeyError\("label"\)'):
        next(iter(DataLoader(Items(1000, dict.fromkeys(range(1000), broken)), 4)))


@pytest.mark.parametrize("error", [MemoryError, ImportError, KeyboardInterrupt])
def test_what_is_no_fault_of_a_sample_passes_through(error):
    def fail():
        raise error

    with pytest.raises(error):
        list(DataLoader(Items(odd={7: fail})))


def test_held_out_samples_are_never_touched():
    seen = set()

    def load(index):
        seen.add(index)
        return NAN if index % 20 == 0 else torch.full((2,), float(index))

    loader = DataLoader(Calls(load, range(100)), 5, sampler=range(0, 100, 2), policy="replace")
    assert len(firsts(loader)) == 50
    assert seen == set(range(0, 100, 2))


def test_skip_fail_and_the_budget():
    dataset = Items(odd={4: NAN, 5: NAN, 6: NAN})
    assert [len(batch) for batch in DataLoader(dataset, 2, policy="skip")][:4] == [2, 2, 1, 2]
    batches = iter(DataLoader(dataset, 2, policy="fail"))
    assert firsts([next(batches), next(batches)]) == [0, 1, 2, 3]
    with pytest.raises(sureload.PolicyError, match="rejected 4"):
        next(batches)
    with pytest.raises(sureload.PolicyError, match="budget"):
        list(DataLoader(dataset, 2, policy={"budget": {"total": 2}}))


@dataclasses.dataclass(frozen=True)
class Frame:
    image: object
    target: dict


Pair = collections.namedtuple("Pair", "boxes speed")


def frame(index):
    boxes = np.ones((index % 5 + 1, 4), np.float32)
    boxes[0, 0] = np.nan if index == 3 else 1
    velocity = torch.tensor([torch.nan if index % 2 else 0.0], dtype=torch.bfloat16)
    pair = Pair(boxes[0] if index == 4 else boxes, np.inf if index == 6 else 1)
    return Frame(
        Image.new("L", (4 + index, 4), 9 * (index == 8)), {"pair": pair, "velocity": velocity}
    )


def test_nested_ragged_samples_under_a_custom_collate():
    checks = {"image": {"values": ["0..8"]}, "target.velocity": {"finite": False}}
    policy = {"on_bad": "skip", "rules": [{"field": "target.pair.boxes", "action": "drop_rows"}]}
    loader = DataLoader(Calls(frame, range(40)), 40, collate_fn=list, checks=checks, policy=policy)
    (batch,) = loader
    assert reasons() == {6: "non_finite", 8: "values"}
    assert batch[3].target["pair"].boxes.shape == (3, 4)
    assert batch[4].target["pair"].boxes.shape == (4,)
    assert batch[1].target["velocity"].isnan().all()
    assert not loader.explain().clean


def test_checks_by_position_and_by_function():
    dataset = data.TensorDataset(torch.arange(40.0), torch.arange(40))
    assert len(list(DataLoader(dataset, checks={1: {"range": [0, 37]}}, policy="skip"))) == 38
    assert len(list(DataLoader(dataset, checks=lambda s: s[0] != 5, policy="skip"))) == 39
    assert reasons() == {5: "custom", 38: "range", 39: "range"}
    with pytest.raises(ValueError, match="no such field"):
        list(DataLoader(dataset, checks={"label": {"range": [0, 1]}}))


def test_sizes_that_vary_need_only_agree_within_a_batch():
    dataset = Calls(lambda i: torch.zeros(3 if i == 1 else 1 + i // 10), range(20))
    assert len(list(DataLoader(dataset))) == 20
    assert not rejections()
    buckets = [range(5), range(5, 10), range(10, 20)]
    assert [b.shape for b in DataLoader(dataset, batch_sampler=buckets, policy="replace")] == [
        (5, 1),
        (5, 1),
        (10, 2),
    ]
    assert reasons() == {1: "shape"}
    with pytest.raises(ValueError, match="varies"):
        next(iter(DataLoader(dataset, 4, sampler=[0, 10, 2, 11, *range(12, 20), *range(3, 10)])))


def test_batched_fetching_and_other_keys():
    class Table:
        calls = 0

        def __getitems__(self, keys):
            self.calls += 1
            return [NAN if key == "c" else torch.full((2,), float(ord(key))) for key in keys]

    table = Table()
    loader = DataLoader(table, 2, sampler=list("abcdefgh"), policy="skip")
    assert firsts(loader) == [ord(key) for key in "abdefgh"]
    assert loader.last.ids == ["g", "h"]
    assert [record["name"] for record in rejections().values()] == ["c"]


@pytest.mark.parametrize("workers", [0, 2])
def test_stream_drops_bad_items(workers):
    loader = DataLoader(Counting({0: torch.zeros(3), 7: None, 8: NAN}), 4, num_workers=workers)
    assert sorted(firsts(loader)) == sorted(set(range(20)) - {0, 7, 8})
    assert (loader.stats.delivered, loader.stats.rejected) == (17, 3)


def test_generator_that_raises_does_not_end_the_epoch_quietly():
    with pytest.raises(KeyError, match="cannot go on"):
        list(DataLoader(Counting({7: broken}), 4))


@pytest.mark.slow
@pytest.mark.parametrize("persistent", [False, True])
def test_crashes_and_hangs_are_blamed_and_nothing_is_lost(persistent):
    dataset = Items(200, {0: segfault, 77: segfault, 78: functools.partial(os._exit, 0), 151: hang})
    loader = DataLoader(
        dataset, 4, num_workers=2, sample_timeout=1.5, policy="skip", persistent_workers=persistent
    )
    for _ in range(1 + persistent):
        assert firsts(loader) == sorted(set(range(200)) - {0, 77, 78, 151})
    assert reasons() == {0: "crash", 77: "crash", 78: "crash", 151: "timeout"}
    loader.close()
    assert not multiprocessing.active_children()


def test_worker_that_dies_in_collate_stops_the_run():
    with pytest.raises(sureload.OutageError, match="collate_fn"):
        list(DataLoader(Items(), 4, num_workers=1, collate_fn=lambda samples: segfault()))


def test_workers_see_the_users_dataset():
    def start(worker):
        data.get_worker_info().dataset.odd = {3: torch.tensor([99.0, 0])}

    assert 99 in firsts(DataLoader(Items(), 4, num_workers=1, worker_init_fn=start))


@pytest.mark.parametrize("seed", [None, 5])
def test_state_resumes_a_shuffled_epoch(seed):
    loader = DataLoader(Items(odd={9: NAN}), 4, shuffle=True, seed=seed)
    list(loader)
    batches = iter(loader)
    next(batches)
    state = json.loads(json.dumps(loader.state_dict()))
    rest = firsts(batches)
    resumed = pickle.loads(pickle.dumps(loader))
    resumed.load_state_dict(state)
    assert firsts(resumed) == rest
    assert resumed.last.epoch == 1
    with pytest.raises(ValueError, match="another dataset"):
        DataLoader(Items(41), 4).load_state_dict(state)


def test_order_that_cannot_be_reproduced_is_refused():
    loader = DataLoader(Items(), 4, sampler=range(40))
    next(iter(loader))
    other = DataLoader(Items(), 4, sampler=range(39, -1, -1))
    other.load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="another order"):
        list(other)


def test_loader_rebuilt_from_the_parts_never_runs_unguarded():
    loader = DataLoader(Items(8, {5: NAN}), 4, policy="skip")
    assert loader.collate_fn([1, 2]).tolist() == [1, 2]
    rebuilt = data.DataLoader(loader.dataset, 4, collate_fn=loader.collate_fn)
    assert [len(batch) for batch in rebuilt] == [4, 3]
    assert loader.stats.rejected == rebuilt.stats.rejected == 1
    with pytest.raises(sureload.Error, match="no guard"):
        list(data.DataLoader(Items(), 4, collate_fn=loader.collate_fn))


def test_explain_is_of_the_batch_as_delivered(points):
    spec = points(9)
    for loader in (DataLoader(sureload.Dataset(spec), 3), sureload.Loader(spec, 3)):
        for batch in loader:
            batch["p"] /= 0.5
        last = loader.explain().batches[-1]
        assert (last.fields["p"].min, last.fields["p"].max, last.fields["p"].fits_float16) == (
            6,
            8,
            True,
        )
        assert "sample 007: 007.bin" in str(loader.explain())


def test_exception_that_cannot_be_pickled_is_a_rejection():
    class Local(Exception):
        pass

    def fail():
        raise Local

    loader = DataLoader(Items(odd={0: fail}), 4, num_workers=1, timeout=30, policy="replace")
    assert len(list(loader)) == 10
    assert reasons() == {0: "exception"}


def test_substitutes_fit_a_batch_that_has_lost_most_of_its_samples():
    dataset = Calls(lambda i: None if i in (0, 2, 3) else torch.zeros(1 + i // 10), range(40))
    pairs = [[i, i + 1] for i in range(0, 40, 2)]
    batches = list(DataLoader(dataset, batch_sampler=pairs, policy="replace"))
    assert (len(batches), batches[0].shape) == (20, (2, 1))
    assert set(reasons()) == {0, 2, 3}


def test_none_never_reaches_the_default_collate():
    dataset = Calls(lambda i: (0.5, None if i % 4 == 0 else i), range(8))
    assert len(list(DataLoader(dataset, 4, policy="replace"))) == 2
    assert reasons() == {0: "dtype", 4: "dtype"}


def test_borrowing_a_collate_function_leaves_its_owner_alone():
    train = DataLoader(Items(40), 4)
    next(iter(train))
    list(DataLoader(Items(8), 4, collate_fn=train.collate_fn))
    assert (train.state_dict()["position"], train.stats.delivered) == (4, 4)


def test_getitems_that_batches_by_itself_is_checked_too():
    class Ready(Items):
        def __getitems__(self, keys):
            return torch.stack([self[key] for key in keys]), torch.tensor(keys)

    batches = list(DataLoader(Ready(odd={5: NAN}), 2, collate_fn=tuple, policy="skip"))
    assert [int(key) for _, keys in batches for key in keys] == [*range(5), *range(6, 40)]
    assert reasons() == {5: "non_finite"}


def test_repair_that_cannot_be_done_gives_way_to_the_next_rule():
    policy = {"rules": [{"action": "drop_rows"}, {"action": "keep"}]}
    loader = DataLoader(Calls(float, ["nan", *range(9)]), policy=policy)
    assert next(iter(loader)).isnan()
    assert loader.stats.kept == 1
