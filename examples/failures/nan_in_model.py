"""The loss turns NaN in half precision, and the data is the first suspect.

As reported for ST-P3, where the overflow was in the model. No loader can cure that. But `explain`
finds nothing odd in the data, and `diagnose` names the layer.
"""

import collections
from typing import Any

import sureload.torch
import torch


class Energy(torch.nn.Module):
    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features @ features.T


dataset = torch.utils.data.TensorDataset(torch.linspace(0.9, 1, 80).reshape(40, 2))
encoder = torch.nn.Linear(2, 2, bias=False)
model = torch.nn.Sequential(collections.OrderedDict(encoder=encoder, energy=Energy()))


def loss_of(batch: Any) -> Any:
    with torch.autocast("cpu", torch.float16):
        energy = model(batch[0])
    return (energy - energy.mean()).mean()


def train(loader: Any) -> tuple[int, Any]:
    """Gives the first step whose loss is NaN, and its batch. The weights grow, as in a long run."""
    for step, batch in enumerate(loader):
        torch.nn.init.constant_(encoder.weight, 2.2**step)
        if loss_of(batch).isnan():
            break
    return step, batch


print("stock: NaN at step", train(torch.utils.data.DataLoader(dataset, batch_size=4))[0])

loader = sureload.torch.DataLoader(dataset, batch_size=4)
_, batch = train(loader)
print("sureload:", loader.explain().verdict)
print(sureload.torch.diagnose(loss_of, batch, model, loader))
