"""`sureload run`: starts a script, with each DataLoader of it and of its children guarded."""

import argparse
import json
import os
import sys
from typing import Any, NoReturn

from sureload import _native
from sureload._errors import Error, SpecError
from sureload._manifest import Manifest
from sureload._session import log_folder, whole
from sureload._spec import rule_json

OPTIONS = "SURELOAD_RUN"
"""The variable that holds the arguments for `install`, as JSON."""

_EXAMPLES = """Examples:
  sureload run train.py --epochs 10
  sureload run --manifest photos.manifest --evaluation skip train.py
  sureload run --checks '{depth: {finite: false}}' -m my_package.train
  torchrun --nproc-per-node 8 -m sureload run train.py

The exit status is the script's."""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "sureload run",
        usage="%(prog)s [options] SCRIPT [ARGS ...]",
        description="Run a Python script with every torch DataLoader guarded.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "--policy",
        help="replace (if shuffled, the default), skip or fail, or a policy in YAML",
    )
    add("--evaluation", metavar="POLICY", help="a policy for just the loaders with a fixed order")
    add("--checks", help="auto (the default), none, or rules by field in YAML")
    add("--log", metavar="FOLDER", default="sureload-logs", help="where the log goes; %(default)s")
    add("--manifest", metavar="FILE", help="checksums, from `sureload index`")
    add("--manifest-root", metavar="FOLDER", help="where its data is, if that is a copy")
    add("--seed", type=int, help="seeds the order, and each sample's random draws")
    add("--io", metavar="YAML", help="retries, backoff and timeout, as in a spec")
    add("--sample-timeout", type=float, metavar="SECONDS", help="for loaders that have workers")
    add("--no-checked-reads", dest="checked_reads", action="store_false", help="check no file")
    add("-m", dest="module", action="store_true", default=False, help="SCRIPT is a module's name")
    add("command", metavar="SCRIPT ARGS", nargs=argparse.REMAINDER, help="as for python")
    return parser


def _checks(text: str) -> Any:
    if text.lower() in ("auto", "none"):
        return "auto" if text.lower() == "auto" else None
    rules = _native.read_yaml("checks", text)
    if not isinstance(rules, dict) or not all(isinstance(rule, dict) for rule in rules.values()):
        raise SpecError("--checks takes auto, none, or rules such as '{depth: {finite: false}}'")
    for field, rule in rules.items():
        _native.Schema().add(field, rule_json(rule))
    return rules


def _install_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """Wrong ones are refused now, and not once the script has got as far as its loader."""
    for name in options.keys() & {"policy", "evaluation"}:
        _native.Policy.from_json(options[name])
        options[name] = _native.read_yaml(name, options[name])
    if "io" in options:
        _native.check_io(options["io"])
        options["io"] = _native.read_yaml("io", options["io"])
    if "checks" in options:
        options["checks"] = _checks(options["checks"])
    if "manifest" in options:
        manifest = Manifest(options["manifest"], options.pop("manifest_root", None))
        options["manifest"] = [manifest._path, manifest._root]
    if "manifest_root" in options:
        raise SpecError("--manifest-root needs --manifest")
    whole("--seed", options.get("seed", 0), 0, 2**64 - 1)
    if not options.get("sample_timeout", 1) > 0:
        raise SpecError("--sample-timeout must be above 0")
    return options | {"log": log_folder(options["log"])}


def _interpreter() -> list[str]:
    """This Python, with the flags that it was given, such as torchrun's -u."""
    if sys.flags.ignore_environment or sys.flags.no_site:
        raise SpecError("Python's -E, -I and -S would keep the guard out; leave them off")
    flags = sys.orig_argv[1 : -len(sys.argv)]
    if flags and flags[-1].startswith("-") and flags[-1].endswith("m"):
        flags[-1] = flags[-1][:-1]
    return [sys.executable, *(flag for flag in flags if flag != "-")]


def main(arguments: list[str], from_launcher: list[str]) -> NoReturn:
    """The arguments `from_launcher` go to the script, before its own."""
    parser = _parser()
    options = vars(parser.parse_args(arguments))
    command, module = options.pop("command", []), options.pop("module")
    command = command[command[:1] == ["--"] :]
    if not command:
        parser.error("name the script to run")
    if not module and not os.path.exists(command[0]):
        parser.error(f"there is no file {command[0]}; name a Python script, or a module with -m")
    try:
        command = [*_interpreter(), *["-m"] * module, command[0], *from_launcher, *command[1:]]
        options = _install_arguments(options)
    except (Error, OSError) as error:
        parser.exit(2, f"sureload: {error}\n")
    startup = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")
    variables = {
        OPTIONS: json.dumps(options),
        "SURELOAD_RUN_PID": str(os.getpid()),
        "PYTHONPATH": os.pathsep.join(filter(None, [startup, os.environ.get("PYTHONPATH")])),
    }
    os.execve(command[0], command, os.environ | variables)
