"""Estimates depth: python depth.py FOLDER/depth.yaml"""

import torch
from torch.nn import functional
from training import Batch, network, train


def loss_of(model: torch.nn.Module, batch: Batch) -> torch.Tensor:
    # What was magnified looks nearer.
    depth = batch["depth"] / batch["warp"].det().abs().sqrt()[:, None, None]
    guess = functional.interpolate(model(batch["image"]), depth.shape[1:])[:, 0]
    return functional.l1_loss(guess[depth > 0], depth[depth > 0])


if __name__ == "__main__":
    train(network(3, 1), loss_of)
