"""The guard for torch's DataLoader: a stand-in for it, a call that guards them all, and `diagnose`.
docs/architecture.md follows one batch through the folders.

May import: _frameworks, _epochs, _fetching, _judging, _diagnosis, _explaining, _stock_torch.
"""

from sureload.torch._diagnosis.diagnose import diagnose
from sureload.torch._diagnosis.report import Diagnosis
from sureload.torch._install import install
from sureload.torch._loader import DataLoader

__all__ = ["DataLoader", "Diagnosis", "diagnose", "install"]
