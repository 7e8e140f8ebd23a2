"""The guard's own arguments and the loader's way of batching, as workers need them."""

import dataclasses
import functools
import json
from collections.abc import Callable
from typing import Any

import torch

from sureload import _native
from sureload._findings import Finding
from sureload._watch import FileChecks
from sureload.torch._casting import widen_first
from sureload.torch._checks import Checker


@functools.lru_cache(maxsize=16)
def parse_policy(text: str) -> _native.Policy:
    return _native.Policy.from_json(text)


@dataclasses.dataclass(frozen=True)
class Options:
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


@dataclasses.dataclass(frozen=True)
class Collation:
    function: Callable[[Any], Any]
    batched: bool
    stacked: bool
    """The default function is used, so a batch's samples must agree."""
    same_sizes: bool
    """Any two samples may meet in a batch."""
    drop_last: bool

    @property
    def is_the_users(self) -> bool:
        return not self.stacked and self.function is not torch.utils.data.default_convert

    def apply(self, samples: list[Any], uniform: bool = False) -> Any:
        """`uniform` says that the samples are known to agree in their dtypes."""
        if self.stacked and not uniform:
            samples = widen_first(samples)
        return self.function(samples if self.batched else samples[0])
