"""Judges a stream's items one by one, and finds out which of them each fault belongs to.

A call of the iterator may meet damage and yield a sound item, as when the stream skips a bad file
by itself. It may also meet damage that comes out in later items, as when it cuts a file in pieces.
"""

import collections
import dataclasses
import enum

from sureload._findings import Finding, StreamCall, Try
from sureload._watch import Outcome
from sureload.torch._fetching.fetcher import scan_of
from sureload.torch._fetching.options import FetchOptions
from sureload.torch._fetching.sample_loader import Loading, SampleLoader
from sureload.torch._judging.blame import ending_of
from sureload.torch._judging.trial import Trial
from sureload.torch._streams.lost_shards import ShardLosses
from sureload.torch._streams.read_ahead import CALLS_TO_TELL
from sureload.torch._streams.reader import StreamReader

_NEIGHBOURS = 4


UNTRACEABLE = (
    ". The stream reads ahead, so nothing says which item will hold that. Decode each item just "
    "before you yield it or, to train on such files, add the rule {{reason: {}, action: keep}}"
)


class Stop(enum.Enum):
    """Why the run may not go on past an item."""

    DEAD = "it ended a generator that cannot be moved on, so the rest of the epoch would be lost"

    UNTRACEABLE = "the stream reads ahead, so its damage may come out in any later item"


@dataclasses.dataclass(eq=False)
class Item:
    trial: Trial
    call: StreamCall
    source: list[str]
    """The files that the stream read last, for this item or before it."""
    is_judged: bool = False
    failures_in_a_row: int = 0
    stop: Stop | None = None

    @property
    def reads_anything(self) -> bool:
        return bool(self.trial.tried.files or self.call.sound or self.call.damaged)


def _endings(files: list[str]) -> collections.Counter[str]:
    return collections.Counter(map(ending_of, files))


