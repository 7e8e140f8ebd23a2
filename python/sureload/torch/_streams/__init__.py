"""Makes the steps of an IterableDataset, which cannot be asked for a sample again: it reads items,
fills the places of bad ones, moves past damage that ended a generator, and resumes.

May import: _fetching, _judging, _stock_torch.
"""

# Importing this offers its patches.
from sureload.torch._streams import sifting  # noqa: F401
