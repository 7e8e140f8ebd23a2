"""Trains on two ranks from the shards of datasets or of webdataset, and resumes from the first."""

import io
import json
import sys
from datetime import timedelta
from glob import glob
from pathlib import Path

import numpy as np
import sureload.torch
import torch
import torch.distributed as dist
import webdataset
from datasets.distributed import split_dataset_by_node
from toy_streams import stream_parquets

dist.init_process_group("gloo", timeout=timedelta(seconds=60))
rank, library = dist.get_rank(), sys.argv[1]
sureload.torch.install()


def as_pair(row):
    image, number = (row["image"], row["n"]) if library == "datasets" else (row["jpg"], row["cls"])
    return {"x": np.asarray(image.convert("RGB").resize((4, 4)), np.float32) / 255, "y": number}


def make_loader():
    if library == "datasets":
        stream = split_dataset_by_node(stream_parquets(sorted(glob("shards/*"))), rank, 2)
        stream = stream.map(as_pair, remove_columns=["image", "n"])
    else:
        stream = webdataset.WebDataset(
            sorted(glob("shards/*")), shardshuffle=False, nodesplitter=webdataset.split_by_node
        )
        stream = stream.shuffle(8).decode("pil").map(as_pair)
    return torch.utils.data.DataLoader(stream, 4, num_workers=2, drop_last=True)


def train(checkpoint=None):
    torch.manual_seed(0)
    model, loader = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(48, 1)), make_loader()
    if checkpoint:
        saved = torch.load(io.BytesIO(checkpoint), weights_only=True)
        model.load_state_dict(saved["model"])
        loader.load_state_dict(saved["loader"])
    optimizer, steps, checkpoints = torch.optim.SGD(model.parameters(), 1e-3), [], []
    for batch in loader:
        optimizer.zero_grad()
        (model(batch["x"].flatten(1)).squeeze(1) - batch["y"]).square().mean().backward()
        optimizer.step()
        steps.append(batch["y"].tolist())
        torch.save(
            {"model": model.state_dict(), "loader": loader.state_dict()}, file := io.BytesIO()
        )
        checkpoints.append(file.getvalue())
    run = {"steps": steps, "weights": model.module.weight.tolist(), "stats": dict(loader.stats)}
    return run, checkpoints


whole, checkpoints = train()
resumed = {done: train(checkpoints[done - 1])[0] for done in (3, 8) if library == "datasets"}
Path(f"results{rank}.json").write_text(json.dumps({"whole": whole, "resumed": resumed}))
