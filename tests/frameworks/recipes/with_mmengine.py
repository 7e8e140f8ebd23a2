import json
from pathlib import Path

import mmengine.runner
import numpy as np
import torch
from mmengine.dataset import BaseDataset
from mmengine.model import BaseModel
from mmengine.registry import DATASETS, MODELS, TRANSFORMS
from mmengine.structures import BaseDataElement
from PIL import Image
from tiny import Classifier

HEADING = "mmengine"
VARIANTS = [
    {"train_cfg": {"by_epoch": True, "max_epochs": 2}, "sampler": "DefaultSampler"},
    {"train_cfg": {"by_epoch": False, "max_iters": 8}, "sampler": "InfiniteSampler"},
]


@TRANSFORMS.register_module()
class Load:
    def __call__(self, row):
        with Image.open(row["img_path"]) as image:
            top, left = np.random.randint(0, 120, 2)
            pixels = torch.tensor(np.array(image)[top : top + 8, left : left + 8] / 255)
        return {"inputs": pixels.float(), "data_samples": BaseDataElement(**row)}


DATASETS.register_module("Rows", module=BaseDataset)


@MODELS.register_module()
class Tiny(BaseModel):
    def __init__(self):
        super().__init__()
        self.model = Classifier()

    def forward(self, inputs, data_samples, mode):
        labels = torch.tensor([sample.label for sample in data_samples])
        return {"loss": self.model(torch.stack(inputs), labels)["loss"]}


def train(run, train_cfg, sampler):
    paths = sorted(Path("photos").glob("*/*.jpg"))
    rows = [{"img_path": str(path), "label": int("dog" in str(path))} for path in paths]
    Path("rows.json").write_text(json.dumps({"metainfo": {}, "data_list": rows}))
    config = {
        "model": {"type": "Tiny"},
        "work_dir": "out",
        "train_dataloader": {
            "dataset": {"type": "Rows", "ann_file": "rows.json", "pipeline": [{"type": "Load"}]},
            "sampler": {"type": sampler, "shuffle": True},
            "batch_size": 4,
            "num_workers": 1,
            "persistent_workers": True,
        },
        "train_cfg": dict(train_cfg),
        "optim_wrapper": {"optimizer": {"type": "SGD", "lr": 0.01}},
        "randomness": {"seed": 0},
        "default_hooks": {"checkpoint": None},
        "log_level": "ERROR",
    }
    run(mmengine=mmengine, config=config)
    losses = mmengine.MessageHub.get_current_instance().get_scalar("train/loss").data[0]
    return losses.tolist()[-8:]
