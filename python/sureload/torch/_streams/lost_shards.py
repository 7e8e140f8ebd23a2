"""Accounts for the shards that a stream has passed over: their rejections, and their records."""

import dataclasses

from sureload._findings import Finding, Try
from sureload.torch._fetching.options import FetchOptions
from sureload.torch._judging.trial import Trial
from sureload.torch._streams import hugging_face
from sureload.torch._streams.reader import StreamReader

OUT_OF_STEP = (
    ". This rank would take fewer steps than the others. If your loop "
    'does not need equal epochs, pass policy="skip"'
)

_MOST_IN_A_ROW = 3


def stop_for(rejection: Finding, why: str) -> None:
    rejection.action, rejection.message = "fail", rejection.message + why


class ShardLosses:
    def __init__(self, reader: StreamReader, options: FetchOptions) -> None:
        self.shards = 0
        self.records = 0
        """These two count until the fetcher reports them."""
        self._reader = reader
        self._options = options
        self._gave_up = False
        self._in_a_row = 0
        self._lost_at = -1
        """The count of items at which the last shard was lost."""

    def take(self, trials: list[Trial]) -> list[Try]:
        """The rejections of the shards that were lost as those items were read. The watch has
        charged their damage to these items, which are cleared of it."""
        rejected, reader = [], self._reader
        while reader.lost_shards:
            shard = reader.lost_shards.pop(0)
            fault = shard.fault
            for trial in trials:
                for verdict in [v for v in trial.seen.verdicts if v.path == fault.path]:
                    trial.seen.verdicts.remove(verdict)
                    fault = dataclasses.replace(verdict, traceback=fault.traceback)
            # A stream that is resumed, or read again from its start, meets it a second time.
            if fault.path not in reader.lost:
                rejection = self._reject(dataclasses.replace(fault, action=""), shard)
                rejected.append(Try(0, trials[0].tried.id, fault.path, rejections=[rejection]))
        if reader.has_nothing_to_repeat and not self._gave_up:
            self._gave_up, names = True, ", ".join(reader.lost)
            fault = Finding(
                "exception", f"no good item of this worker is left to take the place of {names}"
            )
            if (rejection := self._options.policy.judge(fault, False)).action != "skip":
                stop_for(rejection, OUT_OF_STEP)
                rejected.append(Try(0, trials[-1].tried.id, names, rejections=[rejection]))
        return rejected

    def _count(self, shard: hugging_face.LostShard) -> tuple[int | None, str]:
        """The records that were lost, and how to say that."""
        start = f" from number {shard.rows_read} on" if shard.rows_read else ""
        own = hugging_face.rows_in(shard.fault.path)
        rows = hugging_face.usual_rows(self._reader.dataset) if own is None else own
        if rows is None or not shard.is_whole_file:
            return None, f"its records{start} are lost"
        left = max(rows - shard.rows_read, 0)
        return left, f"{'about ' * (own is None)}{left} records{start} are lost"

    def _reject(self, fault: Finding, shard: hugging_face.LostShard) -> Finding:
        reader, (count, words) = self._reader, self._count(shard)
        fault.message += f"; {words}"
        rejection = self._options.policy.judge(fault, False)
        must_repeat = reader.info.world_size > 1
        can_repeat = count is not None and hugging_face.has_an_item_for_each_row(reader.dataset)
        reader.lost[fault.path] = (count or 0) if must_repeat and can_repeat else 0
        self._in_a_row = self._in_a_row + 1 if self._lost_at == reader.taken else 1
        self._lost_at = reader.taken
        self.shards, self.records = self.shards + 1, self.records + (count or 0)
        if must_repeat and not can_repeat and rejection.action == "replace":
            stop_for(rejection, OUT_OF_STEP)
        elif self._in_a_row >= _MOST_IN_A_ROW:
            stop_for(rejection, ", as are the shards before it")
        return rejection
