"""Trains under Lightning on the files in points/, whole and from two checkpoints."""

import json
import os
import sys
from pathlib import Path

import lightning
import numpy as np
import sureload
import torch


class Points(torch.utils.data.Dataset):
    def __len__(self):
        return 24

    def __getitem__(self, index):
        return {"p": np.fromfile(f"points/{index:03}.bin", np.float32)}


def make_loader(shuffle):
    if sys.argv[1] == "guarded":
        from sureload.torch import DataLoader

        return DataLoader(Points(), batch_size=2, shuffle=shuffle, policy="replace")
    field = {"path": "points/{n}.bin", "format": "raw", "dtype": "float32"}
    return sureload.Loader(
        {"fields": {"p": field}}, 2, shuffle=shuffle, output="torch", policy="replace"
    )


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)
        self.seen = []
        self.validated = 0

    def training_step(self, batch):
        self.seen.append(batch["p"][:, 0].tolist())
        return self.layer(batch["p"]).sum()

    def validation_step(self, batch):
        self.validated += 1

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


def fit(checkpoint=None):
    saver = lightning.pytorch.callbacks.ModelCheckpoint(
        "resumed" if checkpoint else "saved", "{step}", every_n_train_steps=2, save_top_k=-1
    )
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", max_epochs=2, logger=False, callbacks=saver
    )
    model = Model()
    trainer.fit(model, make_loader(True), make_loader(False), ckpt_path=checkpoint)
    return model


whole = fit()
results = {"whole": whole.seen, "validated": whole.validated}
for step in (6, 8):
    results[f"from_step_{step}"] = fit(f"saved/step={step}.ckpt").seen
Path(f"rank{os.environ['RANK']}.json").write_text(json.dumps(results))
