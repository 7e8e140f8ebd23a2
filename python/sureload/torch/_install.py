"""Guards every DataLoader of the process."""

import dataclasses
import functools
import json
import os
import uuid
import weakref
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec

from sureload import _native
from sureload._findings import logger
from sureload._fixed_order import has_fixed_order
from sureload._fork import Origin
from sureload._manifest import Manifest, as_manifest
from sureload._reports import BatchInfo, Explanation, Stats
from sureload._run import OPTIONS
from sureload._session import Session, log_folder
from sureload._spec import Path, PolicyLike, to_json
from sureload._watch import library_folders
from sureload.torch import _arguments, _stock_loaders
from sureload.torch._arguments import DEFAULTS, Arguments
from sureload.torch._attachment import KEY, Attachment
from sureload.torch._checks import Checks
from sureload.torch._guard import Guard
from sureload.torch._loader_seeds import LoaderSeeds, SeedClaim
from sureload.torch._options import parse_policy
from sureload.torch._stock_loaders import StockAttachment

_HOW_TO_GO_ON = (
    'give install() evaluation="skip", or evaluation="replace" if it trains; under `sureload run`, '
    "--evaluation skip or --evaluation replace"
)

_P = ParamSpec("_P")
_installations: "weakref.WeakValueDictionary[str, Installation]" = weakref.WeakValueDictionary()
"""By the name that a loader's arguments hold, and so those of its copies."""


class DroppedLoader:
    """What a loader had to report. It keeps neither the dataset nor the log open."""

    def __init__(self) -> None:
        self._live: tuple[Session[Any], dict[str, Any]] | None = None
        self._stats = Stats()
        self._batches: list[BatchInfo] = []

    def _follow(self, guard: Guard) -> None:
        self._live = guard.session, guard.waits
        weakref.finalize(guard, self._let_go, Origin()).atexit = False

    def _let_go(self, origin: Origin) -> None:
        if origin.is_here:
            self._stats, self._batches, self._live = self.stats, self.explain().batches, None

    @property
    def stats(self) -> Stats:
        live = self._live
        return dataclasses.replace(live[0].stats(), **live[1]) if live else self._stats

    @property
    def last(self) -> BatchInfo | None:
        return next(reversed(self.explain().batches), None)

    def explain(self) -> Explanation:
        return Explanation(self._live[0].history if self._live else self._batches)


