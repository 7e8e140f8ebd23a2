"""Finds the files that Pillow would read otherwise than a field with `color: rgb8` does.

This is done before the first batch, so that `native="auto"` can still load in Python.
"""

import importlib
import struct
import warnings
from collections.abc import Iterable
from typing import BinaryIO

from sureload.torch._image_folder.obstacles import Obstacle

_PLAIN_ENDINGS = frozenset(
    ["apng", "bmp", "gif", "jfif", "jpe", "jpeg", "jpg", "mpo", "png", "webp"]
)
_MIXED_ENDINGS = frozenset(["pbm", "pgm", "pnm", "ppm", "tif", "tiff"])
"""Only the header tells whether such a file is of a kind that we read as Pillow does."""

_BITS, _COMPRESSION, _COLORS, _EXTRAS, _NUMBERS = 258, 259, 262, 338, 339
_STRIPS, _TILES = 273, 324
_UNSIGNED, _SIGNED, _FLOAT = 1, 2, 3
_COMPRESSIONS = (1, 2, 3, 4, 5, 7, 8, 32773, 32946, 34925, 50000, 50001)
_PLAIN_ALPHA = (2,)
_TIFF_LAYOUTS = {
    # PhotometricInterpretation, SampleFormat, BitsPerSample and ExtraSamples.
    *((colors, _UNSIGNED, (bits,), ()) for colors in (0, 1, 3) for bits in (1, 2, 4, 8)),
    *((colors, _UNSIGNED, (8, 8), _PLAIN_ALPHA) for colors in (1, 3)),
    (1, _UNSIGNED, (16,), ()),
    (1, _SIGNED, (16,), ()),
    (1, _SIGNED, (32,), ()),
    (1, _FLOAT, (32,), ()),
    *((2, _UNSIGNED, (bits,) * 3, ()) for bits in (8, 16)),
    *((2, _UNSIGNED, (bits,) * 4, last) for bits in (8, 16) for last in ((), (0,), _PLAIN_ALPHA)),
    (5, _UNSIGNED, (8,) * 4, ()),
    (6, _UNSIGNED, (8,) * 3, ()),
}


def _tiff_oddity(file: BinaryIO) -> str:
    # Not Image.open, which fails alike on a damaged file and on a layout that Pillow lacks.
    directory = importlib.import_module("PIL.TiffImagePlugin").ImageFileDirectory_v2
    header = file.read(16)
    tags = directory(header if header[2:4] == b"+\0" else header[:8])
    file.seek(tags.next)
    tags.load(file)
    if _COLORS not in tags or (_STRIPS not in tags and _TILES not in tags):
        return ""
    if (compression := tags.get(_COMPRESSION, 1)) not in _COMPRESSIONS:
        return f"a TIFF with Compression {compression}"
    numbers = tags.get(_NUMBERS, (_UNSIGNED,))[0]
    layout = tags[_COLORS], numbers, tags.get(_BITS, (1,)), tags.get(_EXTRAS, ())
    if layout in _TIFF_LAYOUTS:
        return ""
    return (
        "a TIFF with PhotometricInterpretation {}, SampleFormat {}, BitsPerSample {} and "
        "ExtraSamples {}".format(*layout)
    )


def _oddity(path: str) -> str:
    """Also empty for a file that is damaged or cannot be read. The pipeline judges that one."""
    try:
        with open(path, "rb") as file:
            signature = file.read(2)
            file.seek(0)
            if signature in (b"II", b"MM"):
                with warnings.catch_warnings(record=True) as damage:
                    warnings.simplefilter("always")
                    oddity = _tiff_oddity(file)
                return "" if damage else oddity
    except (OSError, SyntaxError, ValueError, TypeError, IndexError, OverflowError, struct.error):
        return ""
    return "a PFM file of floats" if signature in (b"Pf", b"PF") else ""


class FileScreen:
    """Opens each file at most once, and only those that its ending leaves in doubt."""

    def __init__(self) -> None:
        self._passed: set[str] = set()

    def require_readable(self, paths: Iterable[str]) -> None:
        pillows = importlib.import_module("PIL.Image").registered_extensions()
        for path in paths:
            ending = path.rpartition(".")[2].lower()
            if ending in _PLAIN_ENDINGS or path in self._passed:
                continue
            other_format = pillows.get(f".{ending}")
            if ending in _MIXED_ENDINGS:
                oddity = _oddity(path)
            else:
                oddity = f"in the format {other_format}" if other_format else ""
            if oddity:
                raise Obstacle(f"{path} is {oddity}, which we do not read as Pillow does")
            self._passed.add(path)
