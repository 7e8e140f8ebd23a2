"""np.fromfile returns a sweep whose tail is garbage, again when asked again; on disk it is fine.

As reported in open-mmlab/OpenPCDet#393. A bad page in the page cache fits that report. To see it,
this needs a mount that serves garbage once, which the tests have; see docs/torch.md.

python garbage_tail.py FOLDER    reads the .bin sweeps of 5 float32 columns in FOLDER
"""

import pathlib
import sys
from typing import Any

import numpy as np
import sureload.torch
import torch


class Sweeps(torch.utils.data.Dataset[Any]):
    def __init__(self, folder: pathlib.Path) -> None:
        self.files = sorted(folder.glob("*.bin"))

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> Any:
        return np.fromfile(self.files[index], np.float32).reshape(-1, 5)


def summary(loader: Any) -> str:
    points = torch.cat([sweep[0] for sweep in loader]).double()
    bad_rows = (~points.isfinite()).any(1).nonzero()
    return f"sum {points.sum()}, first bad row {int(bad_rows[0]) if len(bad_rows) else None}"


sweeps = Sweeps(pathlib.Path(sys.argv[1]))
for _ in range(2):
    print("stock:", summary(torch.utils.data.DataLoader(sweeps)))
print("sureload:", summary(sureload.torch.DataLoader(sweeps)))
