"""Tells how far a stream decodes ahead of what it yields.

Before a shuffle buffer, damage that one call meets may come out in any later item. So such a stream
must get an error in place of the damage, although that may end it.
"""

from sureload._findings import StreamCall
from sureload.torch._fetching.sample_loader import Loading
from sureload.torch._judging.blame import ending_of

CALLS_TO_TELL = 4
_SMALLEST_BUFFER = 4


def _fills_a_buffer(counts: list[int]) -> bool:
    return len(counts) > 1 and counts[0] >= _SMALLEST_BUFFER and counts[0] > 2 * max(counts[1:])


class ReadAhead:
    """It goes by the first calls of a pass: the very first one fills the buffer."""

    def __init__(self) -> None:
        self.of_images = False
        self.of_files = False
        self._images: list[int] = []
        self._files: list[list[str]] = []

    def note(self, loading: Loading, calls: list[StreamCall]) -> None:
        whole = len(calls) - loading.ended
        for index in range(min(whole, CALLS_TO_TELL - len(self._images))):
            call, trial, plain = calls[index], loading.trials.get(index), loading.plain.get(index)
            repeated = len(call.sifted) * (call.sifts == "repeat")
            self._images.append(call.sound + len(call.damaged) + repeated)
            self._files.append(trial.tried.files[:] if trial else plain[1] if plain else [])
            self.of_images = _fills_a_buffer(self._images)
            self.of_files = _fills_a_buffer(list(map(len, self._files)))

    def later_items(self, call: StreamCall, damaged_file: str) -> int:
        """How many items after that call's may hold its damage, in a stream that is only a little
        ahead. One that batches may, for instance, decode the next batch's first sample."""
        counts, ending = self._images, ending_of(damaged_file)
        if damaged_file:
            counts = [sum(ending_of(name) == ending for name in files) for files in self._files]
        usual = max(counts[1:], default=0)
        lead = counts[0] - usual - (0 if damaged_file else call.sound_since_damage)
        return -(-lead // usual) if usual and lead > 0 else 0
