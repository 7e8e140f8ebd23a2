"""Specs of a thousand fields give each its own values. tools/benchmarks/growth.py times them."""

from pathlib import Path

import numpy as np
import pytest
import sureload
from PIL import Image
from real_formats import picture

NAMES = [f"k{i}" for i in range(1000)]


def test_columns_keys_and_files_reach_their_fields():
    order = np.random.default_rng(0).permutation(len(NAMES))
    header = ",".join(NAMES[i].upper() for i in order)
    Path("table.csv").write_text(f"n,{header}\nall,{','.join(map(str, order))}\n")
    # Large enough to be read in ranges.
    np.savez("all.npz", **{NAMES[i]: np.full(200, i) for i in order})
    fields = {}
    for i, name in enumerate(NAMES):
        np.save(f"{name}.npy", [i])
        fields[f"column {name}"] = {"value": f"{{{name}}}"}
        fields[f"key {name}"] = {"path": "{n}.npz", "key": name}
        fields[f"file {name}"] = {"path": f"{name}.npy"}
    (batch,) = sureload.Loader({"root": ".", "samples": "table.csv", "fields": fields}, log=None)
    for kind in "column", "key", "file":
        assert [batch[f"{kind} {name}"].flat[-1] for name in NAMES] == list(range(len(NAMES)))


def test_one_photo_among_many_that_would_not_move_with_them_is_named():
    Image.fromarray(picture(0)).save("a.png")
    fields = {name: {"path": "{n}.png", "transform": ["hflip"]} for name in NAMES[:200]}
    (batch,) = sureload.Loader({"root": ".", "fields": fields}, log=None)
    assert all((batch[name] == batch["k0"]).all() for name in fields)
    fields["k150"] = {"path": "{n}.png"}
    with pytest.raises(sureload.SpecError, match="k150: it would not move with k0"):
        list(sureload.Loader({"root": ".", "fields": fields}, log=None))
