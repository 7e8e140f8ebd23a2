"""The guard with its passes, states and replays. NativeRunner has the same methods."""

from collections.abc import Mapping
from typing import Any

from sureload.torch._epochs import replay, resuming
from sureload.torch._epochs.guard import Guard
from sureload.torch._epochs.guarded_pass import GuardedPass


class PythonRunner(Guard):
    def new_pass(self) -> GuardedPass:
        return GuardedPass(self)

    def save(self) -> dict[str, Any]:
        return resuming.save(self)

    def load(self, state: Mapping[str, Any]) -> None:
        resuming.load(self, state)

    def replay(self, epoch: int, step: int, run: str | None) -> Any:
        return replay.replay(self, epoch, step, run)
