"""Tells whether a stream decodes far ahead of what it yields, as before a shuffle buffer.

Damage that one call meets may then come out in any later item. So such a stream must get an error
in place of the damage, although that may end it.
"""

from sureload._findings import StreamCall
from sureload.torch._fetching.sample_loader import Loading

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
        self._files: list[int] = []

    def note(self, loading: Loading, calls: list[StreamCall]) -> None:
        whole = len(calls) - loading.ended
        for index in range(min(whole, CALLS_TO_TELL - len(self._images))):
            trial, plain = loading.trials.get(index), loading.plain.get(index)
            self._images.append(calls[index].sound + calls[index].damaged)
            self._files.append(len(trial.tried.files if trial else plain[1] if plain else ()))
            self.of_images, self.of_files = map(_fills_a_buffer, (self._images, self._files))
