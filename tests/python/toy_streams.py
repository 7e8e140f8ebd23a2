"""Streams for the guard's tests, and the files of those that libraries read."""

import io
import os
import tarfile

import numpy as np
import torch
from PIL import Image
from torch.utils import data

NO_BUDGET = {"budget": "none"}


def value_of(index, bad):
    """`bad` gives some indices a flaw: "nan", "none", "shape" or "raise"."""
    flaw = bad.get(index)
    if flaw == "raise":
        raise ValueError(f"cannot decode {index}")
    shape = (3,) if flaw == "shape" else (2,)
    return None if flaw == "none" else torch.full(shape, np.nan if flaw == "nan" else float(index))


def own_part(size):
    worker = data.get_worker_info()
    return range(worker.id, size, worker.num_workers) if worker else range(size)


class Plain(data.IterableDataset):
    def __init__(self, size, bad=()):
        self.size, self.bad = size, dict(bad)

    def __iter__(self):
        return (value_of(index, self.bad) for index in own_part(self.size))


class Counted(Plain):
    """Counts an item before it reads it or, if `late`, after."""

    def __init__(self, size, bad=(), late=False):
        super().__init__(size, bad)
        self.late, self.done = late, 0

    def __iter__(self):
        for index in own_part(self.size)[self.done :]:
            self.done += not self.late
            value = value_of(index, self.bad)
            self.done += self.late
            yield value
        self.done = 0

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.done = state["done"]


class _CountingIterator:
    def __init__(self, stream):
        self.stream, self.indices, self.done = stream, own_part(stream.size), 0

    def __iter__(self):
        return self

    def __next__(self):
        if self.done == len(self.indices):
            raise StopIteration
        self.done += 1
        return value_of(self.indices[self.done - 1], self.stream.bad)

    state_dict, load_state_dict = Counted.state_dict, Counted.load_state_dict


class WithCountingIterator(Plain):
    def __iter__(self):
        return _CountingIterator(self)


def firsts(batches):
    return [batch.reshape(-1, 2)[:, 0].int().tolist() for batch in batches]


def jpeg(number, flaw=None):
    """Pillow decodes a "padded" or a "zeroed" one with no error, and fails on the other flaws."""
    pixels = np.random.default_rng(number).integers(0, 255, (48, 48, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
    whole = file.getvalue()
    return {
        None: whole,
        "padded": whole[:-2] + b"\x55" * 40 + whole[-2:],
        "zeroed": whole[:900] + bytes(500) + whole[1400:],
        "cut": whole[:1000],
        "text": b"<html>Not found</html>",
    }[flaw]


def write_tars(shards, rows, bad=()):
    os.makedirs("shards", exist_ok=True)
    for shard in range(shards):
        with tarfile.open(f"shards/{shard}.tar", "w") as archive:
            for number in range(shard * rows, (shard + 1) * rows):
                for ending, content in (
                    ("jpg", jpeg(number, dict(bad).get(number))),
                    ("cls", b"%d" % number),
                ):
                    member = tarfile.TarInfo(f"{number:04}.{ending}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
    return [f"shards/{shard}.tar" for shard in range(shards)]


def write_parquets(rows, bad=()):
    """`rows` are those of each shard. A row group has four."""
    import datasets

    os.makedirs("shards", exist_ok=True)
    features = datasets.Features({"image": datasets.Image(), "n": datasets.Value("int64")})
    for shard, count in enumerate(rows):
        numbers = list(range(sum(rows[:shard]), sum(rows[:shard]) + count))
        images = [{"bytes": jpeg(n, dict(bad).get(n)), "path": None} for n in numbers]
        table = datasets.Dataset.from_dict({"image": images, "n": numbers}, features)
        table.to_parquet(f"shards/{shard}.parquet", batch_size=4)
    return [os.path.abspath(f"shards/{shard}.parquet") for shard in range(len(rows))]


def stream_parquets(files):
    import datasets

    features = datasets.Features({"image": datasets.Image(), "n": datasets.Value("int64")})
    return datasets.IterableDataset.from_parquet(files, features=features, cache_dir="cache")


def spoil_row_group(path, group):
    import pyarrow.parquet

    column = pyarrow.parquet.read_metadata(path).row_group(group).column(0)
    with open(path, "r+b") as file:
        file.seek(column.dictionary_page_offset or column.data_page_offset)
        file.write(b"\xff" * 32)
