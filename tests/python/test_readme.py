import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import sureload
import torch
from manual import blocks
from PIL import Image
from sureload.torch import DataLoader


def test_python_examples_run(root, drive):
    guarded, native = blocks(root / "README.md", "python")
    names = {"dataset": sureload.Dataset({"fields": {"x": {"path": "data/{r}/rgb/{n}.jpg"}}})}
    exec(guarded, names)
    assert isinstance(names["loader"], DataLoader)
    assert names["loader"].stats.rejected >= 2
    exec(native, names)
    assert names["images"].shape == (8, 3, 64, 64)
    assert set(names["loader"].stats.reasons) == {"truncated", "wrong_format"}


def test_commands_run(root, drive, cli):
    lines = blocks(root / "README.md", "sh")[2].splitlines()
    statuses = [
        cli(*shlex.split(line, comments=True)[1:], status=None).returncode for line in lines
    ]
    assert statuses == [1, 0, 1, 0, 0, 0]


def test_specs_in_the_manual_load(root, drive, cli):
    (spec,) = blocks(root / "docs/spec.md", "yaml")
    Path("manual.yaml").write_text(spec)
    assert len(cli("load", "manual.yaml", "--batch-size", 8, "--json").lines) == 25
    policy, *recipes = blocks(root / "docs/policy.md", "yaml")
    rejected = []
    for recipe in recipes:
        Path("manual.yaml").write_text(spec.partition("# The defaults")[0] + recipe)
        cli("load", "manual.yaml")
        rejected.append(
            re.search(r"(\d+) rejected", cli("check", "manual.yaml", status=1).stdout)[1]
        )
    assert rejected == ["8", "8", "8", "7", "7"]
    Path("manual.yaml").write_text(spec.partition("# The defaults")[0] + policy)
    assert "town01/rgb/0007.jpg" in cli("load", "manual.yaml", status=1).stderr


def test_the_slurm_commands_run(root, drive, cli):
    index, merge, log = blocks(root / "docs/scale.md", "sh")[0].splitlines()
    lines = [index.replace("$SLURM_ARRAY_TASK_ID", task) for task in "01"] + [merge, log]
    runs = [cli(*shlex.split(line, comments=True)[1:], status=None) for line in lines]
    assert [run.returncode for run in runs] == [1, 1, 0, 0]
    assert "Bad on disk: 6 files" in runs[-1].stdout


def test_the_caches_of_the_manual_work(root, drive, cli):
    decoded, files = blocks(root / "docs/cache.md", "yaml")
    drive.write_text(decoded)
    lines = blocks(root / "docs/cache.md", "sh")[0].splitlines()
    runs = [cli(*shlex.split(line, comments=True)[1:], status=None) for line in lines]
    assert [run.returncode for run in runs] == [0, 1]
    assert "100% came from the cache" in cli("load", drive).stderr
    drive.write_text(re.sub(r"cache: .*\n", files, decoded))
    cli("load", drive)
    assert len(list(Path("cache/sureload-cache-1").glob("*/*"))) > 190


class Depths(torch.utils.data.Dataset):
    def __len__(self):
        return 32

    def __getitem__(self, index):
        image = np.asarray(Image.open(f"data/{index}.jpg"), np.float32) / 255
        depth = np.load(f"data/{index}.npy")
        return image, depth


def test_the_page_on_nan_leads_to_the_answer_that_it_shows(root, capsys):
    Path("data").mkdir()
    for index in range(32):
        pixels = np.random.default_rng(index).integers(1, 256, (8, 8), np.uint8)
        Image.fromarray(pixels).save(f"data/{index}.jpg")
        np.save(f"data/{index}.npy", pixels * np.float32(index != 21))
    model = torch.nn.Linear(8, 8)
    names = {"dataset": Depths(), "model": model, "optimizer": torch.optim.SGD(model.parameters())}
    loop, rules, replay = blocks(root / "docs/nan.md", "python")
    exec(compile(loop, "train.py", "exec"), names)
    printed = capsys.readouterr().out
    assert f"```\n{printed}```" in (root / "docs/nan.md").read_text(), printed
    exec(rules, names)
    assert all(names["step"](batch).isfinite() for batch in names["loader"])
    shutil.rmtree("sureload-logs")
    list(DataLoader(Depths(), batch_size=8, seed=0))
    exec(replay, names)
    assert "sample 21: data/21.jpg, data/21.npy" in capsys.readouterr().out


def test_every_reason_has_its_section(root):
    assert (
        re.findall(r"^## (.+)", (root / "docs/reasons.md").read_text(), re.M)
        == sureload._native.reasons
    )


def test_each_promise_names_tests_that_exist(root):
    names = re.findall(r"`(test_\w+|[A-Z]\w{20,})`", (root / "docs/reliability.md").read_text())
    sources = "".join(p.read_text() for p in root.glob("tests/*/*") if p.suffix in (".py", ".cc"))
    assert len(names) > 15
    assert [name for name in names if not re.search(rf"def {name}\(|, {name}\)", sources)] == []


def test_links_lead_somewhere(root):
    for page in [*root.glob("*.md"), *root.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
