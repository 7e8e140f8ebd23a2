"""Finds objects' centres from above: python kitti.py FOLDER/kitti.yaml"""

import torch
from training import Batch, centre_loss, network, train


def shares(places: torch.Tensor) -> torch.Tensor:
    """Of the spec's crop_range."""
    return (places[..., :2] + torch.tensor([0, 40])) / torch.tensor([70.4, 80])


def loss_of(model: torch.nn.Module, batch: Batch) -> torch.Tensor:
    x, y = (shares(batch["points"]) * 128).long().clamp(0, 127).unbind(-1)
    heights = torch.zeros(len(x), 128 * 128).scatter_reduce(
        1, y * 128 + x, batch["points"][..., 2] + 3, "amax"
    )
    logits = model(heights.view(-1, 1, 128, 128))
    return centre_loss(logits, shares(batch["boxes"]), batch["boxes_lengths"])


if __name__ == "__main__":
    train(network(1, 1), loss_of)
