"""The file of the `pages` fixture, in which each sample is one page, and how to load it."""

import os

import numpy as np
from sureload.torch import DataLoader
from toy_datasets import Calls

PAGE, COUNT, BAD = 4096, 300, 200
PAGES = np.random.default_rng(0).integers(1, 256, (COUNT, PAGE), np.uint8)


def load(read, **options):
    options = {"manifest": "manifest", "policy": "skip", "collate_fn": list} | options
    with DataLoader(Calls(read, range(COUNT)), 7, **options) as loader:
        got = {i: x for batch in loader for i, x in zip(loader.last.ids, batch, strict=True)}
    assert all(bytes(sample) == PAGES[index].tobytes() for index, sample in got.items())
    return sorted(set(range(COUNT)) - got.keys()), loader.stats


def by_pread(index):
    with open("data/pages", "rb", 0) as file:
        return os.pread(file.fileno(), PAGE, index * PAGE)
