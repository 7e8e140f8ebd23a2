"""Small datasets and loaders for the tests of recipes."""

import numpy as np
import sureload
import torch
from PIL import Image

same = np.testing.assert_array_equal


def photo(height=96, width=128, seed=0):
    """Smooth, with some grain."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(20, 236, (height // 8 + 2, width // 8 + 2, 3), np.uint8))
    pixels = np.asarray(coarse.resize((width, height), Image.BICUBIC)) + rng.normal(
        0, 3, (height, width, 3)
    )
    return pixels.clip(0, 255).astype(np.uint8)


def stored(name, array, **keys):
    np.save(f"{name}.npy", array)
    return {"path": f"{name}.npy", **keys}


def draws(fields, count=1, seed=0, policy="fail", **spec):
    """The one sample, drawn `count` times. Each field gives a list."""
    fields = {name: {"collate": "list"} | field for name, field in fields.items()}
    loader = sureload.Loader(
        {"fields": fields, **spec}, count, sampler=[0] * count, seed=seed, policy=policy, log=None
    )
    (batch,) = loader
    return batch


def transformed(array, *steps, count=1, **keys):
    return draws({"x": stored("x", array, transform=steps, **keys)}, count)["x"]


def tensor(pixels):
    return torch.from_numpy(np.atleast_3d(pixels).copy()).permute(2, 0, 1)


def levels_apart(ours, theirs):
    if isinstance(theirs, torch.Tensor):
        theirs = theirs.permute(1, 2, 0).numpy()
    ours, theirs = np.atleast_3d(ours), np.atleast_3d(theirs)
    assert ours.shape == theirs.shape
    return np.abs(ours.astype(float) - theirs)


def assert_alike(ours, theirs):
    """Two samples of one distribution in each column, by Kolmogorov and Smirnov at 1 in 10,000."""
    ours, theirs = (
        np.asarray(each, float).reshape(len(each), -1).round(3) for each in (ours, theirs)
    )
    for column, (a, b) in enumerate(zip(np.sort(ours.T), np.sort(theirs.T), strict=True)):
        both = np.concatenate([a, b])
        shares = [np.searchsorted(each, both, "right") / len(each) for each in (a, b)]
        assert np.abs(shares[0] - shares[1]).max() < 2.23 * np.sqrt(1 / len(a) + 1 / len(b)), column


def faults():
    return [record for record in sureload.read_log() if "reason" in record]
