"""Holds one sample to the user's rules, and has the policy keep, repair or reject it."""

from collections.abc import Callable, Iterator, Mapping, Set
from typing import Any, Literal

from sureload import _native
from sureload._errors import BadSample, SpecError
from sureload._explaining.measures import largest_float
from sureload._findings import Finding
from sureload._spec import rule_json
from sureload.torch._judging import leaves
from sureload.torch._judging.leaves import Keys, any_item, field_name

Checks = Literal["auto"] | Mapping[Any, Mapping[str, Any]] | Callable[[Any], object] | None
Ruling = tuple[Finding, Any]
"""A fault with what the policy said to it, and the leaf that had it."""

_NO_RULE, _DEFAULT_RULE = -1, 0
_EVERY_FIELD = "*"
_ONLY_FOR = {"finite": "floats", "fits": "floats", "values": "integers", "min_nonzero": "array"}
"""What a field must be for these keys of "*" to apply to it."""
_FLOAT16_LARGEST = 65504


class Checker:
    """Applies `checks=`. Pickles as that argument."""

    def __init__(self, checks: Checks) -> None:
        if not (checks in (None, "auto") or callable(checks) or isinstance(checks, Mapping)):
            raise SpecError(f'checks must be "auto", None, a dict or a function, not {checks!r}')
        self._checks = checks
        self.enabled = checks is not None
        self._schema = _native.Schema()
        self._schema.add("checks", "{}")
        self._rules: dict[str, int] = {}
        self._finite: dict[str, object] = {}
        self.looks_at_each = callable(checks)
        """Whether there is more to check than a scan of the whole batch shows."""
        self._given = {
            field_name(key if isinstance(key, tuple) else (key,)): rule
            for key, rule in (checks.items() if isinstance(checks, Mapping) else ())
        }
        for name, rule in self._given.items():
            self._rules[name] = self._schema.add(name, rule_json(rule))
            by_scan = {"finite", "fits"} if name == _EVERY_FIELD else {"finite"}
            self.looks_at_each |= any(rule[key] is not None for key in rule.keys() - by_scan)
            if rule.get("finite") is not None:
                self._finite[name] = rule["finite"]
        self._rules.pop(_EVERY_FIELD, None)
        self._for_all = self._given.get(_EVERY_FIELD, {})
        self.all_must_fit = "fits" in self._for_all
        self._joined: dict[tuple[str, tuple[str, str]], int] = {}
        self._parents = {name.rpartition(".")[0] for name in self._rules if name != "sample"}

    def __reduce__(self) -> tuple[Any, ...]:
        return Checker, (self._checks,)

    @property
    def fields(self) -> Set[str]:
        return self._rules.keys()

    def _finite_rule(self, field: str) -> object:
        names = (field, f"{field}.*", _EVERY_FIELD)
        return next((self._finite[name] for name in names if name in self._finite), None)

    def may_not_fit(self, scan: _native.Scan) -> bool:
        """For `fits` under "*", which the scan of a sound batch settles for all its fields."""
        return largest_float(scan.measures()) > _FLOAT16_LARGEST

    def _rule_for(self, keys: Keys, leaf: Any) -> int:
        """The field's own rule, on top of as much of "*" as can apply to it."""
        name = next((n for n in (field_name(keys), any_item(keys)) if n in self._rules), "")
        if not self._for_all or (array := leaves.as_array(leaf)) is None:
            excused = not name and self._finite.get(_EVERY_FIELD) is False
            return _NO_RULE if excused else self._rules.get(name, _DEFAULT_RULE)
        kind = ("integers" if array.dtype.kind in "biu" else "floats", "array" * (array.ndim > 0))
        if (name, kind) not in self._joined:
            rule = {k: v for k, v in self._for_all.items() if _ONLY_FOR.get(k, kind[0]) in kind}
            text = rule_json(rule | dict(self._given.get(name, {})))
            self._joined[name, kind] = self._schema.add(name or _EVERY_FIELD, text)
        return self._joined[name, kind]

    def unexcused(self, non_finite: list[str]) -> list[str]:
        """Those of a scan's fields in which NaN and Inf are faults, or may be."""
        return [f for f in non_finite if self.enabled and self._finite_rule(f) is not False]

    def _walk(self, sample: Any) -> Iterator[tuple[Keys, Any, str]]:
        """Each leaf, and the scan's name for it. A list is opened if a rule names its items."""
        for keys, leaf in leaves.TYPES.leaves(sample).items():
            group = any_item(keys)
            names = {group, field_name(keys)} if keys else {""}
            if isinstance(leaf, list | tuple) and names & self._parents:
                yield from (((*keys, i), item, group) for i, item in enumerate(leaf))
            else:
                yield keys, leaf, group

    def names_in(self, sample: Any) -> set[str]:
        """All that a rule could call the sample's leaves."""
        found = leaves.TYPES.leaves(sample)
        names = {name(keys) for keys, _, _ in self._walk(sample) for name in (any_item, field_name)}
        return names | {f"{any_item(k)}.*" for k, leaf in found.items() if leaf.__class__ is list}

    def require_fields(self, names: Set[str]) -> None:
        """A rule for a field that no sample has would check nothing, unnoticed."""
        for name in self._rules:
            if names and name not in names:
                hint = _native.suggest(name, sorted(names))
                raise SpecError(
                    f"checks names {name!r}, but the samples have no such field; {hint}"
                )

    def apply(
        self, sample: Any, non_finite: list[str], policy: _native.Policy
    ) -> tuple[Any, list[Ruling]]:
        """The sample after any repairs, and its faults. `non_finite` is from a scan of it."""
        rulings: list[Ruling] = []
        sizes = _native.AxisSizes()
        for keys, leaf, group in self._walk(sample) if self.enabled else ():
            rule = self._rule_for(keys, leaf)
            if rule == _NO_RULE or (rule == _DEFAULT_RULE and group not in non_finite):
                continue
            findings, mended = self._check_leaf(sample, keys, leaf, rule, policy, sizes)
            rulings += [(finding, leaf) for finding in findings]
            if mended is not None:
                sample = leaves.replace(sample, keys, leaves.like(leaf, mended))
        rejected = any(finding.event == "rejected" for finding, _ in rulings)
        if callable(self._checks) and not rejected and (fault := self._ask(self._checks, sample)):
            rulings.append((policy.judge(fault, True), None))
        return sample, rulings

    def _check_leaf(
        self,
        sample: Any,
        keys: Keys,
        leaf: Any,
        rule: int,
        policy: _native.Policy,
        sizes: _native.AxisSizes,
    ) -> tuple[list[Finding], leaves.Array | None]:
        field = field_name(keys)

        def judge(faults: list[Finding]) -> list[Finding]:
            for fault in faults:
                fault.field = field
            return [policy.judge(fault, True) for fault in faults]

        array = leaves.as_array(leaf)
        if array is None and rule == _DEFAULT_RULE:
            parts = leaves.describe(leaf)[1] or ()
            return judge([f for part in parts for f in self._schema.check_values(rule, part)]), None
        if array is None:
            kind = leaves.form_of(leaf)[0]
            message = f"is {kind}, but its checks are about numbers"
            only_finite = not self.looks_at_each or callable(self._checks)
            return judge([] if only_finite else [Finding("dtype", message, found=kind)]), None
        findings = judge(self._schema.check_form(rule, array, _native.AxisSizes()))
        if any(finding.event == "rejected" for finding in findings):
            return findings, None
        mendable, rows = leaves.is_mendable(sample, keys, leaf), not leaves.is_image(leaf)
        of_values, mended = self._schema.mend(rule, field, array, policy, mendable, rows)
        # A repair may have changed the shape, and named axes count as they are delivered.
        after = self._schema.check_form(rule, array if mended is None else mended, sizes)
        kept = {finding.reason for finding in findings}
        return findings + of_values + judge([f for f in after if f.reason not in kept]), mended

    @staticmethod
    def _ask(check: Callable[[Any], object], sample: Any) -> Finding | None:
        try:
            verdict = check(sample)
        except BadSample as error:
            return error._finding
        if isinstance(verdict, str):
            return Finding("custom", verdict) if verdict else None
        if verdict is None or verdict:
            return None
        return Finding("custom", f"failed the check {getattr(check, '__name__', check)}")
