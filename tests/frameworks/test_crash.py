"""A script that dies under `sureload run` names the batch that it was at."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sureload

pytestmark = pytest.mark.slow

START = """
import sys, numpy as np, torch
from torch.utils.data import DataLoader

class Depths(torch.utils.data.Dataset):
    def __len__(self):
        return 64
    def __getitem__(self, index):
        return np.load(f"data/{index:02}.npy")

def train(batches):
    for batch in batches:
        sum(depth[depth > 0].max() for depth in batch)

def main(rank=0):
    train(DataLoader(Depths(), 32))

if __name__ == "__main__":
"""
NATIVE = "sureload.Loader({'fields': {'x': {'path': 'data/{n}.npy'}}}, 32, output='torch')"
ENDINGS = {
    "plain": "main()",
    "after another loader": "list(DataLoader(range(8), 4)); main()",
    "own hook": "sys.excepthook = lambda *error: print('died'); main()",
    "as hydra does": "try: main()\n    except Exception: sys.exit(1)",
    "spawned": "torch.multiprocessing.spawn(main)",
    "native": f"import sureload; train(batch['x'] for batch in {NATIVE})",
    "read ahead": "from accelerate import *; train(Accelerator().prepare(DataLoader(Depths(), 4)))",
}


def run(ending):
    Path("data").mkdir()
    for index in range(64):
        np.save(f"data/{index:02}.npy", np.random.default_rng(index).random(4) * (index != 41))
    Path("train.py").write_text(f"{START}    {ending}\n")
    command = [sys.executable, "-m", "sureload", "run", "train.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done, [record for record in sureload.read_log() if record["event"] == "stop"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_batch_is_printed_and_logged(cli, ending):
    done, (stop,) = run(ENDINGS[ending])
    assert done.returncode == 1 and done.stderr.count("Verdict: ") == 1
    assert "Verdict: sample 41 stands out" in done.stderr and "data/41.npy" in done.stderr
    assert stop["error"] == "RuntimeError" and "numel() == 0" in stop["message"]
    files = [file for sample in stop["batch"]["samples"] for file in sample["files"]]
    first, count = (40, 4) if ending == "read ahead" else (32, 32)
    assert files == [f"data/{index}.npy" for index in range(first, first + count)]
    assert "sample 41 stands out" in cli("log", "sureload-logs").stdout


def test_loaders_that_take_turns_are_both_explained():
    done, stops = run("train(a for a, b in zip(DataLoader(Depths(), 4), DataLoader(range(64), 4)))")
    assert len(stops) == done.stderr.count("Verdict: ") == 2 and "sample 41 stands" in done.stderr


@pytest.mark.parametrize(
    ("ending", "errors"),
    [
        ("list(DataLoader(Depths(), 4)); sys.exit(3)", []),
        ("try: main()\n    except Exception: sys.exit(0)", []),
        ("list(DataLoader(Depths(), 4)); raise KeyboardInterrupt", []),
        ("list(DataLoader([1.0] * 7 + [np.nan], 2))", ["PolicyError"]),
    ],
)
def test_other_endings_blame_no_delivered_batch(ending, errors):
    done, stops = run(ending)
    assert "samples delivered" in done.stderr and "Verdict" not in done.stderr
    assert [stop["error"] for stop in stops] == errors
