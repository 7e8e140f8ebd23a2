"""The guard's options, as workers need them."""

import dataclasses
import functools
import json
from typing import Any

from sureload import _native
from sureload._findings import Finding
from sureload._watch import FileChecks
from sureload.torch._judging.checks import Checker


@functools.lru_cache(maxsize=16)
def parse_policy(text: str) -> _native.Policy:
    return _native.Policy.from_json(text)


@dataclasses.dataclass(frozen=True)
class FetchOptions:
    checker: Checker
    policy_json: str
    files: FileChecks | None
    """None if reads are not to be checked."""
    seeded: bool

    @property
    def policy(self) -> _native.Policy:
        return parse_policy(self.policy_json)

    @property
    def _given(self) -> dict[str, Any]:
        given = json.loads(self.policy_json)
        return given if isinstance(given, dict) else {"on_bad": given}

    @property
    def chooses_action(self) -> bool:
        return "on_bad" in self._given

    @property
    def chooses_budget(self) -> bool:
        return "budget" in self._given

    def has_rule_for(self, rejection: Finding) -> bool:
        """Whether a rule decides it, and not `on_bad`."""
        fault = dataclasses.replace(rejection, action="")
        policies = (json.dumps(self._given | {"on_bad": action}) for action in ("skip", "fail"))
        return len({parse_policy(each).judge(fault, False).action for each in policies}) == 1
