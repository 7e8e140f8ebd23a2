"""Races sureload against its peers, in alternating runs, and prints a Markdown table."""

import argparse
import contextlib
import dataclasses
import json
import os
import pathlib
import select
import shutil
import signal
import statistics
import subprocess
import sys
from typing import Any

import bench_chart
import bench_data

CPUS = len(os.sched_getaffinity(0))
PATIENCE = 90
"""Seconds after which a loader counts as stuck."""
WORKERS = (0, CPUS, CPUS + 1)
THREADS = (CPUS, 2 * CPUS)


@dataclasses.dataclass(frozen=True)
class Entry:
    label: str
    kind: str
    variant: str = ""
    settings: tuple[int, ...] = (0,)
    """The numbers of workers or threads to choose the best from."""


RECIPE = [
    Entry("torchvision v2, tensors", "recipe", "tensors", WORKERS[1:]),
    Entry("torchvision v2, Pillow", "recipe", "pillow", WORKERS[1:]),
    Entry("Albumentations", "recipe", "albumentations", WORKERS[1:]),
    Entry("DALI, CPU", "recipe", "dali", THREADS),
    Entry("sureload", "sureload"),
]

CACHE = [
    Entry("sureload, warm cache", "sureload", "cached"),
    Entry("sureload, a first epoch", "epoch"),
    Entry("sureload, a first epoch that fills the cache", "epoch", "cached"),
]
MEMORY_MAP = Entry("PyTorch, decoded in a memory map", "decoded", "memory_map", WORKERS)

# Ratios are to each workload's first entry.
WORKLOADS = {
    "imagenet": [
        Entry("PyTorch, Pillow", "torch", "photo_with_pillow", WORKERS),
        Entry("PyTorch, torchvision.io", "torch", "photo_with_torchvision", WORKERS),
        Entry("PyTorch, OpenCV", "torch", "photo_with_opencv", WORKERS),
        Entry("DALI, CPU", "peer", "dali", THREADS),
        Entry("SPDL", "peer", "spdl", THREADS),
        Entry("mlx-data", "peer", "mlx", THREADS),
        Entry("sureload", "sureload"),
        Entry("sureload, ImageFolder, native", "sureload", "image_folder"),
        Entry("sureload, no seek tables", "sureload", "unsought"),
        Entry("sureload, no manifest", "sureload", "unverified"),
        Entry("sureload, opens 20 ms late", "sureload", "slow"),
        Entry("sureload, 1% damaged", "sureload", "damaged"),
        Entry("sureload, HTTP 30 ms late", "sureload", "http"),
        MEMORY_MAP,
        Entry("FFCV, decoded", "decoded", "ffcv", THREADS[:1]),
        *CACHE,
    ],
    "resized": [
        Entry("PyTorch, Pillow", "torch", "resized_photo", WORKERS[1:]),
        Entry("sureload", "sureload"),
        *CACHE,
    ],
    "randaugment": [entry for entry in RECIPE if entry.variant != "albumentations"],
    "two_view": RECIPE,
    "segmentation": RECIPE,
    "detection": RECIPE,
    "shards": [
        Entry("webdataset", "webdataset", "", WORKERS),
        Entry("sureload", "sureload"),
        Entry("sureload, HTTP 30 ms late", "sureload", "http"),
    ],
    "sweeps": [Entry("PyTorch, NumPy", "torch", "sweep", WORKERS), Entry("sureload", "sureload")],
    "cameras": [
        Entry("PyTorch, Pillow", "torch", "cameras", WORKERS),
        Entry("sureload", "sureload"),
        Entry("sureload, reduce", "sureload", "reduce"),
        MEMORY_MAP,
        *CACHE,
    ],
    "kitti": [
        Entry("PyTorch, OpenCV", "torch", "kitti", WORKERS),
        Entry("sureload", "sureload"),
        CACHE[0],
    ],
    "hdf5": [
        Entry("PyTorch, h5py", "torch", "scene", WORKERS),
        Entry("sureload", "sureload"),
        CACHE[0],
    ],
    "laz": [
        Entry("PyTorch, laspy", "torch", "cloud", WORKERS),
        Entry("sureload", "sureload"),
        CACHE[0],
    ],
}


