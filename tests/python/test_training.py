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
torch.distributed.destroy_process_group()
"""
    python(script, ranks=2)
    first, second = (json.loads(Path(f"rank{rank}.json").read_text()) for rank in range(2))
    assert first == second
    assert [(len(states), finite) for states, finite in first] == [(6, True)] * 2
    assert {r["rank"] for r in sureload.read_log() if r["event"] == "rejected"} == {1}


@pytest.mark.parametrize("kind", ["native"])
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
