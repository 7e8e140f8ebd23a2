"""The table of what we patch in other people's code."""

import importlib
import importlib.metadata
import json

import pytest
from sureload import _patches


@pytest.mark.parametrize("row", _patches.TABLE, ids=lambda row: f"{row.module}:{row.name}")
def test_row_names_what_the_installed_release_has_and_was_tested_on_it(row):
    importlib.import_module(row.module)
    importlib.import_module("sureload.torch").DataLoader(range(1))
    found = [hasattr(*place) or place[1] in vars(place[0]) for place in _patches.places(row)]
    package, *versions = row.tested_on.split()
    if "mock" in versions:
        assert not found
    else:
        assert found and all(found)
        assert ".".join(importlib.metadata.version(package).split(".")[:2]) in versions


CHANGES = """
import importlib, json, sys
import accelerate, datasets, lightning, pytorch_lightning, torchdata.stateful_dataloader, webdataset

PACKAGES = "torch.utils.data", "accelerate", "lightning", "pytorch_lightning", "datasets", "torchdata", "webdataset", "numpy"

def attributes():
    modules = {n: m for n, m in sys.modules.items() if n.startswith(PACKAGES)}
    classes = [c for m in modules.values() for c in vars(m).values() if type(c).__mro__[-2] is type]
    return {
        (id(holder), name): (value, getattr(value, "__code__", None), holder)
        for holder in (*modules.values(), *classes)
        for name, value in vars(holder).items()
        if isinstance(value, property | staticmethod) or type(value).__name__.endswith(("function", "method", "_Report"))
    }

before = attributes()
import sureload.torch, torch
from sureload import _patches
sureload.torch.install()
list(accelerate.Accelerator(cpu=True).prepare(torch.utils.data.DataLoader(range(4), num_workers=1)))
known = {holder for holder, _ in before}
listed = {id(vars(holder).get(name)) for row in _patches.TABLE for holder, name in _patches.places(row)}
changed = {
    key: now for key, now in attributes().items()
    if key[0] in known and (key not in before or before[key][0] is not now[0] or before[key][1] is not now[1])
}
print(json.dumps([len(changed), [f"{now[2]} {key[1]}" for key, now in changed.items() if id(now[0]) not in listed]]))
"""


def test_nothing_is_patched_that_the_table_lacks(python):
    count, unlisted = json.loads(python(CHANGES).stdout.splitlines()[-1])
    assert count > 30 and unlisted == []


LATE = """
import sureload.torch, torch
sureload.torch.install(seed=0)
loader = torch.utils.data.DataLoader(range(8), 2, shuffle=True)
from accelerate.data_loader import prepare_data_loader
batches = torch.cat(list(prepare_data_loader(loader, None, 1, 0)))
alone = sureload.torch.DataLoader(range(8), 2, shuffle=True, seed=0)
print(loader.stats.delivered, torch.equal(batches, torch.cat(list(alone))))
"""


def test_framework_that_is_imported_after_the_loader_was_built_is_followed(python):
    assert python(LATE).stdout == "8 True\n"
