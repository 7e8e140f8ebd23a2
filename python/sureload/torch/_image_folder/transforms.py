"""The transforms that `native=True` understands, and each one's attributes."""

import sys
from typing import Any

import torch

from sureload.torch._image_folder.obstacles import (
    Obstacle,
    require_attributes,
    require_stock_methods,
)

# v2 keeps `fill` and `ratio` a second time, in the form that it really uses.
_ATTRIBUTES = {
    "CenterCrop": "size",
    "ColorJitter": "brightness contrast saturation hue",
    "Compose": "transforms",
    "ConvertImageDtype": "dtype",
    "GaussianBlur": "kernel_size sigma",
    "Grayscale": "num_output_channels",
    "Normalize": "mean std inplace",
    "PILToTensor": "",
    "Pad": "padding fill _fill padding_mode",
    "RGB": "",
    "RandAugment": "num_ops magnitude num_magnitude_bins interpolation fill _fill",
    "RandomAffine": "degrees translate scale shear interpolation fill _fill center",
    "RandomApply": "transforms p",
    "RandomCrop": "size padding pad_if_needed fill _fill padding_mode",
    "RandomErasing": "p scale ratio _log_ratio value inplace",
    "RandomGrayscale": "p",
    "RandomHorizontalFlip": "p",
    "RandomResizedCrop": "size scale ratio _log_ratio interpolation antialias",
    "RandomRotation": "degrees interpolation expand center fill _fill",
    "RandomSolarize": "threshold p",
    "RandomVerticalFlip": "p",
    "Resize": "size max_size interpolation antialias",
    "ToDtype": "dtype scale",
    "ToImage": "",
    "ToPureTensor": "",
    "ToTensor": "",
    "TrivialAugmentWide": "num_magnitude_bins interpolation fill _fill",
}
_METHODS = (
    *("__call__", "forward", "get_params", "_augmentation_space"),
    *("make_params", "transform", "_get_params", "_transform", "_call_kernel"),
)


def is_v2(transform: object) -> bool:
    return type(transform).__module__.startswith("torchvision.transforms.v2.")


def name_if_understood(transform: Any) -> str:
    """The name of its class. Raises Obstacle unless it is just as torchvision makes it."""
    kind = type(transform)
    name = kind.__name__
    # A subclass may do anything, so it does not count.
    home = sys.modules.get(kind.__module__)
    if not kind.__module__.startswith("torchvision.") or getattr(home, name, None) is not kind:
        label = getattr(transform, "__name__", name)
        raise Obstacle(f"the transform {label} is not one of torchvision's")
    if name not in _ATTRIBUTES:
        raise Obstacle(f"{name} has no native step")
    require_attributes(transform, _ATTRIBUTES[name].split())
    require_stock_methods(transform, _METHODS)
    used = getattr(transform, "_log_ratio", None)
    if used is not None and not torch.equal(used, torch.tensor(transform.ratio).log()):
        raise Obstacle(f"{name} has had its ratio changed, which torchvision's v2 ignores")
    return name
