"""Drives the passes of a guarded DataLoader: order, learning, workers and the ledger."""

import base64
import contextlib
import dataclasses
import functools
import json
import time
import zlib
from collections.abc import Iterator, Mapping, Sized
from typing import Any

import torch

from sureload import _native
from sureload._errors import SpecError
from sureload._findings import Try, logger
from sureload._replay import order_as_logged, warn_of_changed_files
from sureload._reports import BatchInfo, Stats
from sureload._session import Session, Settings
from sureload.torch import _generators, _learning
from sureload.torch._board import Board
from sureload.torch._crew import Crew
from sureload.torch._order import Order, Ticket
from sureload.torch._parts import Parts
from sureload.torch._stream import Stream
from sureload.torch._trial import Options, Trial, parse_policy, raise_if_all_failed
from sureload.torch._worker import Report, Worker

_LEARNT_AT_ONCE = 4


def _make_ledger(dataset: Any, policy: str, settings: Settings) -> _native.Ledger:
    streams = isinstance(dataset, torch.utils.data.IterableDataset)
    samples = len(dataset) if isinstance(dataset, Sized) and not streams else 0
    label = type(dataset).__name__
    ledger = _native.Ledger(settings, parse_policy(policy), label, label, samples)
    ledger.use_sampler()
    return ledger


