"""Estimates speed from cameras and lidar: python driving.py FOLDER/driving.yaml"""

from typing import Any

import numpy as np
import torch
from torch.nn import functional
from training import Batch, network, train


def merge_sweeps(sample: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    """Brings the last sweep into the present frame, and counts the points of both from above."""
    now, before = sample.pop("poses")
    turn = sample.pop("turn")
    step = turn @ np.linalg.inv(now) @ before @ np.linalg.inv(turn)
    sweeps = [sample.pop("sweep"), sample.pop("last_sweep") @ step[:3, :3].T + step[:3, 3]]
    points = np.concatenate(sweeps)
    points = points[rng.random(len(points)) < 0.9]
    counts, _, _ = np.histogram2d(points[:, 0], points[:, 1], (96, 160), [[-24, 24], [-40, 40]])
    return sample | {"lidar": np.log1p(counts[None], dtype=np.float32)}


def loss_of(model: torch.nn.Module, batch: Batch) -> torch.Tensor:
    planes = [batch["cameras"].flatten(1, 2), batch["past"].flatten(1, 2), batch["lidar"]]
    return functional.l1_loss(model(torch.cat(planes, 1)).mean((1, 2, 3)), batch["speed"])


if __name__ == "__main__":
    train(network(16, 1), loss_of, map=merge_sweeps)
