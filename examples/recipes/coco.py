"""Finds objects' centres: python coco.py FOLDER/coco.yaml"""

import torch
from training import Batch, centre_loss, network, train


def loss_of(model: torch.nn.Module, batch: Batch) -> torch.Tensor:
    corners, sizes = batch["boxes"].chunk(2, -1)
    centres = (corners + sizes / 2) / batch["image"].shape[-1]
    return centre_loss(model(batch["image"]), centres, batch["boxes_lengths"])


if __name__ == "__main__":
    train(network(3, 1), loss_of)
