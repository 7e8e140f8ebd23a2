"""Classifies photos: python imagenet.py FOLDER/imagenet.yaml"""

import torch
from torch.nn import functional
from training import Batch, network, train


def loss_of(model: torch.nn.Module, batch: Batch) -> torch.Tensor:
    return functional.cross_entropy(model(batch["image"]).mean((2, 3)), batch["label"])


if __name__ == "__main__":
    train(network(3, 4), loss_of)
