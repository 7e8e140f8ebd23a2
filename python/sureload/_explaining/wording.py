"""Names of samples and files, cut to fit a screen."""

from collections.abc import Iterable, Sequence

from sureload import _native
from sureload._reports import BatchInfo, Reading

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


def sample_name(batch: BatchInfo, place: int) -> str:
    name = batch.names[place]
    is_a_count = batch._reading is Reading.STREAM and name.isdigit()
    return f"item {name} of the stream" if is_a_count else f"sample {name}"


def sample_line(batch: BatchInfo, place: int) -> str:
    """As in "sample 17: depth/17.npy"."""
    text = sample_name(batch, place) + " (a substitute)" * batch.replaced[place]
    if batch._reading is Reading.TOGETHER:
        files, joint = batch.files[0], ", loaded in one call with its batch:"
    elif batch._reading is Reading.STREAM:
        files, joint = batch.files[place], ", which was then reading"
    else:
        files, joint = batch.files[place], ":"
    return f"{text}{joint} {listed(files)}" if files else text


def printable(lines: Iterable[str]) -> str:
    """Names come from the data, so none may add a line, steer a terminal or give away a login."""
    shown = ("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)
    return "\n".join(map(_native.without_secrets, shown))
