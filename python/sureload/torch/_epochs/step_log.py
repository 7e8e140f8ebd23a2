"""Tells the native ledger, which writes the log and keeps the budget, of a guard's steps."""

import functools
import json

from sureload import _native
from sureload._findings import logger
from sureload._fixed_order import has_fixed_order, rises
from sureload._session import Settings
from sureload.torch._fetching.messages import StepReport
from sureload.torch._fetching.options import FetchOptions, parse_policy
from sureload.torch._judging.classes import ClassLookup
from sureload.torch._sampling.loader_parts import LoaderParts
from sureload.torch._sampling.order import Order

_MOST_KINDS_NAMED = 20


class StepLog:
    def __init__(self, parts: LoaderParts, options: FetchOptions, manifest: str) -> None:
        self.identity = type(parts.dataset).__name__, parts.length
        self.how_to_go_on = 'pass policy="skip", or policy="replace" if it trains'
        """For the message with which a loader of a fixed order stops at a bad sample."""
        self._options, self._manifest, self._streams = options, manifest, parts.streams
        self._substitutes_within = parts.collation.substitutes_within
        classes = ClassLookup(parts.dataset)
        self.make_ledger = functools.partial(
            _make_ledger, *self.identity, options.policy_json, manifest, classes
        )
        self._has_fixed_order: bool | None = None
        self._said: set[str] = set()
        self._unopened: list[str] | None = None

    def start(self, ledger: _native.Ledger) -> None:
        policy = json.loads(self._options.policy.to_json())
        if not self._options.chooses_action and not self._streams:
            del policy["on_bad"]  # The first rejection decides it.
        settings = {"loader": "torch", "policy": policy}
        settings |= {"seeded": self._options.seeded, "manifest": self._manifest}
        settings |= {"substitutes": "batch"} if self._substitutes_within else {}
        ledger.start(json.dumps(settings))

    def fail_if_order_is_fixed(
        self, ledger: _native.Ledger, report: StepReport, parts: LoaderParts, order: Order
    ) -> None:
        """Where the user chose no action, the fetchers replace. Whether that may stand is found out
        only now, so that on clean data the sampler runs just as under stock torch."""
        rejected = [t for tries in report.eventful.values() for t in tries if t.rejections]
        if not rejected or self._streams or self._options.chooses_action:
            return
        if self._has_fixed_order is None:
            fixed = has_fixed_order(parts.indices, parts.dataset)
            self._has_fixed_order = rises(order.pool()) if fixed is None else fixed
        for tried in rejected if self._has_fixed_order else ():
            if unruled := [r for r in tried.rejections if not self._options.has_rule_for(r)]:
                unruled[0].action = "fail"
                tried.rejections.sort(key=lambda rejection: rejection.action != "fail")
                ledger.offer_at_fail(
                    "This loader goes in order, or through a fixed list, so a substitute or a gap "
                    "would give its outputs the wrong rows. To go on past bad samples, "
                    f"{self.how_to_go_on}."
                )

    def finish_epoch(self, ledger: _native.Ledger, epoch: int, order: Order) -> None:
        ledger.visit(epoch)
        ledger.note_order("" if self._streams else order.digest())
        ledger.note_unopened(self._unopened_kinds(ledger))
        ledger.finish_epoch()

    def _unopened_kinds(self, ledger: _native.Ledger) -> list[str]:
        """The manifest's files of kinds that the first epoch has not met. The Dataset may well have
        read them as it was built. A manifest that verified nothing has a warning of its own."""
        files, stats = self._options.files, ledger.stats()
        if self._unopened is None and files and stats["verified"] + stats["verified_once"]:
            self._unopened = _native.unchecked_kinds(files.watcher())
            if self._unopened:
                logger.warning(
                    "never verified, as no sample opened such a file: %s. If the Dataset reads "
                    "them as it is built, call install(manifest=...) before that, or use "
                    "`sureload run --manifest`",
                    ", ".join(self._unopened[:5]) + ", and more" * (len(self._unopened) > 5),
                )
        return (self._unopened or [])[:_MOST_KINDS_NAMED]

    def take_note(self, ledger: _native.Ledger, report: StepReport) -> None:
        """Logs what a step found out about the dataset as a whole."""
        for note in report.notes:
            ledger.note(note)
        if report.warning and report.warning not in self._said:
            self._said.add(report.warning)
            logger.warning("%s", report.warning)
        if report.uninspected:
            ledger.note_uninspected(report.uninspected)
            if fresh := [name for name in report.uninspected if name not in self._said]:
                self._said.update(fresh)
                logger.warning(
                    "%s cannot be inspected, and is passed on unchecked", ", ".join(fresh)
                )
        if report.outsider and self._options.files and (manifest := self._options.files.manifest):
            stats = ledger.stats()
            in_use = report.reads[0] + report.reads[3] + stats["verified"] + stats["verified_once"]
            manifest._note_outsider(report.outsider, in_use > 0)


def _make_ledger(
    label: str, length: int, policy: str, manifest: str, classes: ClassLookup, settings: Settings
) -> _native.Ledger:
    ledger = _native.Ledger(settings, parse_policy(policy), label, length, manifest)
    ledger.use_sampler()
    ledger.set_classes(classes)
    return ledger
