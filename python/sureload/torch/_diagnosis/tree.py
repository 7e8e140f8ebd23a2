"""Goes through a batch or a module's output, however it is nested."""

import copy
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Set
from typing import Any

import numpy as np
import torch

from sureload.torch._judging import leaves

_DEEPEST = 12


def items_of(node: Any) -> dict[Any, Any] | None:
    """A container's items or an object's attributes. None for a leaf."""
    plain = node is None or isinstance(node, str | bytes | Set)
    found = None if plain else leaves.children(node)
    return None if found is None else dict(found[0])


def rebuilt(node: Any, items: dict[Any, Any]) -> Any:
    """A container like `node`, with these items."""
    if isinstance(node, tuple):
        return node._make(items.values()) if hasattr(node, "_make") else tuple(items.values())
    if isinstance(node, Mapping) and not isinstance(node, MutableMapping):
        return items
    twin = copy.copy(node)
    for key, item in items.items():
        if isinstance(key, str) and not isinstance(node, Mapping):
            object.__setattr__(twin, key, item)
        else:
            twin[key] = item
    return twin


def mapped(node: Any, change: Callable[[Any], Any], depth: int = _DEEPEST) -> Any:
    """With new containers, and each leaf changed."""
    if not depth or (items := items_of(node)) is None:
        return change(node)
    return rebuilt(node, {key: mapped(item, change, depth - 1) for key, item in items.items()})


def with_own_containers(node: Any, depth: int = 3) -> Any:
    """For each step of a run, so it copies no array, and opens only what steps take apart."""
    if depth and isinstance(node, MutableMapping):
        return rebuilt(node, {k: with_own_containers(item, depth - 1) for k, item in node.items()})
    if depth and type(node) in (list, tuple):
        return type(node)(with_own_containers(item, depth - 1) for item in node)
    return node


def _copy_of(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return leaf.detach().clone().requires_grad_(leaf.requires_grad)
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def copied(node: Any) -> Any:
    """For a step that may take its batch apart, or change it in place."""
    return mapped(node, _copy_of)


def named_leaves(node: Any, keys: leaves.Keys = ()) -> Iterator[tuple[str, Any]]:
    if len(keys) == _DEEPEST or (items := items_of(node)) is None:
        yield leaves.field_name(keys), node
    else:
        for key, item in items.items():
            yield from named_leaves(item, (*keys, key))
