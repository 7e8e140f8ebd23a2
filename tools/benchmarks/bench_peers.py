"""The ImageNet workload in the other native loaders. Each gives an endless run of batches."""

import itertools
import pathlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

MEAN, STD = (
    np.array([0.485, 0.456, 0.406], np.float32) * 255,
    np.array([0.229, 0.224, 0.225], np.float32) * 255,
)


def dali(paths: list[pathlib.Path], batch_size: int, threads: int) -> Iterator[Any]:
    from nvidia.dali import Pipeline, fn, types

    pipeline = Pipeline(batch_size, threads, device_id=None)
    with pipeline:
        jpegs, labels = fn.readers.file(
            file_root=str(paths[0].parent.parent), shuffle_after_epoch=True
        )
        images = fn.decoders.image_random_crop(jpegs, device="cpu", random_area=[0.08, 1.0])
        images = fn.resize(images, size=[224, 224], interp_type=types.INTERP_LINEAR, antialias=True)
        images = fn.crop_mirror_normalize(
            images,
            dtype=types.FLOAT,
            output_layout="CHW",
            mean=MEAN.tolist(),
            std=STD.tolist(),
            mirror=fn.random.coin_flip(),
        )
        pipeline.set_outputs(images, labels)
    pipeline.build()
    while True:
        yield pipeline.run()


def spdl(paths: list[pathlib.Path], batch_size: int, threads: int) -> Iterator[Any]:
    import spdl.io
    import spdl.pipeline
    import torch

    torch.set_num_threads(1)
    mean, std = (torch.from_numpy(values)[:, None, None] for values in (MEAN, STD))

    def decode(path: pathlib.Path) -> Any:
        area, ratio = random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
        width, height = (
            f"min(iw\\,sqrt(iw*ih*{area * ratio}))",
            f"min(ih\\,sqrt(iw*ih*{area / ratio}))",
        )
        steps = [
            f"crop={width}:{height}:(iw-ow)*{random.random()}:(ih-oh)*{random.random()}",
            "scale=224:224:flags=bilinear",
        ]
        steps += ["hflip"] * (random.random() < 0.5) + ["format=rgb24"]
        return spdl.io.decode_packets(spdl.io.demux_image(str(path)), filter_desc=",".join(steps))

    def collate(frames: list[Any]) -> Any:
        images = spdl.io.to_torch(spdl.io.convert_frames(frames)).permute(0, 3, 1, 2)
        return images.to(torch.float32, memory_format=torch.contiguous_format).sub_(mean).div_(std)

    builder = spdl.pipeline.PipelineBuilder().add_source(itertools.cycle(paths))
    builder = builder.pipe(decode, concurrency=threads).aggregate(batch_size).pipe(collate)
    pipeline = builder.add_sink(3).build(num_threads=threads)
    with pipeline.auto_stop():
        yield from pipeline


def mlx(paths: list[pathlib.Path], batch_size: int, threads: int) -> Iterator[Any]:
    import mlx.data

    def normalize(images: Any) -> Any:
        planes = images.transpose(0, 3, 1, 2).astype(np.float32, order="C")
        planes -= MEAN[:, None, None]
        planes /= STD[:, None, None]
        return planes

    rows = mlx.data.buffer_from_vector([{"image": bytes(path)} for path in paths])
    stream = rows.shuffle().to_stream().repeat(-1).load_image("image")
    stream = stream.image_random_area_crop("image", (0.08, 1.0), (3 / 4, 4 / 3))
    stream = stream.image_resize("image", 224, 224).image_random_h_flip("image", 0.5)
    yield from stream.batch(batch_size).key_transform("image", normalize).prefetch(4, threads)
