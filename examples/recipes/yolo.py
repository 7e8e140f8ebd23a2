"""Finds objects' centres: python yolo.py FOLDER/yolo.yaml"""

import torch
from training import Batch, centre_loss, network, train


def loss_of(model: torch.nn.Module, batch: Batch) -> torch.Tensor:
    return centre_loss(model(batch["image"]), batch["boxes"][..., 1:3], batch["boxes_lengths"])


if __name__ == "__main__":
    train(network(3, 1), loss_of)
