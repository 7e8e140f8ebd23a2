"""PIL.Image.open on checked bytes.

Pillow passes over damage that libjpeg only warns of. Decoding each JPEG twice to find it would be
slow, so our decoder takes the place of Pillow's wherever the two give the same pixels.
"""

import functools
import io
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt
from PIL import Image, JpegImagePlugin, features

from sureload import _native
from sureload._checked_file import CheckedFile
from sureload._findings import Finding
from sureload.torch._file_watch import FileWatch
from sureload.torch._hooks import known_damage


def _adopt(pixels: npt.NDArray[np.uint8], mode: str) -> Any:
    """Pillow's own storage for that mode, over our buffer."""
    return vars(Image)["core"].map_buffer(pixels, pixels.shape[1::-1], "raw", 0, (mode, 0, 1))


@functools.cache
def _decoders_agree() -> bool:
    if not features.check_feature("libjpeg_turbo"):
        return False
    noise = np.random.default_rng(0).integers(0, 256, (35, 37, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(noise).save(file, "JPEG")
    theirs = Image.open(file)
    ours = _native.decode_for_pillow(np.frombuffer(file.getvalue(), np.uint8))
    if isinstance(ours, Finding):
        return False
    try:
        return theirs._new(_adopt(ours, "RGB")).tobytes() == theirs.tobytes()
    except (AttributeError, TypeError, ValueError):
        return False  # This Pillow cannot adopt a buffer, so it decodes for itself.


class _CheckedJpeg(JpegImagePlugin.JpegImageFile):
    """A JPEG that has not been decoded yet. Loading makes it a plain JpegImageFile."""

    def load(self) -> Any:
        watch, file = vars(self).get("_checked", (None, None))
        if file is not None and self.tile:
            data = file.reading.buffer()
            if self.mode in ("RGB", "L") and not self.decoderconfig and _decoders_agree():
                result = _native.decode_for_pillow(data)
            else:
                result = file.reading.examine(False)
            if isinstance(result, np.ndarray):
                self.im, self.tile, self.readonly = _adopt(result, self.mode), [], 0
            else:
                watch.object_to(file, known_damage(result))
        vars(self).pop("_checked", None)
        self.__class__ = JpegImagePlugin.JpegImageFile  # type: ignore[assignment]
        return self.load()


def open_checked(watch: FileWatch, file: CheckedFile, stock: Callable[[Any], Any]) -> Any:
    try:
        image = stock(io.BytesIO(file.reading.buffer().data))
    except OSError:
        watch.object_to(file, known_damage(file.reading.examine(False)))
        # Pillow's message should name the file, and some of its plugins need a real one.
        return stock(file.path)
    image.filename = file.path
    if file.reading.vouched:
        return image
    if type(image) is JpegImagePlugin.JpegImageFile:
        image.__class__ = _CheckedJpeg
        vars(image)["_checked"] = watch, file
    elif image.format in ("PNG", "MPO"):
        watch.object_to(file, known_damage(file.reading.examine(False)))
    return image
