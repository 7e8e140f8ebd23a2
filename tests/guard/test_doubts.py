"""What the guard does once a batch is in doubt: votes, odd types, collate functions and advice."""

import array
import dataclasses
import datetime
import itertools
import json
import multiprocessing
import os
import random
import re
import signal
from pathlib import Path

import numpy as np
import pytest
import sureload
import torch
from PIL import Image
from sureload._stock_torch import self_test
from sureload.torch import DataLoader
from torch.utils import data
from toy_datasets import Calls, Counting, Items, broken, hang

pytestmark = pytest.mark.filterwarnings("ignore")

NO_BUDGET = {"budget": "none"}


def outline(records):
    return [(r["event"], r["id"], r["reason"]) for r in records]


@pytest.mark.parametrize("percent", [1, 20, 50])
def test_eight_ranks_reach_the_same_verdict(percent):
    bad = set(random.Random(percent).sample(range(400), 4 * percent))
    dataset = Calls(lambda i: {"id": i, "label": np.nan if i in bad else 1.0}, range(400))
    delivered = set()
    for rank in range(8):
        sampler = data.DistributedSampler(dataset, 8, rank)
        loader = DataLoader(dataset, 10, sampler=sampler, policy=NO_BUDGET, log=None)
        delivered |= {int(i) for batch in loader for i in batch["id"]}
    assert delivered == set(range(400)) - bad


@pytest.mark.parametrize("workers", [0, 2])
def test_rule_that_allows_nan_in_one_field_leaves_others_strict(faults, workers):
    def read(index):
        return {"speed": np.nan if index % 2 else 1.0, "x": np.inf if index == 9 else 1.0}

    checks = {"speed": {"finite": False}}
    loader = DataLoader(
        Calls(read, range(64)), 4, num_workers=workers, checks=checks, policy="skip"
    )
    assert [sum(len(batch["x"]) for batch in loader) for _ in range(2)] == [63, 63]
    events = sorted((r["event"], r["field"]) for r in faults())
    assert events == [("rejected", "x"), ("rejected", "x")]


class Slotted:
    __slots__ = ("__hidden", "unset")

    def __init__(self, value):
        self.__hidden = value


@dataclasses.dataclass
class Node:
    value: object
    others: list = dataclasses.field(default_factory=list)


def cyclic(value):
    root = Node(1.0)
    root.others += [root, root.others, Node(value, [root])]
    return root


