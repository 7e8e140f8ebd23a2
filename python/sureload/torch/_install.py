"""Guards every DataLoader of the process."""

import dataclasses
import functools
import json
import os
import uuid
import weakref
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec

from sureload import _native, _patches
from sureload._explaining.explanation import Explanation
from sureload._explaining.history import History
from sureload._findings import logger
from sureload._fixed_order import has_fixed_order
from sureload._fork import Origin
from sureload._manifest import Manifest, as_manifest
from sureload._reports import BatchInfo, Stats
from sureload._run import OPTIONS
from sureload._session import Session, log_folder
from sureload._spec import Path, PolicyLike
from sureload._stock_torch.self_test import require_fit
from sureload._watch import library_folders
from sureload.torch._epochs.loader_seeds import LoaderSeeds, SeedClaim
from sureload.torch._epochs.options import GuardOptions
from sureload.torch._epochs.runner import PythonRunner
from sureload.torch._fetching.options import parse_policy
from sureload.torch._frameworks import stock_loaders
from sureload.torch._frameworks.attachment import KEY, Attachment
from sureload.torch._judging.checks import Checks
from sureload.torch._judging.classes import require_same_numbers

_HOW_TO_GO_ON = (
    'give install() evaluation="skip", or evaluation="replace" if it trains; under `sureload run`, '
    "--evaluation skip or --evaluation replace"
)

_P = ParamSpec("_P")
_installations: "weakref.WeakValueDictionary[str, Installation]" = weakref.WeakValueDictionary()
"""By the name that a loader's attachment holds, and so those of its copies."""


class DroppedLoader:
    """What a loader had to report. It keeps neither the dataset nor the log open."""

    def __init__(self) -> None:
        self._live: Session[Any, Any] | None = None
        self._stats = Stats()
        self._history = History()

    def _follow(self, guard: PythonRunner) -> None:
        self._live, self._history = guard.session, guard.session.history
        weakref.finalize(guard, self._let_go, Origin()).atexit = False

    def _let_go(self, origin: Origin) -> None:
        if origin.is_here:
            self._stats, self._live = self.stats, None

    @property
    def stats(self) -> Stats:
        return self._live.stats() if self._live else self._stats

    @property
    def last(self) -> BatchInfo | None:
        return self._history.last

    def explain(self) -> Explanation:
        return self._history.explain()


class _InstalledAttachment(Attachment):
    """Its options are meant for many loaders, so it picks those that fit this one."""

    def __init__(
        self, loader: Any, options: GuardOptions, evaluation: PolicyLike | None, name: str
    ) -> None:
        super().__init__(loader, options)
        self._evaluation, self._name = evaluation, name
        self._installation = _installations.get(name)
        self._remains = DroppedLoader()
        self._claim: SeedClaim | None = None
        if self._installation is not None:
            self._installation._loaders.append((weakref.ref(loader), self._remains))
            if options.seed is not None:
                self._claim = self._installation._seeds.new_claim()
                self._claim.attachments.append(weakref.ref(self))

    @property
    def _guard(self) -> PythonRunner:
        assert isinstance(self.runner, PythonRunner)
        return self.runner

    def __reduce__(self) -> tuple[Any, ...]:
        # In another process there is no installation to ask for a seed.
        seed = self._guard.seed() if self._claim else self.options.seed
        options = dataclasses.replace(self.options, seed=seed)
        return (
            type(self),
            (self.loader(), options, self._evaluation, self._name),
            {"made_at": self.made_at},
        )

    def for_loader(self, loader: Any) -> Attachment:
        return _InstalledAttachment(loader, self.options, self._evaluation, self._name)

    def methods(self) -> list[str]:
        left_out = ("close", "set_epoch") if self.options.seed is None else ("close",)
        return [name for name in super().methods() if name not in left_out]

    def follow(self, original: Attachment, skips: bool) -> None:
        super().follow(original, skips)
        if self._claim and isinstance(original, _InstalledAttachment) and original._claim:
            self._claim.attachments.clear()
            self._claim = original._claim
            self._claim.attachments.append(weakref.ref(self))

    def note_lightning(self, trains: bool) -> None:
        super().note_lightning(trains)
        self._guard.resumes_roughly |= trains and self.options.seed is None
        if (claim := self._claim) is not None:
            claim.follows_a_trainer = True
            claim.validates = not trains and (claim.validates or claim.seed is None)

    def _make_guard(self) -> PythonRunner:
        parts, options = self.parts(), self.options
        # A policy's rules are applied as samples load, so this cannot wait for a rejection.
        may_evaluate = self._evaluation is not None and not parts.streams
        if may_evaluate and has_fixed_order(parts.indices, parts.dataset):
            options = dataclasses.replace(options, policy=self._evaluation)
        if options.sample_timeout is not None and not parts.workers:
            name = type(parts.dataset).__name__
            logger.warning("the loader of %s has no workers, and so no sample_timeout", name)
            options = dataclasses.replace(options, sample_timeout=None)
        guard = PythonRunner(parts, options)
        guard.follows_sampler, guard.seed_claim = True, self._claim
        guard.log.how_to_go_on = _HOW_TO_GO_ON
        if self._installation is not None:
            self._remains._follow(guard)
        return guard


class Installation:
    """What `install` returns. At the end of a `with`, it uninstalls."""

    def __init__(self, options: GuardOptions, evaluation: PolicyLike | None) -> None:
        self._options, self._evaluation, self._name = options, evaluation, uuid.uuid4().hex
        _installations[self._name] = self
        self._loaders: list[tuple[weakref.ref[Any], DroppedLoader]] = []
        self._seeds = LoaderSeeds(int(options.seed or 0))
        require_fit()
        _patches.enable()
        stock_loaders.installed.append(self._attach)
        self._standing_watch = 0
        if options.checked_reads and (manifest := as_manifest(options.manifest)):
            self._standing_watch = _native.start_standing_watch(
                options.io_json,
                manifest._native,
                list(library_folders()),
                parse_policy(options.policy_json),
            )

    def _attach(self, loader: Any) -> Attachment:
        # This is done as a loader is built, so that validation's is refused before training starts.
        if self._options.checks is not None:
            require_same_numbers(loader.dataset)
        return _InstalledAttachment(loader, self._options, self._evaluation, self._name)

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
        if self._attach in stock_loaders.installed:
            stock_loaders.installed.remove(self._attach)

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
    checks: Checks = GuardOptions.checks,
    policy: PolicyLike | None = GuardOptions.policy,
    evaluation: PolicyLike | None = None,
    log: Path | None = GuardOptions.log,
    manifest: Manifest | Path | None = GuardOptions.manifest,
    seed: int | None = GuardOptions.seed,
    checked_reads: bool = GuardOptions.checked_reads,
    sample_timeout: float | None = GuardOptions.sample_timeout,
    io: Mapping[str, Any] | None = GuardOptions.io,
) -> Installation:
    """Guards each torch DataLoader that is built or iterated from now on, whatever its class.

    The arguments are the guarded DataLoader's. `evaluation` takes the place of `policy` for
    loaders with a fixed order. docs/frameworks.md has the rest.
    """
    GuardOptions(policy=evaluation)  # A wrong one is refused now.
    log, manifest = log_folder(log), as_manifest(manifest)
    options = GuardOptions(checks, policy, log, manifest, seed, checked_reads, sample_timeout, io)
    return Installation(options, evaluation)
