"""Turns the Python forms of a spec and its samples into the native ones."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from sureload import _aws, _native
from sureload._errors import SpecError

Path = str | os.PathLike[str]
SpecLike = Path | Mapping[str, Any]
PolicyLike = str | Mapping[str, Any]
Rows = Path | Iterable[Mapping[str, Any]]

# The native CellKind.
_ABSENT, _TEXT, _JSON, _ARRAY = 0, 2, 3, 4


class ListedRows(list[Mapping[str, Any]]):
    """Rows whose paths come from a listing of the disk, so that a backslash is a part of a name."""


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, np.dtype | type):
        return np.dtype(value).name
    if isinstance(value, range | set | frozenset):
        return sorted(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if type(value).__module__ == "torch" and type(value).__name__ == "dtype":
        return str(value).removeprefix("torch.")
    if isinstance(value, Mapping):
        return dict(value)
    raise SpecError(f"a spec or a row cannot hold {value!r}, a {type(value).__name__}")


def to_json(value: object) -> str:
    return json.dumps(value, default=_plain, ensure_ascii=False)


def rule_json(rule: object) -> str:
    """For a guard's `checks`, where None takes a key of "*" back for one field."""
    if isinstance(rule, Mapping):
        rule = {key: value for key, value in rule.items() if value is not None}
    return to_json(rule)


def _cell(value: Any) -> tuple[int, object]:
    # pandas has blanks of its own.
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return _ABSENT, ""
    if isinstance(value, str | os.PathLike):
        return _TEXT, os.fsdecode(value)
    if hasattr(value, "__array__") and not isinstance(value, np.integer):
        array = np.asarray(value)
        if array.dtype.kind in "biufc":
            return _ARRAY, np.asarray(array, array.dtype.newbyteorder("="), order="C")
    return _JSON, to_json(value)


def _columns(spec: _native.Spec, samples: Any) -> tuple[dict[str, Iterator[Any]], int]:
    rows = samples.to_dict("records") if hasattr(samples, "to_dict") else list(samples)
    if not rows:
        raise SpecError("samples is empty")
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise SpecError(f"samples[{number}] is a {type(row).__name__}; each row must be a dict")
    wanted = spec.wanted_columns()
    for name in wanted:
        if not any(name in row for row in rows):
            hint = _native.suggest(name, [str(key) for key in rows[0]])
            raise SpecError(f"the spec uses {{{name}}}, but no row of samples has that key; {hint}")

    def cells(name: str) -> Iterator[Any]:
        return (_cell(row.get(name)) for row in rows)

    names = wanted + [name for name in ("name", *spec.offset_columns()) if name in rows[0]]
    return {name: cells(name) for name in names}, len(rows)


class Source:
    """A spec with its samples, in a form that can be pickled and opened again elsewhere."""

    def __init__(self, spec: SpecLike, samples: Rows | None, policy: PolicyLike | None) -> None:
        self._file = self._json = self._table = ""
        self._rows: Any = None
        self._on_s3 = False
        self._folder = os.getcwd()
        self._policy = "" if policy is None else to_json(policy)
        if isinstance(spec, Mapping):
            self._json = to_json({key: value for key, value in spec.items() if value is not None})
        elif isinstance(spec, str | os.PathLike):
            self._file = os.path.abspath(spec)
        else:
            raise SpecError(f"the spec must be a path or a dict, not a {type(spec).__name__}")
        if isinstance(samples, str | os.PathLike):
            self._table = os.path.abspath(samples)
        elif samples is not None:
            self._rows = list(samples) if isinstance(samples, Iterator) else samples

    def spec(self) -> _native.Spec:
        if self._file:
            spec = _native.Spec.from_file(self._file)
        else:
            spec = _native.Spec.from_json(self._json, self._folder)
        if self._policy:
            spec.override_policy(self._policy)
        if self._table:
            spec.set_table(self._table)
        return spec

    def keep_logged_in(self) -> None:
        """Call it before loading, since a forked child has lost the thread that renews logins."""
        if self._on_s3:
            _aws.serve()

    def open(self, mapping: _native.MapQueue | None = None) -> _native.Dataset:
        spec = self.spec()
        self._on_s3 = spec.is_on_s3()
        self.keep_logged_in()
        columns, rows = (None, 0) if self._rows is None else _columns(spec, self._rows)
        listed = isinstance(self._rows, ListedRows)
        return _native.Dataset.resolve(spec, columns, rows, listed, mapping)
