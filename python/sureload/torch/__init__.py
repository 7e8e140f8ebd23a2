"""The guard for torch's DataLoader: a stand-in for it, and a call that guards them all.
docs/architecture.md follows one batch through the folders.

May import: _frameworks, _epochs, _fetching, _judging, _stock_torch.
"""

from sureload.torch._install import install
from sureload.torch._loader import DataLoader

__all__ = ["DataLoader", "install"]
