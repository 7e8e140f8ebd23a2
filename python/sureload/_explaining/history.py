"""A loader's last batches. They hold no data, and may outlive the loader."""

import collections
import itertools
import json
from collections.abc import Callable, Mapping
from typing import Any

from sureload import _native
from sureload._errors import Error
from sureload._explaining.explanation import Explanation
from sureload._explaining.label import Label
from sureload._explaining.measures import Measures
from sureload._findings import logger
from sureload._reports import BatchInfo

_DESCRIBED_BATCHES = 4
_MEASURED_BATCHES = 256
_MEASURED_BYTES = 1 << 20

_turns = itertools.count(1)


class History:
    def __init__(self) -> None:
        self.label = Label()
        self.in_the_loop: BatchInfo | None = None
        """The caller's batch, while a framework reads ahead of it."""
        self.log_path = ""
        self._described = collections.deque[Callable[[], BatchInfo]]((), _DESCRIBED_BATCHES)
        self._measured = collections.deque[tuple[Measures, list[Any], int]]((), _MEASURED_BATCHES)
        """With the samples' ids, and the batch's turn. These reach further back, to tell what is
        usual."""
        self._room = _MEASURED_BYTES // _MEASURED_BATCHES
        """For the measures of one batch."""

    def remember(
        self, describe: Callable[[], BatchInfo], measures: Measures, ids: list[Any]
    ) -> None:
        """Takes a delivered batch. Few are ever asked about, so it is described only then."""
        self._described.append(describe)
        self._measured.append((measures, ids, next(_turns)))
        if len(measures[2]) > self._room:
            self._room = len(measures[2])
            self.remember_at_least(0)

    def remember_at_least(self, batches: int) -> None:
        described = max(batches, self._described.maxlen or 0)
        measured = max(described, _MEASURED_BYTES // self._room)
        self._described = collections.deque(self._described, described)
        self._measured = collections.deque(self._measured, measured)

    @property
    def turns(self) -> tuple[int, int]:
        """When it delivered its last two batches, counted over all loaders of the process."""
        *_, before, last = 0, 0, *(turn for _, _, turn in list(self._measured))
        return before, last

    @property
    def batches(self) -> list[BatchInfo]:
        return [describe() for describe in list(self._described)]

    @property
    def newest(self) -> BatchInfo | None:
        return self._described[-1]() if self._described else None

    @property
    def last(self) -> BatchInfo | None:
        """The batch that the caller has."""
        return self.in_the_loop or self.newest

    @property
    def earlier(self) -> list[tuple[Measures, list[Any]]]:
        """The measures and ids of the batches before `batches`."""
        return [each[:2] for each in list(self._measured)[: -len(self._described)]]

    def explain(self, focus: BatchInfo | None = None) -> Explanation:
        """Of the batches up to `focus`, by default the caller's. Later ones have done no harm."""
        batches, focus = self.batches, focus or self.last
        if focus is not None:
            own = [i for i, batch in enumerate(batches) if batch._measures is focus._measures]
            batches = batches[: own[-1] + 1] if own else [focus]
        return Explanation(batches, self.earlier, self.label)

    def log(self, event: str, keys: Mapping[str, Any]) -> None:
        """Adds a record to the loader's log, if it has one. A failure is only warned of, as the
        caller has worse news."""
        if self.log_path and (last := self.last) is not None:
            # A name that is not UTF-8 has surrogates, which JSON cannot hold.
            text = json.dumps(keys, ensure_ascii=False).encode(errors="replace").decode()
            try:
                _native.append_record(self.log_path, event, last.epoch, text)
            except Error as error:
                logger.warning("the %s is not in the log: %s", event, error)


def _own_history(loader: Any) -> History | None:
    owner = getattr(getattr(loader, "explain", None), "__self__", None)
    history = getattr(owner, "_history", None)
    return history if isinstance(history, History) else None


def of_loader(loader: Any) -> History | None:
    """For a loader of either kind, or a wrapper that holds one, such as timm's prefetcher."""
    held = (each for each in getattr(loader, "__dict__", {}).values() if hasattr(each, "__iter__"))
    return next(filter(None, map(_own_history, itertools.chain([loader], held))), None)
