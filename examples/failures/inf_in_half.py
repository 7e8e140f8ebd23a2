"""A mean is NaN in half precision, because the input held Inf, or values that become Inf there.

As reported on the PyTorch forum. Inf is rejected with no set-up; `fits` rejects the large values.
With no such rule, `diagnose` finds the sample that has them.
"""

from typing import Any

import sureload.torch
import torch


class Features(torch.utils.data.Dataset[Any]):
    def __len__(self) -> int:
        return 40

    def __getitem__(self, index: int) -> Any:
        peak = {5: torch.inf, 22: 70_000.0}.get(index, 1.0)
        return {"x": torch.tensor([peak, -peak])}


def loss_of(batch: Any) -> Any:
    return batch["x"].half().mean()


def nan_steps(loader: Any) -> int:
    return sum(bool(loss_of(batch).isnan()) for batch in loader)


print("stock:", nan_steps(torch.utils.data.DataLoader(Features(), batch_size=4)), "NaN steps")
rules = {"*": {"fits": "float16"}}
loader = sureload.torch.DataLoader(Features(), batch_size=4, checks=rules, policy="skip")
print("sureload:", nan_steps(loader), "NaN steps, rejecting", sorted(loader.stats.reasons))

unruled = sureload.torch.DataLoader(Features(), batch_size=4, policy="skip")
for batch in unruled:
    if loss_of(batch).isnan():
        print(sureload.torch.diagnose(loss_of, batch, loader=unruled))
