"""Indexes a dataset on a Ray cluster, and trains on it under Ray Train.

python make_data.py generate demo
python train_ray.py demo/drive.yaml
"""

import argparse
import os
from typing import Any

import ray
import ray.train.torch
import sureload
import sureload.ray
import torch


def train(config: dict[str, Any]) -> None:
    context = ray.train.get_context()
    device = ray.train.torch.get_device()
    model = ray.train.torch.prepare_model(torch.nn.Conv2d(3, 3, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    # The loader shards by itself, so it does not go through prepare_data_loader.
    with sureload.Loader(
        config["spec"],
        batch_size=8,
        shuffle=True,
        rank=context.get_world_rank(),
        world_size=context.get_world_size(),
        log=os.path.join(os.path.dirname(config["spec"]), "sureload-logs"),
        output="torch",
    ) as loader:
        for _ in range(2):
            for batch in loader:
                logits = model(batch["rgb"].to(device).permute(0, 3, 1, 2) / 255)
                loss = torch.nn.functional.cross_entropy(logits, batch["mask"].to(device).long())
                optimizer.zero_grad()
                torch.autograd.backward(loss)
                optimizer.step()
            ray.train.report({"loss": loss.item(), "rejected": loader.stats.rejected})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train on the dataset that make_data.py writes.")
    parser.add_argument("spec", help="on a disk that all workers share")
    spec = os.path.abspath(parser.parse_args().spec)
    ray.init()
    for finding in sureload.ray.index(spec).findings:
        print(finding["event"], finding["path"], finding["message"])
    ray.train.torch.TorchTrainer(
        train,
        train_loop_config={"spec": spec},
        scaling_config=ray.train.ScalingConfig(num_workers=2),
        run_config=ray.train.RunConfig(storage_path=os.path.join(os.path.dirname(spec), "ray")),
    ).fit()
