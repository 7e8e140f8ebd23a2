"""What the recipes' scripts share: a tiny network, and the loop."""

import argparse
from collections.abc import Callable
from typing import Any

import sureload
import torch
from torch import nn

Batch = dict[str, torch.Tensor]
STRIDE = 8


def network(inputs: int, outputs: int) -> nn.Module:
    """Gives one cell for every STRIDE pixels."""
    return nn.Sequential(
        nn.Conv2d(inputs, 16, STRIDE, STRIDE), nn.ReLU(), nn.Conv2d(16, outputs, 1)
    )


def centre_loss(logits: torch.Tensor, centres: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    """Asks for the cells that hold a centre. `centres` are padded rows of (x, y), from 0 to 1."""
    height, width = logits.shape[-2:]
    sample, row = (torch.arange(centres.shape[1]) < lengths[:, None]).nonzero().T
    x, y = centres[sample, row].clamp(0, 0.999).T
    target = torch.zeros_like(logits)
    target[sample, 0, (y * height).long(), (x * width).long()] = 1
    return nn.functional.binary_cross_entropy_with_logits(logits, target)


def train(model: nn.Module, loss_of: Callable[[Any, Batch], torch.Tensor], **options: Any) -> None:
    parser = argparse.ArgumentParser(description="Train on a dataset that generate.py writes.")
    parser.add_argument("spec")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    with sureload.Loader(arguments.spec, 8, shuffle=True, output="torch", **options) as loader:
        for epoch in range(arguments.epochs):
            losses = []
            for batch in loader:
                loss = loss_of(model, batch)
                optimizer.zero_grad()
                torch.autograd.backward(loss)
                optimizer.step()
                losses.append(loss.item())
            mean = sum(losses) / len(losses)
            print(f"epoch {epoch}: loss {mean:.4f}, {loader.stats.rejected} rejected so far")
