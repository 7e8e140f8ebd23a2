"""Learns to pair the views of a photo: python two_view.py FOLDER/two_view.yaml"""

import torch
from torch.nn import functional
from training import Batch, network, train


def loss_of(model: torch.nn.Module, batch: Batch) -> torch.Tensor:
    first, second = (
        functional.normalize(model(view).mean((2, 3))) for view in batch["views"].unbind(1)
    )
    return functional.cross_entropy(first @ second.T / 0.2, torch.arange(len(first)))


if __name__ == "__main__":
    train(network(3, 16), loss_of)
