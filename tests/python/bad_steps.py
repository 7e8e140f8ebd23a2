"""Real small models, and batches on which their steps fail, each for a known cause."""

import random

import numpy as np
import torch
import torch.nn.functional as F
import torchvision
from torch import nn

SIZE, BAD, CLASSES = 8, 5, 4
MODELS = ["resnet", "transformer"]
FAULTS = ["masked_mean", "log", "float16", "backward", "class_id", "weights"]


class LogOf(nn.Module):
    def forward(self, x):
        return x.log()


class Length(nn.Module):
    """Its gradient is NaN at 0."""

    def forward(self, x):
        return x.square().sum(1).sqrt()


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.features = nn.Embedding(CLASSES, 16), nn.Linear(3, 16)
        layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.1, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.fc = nn.Linear(16, CLASSES)

    def forward(self, x, labels):
        mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1])
        return self.fc(self.encoder(self.features(x) + self.tokens(labels)[:, None], mask)[:, -1])


class Model(nn.Module):
    def __init__(self, kind):
        super().__init__()
        if kind == "resnet":
            block = torchvision.models.resnet.BasicBlock
            self.body = torchvision.models.ResNet(block, [1, 1, 1, 1], CLASSES)
        else:
            self.body = Transformer()
        self.log, self.length = LogOf(), Length()

    def forward(self, batch):
        more = [batch["label"]] if isinstance(self.body, Transformer) else []
        logits = self.body(batch["x"], *more).float()
        offset = logits + self.log(batch["scale"])
        return logits, offset, self.length(logits * batch["weight"])


class Case:
    def __init__(self, kind, fault):
        torch.manual_seed(0), random.seed(0), np.random.seed(0)
        self.model, self.is_half = Model(kind), fault == "float16"
        is_resnet = kind == "resnet"
        self.sound = {
            "x": torch.rand(SIZE, 3, 32, 32) if is_resnet else torch.rand(SIZE, 6, 3),
            "label": torch.arange(SIZE) % CLASSES,
            "depth": torch.rand(SIZE, 4, 4) + 1,
            "scale": torch.rand(SIZE, 1) + 1,
            "weight": torch.ones(SIZE, 1),
        }
        self.batch = batch = {name: value.clone() for name, value in self.sound.items()}
        first = "body.conv1" if is_resnet else "body.features"
        if fault == "masked_mean":
            batch["depth"][BAD] = 0
            self.module, self.words = None, "It was given an empty tensor"
        elif fault == "log":
            batch["scale"][BAD] = 0
            self.module, self.words = "log", "-Inf is made by `log` in float32, in the module log"
        elif fault == "float16":
            # Each value fits float16, and their weighted sum does not.
            batch["x"][BAD] = 60000
            nn.init.constant_(self.model.get_submodule(first).weight[0], 0.5)
            self.module, self.words = first, "It passes in float32"
        elif fault == "backward":
            batch["weight"][BAD] = 0
            self.module, self.words = "length", "the backward pass of `sqrt`"
        elif fault == "class_id":
            batch["label"][BAD] = CLASSES
            self.module, self.words = None if is_resnet else "body.tokens", "IndexError"
        elif fault == "weights":
            self.module = "body.layer2.0.conv1" if is_resnet else "body.encoder.layers.1.linear1"
            self.model.get_submodule(self.module).weight.data[0, 0] = torch.nan
            self.words = f"the weight {self.module}.weight holds NaN already"

    def step(self, batch):
        with torch.autocast("cpu", torch.float16, enabled=self.is_half):
            logits, offset, length = self.model(batch)
        errors = [
            (out[0] - depth[depth > 0]).abs().mean()
            for out, depth in zip(logits, batch["depth"], strict=True)
        ]
        loss = F.cross_entropy(logits, batch["label"]) + torch.stack(errors).mean()
        return loss + offset.square().mean() + length.mean()

    def fails(self):
        """As plain torch sees it. This leaves batch norm's statistics as a real step would."""
        try:
            loss = self.step(self.batch)
        except IndexError:
            return True
        grads = torch.autograd.grad(loss, list(self.model.parameters()))
        return not (loss.isfinite() and all(grad.isfinite().all() for grad in grads))
