"""The guard with its passes and replays. NativeRunner has the same methods, for `native=True`."""

from typing import Any

from sureload.torch._epochs import replay
from sureload.torch._epochs.guard import Guard
from sureload.torch._epochs.guarded_pass import GuardedPass


class PythonRunner(Guard):
    def new_pass(self) -> GuardedPass:
        return GuardedPass(self)

    def replay(self, epoch: int, step: int, run: str | None) -> Any:
        return replay.replay(self, epoch, step, run)