class StreamItems:
    def __init__(self, reader: StreamReader, loader: SampleLoader, options: FetchOptions) -> None:
        self.ahead: collections.deque[Item] = collections.deque()
        """Items that have been read, and are in no batch yet."""
        self.placeless: list[Try] = []
        """Rejections of what the stream has passed over. The fetcher takes them out."""
        self.losses = ShardLosses(reader, options)
        self._failures = 0
        self._reader = reader
        self._loader = loader
        self._policy = options.policy

        self._source: list[str] = []
        self._sound: collections.deque[Item] = collections.deque(maxlen=_NEIGHBOURS)
        self._spreading: list[Finding] = []
        """Damage that the stream holds, and gives out in items that read nothing."""
        self._also_in = 0
        """How many of the next items may hold it, whatever they read."""
        self._failed: tuple[Item, bytes | None] | None = None
        """The last item and the stream's state, if its error may have ended the generator."""

    @property
    def are_over(self) -> bool:
        return self._reader.ended and not self.ahead

    @property
    def are_in_doubt(self) -> bool:
        sifted = any(call.sifted for call in self._reader.calls.values())
        return bool(
            sifted or self.ahead or self.placeless or self._spreading or self._reader.lost_shards
        )

    def note_plain(self, loading: Loading) -> None:
        """For items that are delivered with no judging."""
        self._source = (loading.files() or self._source)[-1:]
        files = loading.plain.get(last := len(loading.samples) - 1, (None, []))[1]
        call = self._reader.calls[self._reader.id_of(self._reader.taken - 1)]
        self._sound.append(Item(loading.trials.get(last) or Trial(Try(files=files)), call, []))
        self._failures = 0
        self._reader.leave_bookmark()

    def look_ahead(self, count: int) -> None:
        while len(self.ahead) < count and not self._reader.ended:
            self.hold(self._reader.read(count - len(self.ahead), scan_of([])))

    def hold(self, loading: Loading) -> None:
        """Takes what the reader has read."""
        reader, items = self._reader, []
        for index, (id_, call) in enumerate(reader.calls.items()):
            trial = loading.trial(index)
            trial.tried.id, trial.tried.name = id_, trial.tried.name or str(id_)
            self._source = trial.tried.files or self._source
            self._note_sifted(trial, call)
            items.append(Item(trial, call, self._source))
        self.placeless += self.losses.take([item.trial for item in items])
        failed, self._failed = self._failed, None
        if loading.ended:
            self._note_the_end(items.pop().trial)
            if failed is not None and not items:
                self._move_on(*failed)
        self.ahead += items
        if items and (failure := items[-1].trial.failure) is None:
            reader.leave_bookmark()
        elif items and failure and failure.ended_a_generator:
            # Only the next call shows whether that was the stream's own, or one within it.
            self._failed = items[-1], reader.state()

    def _note_sifted(self, trial: Trial, call: StreamCall) -> None:
        for sifted in call.sifted:
            fault = dataclasses.replace(sifted.rejections[0], files=self._source[-1:])
            fault.message += "; a good sample was repeated for it" * (call.sifts == "repeat")
            name = sifted.name or f"a sample before item {trial.tried.id}"
            self.placeless.append(
                Try(0, trial.tried.id, name, rejections=[self._policy.judge(fault, False)])
            )
        if (call.sifted or call.marked) and not call.damaged and trial.failure is None:
            paths = {"", *(sifted.rejections[0].path for sifted in call.sifted)}
            trial.seen.verdicts = [v for v in trial.seen.verdicts if v.path not in paths]

    def _note_the_end(self, end: Trial) -> None:
        """The call that finds no more items may have passed over damaged files."""
        self.placeless.append((self._loader.judge(end, None) if end.seen.verdicts else end).tried)
        # That call did not know of a shard which it lost itself.
        self._reader.ended = not self._reader.owes_repeats()

    def _move_on(self, failed: Item, state: bytes | None) -> None:
        if not self._reader.move_on(state):
            failed.stop, self._reader.ended = Stop.DEAD, True

    def judge(self, item: Item) -> None:
        """Call it in the order of the items. A second call does nothing."""
        if item.is_judged:
            return
        item.is_judged, trial = True, item.trial
        if self._failed is not None and self._failed[0] is item:
            self.hold(self._reader.read(1, scan_of([])))
        self._spreading = self._spreading if self._also_in or not item.reads_anything else []
        self._also_in, spreading = max(self._also_in - 1, 0), self._spreading
        if trial.seen.verdicts and item.reads_anything and trial.failure is None:
            self._trace_damage(item, may_be_sound=not spreading)
        trial.seen.verdicts = trial.seen.verdicts or spreading[:]
        self._loader.judge(trial, None)
        self._failures = item.failures_in_a_row = self._failures + 1 if trial.failure else 0
        if trial.passed:
            self._sound.append(Item(Trial(trial.tried), item.call, []))
        for rejection in trial.tried.rejections:
            rejection.files = rejection.files or ([] if rejection.path else item.source[-1:])

    def _trace_damage(self, item: Item, may_be_sound: bool) -> None:
        trial, call, reader = item.trial, item.call, self._reader
        has_file = trial.seen.gave_damage or call.gave_a_file
        self.look_ahead(len([each for each in self.ahead if each.is_judged]) + CALLS_TO_TELL)
        ahead = reader.read_ahead
        if (has_file and ahead.of_files) or (call.damaged and ahead.of_images):
            item.stop = Stop.UNTRACEABLE
        elif (
            may_be_sound
            and not call.damaged
            and trial.sample is not None
            and self._has_skipped(item, has_file)
        ):
            tried, verdicts = Try(0, trial.tried.id, trial.tried.name), trial.seen.verdicts
            skipped = Trial(tried, watch=trial.watch, seen=Outcome(verdicts=verdicts))
            self.placeless.append(self._loader.judge(skipped, None).tried)
            damaged = {verdict.path for verdict in verdicts}
            trial.seen.verdicts = []
            trial.tried.files = [name for name in trial.tried.files if name not in damaged]
        elif has_file or call.damaged:
            verdict = trial.seen.verdicts[0]
            self._also_in = max(
                self._also_in, ahead.later_items(call, verdict.path if has_file else "")
            )
            self._spreading = [verdict] if has_file or call.sound or self._also_in else []

    def _has_skipped(self, item: Item, has_file: bool) -> bool:
        """Whether it has read as much that is sound as its neighbours do. Where it was given the
        damage, they must agree on how much that is."""
        later = (
            each for each in self.ahead if not each.is_judged and not each.trial.loading_fault()
        )
        others, damaged = [*self._sound, *later], {v.path for v in item.trial.seen.verdicts}
        if not others:
            return False
        if "" in damaged:
            return item.call.sound >= min(each.call.sound for each in others) > 0
        usual = [_endings(each.trial.tried.files) for each in others]
        sound = _endings([name for name in item.trial.tried.files if name not in damaged])
        return (
            bool(usual[-1])
            and sound >= usual[-1]
            and not (has_file and usual.count(usual[0]) < len(usual))
        )