class Guard:
    """The state behind a guarded DataLoader."""

    def __init__(
        self, parts: Parts, options: Options, settings: Settings, sample_timeout: float | None
    ) -> None:
        self.parts = parts
        self._options = options
        self._sample_timeout = sample_timeout
        self.session = Session(
            settings, functools.partial(_make_ledger, parts.dataset, options.policy)
        )
        self._lessons: _learning.Lessons | None = None
        self._crew: Crew | None = None
        # What it takes to draw the present pass's order again, and the same from a loaded state.
        self._order_state: dict[str, Any] = {}
        self._loaded_order: dict[str, Any] = {}
        self._waits = {"decode_wait": 0.0, "consumer_wait": 0.0}

    def save(self) -> dict[str, Any]:
        state = self.session.save()
        order = self._loaded_order or self._order_state
        return state | {"order": order} if state["position"] else state

    def load(self, state: Mapping[str, Any]) -> None:
        if self.parts.streams and state.get("position"):
            logger.warning("a stream cannot resume mid-epoch, so its epoch starts again")
            state = {k: v for k, v in state.items() if k != "checksum"} | {"position": 0}
        self.session.load(state)
        self._loaded_order = dict(state.get("order", {}))

    def stats(self) -> Stats:
        return dataclasses.replace(self.session.stats(), **self._waits)  # type: ignore[arg-type]

    def close(self) -> None:
        self.session.stop()
        if self._crew is not None:
            self._crew.close()

    def set_sampler_epoch(self, epoch: int) -> None:
        for sampler in self.parts.samplers():
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)

    def _sampler_epoch(self) -> int | None:
        epochs = (getattr(s, "epoch", None) for s in reversed(self.parts.samplers()))
        return next((epoch for epoch in epochs if isinstance(epoch, int)), None)

    def run(self) -> Iterator[Any]:
        """One pass. Nothing happens until its first batch is asked for."""
        since = time.perf_counter()
        saved_epoch = self._loaded_order.get("sampler_epoch")
        if saved_epoch is not None and (self._sampler_epoch() or 0) > saved_epoch:
            # The caller has moved the sampler on, so the rest of the saved epoch is not wanted.
            self.session.set_epoch(self.session.save()["epoch"] + 1)
        number = self.session.begin_pass()
        with self.session.core() as ledger:
            template = Ticket(ledger.epoch, 0, [], 0, *self.session.place, ledger.seed)
            stride = self.parts.batch_size * template.world_size
            skip, rest = divmod(ledger.position, stride)
            if rest:
                raise SpecError("the state was saved mid-epoch with another batch size")
            policy = json.loads(parse_policy(self._options.policy).to_json())
            ledger.start(
                json.dumps({"loader": "torch", "policy": policy, "seeded": self._options.seeded})
            )
        crew = self._crew if self._crew and self._crew.running else self._hire(template, {})
        self._crew = crew
        crew.board.epoch = template.epoch
        tickets, generator, order = self._plan(template, skip, crew.running)
        with self.session.core() as ledger:
            ledger.note_order(order.digest() if order else "")
        try:
            steps, streamed = 0, 0
            for ticket, (*batch, report) in crew.run(tickets, generator):
                ticket = ticket or dataclasses.replace(template, step=steps, first=streamed)
                steps, streamed = steps + len(batch), streamed + len(report.slots)
                self._commit(ticket, report, stride)
                if batch:
                    self._waits["decode_wait"] += -since + (since := time.perf_counter())
                    yield batch[0]
                    self._waits["consumer_wait"] += -since + (since := time.perf_counter())
                    self.session.require_pass(number)
            with self.session.core() as ledger:
                if ledger.epoch == template.epoch:
                    ledger.finish_epoch()
        finally:
            if not crew.running:
                crew.close()
            del order

    def replay(self, epoch: int, step: int, run: str | None) -> Any:
        """Uses workers of its own, and leaves the position, the log and the generators alone."""
        if not self._options.seeded or self.parts.streams:
            raise SpecError("replay needs a map-style dataset, and a loader with a seed=")
        past = self.session.find_step("torch", epoch, step, run)
        with self.session.core() as ledger:
            template = Ticket(epoch, 0, [], 0, *self.session.place, ledger.seed)

        def draw() -> tuple[Iterator[Ticket], torch.Generator, Any]:
            with _generators.untouched(self.parts.indices, self.parts.generator):
                return self._plan(template, step, workers_stay=False, replaying=True)

        tickets, generator, _order = order_as_logged(
            self.parts.samplers(), epoch, past, draw, lambda drawn: str(drawn[2].digest())
        )
        if (ticket := next(tickets, None)) is None:
            raise SpecError(f"epoch {epoch} has no step {step}")
        for position, attempt, _, finding in past.rejections if past else []:
            ticket.blamed[position // ticket.world_size - ticket.first, attempt] = finding
        crew = self._hire(template, {"persistent_workers": False})
        with contextlib.closing(crew), _generators.untouched(self.parts.dataset):
            ((_, (*batch, report)),) = crew.run(iter([ticket]), generator)
        for slot, tries in enumerate(report.slots):
            for tried in tries if past else []:
                if tried.rejections and (slot, tried.attempt) not in ticket.blamed:
                    now = _native.describe(tried.rejections[0])
                    logger.warning("sample %s passed then, but not now: %s", tried.name, now)
                warn_of_changed_files(tried.files, past)
        if not batch:
            raise SpecError(f"epoch {epoch}, step {step} has no batch: no sample is left in it")
        self._remember(ticket, report)
        return batch[0]

    def _hire(self, template: Ticket, changes: dict[str, Any]) -> Crew:
        parts = self.parts
        board = Board(parts.arguments["num_workers"])
        common = parts.dataset, self._options, parts.collation, board
        dataset = (
            Stream(*common, template, parts.batch_size, parts.drop_last)
            if parts.streams
            else Worker(*common)
        )
        return Crew(dataset, board, self._sample_timeout, parts.arguments | changes)

    def _plan(
        self, template: Ticket, skip: int, workers_stay: bool, replaying: bool = False
    ) -> tuple[Iterator[Ticket], torch.Generator, Order | None]:
        """Draws from the generators just what stock torch would, and in its order."""
        parts = self.parts
        loaded = self._loaded_order if skip and not replaying else {}
        if loaded.get("sampler_epoch") is not None:
            self.set_sampler_epoch(loaded["sampler_epoch"])
        source = parts.generator or torch.default_generator
        for_workers = torch.Generator(source.device)
        drawn_from = parts.order_generator()
        reseed = self._options.seeded and drawn_from is torch.default_generator
        with (
            _generators.untouched() if reseed or "generator" in loaded else contextlib.nullcontext()
        ):
            if reseed:
                _generators.seed_all(_native.random_key(template.seed, template.epoch, -1, 0))
            if "generator" in loaded:
                drawn_from.set_state(_unpack(loaded["generator"]))
                workers_stay = loaded["workers_stay"]
            before = drawn_from.get_state()
            batches = iter(()) if parts.streams else iter(parts.indices)
            eager = not torch.equal(before, drawn_from.get_state())
            for_workers.set_state(source.get_state())
            # With a seed, the order must not depend on whether workers persist.
            if not workers_stay and not reseed:
                torch.empty((), dtype=torch.int64).random_(generator=source)
            if reseed:
                for_workers.manual_seed(
                    _native.random_key(template.seed, template.epoch, -2, template.rank)
                )
            if parts.streams:
                self._loaded_order = {}
                return iter(()), for_workers, None
            after_seeding = drawn_from.get_state()
            order = Order(parts.indices, batches, parts.collation.batched)
            random_order = eager or not torch.equal(after_seeding, drawn_from.get_state())

        state: dict[str, Any] = {"sampler_epoch": self._sampler_epoch()}
        if random_order and not reseed:
            state |= {"generator": _pack(before), "workers_stay": workers_stay}
        if template.world_size == 1:
            state["digest"] = order.digest()
            if loaded.get("digest", order.digest()) != order.digest():
                raise SpecError(
                    "the sampler gave another order than when the state was saved, so the epoch "
                    "cannot be resumed; give the loader a seed=, or make the sampler reproducible"
                )
        if not replaying:
            self._order_state, self._loaded_order = state, {}
        if self._lessons is None and order.pool:
            self._lessons = self._learn(template, order.pool)
        template = dataclasses.replace(template, pool=order.path, lessons=self._lessons)
        return order.tickets(template, skip), for_workers, order

    def _learn(self, template: Ticket, pool: list[Any]) -> _learning.Lessons:
        """Uses workers of its own, so that those of the epoch start as stock torch's would."""
        checker, collation = self._options.checker, self.parts.collation
        count = min(len(pool), _learning.SECOND_ROUND)
        spread = [pool[i * len(pool) // count] for i in range(count)]
        stride = -(-count // _learning.FIRST_ROUND)
        rounds = [spread[::stride], [key for i, key in enumerate(spread) if i % stride]]
        crew = self._hire(template, {"persistent_workers": False, "pin_memory": False})
        trials: list[Trial] = []
        seen: list[_learning.Observation] = []
        with _generators.untouched(self.parts.dataset), contextlib.closing(crew):
            for keys in rounds:
                if not keys or (seen and not _learning.is_split(seen)):
                    break
                starts = range(0, len(keys), _LEARNT_AT_ONCE)
                tickets = (
                    dataclasses.replace(
                        template, step=i, keys=keys[i : i + _LEARNT_AT_ONCE], first=i, blamed={}
                    )
                    for i in starts
                )
                for _, (report,) in crew.run(tickets, torch.Generator()):
                    trials += report.trials
                    raise_if_all_failed(trials, at_least=min(len(pool), _learning.FIRST_ROUND))
                seen = [trial.inspection.observation() for trial in trials if trial.passed]
        checker.require_fields(seen)
        lessons = _learning.learn(
            seen if checker.enabled else [], collation.stacked, collation.same_sizes
        )
        with self.session.core() as ledger:
            for tried in (trial.tried for trial in trials):
                recovered = [finding for finding in tried.findings if finding.event == "recovered"]
                ledger.note(Try(0, tried.id, tried.name, recovered))
        if checker.enabled:
            # Letting NaN through is a decision that the user must see.
            say = logger.warning if lessons.non_finite else logger.info
            say("learnt from %d samples: %s", len(trials), lessons)
        return lessons

    def _commit(self, ticket: Ticket, report: Report, stride: int) -> None:
        if report.learnt:
            logger.info("%s", report.learnt)
        slots = [(ticket.position(slot), tries) for slot, tries in enumerate(report.slots)]
        with self.session.core() as ledger:
            ledger.commit(ticket.step, (ticket.step + 1) * stride, ticket.last, slots)
        self._remember(ticket, report)

    def _remember(self, ticket: Ticket, report: Report) -> None:
        if passed := [tries[-1] for tries in report.slots if not tries[-1].rejections]:
            self.session.history.append(
                BatchInfo(
                    ticket.epoch,
                    ticket.step,
                    report.keys,
                    [tried.attempt > 0 for tried in passed],
                    [report.padding] * len(passed),
                    report.extents,
                    lambda slot: passed[slot].name,
                    lambda slot: passed[slot].files,
                )
            )


def _pack(state: torch.Tensor) -> str:
    return base64.b64encode(zlib.compress(state.numpy().tobytes())).decode()


def _unpack(text: str) -> torch.Tensor:
    return torch.frombuffer(bytearray(zlib.decompress(base64.b64decode(text))), dtype=torch.uint8)
