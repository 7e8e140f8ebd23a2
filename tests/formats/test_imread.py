"""`sureload.imread` on the formats that only some builds of OpenCV have."""

import cv2
import numpy as np
import pytest
import sureload
import tifffile
from decoding import decode, noise, same
from PIL import Image
from real_formats import picture
from small_files import SMALL_FILES

FLAGS = [-1, 0, 1, 2, 3, 4, 6, cv2.IMREAD_COLOR_RGB]
RGBA = Image.fromarray(np.dstack([picture(0, 20), picture(1, 20)[..., 0]]))
DEEP = noise(np.random.default_rng(0), (32, 32, 3), "u2")


def saved(mode, **options):
    return lambda name: RGBA.convert(mode).save(name, **options)


def transparent_gif(name):
    image = RGBA.convert("RGB").convert("P")
    image.save(name, transparency=image.getpixel((1, 1)), background=3, optimize=False)


def opaque_after_a_transparent_frame(name):
    first, second = (RGBA.rotate(turn).convert("RGB").convert("P") for turn in (0, 90))
    first.info["transparency"] = first.getpixel((1, 1))
    first.save(name, save_all=True, append_images=[second], duration=9, optimize=False, disposal=2)


def turned_by_exif(name):
    exif = Image.Exif()
    exif[274] = 6
    with_exif = [cv2.IMAGE_METADATA_EXIF], [np.frombuffer(exif.tobytes()[6:], "u1")]
    cv2.imwriteWithMetadata(name, picture(0, 20)[:12], *with_exif)


def animated(mode):
    return saved(mode, save_all=True, append_images=[RGBA.rotate(90).convert(mode)])


def turned(name):
    exif = Image.Exif()
    exif[274] = 6
    RGBA.convert("RGB").crop((0, 0, 20, 12)).save(name, exif=exif)


WRITERS = {
    "rgb.gif": saved("RGB"),
    "gray.gif": saved("L"),
    "animated.gif": animated("RGB"),
    "transparent.gif": transparent_gif,
    **{
        f"{mode}.{ending}": saved(mode)
        for mode in ("RGB", "RGBA", "L")
        for ending in ("avif", "jp2", "webp")
    },
    "animated.webp": animated("RGB"),
    "animated_alpha.webp": animated("RGBA"),
    "turned.webp": turned,
    "turned.avif": turned,
    "exif.avif": turned_by_exif,
    "mixed.gif": opaque_after_a_transparent_frame,
    "deep.jp2": lambda name: cv2.imwrite(
        name, DEEP, [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000]
    ),
    "deep.avif": lambda name: cv2.imwrite(name, DEEP >> 6, [cv2.IMWRITE_AVIF_DEPTH, 10]),
    "gray.pfm": lambda name: cv2.imwrite(name, DEEP[..., 0].astype("f4") / 200),
    "color.pfm": lambda name: cv2.imwrite(name, DEEP.astype("f4") / 200),
}


@pytest.mark.parametrize("name", WRITERS)
def test_it_equals_opencv(name):
    WRITERS[name](name)
    compared = 0
    for flags in FLAGS:
        # OpenCV forgets to swap the channels of an AVIF with alpha.
        rgb = flags == cv2.IMREAD_COLOR_RGB
        theirs = cv2.imread(name, cv2.IMREAD_COLOR if rgb else flags)
        if theirs is None:
            continue
        theirs = theirs[..., ::-1] if rgb else theirs
        ours = sureload.imread(name, flags)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), flags
        # The step from YUV to RGB is not defined to the bit.
        slack = 3 if name.endswith("avif") else 0
        assert np.abs(ours.astype(float) - theirs).max() <= slack, flags
        compared += 1
    assert compared >= 5


@pytest.mark.parametrize("name", ["zip.exr", "explicit.dcm"])
def test_floats_come_only_with_a_flag_that_keeps_them(name):
    SMALL_FILES[name][0](name)
    expected = (
        decode(name, color="bgr").astype("f4") if "exr" in name else decode(name, color="stored")
    )
    same(sureload.imread(name, cv2.IMREAD_UNCHANGED), expected)
    with pytest.raises(sureload.BadSample, match="IMREAD_UNCHANGED"):
        sureload.imread(name)


@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_a_tiff_of_deep_planes_gives_its_values_where_opencv_would_not(dtype):
    pixels = DEEP.astype(dtype)
    tifffile.imwrite("a.tif", pixels.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    for flags in cv2.IMREAD_UNCHANGED, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH:
        same(sureload.imread("a.tif", flags), pixels[..., ::-1])
