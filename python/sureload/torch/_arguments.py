"""The guard's own arguments, and the guard that they describe."""

from typing import Any

from sureload import _native
from sureload._errors import SpecError
from sureload._held_damage import damage_held_by
from sureload._manifest import as_manifest
from sureload._session import Settings, log_folder, whole
from sureload._spec import to_json
from sureload._watch import FileChecks
from sureload.torch._checks import Checker
from sureload.torch._classes import require_same_numbers
from sureload.torch._guard import Guard
from sureload.torch._options import Options, parse_policy
from sureload.torch._parts import Parts

Arguments = dict[str, Any]

DEFAULTS: Arguments = {
    "checks": "auto",
    "policy": None,
    "log": "sureload-logs",
    "manifest": None,
    "seed": None,
    "checked_reads": True,
    "sample_timeout": None,
    "io": None,
}


def chosen(arguments: Arguments) -> Arguments:
    """Those that are not left at their defaults."""
    return {name: value for name, value in arguments.items() if value is not DEFAULTS[name]}


def policy_json(arguments: Arguments) -> str:
    return to_json({} if arguments["policy"] is None else arguments["policy"])


def check(arguments: Arguments, has_workers: bool) -> None:
    timeout = arguments["sample_timeout"]
    if timeout is not None and not (timeout > 0 and has_workers):
        raise SpecError("sample_timeout must be above 0, and needs num_workers of 1 or more")
    _native.check_io(to_json(arguments.get("io") or {}))
    parse_policy(policy_json(arguments))
    Checker(arguments["checks"])
    whole("seed", arguments["seed"] or 0, 0, 2**64 - 1)


def check_classes(dataset: Any, arguments: Arguments) -> None:
    """For a loader that is being built, so that validation's is refused before training starts."""
    if arguments["checks"] is not None:
        require_same_numbers(dataset)


def make_guard(parts: Parts, arguments: Arguments) -> Guard:
    check(arguments, parts.workers > 0)
    seed, policy = arguments["seed"], policy_json(arguments)
    manifest = as_manifest(arguments["manifest"])
    files = None
    if arguments["checked_reads"]:
        io = to_json(arguments.get("io") or {})
        files = FileChecks(io, manifest, policy, damage_held_by(parts.dataset, policy))
    options = Options(Checker(arguments["checks"]), policy, files, seed is not None)
    settings = Settings(
        parts.batch_size,
        int(seed or 0),
        log_folder(arguments["log"]),
        drop_last=parts.collation.drop_last,
    )
    path = manifest._path if manifest else ""
    return Guard(parts, options, settings, path, arguments["sample_timeout"])
