"""Tells a sample that only has another number of rows, such as of boxes, from a damaged one."""

from collections.abc import Callable
from typing import Any

from sureload.torch._judging.collation import family
from sureload.torch._judging.leaves import Form, Forms, Keys

_WIDEST_TABLE = 16
_MOST_USUAL_ROWS = 2
"""Where nearly all samples have more rows than this, their number is fixed by design."""


def _lists(forms: Forms) -> dict[Keys, int]:
    """The length of each list below the top whose items are leaves of their own, or have such."""
    lengths = {keys: 0 for keys, form in forms.items() if form == ("list", (0,))}
    for keys in forms:
        for place, key in enumerate(keys):
            if place and isinstance(key, int):
                lengths[keys[:place]] = max(lengths.get(keys[:place], 0), key + 1)
    return lengths


def _differs_in_rows(one: Form, other: Form) -> bool:
    (kind, shape), (other_kind, other_shape) = family(one), family(other)
    # `torch.tensor([])` has no width.
    alike = shape[1:] == other_shape[1:] or (0,) in (shape, other_shape)
    return kind == other_kind != "image" and bool(shape and other_shape) and alike


def _is_table(usual: Form, other: Form, leaf: Any) -> bool:
    rows, shape = usual[1][0], max(usual[1], other[1], key=len)
    if usual[0] == "list":
        return rows <= _MOST_USUAL_ROWS or any(isinstance(item, str) for item in leaf or ())
    if len(shape) == 1:
        return rows <= 1
    return len(shape) == 2 and shape[1] <= _WIDEST_TABLE and rows <= _MOST_USUAL_ROWS


def varying_rows(
    leaves: dict[Keys, Any], forms: Forms, wanted: Forms, usual: Callable[[Keys], Form | None]
) -> Keys | None:
    """A table or list whose number of rows differs from the wanted one, if nothing else differs.
    `usual` gives the form that most samples have."""
    own, other = _lists(forms), _lists(wanted)
    uneven = [keys for keys in own if keys in other and own[keys] != other[keys]]
    for keys in forms.keys() ^ wanted.keys():
        if not any(keys[: len(prefix)] == prefix for prefix in uneven):
            return None
    differing = [k for k in forms if k in wanted and family(forms[k]) != family(wanted[k])]
    if not all(_differs_in_rows(forms[keys], wanted[keys]) for keys in differing):
        return None
    if uneven:
        return uneven[0]
    for keys in differing:
        pair = forms[keys], wanted[keys]
        # A vote loads samples, so it is held only where it can matter.
        if any(_is_table(a, b, leaves.get(keys)) for a, b in (pair, pair[::-1])):
            common = usual(keys) or wanted[keys]
            widest = max(pair, key=lambda form: len(form[1]))
            if common[1] and _is_table(common, widest, leaves.get(keys)):
                return keys
    return None
