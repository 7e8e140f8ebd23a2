"""One broken label PNG ends a run with a message that names no file.

As reported in autonomousvision/carla_garage#21: cv2.imread returns None, indexing a table with None
gives a (1, 11) array, and collation fails. Only the import differs between the two runs.
"""

import pathlib
import tempfile
from typing import Any

import cv2
import numpy as np
import sureload.torch
import torch


class Labels(torch.utils.data.Dataset[Any]):
    def __init__(self, folder: pathlib.Path) -> None:
        self.files = sorted(folder.glob("*.png"))
        self.to_training_class = np.arange(11, dtype=np.uint8)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> Any:
        labels: Any = cv2.imread(str(self.files[index]), cv2.IMREAD_UNCHANGED)
        return self.to_training_class[labels]


with tempfile.TemporaryDirectory() as scratch:
    folder = pathlib.Path(scratch)
    for number in range(40):
        labels = np.random.default_rng(number).integers(0, 11, (32, 64), np.uint8)
        cv2.imwrite(str(folder / f"{number:04}.png"), labels)
    (folder / "0029.png").write_bytes((folder / "0029.png").read_bytes()[:500])

    try:
        list(torch.utils.data.DataLoader(Labels(folder), batch_size=8, shuffle=True))
    except RuntimeError as error:
        print("stock:", error)
    loader = sureload.torch.DataLoader(Labels(folder), batch_size=8, shuffle=True)
    print("sureload:", len(list(loader)), "batches")
