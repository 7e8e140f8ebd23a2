"""Measures the guarded DataLoader's CPU time against stock torch's, and prints a Markdown table."""

import argparse
import logging
import multiprocessing
import os
import pathlib
import resource
import statistics
import subprocess
import time
from typing import Any

import bench_data
import guard_workloads
import sureload.torch
import torch

BUILD = pathlib.Path("build").resolve()
COMMAND = BUILD / "bin/sureload"
STOCK: Any = torch.utils.data.DataLoader
GUARDED: Any = sureload.torch.DataLoader


def cpu_seconds() -> float:
    """Of this process, and of the workers that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def one_turn(loaders: list[Any], seed: int) -> list[float]:
    """An epoch of each, with the same draws. They alternate at every batch, since a shared
    machine's speed drifts. A loader's workers end, and so are counted, in its last step."""
    seconds = [0.0] * len(loaders)
    passes: dict[int, Any] = {}
    for step in range(len(loaders[0]) + 1):
        for which in sorted(range(len(loaders)), reverse=(seed + step) % 2 == 1):
            torch.default_generator.manual_seed(seed + step)
            began = cpu_seconds()
            next(passes.get(which) or passes.setdefault(which, iter(loaders[which])), None)
            seconds[which] += cpu_seconds() - began
    return seconds


def race(workload: guard_workloads.Workload, folder: pathlib.Path, rounds: int) -> str:
    dataset = workload.make(folder)
    manifest = folder / f"guard-{workload.manifest}.manifest" if workload.manifest else None
    if manifest:
        manifest.unlink(missing_ok=True)
        index = [COMMAND, "index", folder / workload.manifest, "--manifest", manifest]
        subprocess.run(list(map(str, index)), check=True, stdout=subprocess.DEVNULL)
    os.sync()

    def make() -> list[Any]:
        own = {"manifest": manifest, "log": folder / "logs"}
        options = workload.options | {"shuffle": True}
        return [STOCK(dataset, **options), GUARDED(dataset, **options, **own)]

    loaders = make()
    one_turn(loaders, 0)
    turns = [one_turn(make() if workload.first_epoch else loaders, n) for n in range(rounds)]
    ratios = sorted(guarded / stock for stock, guarded in turns)
    each = 1e6 * statistics.median(stock for stock, _ in turns) / len(dataset)
    spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
    return f"| {workload.label} | {each:,.0f} | {statistics.median(ratios):.2f} | {spread} |"


def first_batch(kind: Any, folder: pathlib.Path, results: Any) -> None:
    loader = kind(guard_workloads.large_samples(folder), **({} if kind is STOCK else {"log": None}))
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    next(iter(loader))
    seconds = time.perf_counter() - began
    results.put((seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before))


def race_to_first_batch(folder: pathlib.Path, rounds: int) -> str:
    """Each turn has a process of its own, so that all start-up counts."""
    context = multiprocessing.get_context("spawn")
    results = context.SimpleQueue()
    ratios = []
    for _ in range(rounds):
        for kind in (STOCK, GUARDED):
            process = context.Process(target=first_batch, args=(kind, folder, results))
            process.start()
            process.join()
        ratios.append(
            [ours / stock for stock, ours in zip(results.get(), results.get(), strict=True)]
        )
    seconds, memory = (statistics.median(column) for column in zip(*ratios, strict=True))
    return (
        f"With 200 MB samples, the first batch takes {seconds:.2f} times stock's time, "
        f"and {memory:.2f} times its memory."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench guard", description=__doc__)
    parser.add_argument("--only", default="", help="run only the workloads whose name holds this")
    parser.add_argument("--rounds", type=int, default=25)
    arguments = parser.parse_args()
    folder = BUILD / "bench"
    real = os.environ.get("SURELOAD_REAL_DATA")
    bench_data.build(folder, pathlib.Path(real) if real else None, COMMAND)
    guard_workloads.write_files(folder)
    logging.getLogger("sureload").setLevel(logging.ERROR)
    # Idle OpenMP threads spin, which would count as CPU time.
    torch.set_num_threads(1)

    if arguments.only in "200 MB":
        to_first_batch = race_to_first_batch(folder, min(arguments.rounds, 5))
    print("| Workload | Stock, µs a sample | Guarded, times stock | Spread |")
    print("|---|--:|--:|--:|")
    for workload in guard_workloads.WORKLOADS:
        if arguments.only in workload.label:
            print(race(workload, folder, arguments.rounds), flush=True)
    if arguments.only in "200 MB":
        print(f"\n{to_first_batch}")


if __name__ == "__main__":
    main()
