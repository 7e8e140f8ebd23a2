"""The guard's own arguments."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

from sureload import _native
from sureload._errors import SpecError
from sureload._held_damage import damage_held_by
from sureload._manifest import Manifest, as_manifest
from sureload._session import whole
from sureload._spec import Path, PolicyLike, to_json
from sureload._watch import FileChecks
from sureload.torch._fetching.options import FetchOptions, parse_policy
from sureload.torch._judging.checks import Checker, Checks


@dataclasses.dataclass(frozen=True)
class GuardOptions:
    """docs/torch.md describes them. Wrong ones raise SpecError."""

    checks: Checks = "auto"
    policy: PolicyLike | None = None
    log: Path | None = "sureload-logs"
    manifest: Manifest | Path | None = None
    seed: int | None = None
    checked_reads: bool = True
    sample_timeout: float | None = None
    io: Mapping[str, Any] | None = None
    native: bool | Literal["auto"] = False

    def __post_init__(self) -> None:
        if self.native not in (True, False, "auto"):
            raise SpecError(f'native must be True, False or "auto", not {self.native!r}')
        if self.sample_timeout is not None and not self.sample_timeout > 0:
            raise SpecError("sample_timeout must be above 0")
        _native.check_io(self.io_json)
        parse_policy(self.policy_json)
        Checker(self.checks)
        whole("seed", self.seed or 0, 0, 2**64 - 1)

    @property
    def policy_json(self) -> str:
        return to_json({} if self.policy is None else self.policy)

    @property
    def io_json(self) -> str:
        return to_json(self.io or {})

    def chosen(self) -> dict[str, Any]:
        """Those that are not left at their defaults."""
        return {name: own for name, own in vars(self).items() if own != getattr(GuardOptions, name)}

    def for_fetchers(self, dataset: Any) -> FetchOptions:
        policy, manifest, files = self.policy_json, as_manifest(self.manifest), None
        if self.checked_reads:
            files = FileChecks(self.io_json, manifest, policy, damage_held_by(dataset, policy))
        return FetchOptions(Checker(self.checks), policy, files, self.seed is not None)
