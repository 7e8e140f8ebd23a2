"""Trains a small segmentation model on a damaged dataset, alone or under torchrun.

python make_data.py generate demo
sureload index demo/drive.yaml
python make_data.py damage demo
python train.py demo/drive.yaml
torchrun --standalone --nproc-per-node 2 train.py demo/drive.yaml
"""

import argparse
import os

import sureload
import torch

# Imported later, this would hold on to the process group, whose threads can then abort the exit.
import torch.distributed.nn


def train(spec: str, epochs: int, policy: str) -> None:
    torch.manual_seed(0)
    model: torch.nn.Module = torch.nn.Sequential(
        torch.nn.Conv2d(3, 8, 1), torch.nn.ReLU(), torch.nn.Conv2d(8, 3, 1)
    )
    if torch.distributed.is_initialized():
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)

    with sureload.Loader(spec, batch_size=8, shuffle=True, policy=policy, output="torch") as loader:
        for epoch in range(epochs):
            for batch in loader:
                logits = model(batch["rgb"].permute(0, 3, 1, 2) / 255)
                loss = torch.nn.functional.cross_entropy(logits, batch["mask"].long())
                optimizer.zero_grad()
                torch.autograd.backward(loss)
                optimizer.step()
            print(f"epoch {epoch}: loss {loss.item():.3f}, {loader.stats.rejected} rejected so far")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train on the dataset that make_data.py writes.")
    parser.add_argument("spec")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--policy", default="replace")
    arguments = parser.parse_args()
    if "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")
    train(arguments.spec, arguments.epochs, arguments.policy)
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
