"""`sureload check` and `sureload index` on a Ray cluster. docs/scale.md describes them."""

import ctypes
import dataclasses
import json
import os
import pathlib
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from typing import Any

from sureload._errors import Error, OutageError, SpecError
from sureload._log import read_log
from sureload._spec import Path, Source, SpecLike, to_json

try:
    import ray
except ImportError as error:
    raise ImportError("sureload.ray needs Ray; install sureload's `ray` extra") from error

__all__ = ["Result", "check", "index"]

_PR_SET_PDEATHSIG = 1


@dataclasses.dataclass(frozen=True)
class Result:
    """What all parts found together."""

    findings: list[dict[str, Any]]
    """Log records, in the order of their samples. A file that samples share is in it once."""

    @property
    def ok(self) -> bool:
        """Whether nothing was found that no rule keeps or repairs."""
        return all(finding["event"] != "rejected" for finding in self.findings)


@dataclasses.dataclass(frozen=True)
class _Job:
    """All that a worker needs besides the data, so that it need share no disk with the driver."""

    arguments: list[str]
    folder: str
    """The target, if that is not a spec."""
    spec: dict[str, Any]
    files: dict[str, bytes]
    """The contents of the spec's table, exclude list and manifest, as far as they exist."""


class _Killed(OutageError):
    """The command ended by a signal, so Ray tries the part again."""


