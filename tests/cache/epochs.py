"""Runs loaders, and keeps all that a shortcut must leave as it is."""

import itertools
import types

import numpy as np
import sureload

CACHE = {"path": "cache", "bytes": "1GiB", "store": "decoded"}
_RUNS = itertools.count()
_LOGGED = ("event", "epoch", "position", "field", "path", "reason", "message", "action", "reads")


def _frozen(value):
    if isinstance(value, list):
        return [_frozen(each) for each in value]
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    return value


def run(spec, epochs=2, batch_size=4, **options):
    log = f"logs/{next(_RUNS)}"
    with sureload.Loader(spec, batch_size, shuffle=True, seed=1, log=log, **options) as loader:
        batches = [
            {name: _frozen(value) for name, value in batch.items()}
            for _ in range(epochs)
            for batch in loader
        ]
        stats = loader.stats
    records = [
        {key: record.get(key) for key in _LOGGED}
        for record in sureload.read_log(log)
        if "reason" in record
    ]
    return types.SimpleNamespace(batches=batches, records=records, stats=stats)


def assert_same(ours, plain):
    assert len(ours.batches) == len(plain.batches) > 0
    different = [i for i, batch in enumerate(ours.batches) if batch != plain.batches[i]]
    assert not different
    assert ours.records == plain.records


def assert_cache_changes_nothing(spec, **options):
    """Gives the run from the warm cache."""
    plain = run(spec, **options)
    assert_same(run(spec | {"cache": CACHE}, **options), plain)
    warm = run(spec | {"cache": CACHE}, **options)
    assert_same(warm, plain)
    return warm
