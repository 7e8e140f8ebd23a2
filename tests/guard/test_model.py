"""Both loaders against a model of the policy, over random faults, rules, budgets and ranks."""

import itertools
import os
import random
from pathlib import Path

import numpy as np
import pytest
import sureload
from sureload import _native
from sureload.torch import DataLoader
from toy_datasets import Calls

SEEDS = int(os.environ.get("SURELOAD_MODEL_SEEDS", "200"))
REASONS = {"nan": "non_finite", "large": "range", "cut": "truncated", "gone": "missing"}
CHECK = {"finite": True, "range": [0, 1000]}


class Stop(Exception):
    pass


def rows(id_, flaw):
    return [float(id_), {"nan": np.nan, "large": 1e6}.get(flaw, 1.0)]


def decide(policy, reason):
    """Rules that mend values pass over a file that gives none."""
    for rule in policy["rules"]:
        mends = rule["action"] in ("keep", "drop_rows", "fill")
        if reason in rule["reason"] and (not mends or reason in ("non_finite", "range")):
            return rule["action"]
    return policy["on_bad"]


class Model:
    """What docs/policy.md says that one rank does. It shares only the pinned draws."""

    def __init__(self, flaws, policy, order, seed, place):
        self.flaws, self.policy, self.order, self.seed = flaws, policy, order, seed
        self.rank, self.world_size = place
        self.records, self.batches, self.rejected = [], [], []

    def action(self, id_):
        return self.flaws[id_] and decide(self.policy, REASONS[self.flaws[id_]])

    def candidates(self, epoch, index):
        tried = [(0, index)]
        while tried[-1] is not None:
            yield tried[-1][0], self.order[tried[-1][1]], len(tried) == len(self.order)
            position = index * self.world_size + self.rank
            tried.append(_native.next_candidate(self.seed, epoch, len(self.order), position, tried))

    def ends_skipped(self, epoch, index):
        actions = (self.action(id_) for _, id_, _ in self.candidates(epoch, index))
        return next((action for action in actions if action != "replace"), None) == "skip"

    def spends(self, rejected):
        self.rejected.append(rejected)
        budget = self.policy["budget"]
        return sum(self.rejected[-budget["window"] :]) > budget["fraction"] * budget["window"]

    def fill(self, epoch, index, needed):
        skipped = False
        for attempt, id_, last in self.candidates(epoch, index):
            action, values = self.action(id_), rows(id_, self.flaws[id_])
            where = epoch, index * self.world_size + self.rank, attempt, id_
            if action not in ("replace", "skip", "fail"):
                self.records += [(*where, REASONS[self.flaws[id_]], action)] if action else []
                self.spends(False)
                mended = {"drop_rows": values[:1], "fill": [values[0], 0.0]}.get(action, values)
                return [(id_, attempt > 0, needed, str(mended))]
            action, skipped = (
                ("replace" if skipped and action == "skip" else action),
                skipped or action == "skip",
            )
            goes_on = action == "replace" or needed
            if action == "fail" or self.spends(True) or (goes_on and last):
                action = "fail"
            self.records.append((*where, REASONS[self.flaws[id_]], action))
            if action == "fail":
                raise Stop
            if not goes_on:
                return []

    def run(self, batch_size):
        try:
            for epoch, first in itertools.product(range(2), range(0, len(self.order), batch_size)):
                slots = range(first, min(first + batch_size, len(self.order)))
                emptied = self.world_size > 1 and all(self.ends_skipped(epoch, i) for i in slots)
                batch = [s for i in slots for s in self.fill(epoch, i, emptied and i == first)]
                self.batches += [batch] if batch else []
        except Stop:
            self.batches.append("stopped")
        return self.batches, self.records


def observe(loader, values_of):
    batches = []
    try:
        for batch in itertools.chain(loader, loader):
            last, values = loader.last, [str(each.tolist()) for each in values_of(batch)]
            batches.append(list(zip(last.ids, last.replaced, last.padding, values, strict=True)))
    except sureload.PolicyError:
        batches.append("stopped")
    loader.close()
    keys = "epoch", "position", "attempt", "id", "reason", "action"
    lines = [r for r in sureload.read_log() if "reason" in r]
    return batches, sorted(tuple(record[key] for key in keys) for record in lines)


@pytest.mark.parametrize("kind", ["native", "guarded"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_loader_agrees_with_the_model(monkeypatch, seed, kind):
    rng = random.Random(seed)
    size, share = rng.randint(2, 24), rng.choice([0.1, 0.3, 0.7])
    flaws = [rng.choice(list(REASONS)) if rng.random() < share else None for _ in range(size)]
    order = rng.sample(range(size), rng.randint(2, size))
    # With no sample that loads, the guard shows the Dataset's traceback instead.
    flaws[order[-1]] = None
    for id_, flaw in enumerate(flaws):
        content = np.array(rows(id_, flaw), np.float32).tobytes()
        if flaw != "gone":
            Path(f"{id_}.bin").write_bytes(content[: 7 if flaw == "cut" else 8])
    rules = [
        {"reason": rng.sample(["non_finite", "range"], rng.randint(1, 2)), "action": action}
        if action in ("keep", "drop_rows", "fill")
        else {"reason": rng.sample(sorted(REASONS.values()), 1), "action": action}
        for action in rng.choices(
            ["replace", "skip", "skip", "fail", "keep", "drop_rows", "fill"], k=3
        )
    ]
    policy = {
        "on_bad": rng.choice(["replace", "skip"]),
        "rules": [rule | {"value": 0} if rule["action"] == "fill" else rule for rule in rules],
        "budget": {"fraction": rng.choice([0.5, 1, 1]), "window": 8},
    }
    world_size, batch_size = rng.choice([1, 3]), rng.randint(1, 4)
    place = rng.randrange(world_size), world_size
    monkeypatch.setenv("RANK", str(place[0]))
    monkeypatch.setenv("WORLD_SIZE", str(world_size))
    common = {"sampler": order, "policy": policy, "seed": seed}
    if kind == "native":
        field = {"path": "{n}.bin", "format": "raw", "dtype": "float32", "collate": "list"}
        spec = {"fields": {"p": field | {"check": CHECK}}}
        loader = sureload.Loader(
            spec, batch_size, samples=[{"n": n} for n in range(size)], **common
        )
        got = observe(loader, lambda batch: batch["p"])
    else:
        dataset = Calls(lambda n: {"p": np.fromfile(f"{n}.bin", np.float32)}, range(size))
        own = {"checks": {"p": CHECK}, "collate_fn": list, "num_workers": int(seed % 8 == 0) * 2}
        got = observe(
            DataLoader(dataset, batch_size, **own, **common), lambda b: [s["p"] for s in b]
        )
    batches, records = Model(flaws, policy, order, seed, place).run(batch_size)
    assert got == (batches, sorted(records))
