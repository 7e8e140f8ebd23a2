"""The oldest release of each framework under which a guarded loader resumes rightly."""

import re
import sys

from sureload._errors import SpecError

_OLDEST_THAT_RESUME = {"accelerate": (0, 34), "lightning": (2, 0), "pytorch_lightning": (2, 0)}


def require_resuming(package: str) -> None:
    """For a run that the imported `package` is about to resume."""
    installed, oldest = sys.modules[package].__version__, _OLDEST_THAT_RESUME[package]
    if tuple(map(int, re.findall(r"\d+", installed)[:2])) < oldest:
        raise SpecError(
            f"a guarded loader cannot resume under {package} {installed}, as it would repeat or "
            f"miss batches; install {package} {oldest[0]}.{oldest[1]} or later"
        )
