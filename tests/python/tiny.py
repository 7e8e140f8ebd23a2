"""A few photos, and the Dataset and the model that the frameworks train on them."""

import random
import shutil
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import datasets, transforms

DAMAGED = "photos/dog/05.jpg"


def refuse_the_network():
    def hear(event, arguments):
        host = None
        if event == "socket.getaddrinfo":
            host = arguments[0]
        elif event == "socket.connect" and isinstance(arguments[1], tuple):
            host = arguments[1][0]
        if host not in (None, "127.0.0.1", "localhost", "::1"):
            Path("went-online").write_text(str(host))
            raise OSError(f"{host} is out of bounds")

    sys.addaudithook(hear)


def write_photos():
    for number in range(16):
        path = Path("photos", ["cat", "dog"][number % 2], f"{number:02}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(number).integers(0, 256, (128, 128, 3), np.uint8)
        Image.fromarray(pixels).save(path, quality=90)
    shutil.copytree("photos", "held_out", dirs_exist_ok=True)


def damage():
    """Zeroes a page. Pillow and OpenCV decode such a file with no error."""
    with open(DAMAGED, "r+b") as file:
        file.seek(4096)
        file.write(bytes(4096))


def seed_all(seed=0):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


class Photos(datasets.ImageFolder):
    def __init__(self, root="photos"):
        steps = [transforms.RandomResizedCrop(8), transforms.ToTensor()]
        super().__init__(root, transforms.Compose(steps))

    def __getitem__(self, index):
        image, label = super().__getitem__(index)
        return {"images": image, "labels": label}


class Classifier(torch.nn.Module):
    """It keeps the losses and the batches of its training steps."""

    def __init__(self, nan_at=()):
        super().__init__()
        self.layer = torch.nn.Linear(3 * 8 * 8, 2)
        self.losses, self.seen, self.nan_at = [], [], nan_at

    def forward(self, images, labels):
        logits = self.layer(images.flatten(1))
        loss = torch.nn.functional.cross_entropy(logits, labels)
        if self.training:
            loss = loss + (torch.nan if len(self.losses) in self.nan_at else 0)
            self.losses.append(loss.item())
            # Plain sums of so few levels often coincide.
            weights = torch.arange(2, 2 + images[0].numel(), dtype=torch.float64).sqrt()
            self.seen.append((images.flatten(1) * weights).sum(1).tolist())
        return {"loss": loss, "logits": logits}


def stepper(model):
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def train_step(batch):
        optimizer.zero_grad()
        model(**batch)["loss"].backward()
        optimizer.step()

    return train_step
