"""Lists the functions of other libraries that a guarded run changes, and the table lacks."""

import importlib
import json
import sys
from pathlib import Path

PACKAGES = (
    "accelerate",
    "datasets",
    "lightning",
    "pytorch_lightning",
    "webdataset",
    "numpy",
    "torch.utils.data",
    "torchdata.stateful_dataloader",
)
accelerate, *_, data, _ = map(importlib.import_module, PACKAGES)


def functions():
    """By holder and name, each function or descriptor with its code."""
    modules = [module for name, module in sys.modules.items() if name.startswith(PACKAGES)]
    classes = [
        each for module in modules for each in vars(module).values() if type in type(each).__mro__
    ]
    return {
        (holder, name): (value, value.__code__ if type(value).__name__ == "function" else None)
        for holder in (*modules, *classes)
        for name, value in vars(holder).items()
        if hasattr(type(value), "__get__") or type(value) is type(len)
    }


before = functions()
holders = {holder for holder, _ in before}
importlib.import_module("sureload.torch").install()
list(accelerate.Accelerator(cpu=True).prepare(data.DataLoader(range(4), num_workers=1)))
patches = sys.modules["sureload._patches"]
listed = [vars(holder).get(name) for row in patches.TABLE for holder, name in patches.places(row)]
changed = {
    f"{holder} {name}": value
    for (holder, name), (value, code) in functions().items()
    if holder in holders and list(map(id, before.get((holder, name), ()))) != [id(value), id(code)]
}
unlisted = [name for name, value in changed.items() if all(value is not each for each in listed)]
Path("results.json").write_text(json.dumps([len(changed), unlisted]))
