"""The small datasets of the damage benchmark, and the ways to damage one of their files."""

import io
import pathlib
import struct
import zlib
from collections.abc import Callable

import bench_data
import numpy as np
from PIL import Image

COUNT, VICTIM, SIDE = 16, 5, 224


def _put(whole: bytes, at: int, piece: bytes) -> bytes:
    return whole[:at] + piece + whole[at + len(piece) :]


def _flip(whole: bytes) -> bytes:
    at = len(whole) // 8 * 4
    return _put(whole, at, bytes([whole[at] ^ 1]))


def _half_the_rows(png: bytes) -> bytes:
    header = png[12:20] + struct.pack(">I", SIDE) + png[24:29]
    file = io.BytesIO()
    Image.open(io.BytesIO(png)).crop((0, 0, SIDE, SIDE // 2)).save(file, "PNG")
    return _put(file.getvalue(), 12, header + struct.pack(">I", zlib.crc32(header)))


# A function changes the file on disk. A word other than "delete" is a fault of faulty_mirror.
KINDS: list[tuple[str, str, Callable[[bytes], bytes] | str]] = [
    ("JPEG cut in half", "jpg", lambda b: b[: len(b) // 2]),
    ("JPEG cut, end marker added", "jpg", lambda b: b[: len(b) // 2] + b"\xff\xd9"),
    ("JPEG with a page zeroed", "jpg", lambda b: _put(b, 4096, bytes(4096))),
    ("JPEG with one bit flipped", "jpg", _flip),
    ("Empty file", "jpg", lambda b: b""),
    ("HTML page", "jpg", lambda b: b"<!DOCTYPE html><title>503</title>"),
    ("Deleted after listing", "jpg", "delete"),
    ("PNG cut in half", "png", lambda b: b[: len(b) // 2]),
    ("PNG with half its rows", "png", _half_the_rows),
    (
        "Sweep with a garbage tail",
        "bin",
        lambda b: b[:-2000] + np.random.default_rng(0).bytes(2000),
    ),
    ("Sweep with a zeroed tail", "bin", lambda b: b[:-2000] + bytes(2000)),
    ("Sweep cut at a row", "bin", lambda b: b[:-2000]),
    ("Sweep: garbage in the page cache", "bin", "garbage"),
    ("Sweep: zeros with no error, once", "bin", "zeros"),
    ("JPEG: garbage in the page cache", "jpg", "garbage"),
    ("JPEG: EIO, once", "jpg", "eio"),
    ("JPEG: ESTALE, once", "jpg", "estale"),
    ("JPEG: a read hangs, once", "jpg", "hang"),
]


def write_datasets(folder: pathlib.Path, real: pathlib.Path | None) -> dict[str, list[str]]:
    """Gives the names of the files in each."""
    photos = (
        [path.read_bytes() for path in sorted(real.glob("imagenet/*/*"))[:COUNT]] if real else []
    )
    photos = photos or [bench_data.picture(375, 500, "JPEG", seed) for seed in range(COUNT)]
    names = {kind: [f"{i:02}.{kind}" for i in range(COUNT)] for kind in ("jpg", "png", "bin")}
    for kind in names:
        (folder / kind).mkdir(parents=True)
    for i, photo in enumerate(photos):
        image = Image.open(io.BytesIO(photo)).convert("RGB").resize((SIDE, SIDE))
        for kind in ("jpg", "png"):
            image.save(folder / kind / names[kind][i], quality=90)
        (folder / "bin" / names["bin"][i]).write_bytes(bench_data.sweep(i))
    return names
