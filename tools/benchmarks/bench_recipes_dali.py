"""The recipes in DALI, on the CPU. Each function is the graph of one workload."""

import pathlib
from collections.abc import Iterator
from typing import Any

from bench_peers import MEAN, STD
from bench_recipes import CANVAS, CROP, DETECTION_JITTER, JITTER
from nvidia.dali import fn, pipeline_def, types
from nvidia.dali.auto_aug import rand_augment


def _finish(images: Any, **options: Any) -> Any:
    return fn.crop_mirror_normalize(
        images,
        dtype=types.FLOAT,
        output_layout="CHW",
        mean=MEAN.tolist(),
        std=STD.tolist(),
        **options,
    )


def _chance(probability: float) -> Any:
    return fn.random.coin_flip(probability=probability, dtype=types.BOOL)


def _jitter(images: Any, spreads: dict[str, float]) -> Any:
    ranges = {
        name: [-360 * spread, 360 * spread] if name == "hue" else [1 - spread, 1 + spread]
        for name, spread in spreads.items()
    }
    return fn.color_twist(
        images, **{name: fn.random.uniform(range=ends) for name, ends in ranges.items()}
    )


def _photos(folder: pathlib.Path) -> Any:
    return fn.readers.file(file_root=str(folder / "imagenet"), shuffle_after_epoch=True)


def randaugment(folder: pathlib.Path) -> Any:
    jpegs, labels = _photos(folder)
    images = fn.resize(fn.decoders.image_random_crop(jpegs, device="cpu"), size=[224, 224])
    images = rand_augment.rand_augment(
        images, 2, 9, shape=(224, 224), fill_value=0, interp_type=types.INTERP_NN
    )
    if _chance(0.25):
        anchor, shape = (fn.random.uniform(range=ends, shape=2) for ends in ([0, 0.4], [0.15, 0.6]))
        images = fn.erase(images, anchor=anchor, shape=shape, axis_names="HW", normalized=True)
    return _finish(images, mirror=fn.random.coin_flip()), labels


def _view(photos: Any) -> Any:
    images = fn.random_resized_crop(photos, size=224)
    if _chance(0.8):
        images = _jitter(images, JITTER)
    if _chance(0.2):
        images = fn.saturation(images, saturation=0)
    if _chance(0.5):
        images = fn.gaussian_blur(images, window_size=23, sigma=fn.random.uniform(range=[0.1, 2]))
    if _chance(0.1):
        images = fn.lookup_table(
            images,
            keys=list(range(256)),
            values=[min(i, 255 - i) for i in range(256)],
            dtype=types.UINT8,
        )
    return _finish(images, mirror=fn.random.coin_flip())


def two_view(folder: pathlib.Path) -> Any:
    photos = fn.decoders.image(_photos(folder)[0], device="cpu")
    return _view(photos), _view(photos)


def segmentation(folder: pathlib.Path) -> Any:
    jpegs, pngs = (
        fn.readers.file(files=sorted(map(str, folder.glob(f"voc/{kind}/*"))))[0]
        for kind in ("image", "mask")
    )
    size = fn.peek_image_shape(jpegs, dtype=types.FLOAT)[:2] * fn.random.uniform(range=[0.5, 2])
    images = fn.resize(fn.decoders.image(jpegs, device="cpu"), size=size)
    masks = fn.decoders.image(pngs, device="cpu", output_type=types.GRAY)
    masks = fn.resize(masks, size=size, interp_type=types.INTERP_NN, antialias=False)
    crop = {"crop": [CROP, CROP], "out_of_bounds_policy": "pad", "mirror": fn.random.coin_flip()}
    crop |= {f"crop_pos_{axis}": fn.random.uniform(range=[0, 1]) for axis in "xy"}
    return _finish(images, **crop), fn.crop_mirror_normalize(
        masks, dtype=types.UINT8, fill_values=255, **crop
    )


def detection(folder: pathlib.Path) -> Any:
    jpegs, boxes, labels = fn.readers.coco(
        file_root=str(folder / "imagenet"),
        annotations_file=str(folder / "coco.json"),
        ratio=True,
        shuffle_after_epoch=True,
    )
    images = fn.resize(
        fn.decoders.image(jpegs, device="cpu"), size=[CANVAS, CANVAS], mode="not_larger"
    )
    flip = fn.random.coin_flip()
    images = _finish(
        _jitter(images, DETECTION_JITTER),
        crop=[CANVAS, CANVAS],
        out_of_bounds_policy="pad",
        mirror=flip,
    )
    return images, fn.pad(fn.bb_flip(boxes, horizontal=flip)), fn.pad(labels)


def batches(folder: pathlib.Path, workload: str, batch_size: int, threads: int) -> Iterator[Any]:
    define = pipeline_def(
        enable_conditionals=True, batch_size=batch_size, num_threads=threads, device_id=None
    )
    pipeline = define(globals()[workload])(folder)
    pipeline.build()
    while True:
        yield pipeline.run()
