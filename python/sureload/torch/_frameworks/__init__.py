"""Puts the guard on loaders of any class, and keeps it on, and in step, under the frameworks that
rebuild and drive them.

May import: _image_folder, _epochs, _sampling, _fetching, _judging, _explaining, _stock_torch.
"""

# Importing these offers their patches.
from sureload.torch._frameworks import accelerate, lightning, torchdata, trainer  # noqa: F401
