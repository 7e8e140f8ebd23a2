"""Takes back what a collate function has done to its samples, so that it can be called again."""

import contextlib
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from sureload.torch._judging import leaves

_CALLS_TO_LEARN = 4
_ARRAYS = (np.ndarray, torch.Tensor)
_PLAIN = (numbers.Number, str, bytes, type(None))


def _fingerprint(node: Any) -> Any:
    if isinstance(node, dict):
        return [(key, id(item)) for key, item in list(node.items())]
    if isinstance(node, list):
        return list(map(id, node))
    values = node if isinstance(node, np.ndarray) else leaves.as_array(node)
    return node.shape, None if values is None else values.tobytes()


class Snapshot:
    """What some samples' dicts, lists and attributes hold, and if asked for, their arrays."""

    def __init__(self, samples: Any, with_arrays: bool = True) -> None:
        self._saved: list[tuple[Any, Any]] = []
        self._with_arrays = with_arrays
        waiting, seen = [samples], set()
        while waiting:
            node = waiting.pop()
            if not isinstance(node, _PLAIN) and id(node) not in seen:
                seen.add(id(node))
                waiting += self._save(node)

    def _save(self, node: Any) -> list[Any]:
        """Gives the nodes within."""
        if isinstance(node, dict):
            self._saved.append((node, saved := dict(node)))
            return list(saved.values())
        if isinstance(node, list):
            self._saved.append((node, list(node)))
        if isinstance(node, list | tuple):
            return [] if set(map(type, node)) <= {int, float, str} else list(node)
        if isinstance(node, np.ndarray):
            if self._with_arrays and node.flags.writeable:
                self._saved.append((node, node.copy()))
        elif isinstance(node, torch.Tensor):
            if self._with_arrays and node.layout == torch.strided and not node.is_nested:
                self._saved.append((node, node.detach().clone()))
        elif leaves.children(node) is not None:
            with contextlib.suppress(AttributeError):
                return [object.__getattribute__(node, "__dict__")]
        return []

    def changed(self) -> list[tuple[Any, Any]]:
        """The nodes that have changed, each with what it held."""
        return [pair for pair in self._saved if _fingerprint(pair[0]) != _fingerprint(pair[1])]

    def restore(self) -> None:
        for node, saved in self.changed():
            if isinstance(node, dict):
                node.clear()
                node.update(saved)
            elif isinstance(node, list):
                node[:] = saved
            elif isinstance(node, np.ndarray):
                if node.shape != saved.shape:
                    node.resize(saved.shape, refcheck=False)
                node[...] = saved
            elif node.shape == saved.shape:
                node.data.copy_(saved)
            else:
                node.data = saved


class Undoing:
    """A collate function whose failed calls leave the samples as they were. A snapshot takes time,
    so after the first calls it covers only the kinds of change that those have made."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._calls_seen = 0
        self._changes_samples = False
        self._changes_arrays = False

    def __call__(self, samples: Any) -> Any:
        learning = self._calls_seen < _CALLS_TO_LEARN
        if not learning and not self._changes_samples:
            return self._function(samples)
        snapshot = Snapshot(samples, with_arrays=learning or self._changes_arrays)
        try:
            batch = self._function(samples)
        except Exception:
            snapshot.restore()
            raise
        if learning:
            self._calls_seen += 1
            for node, _ in snapshot.changed():
                self._changes_samples = True
                self._changes_arrays |= isinstance(node, _ARRAYS)
        return batch
