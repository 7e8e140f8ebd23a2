"""Writes a small dataset for each recipe, with the specs beside them: python generate.py FOLDER"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import h5py
import laspy
import numpy as np
from PIL import Image, ImageDraw

SAMPLES = 24
COLORS = [(200, 50, 40), (40, 170, 70), (50, 80, 210), (230, 200, 40)]
Ellipse = tuple[int, int, int, int, int]
"""Its class, left, top, width and height."""

rng = np.random.default_rng(0)


def made(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def scene(kinds: list[int], size: tuple[int, int] | None = None) -> tuple[Any, Any, list[Ellipse]]:
    """A photo of ellipses, its mask, and where they are."""
    width, height = size or (int(rng.integers(240, 340)), int(rng.integers(200, 260)))
    photo = Image.fromarray(rng.integers(90, 160, (6, 8, 3), np.uint8)).resize((width, height))
    mask = Image.new("P", (width, height))
    mask.putpalette(bytes(range(256)) * 3)
    ellipses = []
    for kind in kinds:
        w, h = (int(rng.integers(side // 5, side // 2)) for side in (width, height))
        x, y = int(rng.integers(width - w)), int(rng.integers(height - h))
        ImageDraw.Draw(photo).ellipse((x, y, x + w - 1, y + h - 1), COLORS[kind])
        ImageDraw.Draw(mask).ellipse((x, y, x + w - 1, y + h - 1), kind + 1, 255, 2)
        ellipses.append((kind, x, y, w, h))
    return photo, mask, ellipses


def some_kinds(count: int) -> list[int]:
    return [int(kind) for kind in rng.integers(len(COLORS), size=count)]


def street(cars: int) -> tuple[Any, list[list[float]]]:
    """Points on the ground and on some cars, and the cars' boxes."""
    parts = [rng.uniform((0, -35, -1.75), (70, 35, -1.65), (4000, 3))]
    boxes = []
    for _ in range(cars):
        x, y, heading = rng.uniform((15, -15, -np.pi), (55, 15, np.pi))
        cosine, sine = np.cos(heading), np.sin(heading)
        body = rng.uniform(-0.5, 0.5, (300, 3)) * (4.2, 1.8, 1.5)
        parts.append(
            body @ np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]]) + (x, y, -0.9)
        )
        boxes.append([x, y, -0.9, 4.2, 1.8, 1.5, heading])
    return np.concatenate(parts), boxes


def imagenet(folder: Path) -> None:
    for i in range(SAMPLES):
        scene([i % 4] * 3)[0].save(made(folder / f"n0{i % 4}/{i:04}.JPEG"))


def voc(folder: Path) -> None:
    for i in range(SAMPLES + 8):
        photo, mask, _ = scene(some_kinds(3))
        photo.save(made(folder / f"JPEGImages/2007_{i:06}.jpg"))
        if i < SAMPLES:
            mask.save(made(folder / f"SegmentationClass/2007_{i:06}.png"))
    names = "".join(f"2007_{i:06}\n" for i in range(SAMPLES))
    made(folder / "ImageSets/Segmentation/train.txt").write_text(names)


def yolo(folder: Path) -> None:
    for i in range(SAMPLES):
        photo, _, ellipses = scene(some_kinds(i % 5))
        photo.save(made(folder / f"images/{i:04}.jpg"))
        rows = [
            [kind, *np.divide((x + w / 2, y + h / 2, w, h), photo.size * 2)]
            for kind, x, y, w, h in ellipses
        ]
        if rows or i % 2:
            np.savetxt(made(folder / f"labels/{i:04}.txt"), rows, "%.6g")


def coco(folder: Path) -> None:
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for i in range(SAMPLES):
        photo, _, ellipses = scene(some_kinds(i % 5))
        photo.save(made(folder / f"images/{i:012}.jpg"))
        images.append(
            {"id": i, "file_name": f"{i:012}.jpg", "width": photo.width, "height": photo.height}
        )
        for kind, *box in ellipses:
            annotations.append(
                {"id": len(annotations), "image_id": i, "category_id": kind + 1, "bbox": box}
            )
    categories = [{"id": kind + 1, "name": f"color {kind}"} for kind in range(len(COLORS))]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "instances.json").write_text(json.dumps(document))


def nyu(folder: Path) -> None:
    for i in range(SAMPLES):
        photo, mask, _ = scene(some_kinds(3), (320, 240))
        labels = np.asarray(mask, np.float32)
        with h5py.File(made(folder / f"room_{i // 3}/{i:05}.h5"), "w") as file:
            file.create_dataset(
                "rgb", data=np.asarray(photo).transpose(2, 0, 1), compression="gzip"
            )
            file.create_dataset(
                "depth", data=np.where(labels == 255, 0, 6 - labels), compression="gzip"
            )


def kitti(folder: Path) -> None:
    for i in range(SAMPLES):
        points, boxes = street(i % 4)
        np.c_[points, rng.random(len(points))].astype(np.float32).tofile(
            made(folder / f"velodyne/{i:06}.bin")
        )
        rows = (" ".join(f"{value:.3f}" for value in box) + " Car\n" for box in boxes)
        made(folder / f"labels/{i:06}.txt").write_text("".join(rows))


def driving(folder: Path) -> None:
    for route in ("town01/route0", "town01/route1", "town02/route0"):
        world, _ = street(5)
        speed = rng.uniform(1, 3)
        for frame in range(SAMPLES // 3 + 2):
            for camera in ("front", "left", "right"):
                scene(some_kinds(2), (200, 120))[0].save(
                    made(folder / f"{route}/{camera}/{frame:04}.jpg")
                )
            pose = np.eye(4)
            pose[0, 3] = 20 + speed * frame
            cloud = laspy.LasData(laspy.LasHeader(point_format=0))
            cloud.x, cloud.y, cloud.z = (world - pose[:3, 3]).T
            cloud.write(made(folder / f"{route}/lidar/{frame:04}.laz"))
            state = {"pose": pose.tolist(), "speed": speed}
            made(folder / f"{route}/state/{frame:04}.json").write_text(json.dumps(state))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for write in (imagenet, voc, yolo, coco, nyu, kitti, driving):
        write(Path(sys.argv[1], write.__name__))
    for spec in Path(__file__).parent.glob("*.yaml"):
        shutil.copyfile(spec, Path(sys.argv[1], spec.name))
