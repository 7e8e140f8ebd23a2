"""A replay is compared with the batch that was delivered."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import sureload
import torch
from PIL import Image
from sureload.torch import DataLoader

DIFFERS = "differs from the one that was delivered"


class Photos(torch.utils.data.Dataset):
    """`own` draws in a way that no seed reaches, and that leaves each sample's extremes alone."""

    def __init__(self, own=None):
        self.own, self.turn = own, 0

    def __len__(self):
        return 16

    def __getitem__(self, index):
        self.turn += 1
        pixels = np.random.default_rng(index).integers(1, 255, (32, 32, 3), np.uint8)
        pixels[0, 0] = 0, 255, np.random.randint(256)
        if self.own == "pixel":
            pixels[17, 9, 1] = self.turn
        text = f"photo {self.turn if self.own == 'text' else index}"
        return torch.from_numpy(pixels).permute(2, 0, 1), text, index / 3


def loader_of(dataset, **options):
    return DataLoader(dataset, 4, shuffle=True, seed=0, **options)


@pytest.mark.parametrize("log", [None, "logs"])
@pytest.mark.parametrize("own", [None, "pixel", "text"])
def test_difference_is_said_in_the_midst_of_a_run(caplog, own, log):
    loader = loader_of(Photos(own), log=log)
    list(loader)
    next(batches := iter(loader)), next(batches)
    for epoch in (0, 1):
        caplog.clear()
        loader.replay(epoch, 1)
        assert (DIFFERS in caplog.text) == (own is not None)
        assert "no fingerprint" not in caplog.text


@pytest.mark.parametrize("own", [None, "pixel"])
def test_difference_is_said_by_another_loader_with_other_workers(caplog, own):
    with loader_of(Photos(own), num_workers=2) as loader:
        list(loader)
        next(iter(loader))
    again = Photos(own)
    again.turn = 100
    for epoch, step in [(0, 0), (0, 3), (1, 0)]:
        caplog.clear()
        loader_of(again).replay(epoch, step)
        assert (DIFFERS in caplog.text) if own else not caplog.text


def test_difference_that_collate_fn_makes_is_said(caplog):
    rng = np.random.default_rng(0)

    def mixes(samples):
        return [Image.new("L", (2, 2), int(rng.integers(256))) for _ in samples]

    loader = loader_of(Photos(), collate_fn=mixes)
    list(loader)
    loader.replay(0, 2)
    assert DIFFERS in caplog.text


def test_resumed_epoch_is_compared_step_by_step(caplog):
    with loader_of(Photos()) as loader:
        next(iter(loader))
        state = loader.state_dict()
    with loader_of(Photos()) as loader:
        loader.load_state_dict(state)
        list(loader)
    for step in range(4):
        loader_of(Photos()).replay(0, step)
    assert not caplog.text


def test_log_with_no_fingerprints_says_that_nothing_was_compared(caplog):
    list(loader_of(Photos()))
    (path,) = Path("sureload-logs").iterdir()
    records = [json.loads(line) for line in path.read_text().splitlines()]
    assert len(records[-1].pop("fingerprints")) == 4 * 4
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    loader_of(Photos()).replay(0, 1)
    assert "no fingerprint" in caplog.text and DIFFERS not in caplog.text


def test_native_map_with_a_generator_of_its_own_is_noticed(points, caplog):
    spec, own = points(8), np.random.default_rng(0)
    for draws, differs in ((lambda rng: rng, False), (lambda _: own, True)):

        def shuffles(sample, rng, draws=draws):
            return {"order": draws(rng).permutation(5000)}

        with sureload.Loader(spec, 2, shuffle=True, map=shuffles) as loader:
            list(loader)
            caplog.clear()
            loader.replay(0, 1)
        assert (DIFFERS in caplog.text) == differs


@pytest.mark.parametrize("damage", ["zeroed tail", "one huge value"])
def test_bytes_that_storage_got_wrong_once_are_noticed(cli, caplog, damage):
    """The file is as old as before, as when a cache served other bytes."""
    sound = np.random.default_rng(0).random(100_000, np.float32) - 0.5
    sound[:2] = -1, 1
    served = sound.copy()
    served[70_000 if damage == "one huge value" else slice(70_000, None)] = 1e30 * (
        "huge" in damage
    )
    for folder, array in (("served", served), ("sound", sound)):
        os.mkdir(folder)
        np.save(f"{folder}/0.npy", array)
    os.symlink("served", "data")
    spec = {"fields": {"x": {"path": "data/{n}.npy"}}}
    list(sureload.Loader(spec))
    assert cli("explain", "--epoch", 0, "--step", 0, "--json").lines[0]["changed"] == []
    os.remove("data"), os.symlink("sound", "data")
    sureload.Loader(spec).replay(0, 0)
    assert [DIFFERS in record.message for record in caplog.records] == [True]
    assert "NOT the batch" in cli("explain", "--epoch", 0, "--step", 0, status=1).stdout


def golden_loaders():
    os.makedirs("data", exist_ok=True)
    for index in range(8):
        np.save(f"data/{index}.npy", np.arange(5000, dtype="f4") * (index + 1))
    samples = [(torch.arange(6).view(2, 3).T * i, f"é{i}", [i, 0.5]) for i in range(8)]
    native = sureload.Loader({"fields": {"x": {"path": "data/{n}.npy"}}}, 2, shuffle=True)
    return native, loader_of(samples), loader_of(samples, collate_fn=list, drop_last=True)


@pytest.mark.parametrize("number", range(3))
def test_fingerprints_of_a_stored_log_still_match(root, number):
    stored = json.loads((root / "tests/golden/v1.fingerprints.json").read_text())[number]
    with golden_loaders()[number] as loader:
        list(loader)
    assert sureload.read_log()[-1]["fingerprints"] == stored
