"""A data loader that never hands over a bad sample, and always names the file.

The files of this folder are the native Loader, and what it shares with the guard in torch/.

May import: _explaining, _stock_torch, _diagnosis.
"""

from sureload import _native
from sureload._dataset import Dataset
from sureload._errors import BadSample, Error, OutageError, PolicyError, SpecError
from sureload._explaining.explanation import Explanation
from sureload._loader import Loader
from sureload._log import read_log
from sureload._manifest import Manifest
from sureload._reads import fromfile, imread, load, read_bytes
from sureload._reports import BatchInfo, Stats

__version__: str = _native.version

__all__ = [
    "BadSample",
    "BatchInfo",
    "Dataset",
    "Error",
    "Explanation",
    "Loader",
    "Manifest",
    "OutageError",
    "PolicyError",
    "SpecError",
    "Stats",
    "fromfile",
    "imread",
    "load",
    "read_bytes",
    "read_log",
]
