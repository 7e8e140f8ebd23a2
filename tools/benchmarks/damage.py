"""Damages one file of 16 in each way, and prints what each loader does, as a Markdown table."""

import argparse
import collections
import contextlib
import functools
import importlib
import os
import pathlib
import pickle
import select
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator

import damage_kinds
import damage_loaders

PATIENCE = 15
"""Seconds after which a loader counts as hung."""

Digests = collections.Counter[bytes]


def in_child(work: Callable[[], Digests], errors: pathlib.Path) -> Digests | str:
    """What `work` returns in a new process, or how that failed."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        os.setsid()
        for stream in (1, 2):
            os.dup2(os.open(errors, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
        try:
            os.write(writer, pickle.dumps(work()))
        except BaseException as error:
            print(repr(error), file=sys.stderr, flush=True)
        os._exit(0)
    os.close(writer)
    with open(reader, "rb", buffering=0) as pipe:
        reply = pipe.read(1 << 16) if select.select([pipe], [], [], PATIENCE)[0] else None
    os.killpg(child, signal.SIGKILL)
    if not reply:
        return "hung" if reply is None else "crashed"
    digests: Digests = pickle.loads(reply)
    return digests


@contextlib.contextmanager
def mounted(build: pathlib.Path, disk: pathlib.Path, rule: str) -> Iterator[pathlib.Path]:
    point, journal = disk.with_name("mount"), disk.with_name("journal")
    point.mkdir(exist_ok=True)
    command = [str(part) for part in (build / "bin/faulty_mirror", disk, point, journal, rule)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as daemon:
        if daemon.stdout is None or b"mounted\n" not in daemon.stdout:
            sys.exit("FUSE cannot be mounted here.")
        try:
            yield point
        finally:
            daemon.kill()
            subprocess.run(["fusermount3", "-uz", str(point)], check=True)
    if not journal.read_text():
        sys.exit(f"The fault {rule} was never served.")


def verdict(clean: Digests, got: Digests | str) -> str:
    if isinstance(got, str):
        return got
    if set(got) - set(clean):
        return "**bad data**"
    return "recovered" if set(got) == set(clean) else "rejected"


def main() -> None:
    argparse.ArgumentParser(prog="./run damage", description=__doc__).parse_args()
    build = pathlib.Path("build").resolve()
    sys.path.insert(0, str(build / "python"))
    folder = build / "damage"
    shutil.rmtree(folder, ignore_errors=True)
    real = os.environ.get("SURELOAD_REAL_DATA")
    victims = damage_kinds.write_datasets(folder, pathlib.Path(real) if real else None)
    for module in ("cv2", "torchvision", "sureload.torch", "nvidia.dali", "spdl.io"):
        with contextlib.suppress(ImportError):
            importlib.import_module(module)

    def run(loader: str, root: pathlib.Path, kind: str) -> Digests | str:
        job = damage_loaders.Job(root, victims[kind], folder / f"{kind}.manifest")
        return in_child(
            functools.partial(damage_loaders.digests, loader, job), folder / "errors.txt"
        )

    for kind in victims:
        index = [
            build / "bin/sureload",
            "index",
            folder / kind,
            "--manifest",
            folder / f"{kind}.manifest",
        ]
        subprocess.run(list(map(str, index)), check=True, stdout=subprocess.DEVNULL)
    clean = {
        (loader, kind): run(loader, folder / kind, kind)
        for loader in damage_loaders.LOADERS
        for kind in victims
    }
    print(f"| Damage | {' | '.join(damage_loaders.LOADERS)} |")
    print("|---" * (1 + len(damage_loaders.LOADERS)) + "|")
    for label, kind, damage in damage_kinds.KINDS:
        disk, victim = folder / "disk", victims[kind][damage_kinds.VICTIM]
        shutil.rmtree(disk, ignore_errors=True)
        shutil.copytree(folder / kind, disk)
        if callable(damage):
            (disk / victim).write_bytes(damage((disk / victim).read_bytes()))
        elif damage == "delete":
            (disk / victim).unlink()
        cells = []
        for loader in damage_loaders.LOADERS:
            if isinstance(expected := clean[loader, kind], str):
                cells.append("did not run")
                continue
            on_disk = callable(damage) or damage == "delete"
            with (
                contextlib.nullcontext(disk)
                if on_disk
                else mounted(build, disk, f"{damage}:1:{victim}") as root
            ):
                cells.append(verdict(expected, run(loader, root, kind)))
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
