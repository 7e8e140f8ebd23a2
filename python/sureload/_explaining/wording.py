"""Names of samples and files, cut to fit a screen."""

from collections.abc import Iterable, Sequence

from sureload import _native
from sureload._reports import BatchInfo

_WIDTH = 100


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[str], width: int = _WIDTH) -> str:
    """As many as fit, but at least one, and the number of the others."""
    shown = 1
    while shown < len(items) and sum(len(item) + 2 for item in items[: shown + 1]) <= width:
        shown += 1
    rest = f", and {len(items) - shown} more" if len(items) > shown else ""
    return ", ".join(items[:shown]) + rest


def sample_line(batch: BatchInfo, place: int) -> str:
    """As in "sample 17: depth/17.npy"."""
    text = f"sample {batch.names[place]}{' (a substitute)' * batch.replaced[place]}"
    if batch._files_are_pooled:
        pooled = [file for files in batch.files for file in files]
        return f"{text}, loaded in one call with its batch: {listed(pooled)}" if pooled else text
    return f"{text}: {listed(batch.files[place])}" if batch.files[place] else text


def printable(lines: Iterable[str]) -> str:
    """Names come from the data, so none may add a line, steer a terminal or give away a login."""
    shown = ("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)
    return "\n".join(map(_native.without_secrets, shown))
