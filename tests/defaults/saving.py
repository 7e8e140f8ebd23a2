"""Writing small datasets, and loading them."""

from pathlib import Path

import numpy as np
import pytest
import sureload
from PIL import Image

same = np.testing.assert_array_equal


def put(path, content, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    elif path.suffix == ".npy":
        np.save(path, content)
    else:
        image = content if isinstance(content, Image.Image) else Image.fromarray(content)
        image.save(path, **options)


def noise(height=24, width=32, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def batches(spec, batch_size=4, **options):
    return list(sureload.Loader(spec, batch_size, **options))


def refusal(spec, batch_size=4, **options):
    """The message of the error that comes before the first batch."""
    with pytest.raises(sureload.SpecError) as caught:
        next(iter(sureload.Loader(spec, batch_size, **options)))
    return str(caught.value)


def rejections():
    return [(r["name"], r["reason"]) for r in sureload.read_log() if r["event"] == "rejected"]
