"""Builds the benchmark's datasets from copies of real files, or from generated stand-ins."""

import io
import itertools
import json
import os
import pathlib
import shutil
import subprocess
import tarfile
from collections.abc import Callable

import h5py
import laspy
import numpy as np
from PIL import Image

CAMERAS = 6


def picture(height: int, width: int, kind: str, seed: int) -> bytes:
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (height // 16, width // 16, 3), np.uint8))
    pixels = np.asarray(coarse.resize((width, height))) + rng.normal(0, 6, (height, width, 3))
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, kind, quality=90)
    return file.getvalue()


def _depth(seed: int) -> bytes:
    rng = np.random.default_rng(seed)
    values = rng.integers(500, 20000, (375, 1242), np.uint16) * (rng.random((375, 1242)) < 0.2)
    file = io.BytesIO()
    Image.fromarray(values).save(file, "PNG")
    return file.getvalue()


def sweep(seed: int) -> bytes:
    return np.random.default_rng(seed).uniform(0, 31, (34688, 5)).astype(np.float32).tobytes()


def _scene(photo: bytes, depth: bytes) -> bytes:
    """NYU Depth as FastDepth and sparse-to-dense store it."""
    pixels, millimetres = (
        Image.open(io.BytesIO(each)).resize((640, 480)) for each in (photo, depth)
    )
    file = io.BytesIO()
    with h5py.File(file, "w") as scene:
        scene.create_dataset("rgb", data=np.asarray(pixels).transpose(2, 0, 1), compression="gzip")
        scene.create_dataset(
            "depth", data=np.asarray(millimetres, np.float32) / 1000, compression="gzip"
        )
    return file.getvalue()


def _cloud(points: bytes) -> bytes:
    """A sweep as carla_garage stores it."""
    header = laspy.LasHeader(point_format=0)
    header.scales = np.full(3, 0.01)
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = np.frombuffer(points, np.float32).reshape(-1, 5).T[:3]
    file = io.BytesIO()
    cloud.write(file, do_compress=True)
    return file.getvalue()


def _labels(mask: bytes) -> bytes:
    """In gray, since OpenCV and DALI would give a palette's colours."""
    file = io.BytesIO()
    Image.fromarray(np.asarray(Image.open(io.BytesIO(mask)))).save(file, "PNG")
    return file.getvalue()


def _blocks(seed: int) -> bytes:
    file = io.BytesIO()
    labels = Image.fromarray(np.random.default_rng(seed).integers(0, 21, (4, 5), np.uint8))
    labels.resize((500, 375), Image.Resampling.NEAREST).save(file, "PNG")
    return file.getvalue()


def _write_coco(folder: pathlib.Path) -> None:
    """Seven boxes for each photo, which is COCO's mean."""
    rng = np.random.default_rng(0)
    images, objects = [], []
    for i, path in enumerate(sorted(folder.glob("imagenet/*/*"))):
        width, height = size = Image.open(path).size
        images.append(
            {
                "id": i,
                "file_name": f"{path.parent.name}/{path.name}",
                "width": width,
                "height": height,
            }
        )
        for k, box in enumerate(rng.uniform(0.1, 0.5, (7, 4)) * (size * 2)):
            objects.append({"id": 7 * i + k, "image_id": i, "bbox": box.tolist(), "category_id": 1})
    document = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "any"}]}
    (folder / "coco.json").write_text(json.dumps(document))


def _write_shards(folder: pathlib.Path, photos: list[bytes], command: pathlib.Path) -> None:
    (folder / "shards").mkdir()
    for shard in range(12):
        with tarfile.open(
            folder / f"shards/{shard:02}.tar", "w", format=tarfile.USTAR_FORMAT
        ) as archive:
            for i in range(shard * 400, (shard + 1) * 400):
                for kind, content in (("jpg", photos[i % len(photos)]), ("cls", b"%d" % (i % 100))):
                    member = tarfile.TarInfo(f"{i:04}.{kind}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
    spec = folder / "shards.yaml"
    spec.write_text(
        "{root: shards, shards: '*.tar', fields: {x: {path: '{n}.jpg'}, y: {path: '{n}.cls'}}}"
    )
    index = [command, "index", spec, "--manifest", folder / "shards.manifest"]
    subprocess.run(list(map(str, index)), check=True, stdout=subprocess.DEVNULL)


def build(folder: pathlib.Path, real: pathlib.Path | None, command: pathlib.Path) -> None:
    def originals(pattern: str, count: int, stand_in: Callable[[int], bytes]) -> list[bytes]:
        found = [path.read_bytes() for path in sorted(real.glob(pattern))] if real else []
        if not found:
            print(f"No real files for {pattern}, so generated stand-ins are used.")
        return found or [stand_in(seed) for seed in range(count)]

    def write(names: list[str], contents: list[bytes]) -> None:
        for name, content in zip(names, itertools.cycle(contents)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    shutil.rmtree(folder, ignore_errors=True)
    photos = originals("imagenet/*/*.JPEG", 50, lambda seed: picture(375, 500, "JPEG", seed))
    write([f"imagenet/c{i % 100:02}/{i:04}.JPEG" for i in range(3200)], photos)
    _write_coco(folder)
    pictures = originals("voc/image/*", 3, lambda seed: picture(375, 500, "JPEG", seed))
    write([f"voc/image/{i:04}.jpg" for i in range(1200)], pictures)
    masks = list(map(_labels, originals("voc/mask/*", 3, _blocks)))
    write([f"voc/mask/{i:04}.png" for i in range(1200)], masks)
    sweeps = originals("nuscenes/LIDAR_TOP/*", 1, sweep)
    write([f"sweeps/{i:04}.bin" for i in range(400)], sweeps)
    write([f"laz/{i:04}.laz" for i in range(400)], list(map(_cloud, sweeps)))
    rooms = originals("nyu/rgb/*", 3, lambda seed: picture(480, 640, "JPEG", seed))
    scenes = map(_scene, rooms, originals("nyu/depth/*", 3, _depth))
    write([f"hdf5/{i:03}.h5" for i in range(320)], list(scenes))
    views = originals("nuscenes/CAM*/*", CAMERAS, lambda seed: picture(900, 1600, "JPEG", seed))
    write([f"cameras/{i:03}/{c}.jpg" for i in range(160) for c in range(CAMERAS)], views)
    colour = originals("kitti_depth/rgb/*", 3, lambda seed: picture(375, 1242, "PNG", seed))
    write([f"kitti/rgb/{i:03}.png" for i in range(320)], colour)
    write(
        [f"kitti/depth/{i:03}.png" for i in range(320)], originals("kitti_depth/depth/*", 3, _depth)
    )
    for name in ("imagenet", "voc", "sweeps", "cameras", "kitti", "hdf5", "laz"):
        index = [command, "index", folder / name, "--manifest", folder / f"{name}.manifest"]
        subprocess.run(list(map(str, index)), check=True, stdout=subprocess.DEVNULL)

    for ending in ("", ".manifest", ".manifest.seek"):
        (folder / f"resized{ending}").symlink_to(f"imagenet{ending}")
    _write_shards(folder, photos, command)
    shutil.copytree(folder / "imagenet", folder / "damaged", copy_function=os.link)
    for path in sorted((folder / "damaged").glob("*/*"))[::100]:
        content = path.read_bytes()
        path.unlink()
        path.write_bytes(content[: len(content) // 2])
    os.sync()
