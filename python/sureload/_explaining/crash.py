"""Says which batch a script was at when it died, under `sureload run`."""

import collections
import os
import sys

from sureload._explaining.history import History
from sureload._reports import Reading

_MOST_LOADERS = 3
_IS_LOGGED = "_sureload_logged"

_histories = collections.deque[History]((), 16 if "SURELOAD_RUN" in os.environ else 0)
"""An exception drops a loop's loader before the script ends, so these outlive their loaders."""


def follow(history: History) -> None:
    """For a loader whose pass begins."""
    if history in _histories:
        _histories.remove(history)
    _histories.append(history)


def note_logged(error: Exception) -> None:
    """For an error that came out of a loader, and so is of a batch that was never delivered."""
    vars(error)[_IS_LOGGED] = True


def _is_a_loaders(error: BaseException | None) -> bool:
    seen = []
    while error is not None and error not in seen:
        if _IS_LOGGED in vars(error):
            return True
        seen.append(error)
        error = error.__cause__
    return False


def report(error: Exception) -> None:
    """Prints and logs the last batch, and those of loaders that took turns with its loader."""
    histories = sorted((h for h in _histories if h.last), key=lambda history: -history.turns[1])
    if not histories or _is_a_loaders(error):
        return
    since = histories[0].turns[0]
    for history in histories[:_MOST_LOADERS]:
        if history.turns[1] < since or (not since and history.turns[0]):
            continue
        explanation, kind = history.explain(), type(error).__name__
        print(f"sureload: the script died of {kind}. Was it the data?", file=sys.stderr)
        print(explanation, file=sys.stderr)
        last = explanation.batches[-1]
        is_pooled = last._reading is Reading.TOGETHER
        samples = [
            {"name": name, "files": [] if is_pooled else files}
            for name, files in zip(last.names, last.files, strict=True)
        ]
        message = f"{error}\n{explanation}"
        batch = {"epoch": last.epoch, "step": last.step, "samples": samples}
        batch |= {"files": last.files[0]} if is_pooled else {}
        history.log("stop", {"error": kind, "message": message, "batch": batch})
