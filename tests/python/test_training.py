import json
import re
from pathlib import Path

import pytest
import sureload


@pytest.mark.parametrize("ranks", [None, 2])
def test_example_trains_on_damaged_data(root, drive, python, ranks):
    output = python(root / "examples/drive/train.py", drive, ranks=ranks).stdout
    losses = [float(loss) for loss in re.findall(r"epoch 1: loss (\d\.\d+)", output)]
    assert len(losses) == (ranks or 1)
    assert max(losses) < 0.3
    assert len({r["path"] for r in sureload.read_log() if r["event"] == "rejected"}) == 7


def test_ddp_finishes_with_all_bad_samples_on_one_rank(points, python):
    script = f"""
import json, torch, sureload
torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
results = []
for policy in ("replace", "skip"):
    loader = sureload.Loader({points(21, bad=[1, 3, 5, 7, 13])!r}, 2, policy=policy, output="torch")
    states = []
    for batch in loader:
        model(batch["p"]).sum().backward()
        states.append(loader.state_dict())
    results.append([states, bool(model.module.weight.grad.isfinite().all())])
json.dump(results, open(f"rank{{torch.distributed.get_rank()}}.json", "w"))
"""
    python(script, ranks=2)
    first, second = (json.loads(Path(f"rank{rank}.json").read_text()) for rank in range(2))
    assert first == second
    assert [(len(states), finite) for states, finite in first] == [(6, True)] * 2
    assert {r["rank"] for r in sureload.read_log() if r["event"] == "rejected"} == {1}


@pytest.mark.parametrize("kind", ["native", "guarded"])
def test_lightning_shards_reshuffles_and_resumes(root, points, python, kind):
    points(24, bad=[5])
    python(root / "tests/python/lightning_run.py", kind, ranks=2)
    runs = [json.loads(Path(f"rank{rank}.json").read_text()) for rank in range(2)]
    for run in runs:
        assert len(run["whole"]) == 12
        assert run["whole"][:6] != run["whole"][6:]
        assert run["from_step_8"] == run["whole"][8:]
        assert run["from_step_6"] == run["whole"][6:]
        assert run["validated"] == 2 + 6 + 6
    seen = [value for run in runs for batch in run["whole"][:6] for value in batch]
    assert set(seen) == set(range(24)) - {5}
    assert {r["path"][-7:] for r in sureload.read_log() if r["event"] == "rejected"} == {"005.bin"}


GUARDED = """
import json, os, torch, sureload
from sureload.torch import DataLoader
from toy_datasets import Items
dataset = Items(40, dict.fromkeys(BAD, torch.tensor([0, torch.nan])))
results = []
def train(model, loader):
    seen = []
    for batch in loader:
        model(batch).sum().backward()
        seen.append(batch[:, 0].tolist())
    results.append({"seen": seen, "state": loader.state_dict(), "rejected": loader.stats.rejected})
"""
FINISH = """
json.dump(results, open(f"rank{os.environ['RANK']}.json", "w"))
"""
UNDER_DDP = """
torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
for policy in ("replace", "skip"):
    sampler = torch.utils.data.DistributedSampler(dataset, shuffle=False)
    train(model, DataLoader(dataset, 2, sampler=sampler, policy=policy, num_workers=1))
"""
UNDER_ACCELERATE = """
loaders = [DataLoader(dataset, 2, policy=policy) for policy in ("replace", "skip")]
import accelerate
accelerator = accelerate.Accelerator(cpu=True)
model = accelerator.prepare(torch.nn.Linear(2, 1))
for loader in loaders:
    train(model, accelerator.prepare(loader))
    assert loader.stats.rejected == results[-1]["rejected"]
"""


@pytest.mark.parametrize(
    ("body", "bad"),
    [(UNDER_DDP, [1, 3, 9]), (UNDER_ACCELERATE, [2, 3, 10])],
    ids=["ddp", "accelerate"],
)
def test_guard_holds_with_bad_samples_on_one_rank(python, body, bad):
    python(f"BAD = {bad}" + GUARDED + body + FINISH, ranks=2)
    first, second = (json.loads(Path(f"rank{rank}.json").read_text()) for rank in range(2))
    for clean, damaged in zip(first, second, strict=True):
        assert len(clean["seen"]) == len(damaged["seen"]) == 10
        assert clean["state"] == damaged["state"]
        assert (clean["rejected"], damaged["rejected"] >= 3) == (0, True)
        seen = {value for run in (clean, damaged) for batch in run["seen"] for value in batch}
        assert seen == set(range(40)) - set(bad)
    assert [len(batch) for batch in second[1]["seen"][:3]] == [1, 2, 1]
