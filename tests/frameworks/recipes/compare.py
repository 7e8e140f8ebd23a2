"""Runs a framework's lines of the manual with and without the guard, on clean and damaged data."""

import functools
import importlib
import json
import shutil
import sys
from pathlib import Path

import manual
import sureload.torch
import tiny

tiny.refuse_the_network()
recipe = importlib.import_module(f"with_{sys.argv[1]}")
install, handles = sureload.torch.install, []
sureload.torch.install = lambda: handles.append(install())


def run(lines, **names):
    exec(lines, names | {"sureload": sureload})


def train(lines, options):
    tiny.seed_all()
    losses = recipe.train(functools.partial(run, lines), **options)
    delivered = 0
    while handles:
        delivered += sum(loader.stats.delivered for loader in handles[-1].loaders)
        handles.pop().uninstall()
    return {"losses": losses, "delivered": delivered}


results = []
guarded = manual.framework_lines(recipe.HEADING)
stock = guarded.replace("sureload.torch.install()\n", "")
assert "sureload" not in stock
for options in recipe.VARIANTS:
    tiny.write_photos()
    result = {"stock": train(stock, options), "clean": train(guarded, options)}
    result["clean"]["faults"] = [r for r in sureload.read_log() if "reason" in r]
    tiny.damage()
    result["damaged"] = train(guarded, options)
    result["damaged"]["faults"] = [r for r in sureload.read_log() if "reason" in r]
    shutil.rmtree("sureload-logs")
    results.append(result)
Path("results.json").write_text(json.dumps(results))
