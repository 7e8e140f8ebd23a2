"""Loads on two workers of Ray Train, by the manual's lines and with a loader of ours."""

import json
import os
from pathlib import Path

import manual
import ray.train.torch


def work(config):
    import sureload.torch
    import tiny
    import torch

    os.chdir(config["folder"])
    ours = sureload.torch.DataLoader(tiny.Photos(), 4, shuffle=True, policy="skip")
    loaders = [ray.train.torch.prepare_data_loader(ours)]
    names = {"sureload": sureload, "torch": torch, "ray": ray, "dataset": tiny.Photos()}
    exec(manual.framework_lines("Ray Train"), names)
    loaders.append(names["loader"])
    results = [[sum(len(b["labels"]) for b in x), x.stats.rejected] for x in loaders]
    rank = ray.train.get_context().get_world_rank()
    Path(f"results{rank}.json").write_text(json.dumps(results))


ray.train.torch.TorchTrainer(
    work,
    train_loop_config={"folder": os.getcwd()},
    scaling_config=ray.train.ScalingConfig(num_workers=2),
    run_config=ray.train.RunConfig(storage_path=os.path.abspath("ray")),
).fit()
