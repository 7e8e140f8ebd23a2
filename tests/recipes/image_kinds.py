"""An image of each mode that Pillow reads, in each format that ImageFolder lists."""

import io
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image
from recipe_tools import photo

_EIGHT_BITS = ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "RGBX", "CMYK", "YCbCr", "LAB"]
_ENDINGS = ["png", "jpg", "tif", "bmp", "webp", "ppm"]
_ORIENTATION = 0x0112


def _saved(image, ending, **options):
    """None if Pillow cannot write that."""
    file = io.BytesIO()
    try:
        image.save(file, Image.registered_extensions()[f".{ending}"], **options)
    except (OSError, ValueError):
        return None
    return file.getvalue()


def _tiff(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def _pnm(kind, white, values):
    header = f"{kind} {values.shape[1]} {values.shape[0]} {white}\n".encode()
    return header + values.astype(">u2" if white > 255 else "u1").tobytes()


def _by_pillow(rgba):
    color, gray = Image.fromarray(rgba), rgba[..., 1].astype(np.int32)
    rgb = color.convert("RGB")
    images = {mode: (color if mode[-1] == "A" else rgb).convert(mode) for mode in _EIGHT_BITS}
    # These have levels both within 0 to 255 and beyond.
    images["I;16"] = Image.fromarray((gray * 2).astype(np.uint16))
    images["I;16B"] = Image.frombytes("I;16B", rgb.size, (gray * 2).astype(">u2").tobytes())
    images["I"] = Image.fromarray(gray * 3 - 200)
    images["F"] = Image.fromarray((gray * 2.7 - 200).astype(np.float32))
    for mode, image in images.items():
        for ending in _ENDINGS:
            yield f"{mode}.{ending}", _saved(image, ending)
        yield f"{mode} deflated.tif", _saved(image, "tif", compression="tiff_adobe_deflate")
    for mode in ("L", "RGB", "CMYK", "YCbCr"):
        yield f"{mode} in JPEG.tif", _saved(images[mode], "tif", compression="jpeg")
        yield f"{mode} progressive.jpg", _saved(images[mode], "jpg", progressive=True)
    for mode, clear in {"1": 0, "L": 99, "P": 3, "RGB": (1, 2, 3), "I;16": 200}.items():
        yield f"{mode} with transparency.png", _saved(images[mode], "png", transparency=clear)
    yield "P of 4 bits.png", _saved(rgb.quantize(16), "png", bits=4)
    yield "P.gif", _saved(images["P"], "gif", transparency=3)
    yield "1 as a fax.tif", _saved(images["1"], "tif", compression="group4")
    yield "RGBA lossless.webp", _saved(color, "webp", lossless=True)
    for ending in ("png", "tif", "webp"):
        frames = {"save_all": True, "append_images": [rgb.rotate(180)]}
        yield f"two frames.{ending}", _saved(rgb, ending, **frames)
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[_ORIENTATION] = orientation
        for ending in ("jpg", "tif") if orientation != 6 else ("jpg", "tif", "png", "webp"):
            yield f"orientation {orientation}.{ending}", _saved(rgb, ending, exif=exif)


def _by_others(rgba):
    """What Pillow reads and cannot write."""
    deep = rgba.astype(np.uint16) * 256 + rgba[::-1]
    for name, values in (("RGB", deep[..., :3]), ("RGBA", deep)):
        yield f"{name} of 16 bits.png", cv2.imencode(".png", values)[1].tobytes()
        yield f"{name} of 16 bits.tif", _tiff(values, photometric="rgb")
    yield "CMYK of 16 bits.tif", _tiff(deep, photometric="separated")
    dimmed = np.dstack([rgba[..., :3] // 2, rgba[..., 3] | 128])
    yield "premultiplied.tif", _tiff(dimmed, photometric="rgb", extrasamples=["assocalpha"])
    yield "planes.tif", _tiff(rgba[..., :3].transpose(2, 0, 1), photometric="rgb", planarconfig=2)
    yield (
        "tiles in BigTIFF.tif",
        _tiff(rgba[..., :3], photometric="rgb", tile=(16, 16), bigtiff=True),
    )
    yield "int16.tif", _tiff(rgba[..., 0].astype(np.int16) * 3 - 200)
    yield "int8.tif", _tiff(rgba[..., 0].astype(np.int8))
    yield "uint32.tif", _tiff(rgba[..., 0].astype(np.uint32) * 2)
    yield "white is 0.tif", _tiff(rgba[..., 0], photometric="miniswhite")
    yield "white is 0 in 16 bits.tif", _tiff(deep[..., 0] // 128, photometric="miniswhite")
    for white in (100, 1000, 65535):
        values = deep.astype(int) * white // 65535
        yield f"up to {white}.ppm", _pnm("P6", white, values[..., :3])
        yield f"up to {white}.pgm", _pnm("P5", white, values[..., 0] // (1 + white // 500))


def write_every_kind(folder, height=20, width=26):
    """Gives the files' paths."""
    rgba = np.dstack([photo(height, width, 1), photo(height, width, 2)[..., 0]])
    Path(folder).mkdir(parents=True)
    paths = []
    for name, content in (*_by_pillow(rgba), *_by_others(rgba)):
        if content is not None:
            paths.append(Path(folder, name))
            paths[-1].write_bytes(content)
    return paths
