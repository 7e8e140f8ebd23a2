"""What `sureload infer` drafts can be trained on as it is."""

from pathlib import Path

import numpy as np
import pytest
import sureload
import yaml
from packing import pack, samples
from saving import batches, noise, put


def draft(cli, folder="data", *more, name="spec.yaml"):
    Path(name).write_text(cli("infer", folder, *more).stdout)
    return name


def files_of(spec):
    loader = sureload.Loader(spec, 1)
    return [file for _ in loader for file in loader.last.files[0]]


@pytest.mark.parametrize(
    "layout",
    [
        "{split}/{kind}/{n}.png",
        "{kind}/{split}2017/{n}.png",
        "{split}_images/{kind}{n}.png",
        "{split}_{n}{kind}.png",
    ],
)
def test_each_split_gets_a_draft_of_its_own(cli, layout):
    for split in ("train", "val", "test"):
        for kind in ("1", "2"):
            for n in range(3):
                put("data/" + layout.format(split=split, kind=kind, n=n), noise())
    assert "--split test and --split val" in cli("infer", "data").stderr
    for split, more in (("train", []), ("val", ["--split", "val"])):
        files = files_of(draft(cli, "data", *more))
        assert (len(files), all(split in file for file in files)) == (6, True)
    assert "no split" in cli("infer", "data", "--split", "other", status=2).stderr


def test_shards_of_one_split_are_drafted(cli):
    Path("data").mkdir()
    for number, split in enumerate(("test", "train", "val")):
        pack(f"data/{split}-000.tar", samples([number]))
    assert yaml.safe_load(Path(draft(cli)).read_text())["shards"] == "train-*.tar"


def test_all_splits_number_their_classes_alike(cli):
    for split, kinds in {"train": "cat test_tube train", "val": "ant train"}.items():
        for kind in kinds.split():
            put(f"data/{split}/{kind}/{split}{kind}.png", noise())
    Path("data/train/dog").mkdir()
    train, val = (draft(cli, "data", "--split", each, name=each) for each in ("train", "val"))
    assert [batches(spec)[0]["label"].tolist() for spec in (train, val)] == [[1, 3, 4], [0, 4]]


def test_classes_that_are_named_like_splits_are_none(cli):
    for kind in ["train", "test_tube", *"abcdefgh"]:
        put(f"data/{kind}/{kind}.png", noise())
    assert len(files_of(draft(cli))) == 10


def test_a_draft_can_be_indexed_and_augmented(cli):
    for n in range(6):
        put(f"data/images/{n}.jpg", noise(48 + n, 64))
        put(f"data/masks/{n}.png", np.eye(48 + n, 64, dtype=np.uint8) * 7)
        put(f"data/labels/{n}.txt", "3 0.5 0.5 0.9 0.9\n" * (1 + n % 2))
    spec = Path(draft(cli))
    assert len(batches(spec)) == 2
    cli("index", spec)
    spec.write_text(spec.read_text().replace("# augment:", "augment:"))
    loader = sureload.Loader(spec, 6)
    (batch,) = loader
    assert (loader.stats.verified, batch["masks"][0].shape) == (18, (224, 224))
    assert set(np.unique(batch["masks"])) == {0, 7}
    assert not np.allclose(batch["labels"][:, 1:], [0.5, 0.5, 0.9, 0.9])


def test_no_draft_of_a_real_folder_is_refused(real, cli):
    loaded = []
    for folder in sorted(path for path in real.iterdir() if path.is_dir()):
        policy = "{on_bad: skip, budget: none}"
        cli("load", draft(cli, folder), "--batch-size", 4, "--policy", policy, "--log", folder.name)
        loaded.append(folder.name)
    assert {"imagenet", "kitti", "voc", "exif", "pngsuite"} <= set(loaded)
