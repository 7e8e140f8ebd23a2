import random
from pathlib import Path

import numpy as np
import pytest
import sureload
import torch
from sureload.torch import DataLoader


class Noisy(torch.utils.data.Dataset):
    def __len__(self):
        return 24

    def __getitem__(self, index):
        noise = torch.rand(()).item() + np.random.rand() + random.random()
        return np.fromfile(f"points/{index:03}.bin", np.float32) + np.float32(noise)


def native(spec, **options):
    return sureload.Loader(spec, 4, output="torch", **options)


MAKERS = {
    "rows": lambda spec: native(spec, samples=[{"n": f"{i:03}"} for i in range(24)], shuffle=True),
    "sampler": lambda spec: native(
        spec, sampler=torch.utils.data.DistributedSampler(range(24), 1, 0)
    ),
    "guarded": lambda spec: DataLoader(Noisy(), 4, shuffle=True, seed=3),
    "workers": lambda spec: DataLoader(Noisy(), 4, shuffle=True, seed=3, num_workers=1),
}


def plain(batch):
    return (batch["p"] if isinstance(batch, dict) else batch).tolist()


@pytest.mark.parametrize("kind", MAKERS)
def test_a_new_loader_replays_a_run_whose_fault_has_passed(points, kind, caplog):
    spec = points(24, bad=[7])
    loader = MAKERS[kind](spec)
    seen = [(plain(batch), loader.last) for _ in range(3) for batch in loader]
    loader.close()
    assert loader.stats.rejected >= 3
    Path("points/007.bin").write_bytes(bytes(8))
    caplog.clear()
    again = MAKERS[kind](spec)
    for batch, info in seen[6:]:
        assert (plain(again.replay(info.epoch, info.step)), again.last) == (batch, info)
    assert caplog.text == ""


@pytest.mark.parametrize("kind", MAKERS)
def test_replay_disturbs_no_pass(points, kind):
    spec = points(24, bad=[7])
    reference = MAKERS[kind](spec)
    expected = [plain(batch) for _ in range(2) for batch in reference]
    loader = MAKERS[kind](spec)
    seen = []
    for _ in range(2):
        for batch in loader:
            seen.append(plain(batch))
            state, generator = loader.state_dict(), torch.get_rng_state()
            assert plain(loader.replay(0, 0)) == seen[0]
            assert (loader.state_dict(), torch.get_rng_state().tolist()) == (
                state,
                generator.tolist(),
            )
    assert (seen, loader.stats.rejected) == (expected, reference.stats.rejected)


@pytest.mark.parametrize("kind", ["rows", "guarded"])
def test_replay_warns_of_changes(points, kind, caplog):
    loader = MAKERS[kind](points(24))
    list(loader)
    first, second = loader.last.ids[:2]
    Path(f"points/{first:03}.bin").write_bytes(b"cut")
    Path(f"points/{second:03}.bin").write_bytes(bytes(8))
    loader.replay(0, 5)
    assert "passed then, but not now" in caplog.text
    assert f"{second:03}.bin was changed" in caplog.text


def test_what_cannot_be_replayed_raises(points):
    spec = points(24)
    loader = native(spec, sampler=torch.utils.data.RandomSampler(range(24)))
    list(loader)
    with pytest.raises(sureload.SpecError, match="another order than it did in epoch 0"):
        loader.replay(0, 1)
    with pytest.raises(sureload.SpecError, match="seed="):
        DataLoader(Noisy()).replay(0, 0)
    with pytest.raises(sureload.SpecError, match="epoch 0 has no step 6"):
        native(spec).replay(0, 6)
    with pytest.raises(sureload.SpecError, match="no run other"):
        native(spec).replay(0, 0, run="other")
