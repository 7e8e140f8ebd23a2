"""Python imports this at start-up under `sureload run`, in the script and in what it starts.

It imports neither torch nor sureload before a DataLoader is built: a script may have variables to
set first, and most child processes build none. With a manifest it loads the native module alone,
since a Dataset reads files before its loader is built.
"""

import atexit
import functools
import importlib.machinery
import importlib.util
import json
import os
import sys
from typing import Any

_LOADERS = {
    "torch.utils.data.dataloader": "DataLoader",
    # This one does not call torch's `__init__`.
    "torchdata.stateful_dataloader.stateful_dataloader": "StatefulDataLoader",
}


_exited_for: list[BaseException | None] = []


def _on_loader(loader: Any) -> None:
    if importlib.util.find_spec("sureload") is None:
        print(f"{sys.executable} lacks sureload, so this loader is NOT guarded", file=sys.stderr)
        return
    from sureload.torch._under_run import guard

    guard(loader)


def _hook(kind: Any) -> None:
    stock = kind.__init__

    @functools.wraps(stock)
    def initialise(self: Any, *arguments: Any, **options: Any) -> None:
        stock(self, *arguments, **options)
        _on_loader(self)

    kind.__init__ = initialise


class _Finder:
    """Waits for one module, and hooks its class of loaders."""

    def __init__(self, module: str, kind: str) -> None:
        self._module, self._kind = module, kind

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != self._module:
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        execute = spec.loader.exec_module

        def execute_and_hook(module: Any) -> None:
            execute(module)
            _hook(getattr(module, self._kind))

        spec.loader.exec_module = execute_and_hook
        return spec


def _verify_files_from_now_on() -> None:
    options = json.loads(os.environ.get("SURELOAD_RUN", "{}"))
    wanted = "manifest" in options and options.get("checked_reads", True)
    package = importlib.util.find_spec("sureload") if wanted else None
    if package is None:
        return
    name = "sureload._native"
    spec: Any = importlib.machinery.PathFinder.find_spec(name, package.submodule_search_locations)
    native = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(native)
    native.start_standing_watch(
        json.dumps(options.get("io", {})),
        native.Manifest.read(*options["manifest"]),
        [os.path.join(prefix, "lib", "") for prefix in (sys.prefix, sys.base_prefix)],
        native.Policy.from_json(json.dumps(options.get("policy", "replace"))),
    )


def _hook_exit() -> None:
    """Hydra and `mp.spawn` catch a script's exception, print or save it, and call `sys.exit`."""
    stock = sys.exit

    @functools.wraps(stock)
    def leave(status: Any = None, /) -> Any:
        # multiprocessing calls it once more, outside of the handler.
        if not status or not _exited_for or _exited_for[0] is None:
            _exited_for[:] = [sys.exc_info()[1] if status else None]
        stock(status)

    sys.exit = leave


def _explain_a_crash() -> None:
    # At a prompt, `last_value` may be of any earlier line.
    uncaught = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    error = _exited_for[0] if _exited_for else uncaught
    crash = sys.modules.get("sureload._explaining.crash")
    if crash is not None and isinstance(error, Exception):
        crash.report(error)


def _sum_up() -> None:
    _explain_a_crash()
    module = sys.modules.get("sureload.torch._under_run")
    if module is not None and (summary := module.summary()):
        print(f"sureload: {summary}", file=sys.stderr)
    elif os.environ.get("SURELOAD_RUN_PID") == str(os.getpid()):
        print("sureload: no DataLoader gave a batch in the script's own process", file=sys.stderr)


def _run_the_file_that_this_one_hides() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec(__name__)
    if spec is not None and spec.loader is not None:
        sys.modules[__name__] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def _start() -> None:
    for name, kind in _LOADERS.items():
        # A .pth file may have imported torch already.
        if (module := sys.modules.get(name)) is not None:
            _hook(getattr(module, kind))
        else:
            sys.meta_path.insert(0, _Finder(name, kind))
    atexit.register(_sum_up)
    _hook_exit()
    _verify_files_from_now_on()
    _run_the_file_that_this_one_hides()


_start()
