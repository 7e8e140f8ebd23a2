"""The guard's own arguments and the loader's way of batching, as workers need them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch

from sureload import _native
from sureload._watch import FileChecks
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

    def apply(self, samples: list[Any]) -> Any:
        return self.function(samples if self.batched else samples[0])