def _command(arguments: list[str], errors: dict[str, str]) -> None:
    """`errors` maps the temporary paths that a message may hold to the user's own."""
    prctl = ctypes.CDLL(None).prctl
    done = subprocess.run(
        [sys.executable, "-m", "sureload", *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        # It must not outlive a worker that is killed.
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        check=False,
    )
    message = done.stderr.rpartition("sureload: ")[2].strip()
    for temporary, own in errors.items():
        message = message.replace(temporary, own)
    if done.returncode == 2:
        raise Error(message)
    if done.returncode not in (0, 1) or "Traceback" in done.stderr:
        raise _Killed(f"sureload ended with status {done.returncode}: {message}")


def _run_part(job: _Job, part: str) -> dict[str, bytes]:
    """Gives the part's log, and its part of the manifest, by their file names."""
    with tempfile.TemporaryDirectory(prefix="sureload-") as name:
        scratch, spec, originals = pathlib.Path(name), dict(job.spec), {}
        # A manifest among the data is where the workers are, and must be known for what it is.
        among_data = job.folder and spec.get("manifest", "").startswith(job.folder + "/")
        for key in () if among_data else {"samples", "exclude", "manifest"} & spec.keys():
            (scratch / key).mkdir()
            copy = scratch / key / os.path.basename(spec[key])
            if key in job.files:
                copy.write_bytes(job.files[key])
            originals[str(copy)], spec[key] = spec[key], str(copy)
        (scratch / "spec.yaml").write_text(to_json(spec), "utf-8", "surrogateescape")
        target = [job.folder or str(scratch / "spec.yaml")]
        target += ["--manifest", spec["manifest"]] if job.folder and "manifest" in spec else []
        _command(
            [*job.arguments, *target, "--shard", part, "--log", str(scratch / "log")], originals
        )
        (log,) = (scratch / "log").iterdir()
        text = log.read_text("utf-8")
        for temporary, own in originals.items():
            text = text.replace(to_json(temporary)[1:-1], to_json(own)[1:-1])
        parts = {path.name: path.read_bytes() for path in scratch.glob("manifest/.*.part-*")}
        return parts | {log.name: text.encode()}


def _prepare(arguments: list[str], target: SpecLike, manifest: Path | None) -> _Job:
    folder, spec = "", {}
    if isinstance(target, str) and "://" in target:
        folder = target
    elif isinstance(target, str | os.PathLike) and os.path.isdir(target):
        folder = os.path.realpath(target)
    else:
        spec = json.loads(Source(target, None, None).spec().to_json())
    if manifest is not None:
        spec["manifest"] = os.path.realpath(manifest)
    files = {}
    for key in {"samples", "exclude", "manifest"} & spec.keys():
        if os.path.exists(spec[key]):
            files[key] = pathlib.Path(spec[key]).read_bytes()
        elif key != "manifest" or (manifest is not None and arguments[0] == "check"):
            raise SpecError(f"{spec[key]}: there is no such file")
    return _Job(
        [*arguments, "--run", f"ray-{arguments[0]}-{secrets.token_hex(4)}"], folder, spec, files
    )


def _run(job: _Job, parts: int | None, cpus: int, log: Path | None, scratch: str) -> Result:
    """Leaves the parts' files in the folder `scratch`."""
    if not ray.is_initialized():
        raise SpecError("call ray.init() first, to say which cluster to use")
    resources: Any = ray.cluster_resources
    count = max(int(resources().get("CPU", 1)) // cpus, 1) if parts is None else parts
    if count < 1 or cpus < 1:
        raise SpecError(f"parts and cpus must be 1 or more, not {parts} and {cpus}")
    task: Any = ray.remote(_run_part)
    task = task.options(num_cpus=cpus, max_retries=5, retry_exceptions=[_Killed], name="sureload")
    shared = ray.put(dataclasses.replace(job, arguments=[*job.arguments, "--threads", str(cpus)]))
    pending = [task.remote(shared, f"{part}/{count}") for part in range(count)]
    try:
        # One at a time, since a part's block checksums are a thousandth of its data.
        while pending:
            (done,), pending = ray.wait(pending, fetch_local=False)
            for name, content in ray.get(done).items():
                pathlib.Path(scratch, name).write_bytes(content)
    except BaseException:
        # Cancelling a task just as it completes can abort Ray's driver, so spare those that ended.
        running = (
            pending and ray.wait(pending, num_returns=len(pending), timeout=0, fetch_local=False)[1]
        )
        for reference in running:
            ray.cancel(reference, force=True)
        raise
    findings: dict[tuple[Any, ...], dict[str, Any]] = {}
    for record in sorted((r for r in read_log(scratch) if "reason" in r), key=lambda r: r["id"]):
        place = record.get("path_hex") or record["path"] or record["id"], record.get("offset")
        findings.setdefault((record["event"], record["field"], record["reason"], place), record)
    if log:
        os.makedirs(log, exist_ok=True)
        for path in pathlib.Path(scratch).glob("*.jsonl"):
            copy = pathlib.Path(log, path.name)
            copy.touch(0o600)
            shutil.copyfile(path, copy)
    return Result(list(findings.values()))


def check(
    target: SpecLike,
    *,
    manifest: Path | None = None,
    parts: int | None = None,
    cpus: int = 1,
    log: Path | None = None,
) -> Result:
    """Checks a spec or a folder in `parts` tasks of `cpus` each; by default, as many as fit."""
    with tempfile.TemporaryDirectory(prefix="sureload-") as scratch:
        return _run(_prepare(["check"], target, manifest), parts, cpus, log, scratch)


def index(
    target: SpecLike,
    *,
    manifest: Path | None = None,
    update: bool = False,
    seek: bool = False,
    parts: int | None = None,
    cpus: int = 1,
    log: Path | None = None,
) -> Result:
    """Checks as `check` does, and writes the manifest on this machine.

    With `seek` it makes JPEGs' seek tables too, which all pass through this process.
    """
    flags = (["--update"] if update else []) + ([] if seek else ["--no-seek"])
    job = _prepare(["index", *flags], target, manifest)
    path = job.spec.get("manifest")
    if path is None:
        raise SpecError("say where the manifest goes, with manifest= or in the spec")
    if not os.access(os.path.dirname(path), os.W_OK):
        raise OutageError(f"{path}: cannot write the manifest in that folder")
    with tempfile.TemporaryDirectory(prefix=".sureload-", dir=os.path.dirname(path)) as scratch:
        result = _run(job, parts, cpus, log, scratch)
        for part in pathlib.Path(scratch).glob(".*.part-*"):
            part.replace(pathlib.Path(path).with_name(part.name))
    _command(["index", job.folder or job.spec["root"], "--manifest", path, "--merge"], {})
    return result