class _InstalledAttachment(StockAttachment):
    """Its arguments are meant for many loaders, so it picks those that fit this one."""

    def __init__(self, loader: Any, *arguments: Any) -> None:
        super().__init__(loader, *arguments)
        self._installation = _installations.get(self.arguments["installation"])
        self._remains = DroppedLoader()
        self._seed: int | None = self.arguments["seed"]
        """For a copy in another process, where there is no installation to ask."""
        self._claim: SeedClaim | None = None
        if self._installation is not None:
            self._installation._loaders.append((weakref.ref(loader), self._remains))
            if self._seed is not None:
                self._claim = self._installation._seeds.new_claim()
                self._claim.attachments.append(weakref.ref(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"_seed": self.guard.seed() if self._claim else self._seed}

    def _stand_for(self, other: Attachment) -> None:
        claim = other._claim if isinstance(other, _InstalledAttachment) else None
        if self._claim and claim and claim is not self._claim and claim.seeds is self._claim.seeds:
            self._claim.attachments.clear()
            self._claim = claim
            claim.attachments.append(weakref.ref(self))

    def note_lightning(self, trains: bool) -> None:
        super().note_lightning(trains)
        self.guard.resumes_roughly |= trains and self._seed is None
        if self._claim is not None:
            self._claim.follows_a_trainer = True
            self._claim.validates = not trains and (
                self._claim.validates or self._claim.seed is None
            )

    def _make_guard(self) -> Guard:
        parts, arguments = self.parts(), self.arguments | {"seed": self._seed}
        evaluation = arguments.pop("evaluation")
        # A policy's rules are applied as samples load, so this cannot wait for a rejection.
        if (
            evaluation is not None
            and not parts.streams
            and has_fixed_order(parts.indices, parts.dataset)
        ):
            arguments["policy"] = evaluation
        if arguments["sample_timeout"] is not None and not parts.workers:
            name = type(parts.dataset).__name__
            logger.warning("the loader of %s has no workers, and so no sample_timeout", name)
            arguments["sample_timeout"] = None
        guard = _arguments.make_guard(parts, arguments)
        guard.follows_sampler = True
        guard.how_to_go_on = _HOW_TO_GO_ON
        guard.seed_claim = self._claim
        if self._installation is not None:
            self._remains._follow(guard)
        return guard


class Installation:
    """What `install` returns. At the end of a `with`, it uninstalls."""

    def __init__(self, arguments: Arguments) -> None:
        self._arguments = arguments | {"installation": uuid.uuid4().hex}
        _installations[self._arguments["installation"]] = self
        self._loaders: list[tuple[weakref.ref[Any], DroppedLoader]] = []
        self._seeds = LoaderSeeds(int(arguments["seed"] or 0))
        _stock_loaders.hook_torch()
        _stock_loaders.hook_frameworks()
        _stock_loaders.installed.append(self._attach)
        self._standing_watch = 0
        if arguments["manifest"] and arguments["checked_reads"]:
            self._standing_watch = _native.start_standing_watch(
                to_json(arguments["io"] or {}),
                arguments["manifest"]._native,
                list(library_folders()),
                parse_policy(_arguments.policy_json(arguments)),
            )

    def _attach(self, loader: Any) -> StockAttachment:
        _arguments.check_classes(loader.dataset, self._arguments)
        return _InstalledAttachment(loader, self._arguments)

    @property
    def loaders(self) -> list[Any]:
        """Those that it guards, oldest first, each with `stats`, `last` and `explain()`.

        A loader that was used and then dropped leaves just these three. One that a framework
        has made anew is listed once.
        """
        found = [(reference(), remains) for reference, remains in self._loaders]
        return [
            remains if loader is None else loader
            for loader, remains in found
            if (loader is not None and not vars(loader)[KEY].is_superseded)
            or remains.stats.delivered
            or remains.stats.rejected
        ]

    def uninstall(self) -> None:
        """New loaders are stock again. Those that are guarded stay so."""
        _native.stop_standing_watch(self._standing_watch)
        if self._attach in _stock_loaders.installed:
            _stock_loaders.installed.remove(self._attach)

    def __enter__(self) -> "Installation":
        return self

    def __exit__(self, *exception: object) -> None:
        self.uninstall()


def _after_run_options(function: Callable[_P, Installation]) -> Callable[_P, Installation]:
    """Those of `sureload run` hold, except where the call names its own."""

    @functools.wraps(function)
    def call(*arguments: _P.args, **own: _P.kwargs) -> Installation:
        options = json.loads(os.environ.get(OPTIONS, "{}"))
        if "manifest" in options:
            options["manifest"] = Manifest(*options["manifest"])
        return function(*arguments, **options | own)

    return call


@_after_run_options
def install(
    *,
    checks: Checks = DEFAULTS["checks"],
    policy: PolicyLike | None = DEFAULTS["policy"],
    evaluation: PolicyLike | None = None,
    log: Path | None = DEFAULTS["log"],
    manifest: Manifest | Path | None = DEFAULTS["manifest"],
    seed: int | None = DEFAULTS["seed"],
    checked_reads: bool = DEFAULTS["checked_reads"],
    sample_timeout: float | None = DEFAULTS["sample_timeout"],
    io: Mapping[str, Any] | None = DEFAULTS["io"],
) -> Installation:
    """Guards each torch DataLoader that is built or iterated from now on, whatever its class.

    The arguments are the guarded DataLoader's. `evaluation` takes the place of `policy` for
    loaders with a fixed order. docs/frameworks.md has the rest.
    """
    arguments = {
        "checks": checks,
        "policy": policy,
        "evaluation": evaluation,
        "log": log_folder(log),
        "manifest": as_manifest(manifest),
        "seed": seed,
        "checked_reads": checked_reads,
        "sample_timeout": sample_timeout,
        "io": io,
    }
    for either in (policy, evaluation):
        _arguments.check(arguments | {"policy": either}, has_workers=True)
    return Installation(arguments)
