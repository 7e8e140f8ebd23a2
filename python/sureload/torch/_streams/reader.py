"""Takes one worker's items from a stream, and keeps the stream going where its state allows."""

import collections
import dataclasses
from collections.abc import Iterator
from typing import Any

import torch

from sureload import _findings, _native
from sureload._findings import StreamCall, logger
from sureload._stock_torch import generators
from sureload.torch._fetching.bookmark import Bookmark, StateKeeper
from sureload.torch._fetching.messages import PassInfo
from sureload.torch._fetching.sample_loader import Loading, SampleLoader
from sureload.torch._streams import hugging_face
from sureload.torch._streams.moving_on import StateTrail
from sureload.torch._streams.read_ahead import ReadAhead

_STATE_BYTES_A_STEP = 1 << 16
"""A larger state is saved less often, and more items are passed over to resume from it."""


class StreamReader:
    """Items are numbered from 0 in each worker. Their ids take turns among the workers."""

    def __init__(
        self,
        dataset: Any,
        items: Iterator[Any],
        loader: SampleLoader,
        seeded: bool,
        in_worker: bool,
    ) -> None:
        worker = torch.utils.data.get_worker_info() if in_worker else None
        self.worker, self._workers = (worker.id, worker.num_workers) if worker else (0, 1)
        self.dataset = dataset
        self.info: PassInfo
        self.taken = 0
        self.ended = False
        self.read_ahead = ReadAhead()
        self.calls: dict[int, StreamCall] = {}
        """By id, for the items of the last `read`."""
        self.lost_shards = hugging_face.LostShards()
        """The fetcher takes them out."""
        self.lost: dict[str, int] = {}
        self.repeats_from: int | None = None
        """These two are as in Bookmark."""
        self.has_nothing_to_repeat = False
        self.sifts: Any = "no"
        """As in StreamCall."""
        self._items = items
        self._loader = loader
        self._seeded = seeded
        self._keeper = StateKeeper(dataset, items)
        self._asks_for_state = True
        self._trail = StateTrail(self.state(), 0, hugging_face.is_stream(dataset))
        self._bookmarks = collections.deque([Bookmark()])
        self._steps_to_bookmark = 0
        self._lap_began = 0
        self._has_loaded = False

    def id_of(self, number: int) -> int:
        return self.worker + number * self._workers

    def number_of(self, id_: int) -> int:
        return id_ // self._workers

    def is_repeat(self, id_: int) -> bool:
        return self.repeats_from is not None and self.number_of(id_) >= self.repeats_from

    def owes_repeats(self) -> bool:
        return (
            self.repeats_from is None and any(self.lost.values()) and not self.has_nothing_to_repeat
        )

    def _load(self, state: bytes) -> None:
        hugging_face.require_epoch(self.dataset, state)
        self._items, self._has_loaded = self._keeper.load_state(state), True

    def resume(self, bookmark: Bookmark) -> None:
        """The caller passes over the items that are to be skipped."""
        self.taken, self.ended = bookmark.taken, bookmark.ended
        self.lost, self.repeats_from = dict(bookmark.lost), bookmark.repeats_from
        self._bookmarks[0] = dataclasses.replace(bookmark, skip=0)
        if bookmark.state is not None and not bookmark.ended:
            self._load(bookmark.state)
            self._trail = StateTrail(bookmark.state, bookmark.taken, self._trail.is_trusted)

    def state(self) -> bytes | None:
        try:
            return self._keeper.pickled_state(self._items) if self._asks_for_state else None
        except Exception as error:
            # To resume, the stream is then read again from its last bookmark.
            self._asks_for_state, kind = False, type(self.dataset).__name__
            logger.warning("%s's state_dict failed, so it is no longer saved: %r", kind, error)
            return None

    def move_on(self, state: bytes | None) -> bool:
        """For the state in which the generator died, of its last item. Returns whether it could."""
        state = None if hugging_face.has_a_shuffle_buffer(self.dataset) else state
        if (after := self._trail.state_after(state, self.taken - 1)) is not None:
            self._load(after)
            self.ended = False
        return after is not None

    def _next(self, id_: int) -> Any:
        if self._seeded:
            info, position = self.info, id_ * self.info.world_size + self.info.rank
            generators.seed_all(_native.random_key(info.seed, info.epoch, position, 0))
        call = StreamCall(not self.read_ahead.of_images, self.sifts)
        self.calls[id_] = _findings.current.stream_call = call
        return self._next_or_repeat(self.number_of(id_)) if self.lost else next(self._items)

    def _next_or_repeat(self, number: int) -> Any:
        """To stay in step, a rank that lost a shard reads as many items again from its start."""
        began = number if self.repeats_from is None else self.repeats_from
        if self.repeats_from is None or number - began < sum(self.lost.values()):
            try:
                return next(self._items)
            except StopIteration:
                if not any(self.lost.values()):
                    raise
            if number == self._lap_began:
                self.has_nothing_to_repeat = True
                raise StopIteration
            hugging_face.forget_loaded_state(self.dataset)
            self._items, self._lap_began, self.repeats_from = iter(self.dataset), number, began
            return self._next_or_repeat(number)
        raise StopIteration

    def read(self, count: int, scan: _native.Scan) -> Loading:
        """Stops early at an exception. If the stream ended, the last sample stands for that."""
        self._loader.announce(self.id_of(self.taken), 0)
        ids = list(range(self.id_of(self.taken), self.id_of(self.taken + count), self._workers))
        loading = Loading(scan, last=True, gives_damage=not self.read_ahead.of_files)
        outer = _findings.current.stream_call, hugging_face.current.losses
        self.calls, hugging_face.current.losses = {}, self.lost_shards
        try:
            self._loader.load(self._next, ids, loading, streams=True)
        finally:
            _findings.current.stream_call, hugging_face.current.losses = outer
            if self._has_loaded:
                hugging_face.forget_loaded_state(self.dataset)
                self._has_loaded = False
        self.ended = loading.ended
        self.taken += len(loading.samples) - loading.ended
        self.read_ahead.note(loading, list(self.calls.values()))
        return loading

    def leave_bookmark(self) -> None:
        """For after a good item. At its end a stream may have reset its state."""
        self._steps_to_bookmark -= 1
        if self._steps_to_bookmark <= 0 and not self.ended and (state := self.state()) is not None:
            self._trail.note(state, self.taken)
            self._bookmarks.append(
                Bookmark(state, self.taken, 0, dict(self.lost), self.repeats_from)
            )
            self._steps_to_bookmark = 1 + len(state) // _STATE_BYTES_A_STEP

    def bookmark(self, done: int, again_from: int) -> Bookmark:
        """For when `done` items are delivered or dropped. To resume from it reads the item
        `again_from` again, if that is among them and a state from before it is known."""
        marks = self._bookmarks
        while len(marks) > 1 and marks[1].taken <= (done if marks[0].state is None else again_from):
            marks.popleft()
        return dataclasses.replace(marks[0], skip=done - marks[0].taken)
