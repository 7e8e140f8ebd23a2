"""The guard for torch's DataLoader: a stand-in for it, and a call that guards them all."""

from sureload.torch._install import install
from sureload.torch._loader import DataLoader

__all__ = ["DataLoader", "install"]