HOLDERS = {
    "slots": lambda v: Slotted(torch.tensor([v])),
    "cycles": cyclic,
    "sparse": lambda v: torch.tensor([0, v]).to_sparse(),
    "csr": lambda v: torch.tensor([[0, v]]).to_sparse_csr(),
    "nested": lambda v: torch.nested.nested_tensor([torch.ones(2), torch.tensor([v])]),
    "strided": lambda v: torch.tensor([v, 1, 1, 1])[::2],
    "half": lambda v: torch.tensor([v], dtype=torch.float16, requires_grad=True),
    "bfloat": lambda v: torch.tensor([v], dtype=torch.bfloat16),
    "parameter": lambda v: torch.nn.Parameter(torch.tensor([v])),
    "complex": lambda v: np.array([complex(1, v)]),
    "big endian": lambda v: np.array([1, v], ">f4"),
    "records": lambda v: np.array([("a", v)], [("name", "U1"), ("x", "f8")]),
    "objects": lambda v: np.array([{"x": v}, None], object),
    "numbers": lambda v: [0] * 99 + [v],
    "array": lambda v: array.array("d", [v]),
    "set": lambda v: {v},
    "image": lambda v: Image.new("F", (2, 2), v),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_nan_is_found_in_any_holder(faults, holder):
    dataset = Calls(lambda i: {"x": HOLDERS[holder](np.nan if i == 5 else 2.0)}, range(24))
    loader = DataLoader(dataset, 8, collate_fn=len, policy="skip")
    assert (sum(loader), loader.explain().clean) == (23, True)
    assert outline(faults()) == [("rejected", 5, "non_finite")]


def test_what_cannot_be_inspected_is_passed_on_and_named(cli, caplog):
    sample = {"x": 1.0, "when": datetime.date.today(), "path": Path("a"), "handle": iter([])}
    loader = DataLoader([sample] * 4, 2, collate_fn=len)
    assert list(loader) == [2, 2]
    said = str(loader.explain())
    assert (loader.explain().clean, "all is finite" in said) == (False, False)
    assert "handle: NOT INSPECTED" in said
    assert caplog.text.count("handle cannot be inspected") == 1
    assert "not inspected: handle\n" in cli("log", "sureload-logs").stdout


def test_rules_reach_the_items_of_a_list_and_repair_them():
    dataset = Calls(lambda i: {"ids": [1, i], "weights": [1.0, np.nan if i == 2 else 0]}, range(9))
    policy = {"on_bad": "skip", "rules": [{"reason": "non_finite", "action": "fill", "value": 5}]}
    checks = {"ids.*": {"range": [0, 7]}}
    (batch,) = DataLoader(dataset, 9, collate_fn=list, checks=checks, policy=policy)
    assert (len(batch), batch[2]["weights"]) == (8, [1, 5])


def stack_and_pop(samples):
    return torch.stack([s.pop("image") for s in samples]), torch.cat([s["boxes"] for s in samples])


@pytest.mark.parametrize("streams", [False, True])
def test_samples_that_a_collate_function_cannot_take_are_found(faults, streams):
    def read(index):
        image = {3: torch.ones(2, 5), 9: None, 10: torch.ones(4)}.get(index, torch.ones(2, 2))
        return {"image": image, "boxes": torch.ones(index % 3, 4)}

    dataset = Counting({i: read(i) for i in range(20)}) if streams else Calls(read, range(20))
    batches = list(DataLoader(dataset, 5, collate_fn=stack_and_pop, policy="replace"))
    assert sum(len(images) for images, _ in batches) == 20
    assert {record["id"] for record in faults()} == {3, 9, 10}


@pytest.mark.parametrize("batch_size", [1, 4])
def test_bug_in_a_collate_function_is_raised_and_blames_no_sample(faults, batch_size):
    with pytest.raises(KeyError, match="label"):
        next(iter(DataLoader(Items(), batch_size, collate_fn=lambda samples: broken())))
    assert faults() == []


def test_sizes_may_change_between_epochs_and_types_may_mix_by_design(faults):
    side = [2]
    dataset = Calls(lambda i: (torch.ones(side[0]), torch.tensor(0.5 if i % 2 else 1)), range(16))
    loader = DataLoader(dataset, 4)
    for side[0] in (2, 3):
        assert {batch[0].shape for batch in loader} == {(4, side[0])}
    assert faults() == []


def test_recent_batches_break_a_tie(faults):
    list(DataLoader(Items(odd={0: torch.zeros(3), 6: torch.zeros(3)}), 2, policy="skip"))
    assert outline(faults()) == [("rejected", 0, "shape"), ("rejected", 6, "shape")]


@pytest.mark.parametrize(
    ("odd", "options"),
    [
        ({"masks": [torch.ones(1), torch.tensor([-np.inf])]}, {}),
        ({'the "x"': np.nan}, {}),
        ({'the "x"': 9.0}, {"checks": {'the "x"': {"range": [0, 1]}}}),
        ({'the "x"': torch.ones(2)}, {}),
    ],
)
def test_spent_budget_prints_the_argument_that_allows_it(odd, options):
    usual = {"masks": [torch.ones(1), torch.ones(1)], 'the "x"': 1.0}
    dataset = Calls(lambda i: usual | odd if i % 8 == 0 else usual, range(800))
    with pytest.raises(sureload.PolicyError) as stop:
        list(DataLoader(dataset, 16, policy="replace", **options))
    argument = re.search(r"valid, pass (\w+=(\{.*\}|\w+))", str(stop.value))[1]
    loader = DataLoader(dataset, 16, **options | eval(f"dict({argument})"))
    assert (len(list(loader)), loader.stats.rejected) == (50, 0)


def test_substitutes_under_a_seed_are_the_released_ones(root):
    golden = json.loads((root / "tests/golden/guarded_draws.json").read_text())
    for workers, own in itertools.product((0, 2), (False, True)):
        dataset = Calls(lambda i: (i, np.nan if i % 9 == 4 else random.random()), range(30))
        generator = torch.Generator().manual_seed(1) if own else None
        loader = DataLoader(dataset, 4, True, seed=5, num_workers=workers, generator=generator)
        drawn = [[part.tolist() for part in batch] for _ in range(2) for batch in loader]
        assert drawn == golden["own generator" if own else "seed alone"]


def once(name, action):
    """Does it at the first call in any process."""

    def item():
        if not os.path.exists(name):
            Path(name).touch()
            action()
        return torch.zeros(2)

    return item


def test_kill_from_outside_and_a_passing_hang_cost_no_sample(faults):
    odd = {5: once("killed", lambda: os.kill(os.getpid(), signal.SIGKILL)), 22: once("hung", hang)}
    loader = DataLoader(Items(odd=odd), 4, num_workers=2, sample_timeout=1)
    assert [id_ for _ in loader for id_ in loader.last.ids] == list(range(40))
    assert outline(faults()) == [("retried", 5, "crash"), ("retried", 22, "timeout")]


def test_persistent_worker_that_is_killed_between_epochs_costs_no_sample(faults):
    with DataLoader(Items(), 4, num_workers=1, persistent_workers=True) as loader:
        for _ in range(2):
            assert [id_ for _ in loader for id_ in loader.last.ids] == list(range(40))
            multiprocessing.active_children()[0].kill()
    assert (faults(), multiprocessing.active_children()) == ([], [])


SUSPENDED = """
import os, subprocess, time, sureload.torch, toy_datasets
os.setpgid(0, 0)
def suspend_the_job():
    command = f"kill -STOP -{os.getpgrp()}; sleep 2; kill -CONT -{os.getpgrp()}; echo resumed"
    subprocess.run(["bash", "-c", command], start_new_session=True, check=True)
    time.sleep(0.2)
    return toy_datasets.torch.zeros(2)
loader = sureload.torch.DataLoader(
    toy_datasets.Items(4, {2: suspend_the_job}), num_workers=1, sample_timeout=1.5
)
print(len(list(loader)), loader.stats.rejected + loader.stats.retried)
"""


def test_suspended_job_costs_no_sample(python):
    assert python(SUSPENDED).stdout.split() == ["resumed", "4", "0"]


@pytest.mark.parametrize("workers", [0, 1])
def test_panic_is_a_rejection(faults, workers):
    def panic():
        raise type("PanicException", (BaseException,), {})("index out of bounds")

    loader = DataLoader(Items(odd={7: panic}), 4, num_workers=workers, policy="replace")
    assert len(list(loader)) == 10
    assert outline(faults()) == [("rejected", 7, "exception")]


def test_stream_that_can_go_on_does(faults):
    class Mapped(data.IterableDataset):
        def __iter__(self):
            return map(Items(10, {3: broken, 9: broken}).__getitem__, range(10))

    assert [len(batch) for batch in DataLoader(Mapped(), 3)] == [3, 3, 2]
    assert outline(faults()) == [("rejected", 3, "exception"), ("rejected", 9, "exception")]


def test_stream_that_only_raises_shows_its_traceback():
    class Mapped(data.IterableDataset):
        def __iter__(self):
            return map(lambda _: broken(), itertools.count())

    with pytest.raises(KeyError, match="all that were tried"):
        next(iter(DataLoader(Mapped(), 3, policy=NO_BUDGET)))


@pytest.mark.parametrize("persistent", [False, True])
def test_worker_that_waits_for_a_substitute_ends_by_itself_after_a_break(monkeypatch, persistent):
    monkeypatch.setattr(
        multiprocessing.process.BaseProcess, "terminate", lambda worker: worker.kill()
    )
    dataset = Items(odd={5: broken})
    workers = set()
    with DataLoader(
        dataset, 4, num_workers=2, persistent_workers=persistent, policy="replace"
    ) as loader:
        for _ in range(3):
            batches = iter(loader)
            assert len(next(batches)) == 4
            workers.update(multiprocessing.active_children())
        assert (len(list(loader)), loader.stats.rejected) == (10, 1)
    assert {worker.exitcode for worker in workers} == {0}
    assert not multiprocessing.active_children()


def test_torch_that_is_built_another_way_is_refused_clearly(monkeypatch):
    monkeypatch.setattr(data.dataloader._utils.worker, "_worker_loop", lambda: None)
    self_test.require_fit.cache_clear()
    with pytest.raises(sureload.Error, match=r"does not fit torch \d.*create_fetcher"):
        DataLoader(Items())


def test_only_the_adapter_uses_private_names_of_torch(root):
    private = re.compile(r"(torch|data|c10d)(\.\w+)*\._[a-zA-Z]|_index_sampler\b|_dataset_kind")
    users = {
        p.parent.name
        for p in (root / "python/sureload").rglob("*.py")
        if private.search(p.read_text().replace("sureload.torch", ""))
    }
    assert users == {"_stock_torch"}
