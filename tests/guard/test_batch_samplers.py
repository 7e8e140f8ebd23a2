"""Substitutes under a batch sampler that is not torch's own."""

import json
import random
from pathlib import Path

import pytest
import sureload
import torch
from sureload.torch import DataLoader
from toy_datasets import Calls

BUDGET = 256


class ByLength:
    """Each batch is of one of two sources, and within the budget once it is padded."""

    def __init__(self, lengths):
        self.batches, self.epoch = [], 0
        for source in (0, 1):
            self.batches.append([])
            for index in sorted(range(source, len(lengths), 2), key=lengths.__getitem__):
                if (len(self.batches[-1]) + 1) * lengths[index] > BUDGET:
                    self.batches.append([])
                self.batches[-1].append(index)

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return iter(random.Random(self.epoch).sample(self.batches, len(self.batches)))


def pad(samples):
    return torch.nn.utils.rnn.pad_sequence(samples, batch_first=True)


def make(seed, **options):
    rng = random.Random(seed)
    lengths = [min(int(rng.lognormvariate(3, 1.2)) + 1, BUDGET) for _ in range(120)]
    bad = {*rng.sample(range(120), 20), *rng.choice(ByLength(lengths).batches)}
    dataset = Calls(lambda i: None if i in bad else torch.full((lengths[i],), i), range(120))
    options |= {"collate_fn": pad, "seed": seed, "policy": {"budget": "none"}}
    return DataLoader(dataset, batch_sampler=ByLength(lengths), **options), bad


@pytest.mark.parametrize("seed", range(20))
def test_batch_keeps_its_budget_and_its_source(seed):
    loader, bad = make(seed, num_workers=2 * (seed == 0))
    for batch, planned in zip(loader, loader.batch_sampler, strict=True):
        ids, good = batch[:, 0].tolist(), set(planned) - bad
        assert batch.numel() <= BUDGET and not bad & set(ids)
        assert (set(ids), len(ids)) == (good, len(planned)) if good else len(ids) == 1
    assert loader.stats.rejected >= len(bad)


@pytest.mark.parametrize("seed", range(3))
def test_replay_gives_the_same_substitutes(seed):
    loader, _ = make(seed)
    for step, batch in enumerate(list(loader)):
        assert torch.equal(loader.replay(0, step), batch)


def test_log_whose_substitutes_came_from_the_whole_order_replays_those(root):
    golden = json.loads((root / "tests/golden/v1.batch_sampler_log.json").read_text())
    Path("sureload-logs").mkdir()
    Path("sureload-logs/run.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in golden["log"]))
    dataset = Calls(lambda i: None if i in (3, 4) else i, range(12))
    loader = DataLoader(dataset, batch_sampler=golden["planned"], seed=0, policy="replace")
    assert [loader.replay(0, step).tolist() for step in range(4)] == golden["batches"]
    assert [batch.tolist() for batch in loader] != golden["batches"]
    assert sum("substitutes" in record for record in sureload.read_log()) == 1
