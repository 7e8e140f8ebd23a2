"""Datasets for the guard's tests. They are in a module so that spawned workers can import them."""

import os
import random
import signal
import threading

import numpy as np
import torch


class Items(torch.utils.data.Dataset):
    """Index i gives [i, i], unless `odd` holds a value or a function for it."""

    def __init__(self, size=40, odd=None):
        self.size, self.odd = size, odd or {}

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        item = self.odd.get(index, torch.full((2,), float(index)))
        return item() if callable(item) else item


class Noisy(torch.utils.data.Dataset):
    def __init__(self):
        self.own = np.random.default_rng(0)
        self.use_own = True

    def __len__(self):
        return 22

    def __getitem__(self, index):
        own = self.own.random() if self.use_own else 0
        noise = [random.random(), np.random.rand(), torch.rand(()).item(), own]
        return torch.tensor([index, *noise])


class Calls(torch.utils.data.Dataset):
    def __init__(self, function, arguments):
        self.function, self.arguments = function, list(arguments)

    def __len__(self):
        return len(self.arguments)

    def __getitem__(self, index):
        return self.function(self.arguments[index])


class SharedCache(Calls):
    """Keeps each result where all workers find it."""

    def __init__(self, function, arguments):
        super().__init__(function, arguments)
        self.cache = torch.full((len(self),), -1).share_memory_()

    def __getitem__(self, index):
        if self.cache[index] < 0:
            self.cache[index] = super().__getitem__(index)
        return int(self.cache[index])


def row_sum(path, index):
    return int(np.memmap(path, np.uint8, "r").reshape(-1, 4096)[index].sum())


def row_sum_or_zero(path, index):
    try:
        with open(path, "rb", 0) as file:
            return sum(os.pread(file.fileno(), 4096, index * 4096))
    except OSError:
        return 0


class Counting(torch.utils.data.IterableDataset):
    def __init__(self, odd):
        self.items = Items(20, odd)

    def __iter__(self):
        info = torch.utils.data.get_worker_info()
        for index in range(info.id, 20, info.num_workers) if info else range(20):
            yield self.items[index]


def segfault():
    os.kill(os.getpid(), signal.SIGSEGV)


def hang():
    threading.Event().wait()


def broken():
    raise KeyError("label")
