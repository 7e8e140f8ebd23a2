"""Labels each pixel: python voc.py FOLDER/voc.yaml"""

import torch
from torch.nn import functional
from training import Batch, network, train


def loss_of(model: torch.nn.Module, batch: Batch) -> torch.Tensor:
    logits = functional.interpolate(model(batch["image"]), batch["mask"].shape[1:])
    return functional.cross_entropy(logits, batch["mask"], ignore_index=255)


if __name__ == "__main__":
    train(network(3, 21), loss_of)
