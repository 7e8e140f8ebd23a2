"""The loss turns NaN in half precision, and the data is the first suspect.

As reported for ST-P3, where the overflow was in the model. No loader can cure that, but `explain`
clears the data at once.
"""

import sureload.torch
import torch

dataset = torch.utils.data.TensorDataset(torch.linspace(0, 400, 80).reshape(40, 2))


def loss_of(x: torch.Tensor) -> torch.Tensor:
    energy = x.half() ** 2
    return (energy - energy.mean()).mean()


stock = torch.utils.data.DataLoader(dataset, batch_size=4)
print("stock: NaN at step", next(step for step, (x,) in enumerate(stock) if loss_of(x).isnan()))

loader = sureload.torch.DataLoader(dataset, batch_size=4)
for (x,) in loader:
    if loss_of(x).isnan():
        print(f"sureload:\n{loader.explain()}")
        break