class Contender:
    def __init__(self, build: pathlib.Path, workload: str, entry: Entry, setting: int) -> None:
        self.entry, self.setting = entry, setting
        self.runs: list[dict[str, float]] = []
        folder = build / "bench"
        environment = os.environ | {"PYTHONPATH": str(build / "python"), "LD_LIBRARY_PATH": ""}
        environment["NO_ALBUMENTATIONS_UPDATE"] = "1"
        if entry.variant == "slow":
            environment["LD_PRELOAD"] = str(build / "lib/libslow_open.so")
        script = pathlib.Path(__file__).resolve().with_name("bench_contender.py")
        self.errors = folder / f"{workload}-{entry.kind}-{entry.variant}-{setting}.stderr"
        with self.errors.open("w") as errors:
            self._process: Any = subprocess.Popen(
                [
                    sys.executable,
                    str(script),
                    str(folder),
                    workload,
                    entry.kind,
                    entry.variant,
                    str(setting),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                bufsize=1,
                cwd=folder,
                env=environment,
                start_new_session=True,
            )

    def run(self, seconds: float) -> dict[str, float] | None:
        """Between runs the process is frozen, so that its prefetching disturbs no other's."""
        os.killpg(self._process.pid, signal.SIGCONT)
        print(seconds, file=self._process.stdin)
        answered, _, _ = select.select([self._process.stdout], [], [], seconds + PATIENCE)
        reply = self._process.stdout.readline() if answered else ""
        os.killpg(self._process.pid, signal.SIGSTOP)
        return json.loads(reply) if reply else None

    def close(self) -> None:
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


def race(
    build: pathlib.Path, workload: str, only: str, rounds: int, seconds: float
) -> list[Contender]:
    field = []
    with contextlib.ExitStack() as cleanup:
        for entry in WORKLOADS[workload]:
            if only not in entry.label:
                continue
            tried = []
            for setting in entry.settings:
                contender = cleanup.enter_context(
                    contextlib.closing(Contender(build, workload, entry, setting))
                )
                if result := contender.run(seconds):
                    tried.append((result["rate"], setting, contender))
            if tried:
                field.append(max(tried)[2])
            else:
                print(f"{entry.label} did not run; see {contender.errors}", file=sys.stderr)
        for _ in range(rounds):
            for contender in field:
                if (result := contender.run(seconds)) is None:
                    sys.exit(f"{contender.entry.label} failed; see {contender.errors}")
                contender.runs.append(result)
    return field


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)} (default: all)"
    )
    parser.add_argument("--only", default="", help="run only the loaders whose name holds this")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--chart", type=pathlib.Path, help="also write this SVG file")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {unknown.pop()}")
    build = pathlib.Path("build").resolve()
    real = os.environ.get("SURELOAD_REAL_DATA")
    bench_data.build(build / "bench", pathlib.Path(real) if real else None, build / "bin/sureload")

    print("| Workload | Loader | Workers | Samples/s | Spread | Ratio | CPU ms | Peak MiB |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    bars, sizes = [], []
    for workload in arguments.workloads or WORKLOADS:
        baseline = None
        for contender in race(build, workload, arguments.only, arguments.rounds, arguments.seconds):
            rates = [run["rate"] for run in contender.runs]
            rate = statistics.median(rates)
            baseline = baseline or rate
            cpu = 1000 * statistics.median(run["cpu"] for run in contender.runs)
            memory = max(run["memory"] for run in contender.runs) / 2**20
            entry = contender.entry
            workers = CPUS if entry.kind in ("sureload", "epoch") else contender.setting
            print(
                f"| {workload} | {entry.label} | {workers} | {rate:,.0f} | {min(rates):,.0f} to "
                f"{max(rates):,.0f} | {rate / baseline:.2f} | {cpu:.2f} | {memory:,.0f} |",
                flush=True,
            )
            bars.append((workload, entry.label, rate / baseline))
        for cache in (build / "bench").glob("*.warm"):
            used = sum(file.stat().st_blocks for file in cache.rglob("*")) / 2**11
            sizes.append(f"{workload} {used:,.0f} MiB")
            shutil.rmtree(cache)
    if sizes:
        print(f"\nThe decoded caches took: {', '.join(sizes)}.")
    if arguments.chart:
        arguments.chart.write_text(bench_chart.draw(bars))


if __name__ == "__main__":
    main()
