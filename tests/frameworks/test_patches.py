"""The table of what we patch in other people's code."""

import importlib
import importlib.metadata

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


def test_nothing_is_patched_that_the_table_lacks(recipe):
    ((count, unlisted),) = recipe("patched.py")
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
