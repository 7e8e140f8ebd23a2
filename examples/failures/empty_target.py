"""A rare sample with no valid target fails deep in a run, and nobody can find it again.

After appliedinnovation/fast-depth#20, whose cause was never found; this is one that fits. A depth
map with no reading leaves the masked loss an empty tensor. A rule rejects it, and with seed= the
very batch can be had again without the 80 epochs before it. With no rule, `diagnose` finds it.
"""

from typing import Any

import sureload.torch
import torch


class Depths(torch.utils.data.Dataset[Any]):
    def __len__(self) -> int:
        return 40

    def __getitem__(self, index: int) -> Any:
        return {"depth": torch.rand(8, 8) * (index != 17)}


def loss_of(batch: Any) -> torch.Tensor:
    return torch.stack([depth[depth > 0].max() for depth in batch["depth"]]).mean()


def guarded() -> sureload.torch.DataLoader[Any]:
    rules = {"depth": {"min_nonzero": 0.05}}
    return sureload.torch.DataLoader(Depths(), batch_size=4, shuffle=True, seed=0, checks=rules)


try:
    for batch in torch.utils.data.DataLoader(Depths(), batch_size=4, shuffle=True):
        loss_of(batch)
except RuntimeError as error:
    print("stock:", error)

loader = guarded()
loader.set_epoch(80)
losses, states = [], []
for batch in loader:
    losses.append(loss_of(batch))
    states.append(loader.state_dict())
again = guarded()
again.load_state_dict(states[5])
print(
    "sureload:", loader.stats.reasons, "same batch:", bool(loss_of(next(iter(again))) == losses[6])
)

unruled = sureload.torch.DataLoader(Depths(), batch_size=4, shuffle=True)
for batch in unruled:
    try:
        loss_of(batch)
    except RuntimeError:
        print(sureload.torch.diagnose(loss_of, batch, loader=unruled))
        break
