"""The recipes as PyTorch datasets, with torchvision v2 or with Albumentations, and no checks."""

import collections
import json
import pathlib
import random
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch
import torchvision
from bench_recipes import CANVAS, CROP, DETECTION_JITTER, JITTER
from bench_torch import MEAN, STD, Files, shuffled
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

Read = Callable[[pathlib.Path], Any]


def _mask_of(path: pathlib.Path) -> pathlib.Path:
    return path.parent.parent / f"mask/{path.stem}.png"


def _annotations(folder: pathlib.Path) -> dict[str, tuple[Any, Any]]:
    """By the photo's name, its boxes and labels."""
    document = json.loads((folder / "coco.json").read_text())
    rows = collections.defaultdict(list)
    for each in document["annotations"]:
        rows[each["image_id"]].append([*each["bbox"], each["category_id"]])
    tables = {
        image["file_name"].split("/")[1]: np.array(rows[image["id"]], np.float32)
        for image in document["images"]
    }
    return {name: (table[:, :4], table[:, 4].astype(int)) for name, table in tables.items()}


def _with_torchvision(workload: str, folder: pathlib.Path, tensors: bool) -> Read:
    def photo(path: pathlib.Path) -> Any:
        if tensors:
            return tv_tensors.Image(torchvision.io.decode_image(str(path), "RGB"))
        return Image.open(path).convert("RGB")

    crop = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
    tail = v2.Compose(
        [
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(MEAN, STD, inplace=True),
            v2.ToPureTensor(),
        ]
    )
    augment = v2.Compose([*crop, v2.RandAugment(), tail, v2.RandomErasing(0.25, inplace=True)])
    colors = [
        v2.RandomApply([v2.ColorJitter(**JITTER)], 0.8),
        v2.RandomGrayscale(0.2),
        v2.RandomApply([v2.GaussianBlur(23)]),
        v2.RandomSolarize(128, 0.1),
    ]
    view = v2.Compose([*crop, *colors, tail])
    padded_crop = v2.RandomCrop(CROP, pad_if_needed=True, fill={tv_tensors.Mask: 255, "others": 0})
    flip, jitter = v2.RandomHorizontalFlip(), v2.ColorJitter(**DETECTION_JITTER)
    annotations = _annotations(folder)

    def randaugment(path: pathlib.Path) -> Any:
        return augment(photo(path)), int(path.parent.name[1:])

    def two_view(path: pathlib.Path) -> Any:
        image = photo(path)
        return view(image), view(image)

    def segmentation(path: pathlib.Path) -> Any:
        pair = photo(path), tv_tensors.Mask(Image.open(_mask_of(path)))
        factor = random.uniform(0.5, 2)
        size = [round(side * factor) for side in pair[1].shape[-2:]]
        image, mask = flip(padded_crop([v2.functional.resize(each, size) for each in pair]))
        return tail(image), mask.as_subclass(torch.Tensor)

    def detection(path: pathlib.Path) -> Any:
        image, (rows, labels) = photo(path), annotations[path.name]
        size = v2.functional.get_size(image)
        boxes = tv_tensors.BoundingBoxes(rows, format="XYWH", canvas_size=size)
        size = [round(side * CANVAS / max(size)) for side in size]
        y, x = (CANVAS - side for side in size)
        sides = [x // 2, y // 2, x - x // 2, y - y // 2]
        image, boxes = flip(
            [
                v2.functional.pad(v2.functional.resize(each, size), sides, 114)
                for each in (image, boxes)
            ]
        )
        return tail(jitter(image)), boxes.as_subclass(torch.Tensor), torch.from_numpy(labels)

    return {f.__name__: f for f in (randaugment, two_view, segmentation, detection)}[workload]


def _with_albumentations(workload: str, folder: pathlib.Path) -> Read:
    """It has no RandAugment. Its resizing is not antialiased, so it does less work."""
    import albumentations as a
    from albumentations.pytorch import ToTensorV2

    def photo(path: pathlib.Path) -> Any:
        return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)

    tail = [a.HorizontalFlip(), a.Normalize(MEAN, STD), ToTensorV2()]
    colors = [
        a.ColorJitter(**JITTER, p=0.8),
        a.ToGray(p=0.2),
        a.GaussianBlur((23, 23), (0.1, 2)),
        a.Solarize(p=0.1),
    ]
    view = a.Compose([a.RandomResizedCrop((224, 224)), *colors, *tail])
    crop = a.RandomCrop(CROP, CROP, pad_if_needed=True, pad_position="random", fill_mask=255)
    pair = a.Compose([a.RandomScale((-0.5, 1), p=1), crop, *tail])
    letterbox = [a.LongestMaxSize(CANVAS), a.PadIfNeeded(CANVAS, CANVAS, fill=114)]
    boxed = a.Compose(
        [*letterbox, a.ColorJitter(**DETECTION_JITTER, contrast=0, p=1), *tail],
        a.BboxParams("coco", ["labels"], clip=True),
    )
    annotations = _annotations(folder)

    def two_view(path: pathlib.Path) -> Any:
        image = photo(path)
        return view(image=image)["image"], view(image=image)["image"]

    def segmentation(path: pathlib.Path) -> Any:
        return pair(image=photo(path), mask=cv2.imread(str(_mask_of(path)), cv2.IMREAD_UNCHANGED))

    def detection(path: pathlib.Path) -> Any:
        boxes, labels = annotations[path.name]
        moved = boxed(image=photo(path), bboxes=boxes, labels=labels)
        return moved["image"], torch.as_tensor(moved["bboxes"]), torch.as_tensor(moved["labels"])

    return {f.__name__: f for f in (two_view, segmentation, detection)}[workload]


def _collate_detections(samples: list[Any]) -> Any:
    images, boxes, labels = zip(*samples, strict=True)
    pad = torch.nn.utils.rnn.pad_sequence
    return (
        torch.utils.data.default_collate(list(images)),
        pad(list(boxes), True),
        pad(list(labels), True),
    )


def loader(folder: pathlib.Path, workload: str, library: str, batch_size: int, workers: int) -> Any:
    cv2.setNumThreads(0)
    if library == "albumentations":
        read = _with_albumentations(workload, folder)
    else:
        read = _with_torchvision(workload, folder, library == "tensors")
    paths = sorted(folder.glob("voc/image/*" if workload == "segmentation" else "imagenet/*/*"))
    collate = _collate_detections if workload == "detection" else None
    return shuffled(Files(paths, read), batch_size, workers, collate)
