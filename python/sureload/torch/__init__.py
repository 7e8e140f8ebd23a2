"""A guarded stand-in for torch.utils.data.DataLoader."""

from sureload.torch._loader import DataLoader

__all__ = ["DataLoader"]
