"""`sureload run`."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import manual
import pytest
import sureload
import tiny

TRAIN = """
import os, sys
assert "torch" not in sys.modules and __name__ == "__main__"
import torch, tiny
print("arguments", sys.argv)
loader = torch.utils.data.DataLoader(tiny.Photos(), 4, shuffle=True)
print("samples", sum(len(batch["labels"]) for batch in loader))
"""


@pytest.fixture
def command(port):
    def run(line, status=0):
        first, *rest = shlex.split(line) if isinstance(line, str) else line
        start = ["-m", "sureload"] if first == "sureload" else []
        if first == "torchrun":
            start = ["-m", "torch.distributed.run", "--master-addr=127.0.0.1"]
            start += [f"--master-port={port}"]
        done = subprocess.run(
            [sys.executable, *start, *rest], capture_output=True, text=True, timeout=300
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def damaged():
    tiny.write_photos()
    tiny.damage()
    Path("train.py").write_text(TRAIN)


def blamed(log="sureload-logs"):
    return {(r["rank"], r["path"][-17:]) for r in sureload.read_log(log) if "reason" in r}


def test_the_manuals_commands_guard_an_unchanged_script(damaged, command):
    alone, on_two = manual.blocks("docs/frameworks.md", "sh")[0].splitlines()
    assert manual.blocks("README.md", "sh")[1] == f"{alone}\n"
    done = command(alone)
    assert "arguments ['train.py', '--epochs', '2']" in done.stdout
    assert "sureload: 16 samples delivered, 1 rejected" in done.stderr.splitlines()[-1]
    assert blamed() == {(0, tiny.DAMAGED)}
    assert "sureload: rank 1: 16 samples delivered" in command(on_two).stderr
    assert blamed() == {(0, tiny.DAMAGED), (1, tiny.DAMAGED)}


def test_options_reach_the_guard(command, cli):
    tiny.write_photos()
    cli("index", "held_out", "--manifest", "m")
    tiny.damage()
    Path("train.py").write_text("import os; os.chdir('photos'); os.chdir('..')\n" + TRAIN)
    done = command(
        "sureload run --policy '{on_bad: skip, budget: {total: 3}}' --log 'my logs' --seed 7 "
        "--manifest m --manifest-root photos --io '{retries: 0}' "
        "--checks '{labels: {range: [1, 1]}, images: {finite: no}}' -m train --seed 1",
        status=1,
    )
    assert "'--seed', '1']" in done.stdout and "PolicyError" in done.stderr
    start, *records = sureload.read_log("my logs")
    assert (start["seed"], start["manifest"]) == (7, os.path.abspath("m"))
    assert "range" in {record.get("reason") for record in records}
    assert "see `sureload log '" in done.stderr


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("", "name the script"),
        ("python train.py", "there is no file python"),
        ("--policy replce train.py", 'did you mean "replace"'),
        ("--evaluation '{on_bad: [' train.py", "not valid YAML"),
        ("--checks strict train.py", "--checks takes"),
        ("--checks '{x: {finit: no}}' train.py", "finite"),
        ("--manifest absent train.py", "absent"),
        ("--manifest-root photos train.py", "needs --manifest"),
        ("--seed -1 train.py", "--seed must be"),
        ("--sample-timeout 0 train.py", "above 0"),
    ],
)
def test_wrong_use_is_refused_before_the_script_starts(command, line, said):
    Path("train.py").write_text("open('started', 'w')")
    assert said in command(f"sureload run {line}", status=2).stderr
    assert not Path("started").exists()


def test_script_runs_as_under_python(command, monkeypatch):
    Path("site folder").mkdir()
    Path("site folder/sitecustomize.py").write_text("MARK = 'theirs'")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("site folder"), prepend=os.pathsep)
    Path("my script.py").write_text(
        "import json, sitecustomize, sys\n"
        "print(json.dumps([sys.argv, sys.path, sys.flags.optimize, sitecustomize.MARK]))\n"
        "sys.exit(7)"
    )
    arguments = ["my script.py", "--", "-m", "--help", "a b"]
    plain = command(["python", "-O", *arguments], status=7)
    under = command(["python", "-O", "-m", "sureload", "run", *arguments], status=7)
    assert json.loads(under.stdout) == json.loads(plain.stdout)
    assert "no DataLoader gave a batch" in under.stderr


SPAWNS = """
import sys, torch, tiny

def rank(number):
    loader = torch.utils.data.DataLoader(tiny.Photos(), 4, shuffle=True, num_workers=1)
    print("samples", sum(len(batch["labels"]) for batch in loader))

if __name__ == "__main__":
    torch.multiprocessing.spawn(rank)
"""


def test_processes_that_the_script_starts_are_guarded(damaged, command):
    Path("train.py").write_text(SPAWNS)
    assert "samples 15" in command("sureload run --policy skip train.py").stdout


def test_the_scripts_own_choices_come_first(damaged, command):
    own = "import sureload.torch\nsureload.torch.install(policy='skip')\n"
    own += TRAIN.replace('"torch" not in sys.modules and ', "")
    own += "print(len(list(sureload.torch.DataLoader(tiny.Photos(), policy='skip'))), 'of ours')"
    Path("train.py").write_text(own)
    done = command("sureload run --policy fail train.py")
    assert "samples 15\n15 of ours" in done.stdout
    assert "30 samples delivered, 2 rejected" in done.stderr


def test_options_that_the_script_does_not_name_hold(damaged, command):
    own = "import sureload.torch\nsureload.torch.install(log='own')\n"
    Path("train.py").write_text(own + TRAIN.replace('"torch" not in sys.modules and ', ""))
    done = command("sureload run --policy skip train.py")
    assert "samples 15" in done.stdout
    assert f"see `sureload log {os.path.abspath('own')}`\n" in done.stderr


def test_the_native_command_points_to_the_packages(cli):
    assert "python -m sureload run" in cli("run", "train.py", status=2).stderr


@pytest.mark.parametrize("flag", ["--local-rank=1", "--local_rank=0"])
def test_rank_that_a_launcher_puts_first_goes_to_the_script(flag):
    Path("train.py").write_text("import sys; print(sys.argv[1:])")
    command = [sys.executable, "-u", "-m", "sureload", flag, "run", "--seed", "1", "train.py", "-x"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == f"{[flag, '-x']}\n"


@pytest.mark.slow
def test_torchs_old_launcher_guards_torchdatas_loader_on_each_rank(port):
    Path("train.py").write_text(
        "import sys, torch\n"
        "from torchdata.stateful_dataloader import StatefulDataLoader\n"
        "loader = StatefulDataLoader([0.0, float('nan'), 2.0, 3.0], 2, shuffle=True)\n"
        "finite = torch.cat(list(loader)).isfinite().all().item()\n"
        "open(sys.argv[1][-1], 'w').write(f'{finite} {loader.stats.rejected}')"
    )
    launcher = ["-m", "torch.distributed.launch", "--nproc-per-node=2", f"--master-port={port}"]
    subprocess.run([sys.executable, *launcher, "-m", "sureload", "run", "train.py"], check=True)
    assert [Path(rank).read_text() for rank in "01"] == ["True 1"] * 2
