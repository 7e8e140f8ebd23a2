"""Checks one sample against the user's rules and what was learnt, and repairs it."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from sureload import _native
from sureload._errors import BadSample, SpecError
from sureload._findings import Finding
from sureload._reports import Extent, merge_extents
from sureload._spec import to_json
from sureload.torch import _leaves
from sureload.torch._learning import Forms, Lessons, Observation, any_item

Checks = Literal["auto"] | Mapping[Any, Mapping[str, Any]] | Callable[[Any], object] | None

_DEFAULT_RULE = 0
_VALUE_REASONS = ("non_finite", "range", "values", "overflow")


@dataclasses.dataclass
class Inspection:
    faults: list[Finding] = dataclasses.field(default_factory=list)
    forms: Forms = dataclasses.field(default_factory=dict)
    extents: dict[str, Extent] = dataclasses.field(default_factory=dict)
    unbatchable: list[Finding] = dataclasses.field(default_factory=list)
    """Those of the faults that no `keep` can deliver."""

    def observation(self) -> Observation:
        return Observation(self.forms, {name for name, e in self.extents.items() if e[2]})


class Checker:
    """Applies `checks=`. Pickles as that argument."""

    def __init__(self, checks: Checks) -> None:
        if not (checks in (None, "auto") or callable(checks) or isinstance(checks, Mapping)):
            raise SpecError(f'checks must be "auto", None, a dict or a function, not {checks!r}')
        self._checks = checks
        self.enabled = checks is not None
        self._schema = _native.Schema()
        self._schema.add("checks", "{}")
        self.rules: dict[str, int] = {}
        self._finite_given: set[int] = set()
        for key, rule in checks.items() if isinstance(checks, Mapping) else ():
            name = _leaves.field_name(key if isinstance(key, tuple) else (key,))
            self.rules[name] = self._schema.add(name, to_json(rule))
            if "finite" in rule:
                self._finite_given.add(self.rules[name])

    def __reduce__(self) -> tuple[Any, ...]:
        return Checker, (self._checks,)

    def _rule(self, keys: _leaves.Keys) -> int:
        if not self.rules:
            return _DEFAULT_RULE
        return self.rules.get(_leaves.field_name(keys)) or self.rules.get(any_item(keys), 0)

    def require_fields(self, observations: list[Observation]) -> None:
        """A rule for a field that no sample has would check nothing, unnoticed."""
        leaves = {keys for seen in observations for keys in seen.forms}
        names = sorted({name(keys) for keys in leaves for name in (any_item, _leaves.field_name)})
        for name in self.rules:
            if names and name not in names:
                hint = _native.suggest(name, names)
                raise SpecError(
                    f"checks names {name!r}, but the samples have no such field; {hint}"
                )

    def inspect(self, sample: Any, lessons: Lessons | None) -> Inspection:
        """With no `lessons` yet, only the user's own rules give faults."""
        result = Inspection()
        sizes = _native.AxisSizes() if self.rules else None
        for keys, leaf in _leaves.flatten(sample).items():
            result.forms[keys] = _leaves.form_of(leaf)
            rule, group = self._rule(keys), any_item(keys)
            extent = self._measure(leaf)
            if extent is not None:
                result.extents[group] = merge_extents(result.extents.get(group), extent)
            strict = rule in self._finite_given or (lessons and group not in lessons.non_finite)
            if self.enabled and (rule or (strict and extent and extent[2])):
                for fault in self._check_leaf(leaf, rule, sizes):
                    fault.field = _leaves.field_name(keys)
                    if strict or fault.reason != "non_finite":
                        result.faults.append(fault)
        if lessons and self.enabled:
            result.unbatchable = lessons.faults(result.forms)
            result.faults[:0] = result.unbatchable
        if callable(self._checks) and not result.faults:
            result.faults += self._ask(self._checks, sample)
        return result

    @staticmethod
    def _measure(leaf: Any) -> Extent | None:
        if isinstance(leaf, float):
            return (leaf, leaf, 0) if math.isfinite(leaf) else (math.inf, -math.inf, 1)
        if isinstance(leaf, int):
            return leaf, leaf, 0
        array = _leaves.as_array(leaf)
        return None if array is None else _native.measure(array.ravel("K"))

    def _check_leaf(self, leaf: Any, rule: int, sizes: _native.AxisSizes | None) -> list[Finding]:
        array = _leaves.as_array(leaf)
        if array is None:
            kind = _leaves.form_of(leaf)[0]
            return [Finding("dtype", f"is {kind}, but its checks are about numbers", found=kind)]
        array = np.asarray(array, order="C")
        faults = self._schema.check_form(rule, array, sizes) if sizes else []
        return faults + self._schema.check_values(rule, array)

    @staticmethod
    def _ask(check: Callable[[Any], object], sample: Any) -> list[Finding]:
        try:
            verdict = check(sample)
        except BadSample as error:
            return [error._finding]
        if isinstance(verdict, str):
            return [Finding("custom", verdict)] if verdict else []
        if verdict is None or verdict:
            return []
        return [Finding("custom", f"failed the check {getattr(check, '__name__', check)}")]

    def repair(self, sample: Any, fault: Finding, action: str, value: float) -> Any | None:
        """The sample after `drop_rows` or `fill`, or None if that cannot be done."""
        for keys, leaf in _leaves.flatten(sample).items() if fault.reason in _VALUE_REASONS else ():
            array = _leaves.as_array(leaf) if _leaves.field_name(keys) == fault.field else None
            if array is None:
                continue
            arguments = self._rule(keys), np.asarray(array, order="C"), fault.reason
            if action == "fill":
                mended = self._schema.fill(*arguments, value)
            else:
                has_rows = array.ndim > 0 and not _leaves.is_image(leaf)
                mended = self._schema.drop_rows(*arguments) if has_rows else None
            if mended is not None:
                return _leaves.replace(sample, keys, _leaves.like(leaf, mended))
        return None
