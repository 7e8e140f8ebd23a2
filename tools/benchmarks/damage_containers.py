"""Damages one block of a large file of many samples, and prints what that costs the guard."""

import argparse
import contextlib
import dataclasses
import itertools
import logging
import multiprocessing
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from typing import Any

import containers
import numpy as np
import sureload
import sureload.torch
import torch

PAGE = 4096
DAMAGES = ("bit", "page")
WORKERS = (0, 2)


@dataclasses.dataclass(frozen=True)
class Result:
    lost: list[int]
    wrong: list[int]
    """The samples that were delivered with other values than the sound file gives."""
    located: bool
    """Whether each record in the log has the file, and a range that holds the damage."""
    stats: sureload.Stats


def _checksums(batch: list[Any]) -> list[int]:
    return [zlib.crc32(np.ascontiguousarray(sample).data) for sample in batch]


class Gated(torch.utils.data.Dataset[Any]):
    """A file that changes between two opens in one sample counts as two files. py-lmdb opens
    twice, first for the header alone, so the counts are steady only if no sample is under way."""

    def __init__(self, samples: containers.Samples, workers: int) -> None:
        self.samples, self.places = samples, max(workers, 1)
        self.gate = multiprocessing.Semaphore(self.places)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Any:
        with self.gate:
            return self.samples[index]

    @contextlib.contextmanager
    def between_samples(self) -> Iterator[None]:
        with contextlib.ExitStack() as held:
            for _ in range(self.places):
                held.enter_context(self.gate)
            yield


class Corpus:
    """One container in `folder`, with its manifest and what its samples should be."""

    def __init__(self, kind: containers.Container, folder: pathlib.Path, size: int) -> None:
        self.kind, self.folder, self.data = kind, folder, folder / "data"
        self.path = self.data / kind.file
        self.path.parent.mkdir(parents=True)
        shape = size // containers.ROW, containers.ROW
        self.count = kind.write(self.path, np.random.default_rng(0).integers(1, 256, shape, "u1"))
        index = ["index", self.data, "--manifest", folder / "manifest"]
        command = [sys.executable, "-m", "sureload", *map(str, index)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        self.offset = self.path.stat().st_size * 3 // 4 // PAGE * PAGE
        with kind.open(self.path) as read:
            self.truth = [_checksums([read(index)])[0] for index in range(self.count)]

    def _put(self, page: bytes) -> None:
        """The file keeps its time, as it does when it rots."""
        status = self.path.stat()
        with self.path.open("r+b") as file:
            os.pwrite(file.fileno(), page, self.offset)
        os.utime(self.path, ns=(status.st_atime_ns, status.st_mtime_ns))

    @contextlib.contextmanager
    def damaged(self, how: str) -> Iterator[None]:
        with self.path.open("rb") as file:
            sound = os.pread(file.fileno(), PAGE, self.offset)
        flipped = sound[:100] + bytes([sound[100] ^ 1]) + sound[101:]
        self._put(flipped if how == "bit" else bytes(PAGE))
        try:
            yield
        finally:
            self._put(sound)

    def run(self, how: str, keeps_open: bool, workers: int, during: bool) -> Result:
        """One epoch in order, in which neighbours meet whatever a library has buffered."""
        log = self.folder / "log"
        shutil.rmtree(log, ignore_errors=True)
        got: dict[int, int] = {}
        with contextlib.ExitStack() as stack:
            if not during:
                stack.enter_context(self.damaged(how))
            dataset = containers.Samples(self.kind, self.data, self.count, keeps_open)
            stack.enter_context(dataset.opened)
            options: dict[str, Any] = {"manifest": self.folder / "manifest", "log": log}
            options |= {"num_workers": workers, "collate_fn": _checksums, "policy": "skip"}
            # The workers must not have reached the damaged place by the first batch.
            options["prefetch_factor"] = 1 if workers else None
            gated = Gated(dataset, workers)
            loader = stack.enter_context(sureload.torch.DataLoader(gated, 8, **options))
            for step, batch in enumerate(loader):
                if during and step == 0:
                    with gated.between_samples():
                        stack.enter_context(self.damaged(how))
                assert loader.last is not None
                got.update(zip(loader.last.ids, batch, strict=True))
        records = [record for record in sureload.read_log(log) if "reason" in record]
        return Result(
            [index for index in range(self.count) if index not in got],
            [index for index, value in got.items() if value != self.truth[index]],
            all(self._locates(record) for record in records),
            loader.stats,
        )

    def _locates(self, record: dict[str, Any]) -> bool:
        place = record["reason"], record["path"], record.get("offset"), record.get("length")
        return place == ("checksum", str(self.path), self.offset, PAGE)


def describe(results: list[Result], mapped: bool) -> str:
    """A cell of the table, for runs that differ in their damage."""
    if not all(result.located for result in results):
        return "**not located**"
    if any(result.wrong for result in results):
        counted_apart = mapped and not any(result.stats.verified for result in results)
        return "unseen, and not counted as verified" if counted_apart else "**bad data**"
    least, most = (pick(len(result.lost) for result in results) for pick in (min, max))
    return f"{most} rejected" if least == most else f"{least} to {most} rejected"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run damage containers", description=__doc__)
    parser.add_argument("--only", default="", help="run only the files whose name holds this")
    parser.add_argument("--megabytes", type=int, default=200)
    arguments = parser.parse_args()
    logging.getLogger("sureload").setLevel(logging.ERROR)
    print("| File | Samples | Opened in | 0 workers | 2 workers | Damaged during the run |")
    print("|---|--:|---|---|---|---|")
    for kind in (each for each in containers.CONTAINERS if arguments.only in each.label):
        with tempfile.TemporaryDirectory(dir="build") as name:
            corpus = Corpus(kind, pathlib.Path(name).resolve(), arguments.megabytes * 10**6)
            for keeps_open in (True, False):
                before = [[corpus.run(h, keeps_open, n, False) for h in DAMAGES] for n in WORKERS]
                late = itertools.product(DAMAGES, WORKERS)
                during = [corpus.run(how, keeps_open, workers, True) for how, workers in late]
                cells = [describe(results, False) for results in before]
                cells.append(describe(during, kind.mapped))
                opened = "`__init__`" if keeps_open else "the sample"
                print(
                    f"| {kind.label} | {corpus.count:,} | {opened} | {' | '.join(cells)} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
