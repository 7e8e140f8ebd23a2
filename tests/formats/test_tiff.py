import itertools
from pathlib import Path

import numpy as np
import pytest
import rasterio
import sureload
import tifffile
from decoding import NUMBERS, SEEDS, check, decode, noise, pick, refusal, same
from PIL import Image

GEO_TYPES = ["uint8", "uint16", "int16", "uint32", "int32", "float32", "float64"]


def write_geotiff(bands, **options):
    count, height, width = bands.shape
    place = {"transform": rasterio.Affine(1, 0, 10, 0, -1, 50), "crs": "EPSG:4326"}
    with rasterio.open(
        "a.tif", "w", "GTiff", width, height, count, dtype=bands.dtype, **place, **options
    ) as file:
        file.write(bands)


def read_geotiff():
    with rasterio.open("a.tif") as file:
        return file.read(1) if file.count == 1 else file.read().transpose(1, 2, 0)


@pytest.mark.slow
@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize("compress", ["none", "lzw", "deflate", "zstd", "packbits"])
def test_all_70_kinds_of_geotiff(tiled, compress):
    rng = np.random.default_rng(0)
    kinds = list(itertools.product(GEO_TYPES, range(1, 6), ["pixel", "band"]))
    assert len(kinds) == 70
    for dtype, count, interleave in kinds:
        blocks = {"tiled": True, "blockxsize": 16, "blockysize": 32} if tiled else {"blockysize": 7}
        predictor = pick(rng, 1, 3 if "float" in dtype else 2)
        write_geotiff(
            noise(rng, (count, 37, 45), dtype),
            interleave=interleave,
            compress=compress,
            predictor=predictor,
            **blocks,
        )
        same(decode("a.tif", color="stored"), read_geotiff())


@pytest.mark.slow
@pytest.mark.parametrize("bits", [1, 2, 3, 4, 7, 10, 12, 14])
@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_odd_depths_keep_their_values(bits, interleave):
    values = np.random.default_rng(bits).integers(0, 2**bits, (2, 9, 13))
    write_geotiff(values.astype("u1" if bits < 8 else "u2"), nbits=bits, interleave=interleave)
    check("a.tif", read_geotiff(), color="stored")


@pytest.mark.parametrize("seed", SEEDS)
def test_tifffiles_files(seed):
    rng = np.random.default_rng(seed)
    dtype = np.dtype(pick(rng, *NUMBERS, "c8", "c16"))
    pages, bands, planar = rng.integers(1, 4), rng.integers(1, 7), pick(rng, "contig", "separate")
    pixels = noise(rng, (pages, *rng.integers(2, 40, 2), bands), dtype)
    compression = pick(rng, None, "lzw", "zlib", "zstd", "lzma", "packbits")
    predictor = compression in ("lzw", "zlib") and dtype.kind != "c" and dtype.itemsize < 8
    with tifffile.TiffWriter(
        "a.tif", bigtiff=pick(rng, False, True), byteorder=pick(rng, "<", ">")
    ) as file:
        for page in pixels:
            file.write(
                page[..., 0]
                if bands == 1
                else np.moveaxis(page, 2, 0 if planar == "separate" else 2),
                photometric=pick(rng, "minisblack", "miniswhite"),
                planarconfig=planar if bands > 1 else None,
                compression=compression,
                predictor=predictor and pick(rng, False, True),
                metadata=None,
                **pick(rng, {"tile": (16, 32)}, {"rowsperstrip": 5}, {}),
            )
    with tifffile.TiffFile("a.tif") as file:
        read = np.stack([page.asarray() for page in file.pages])
    expected = np.moveaxis(read, 1, 3) if bands > 1 and planar == "separate" else read
    check("a.tif", expected, color="stored", pages="all")
    same(decode("a.tif", color="stored", pages=int(pages - 1)), expected[-1])
    assert refusal("a.tif", color="stored", pages=int(pages)).reason == "missing"


@pytest.mark.slow
@pytest.mark.parametrize("compression", [None, "tiff_lzw", "packbits", "tiff_adobe_deflate"])
@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"])
def test_colours_equal_pillows(mode, compression):
    pixels = noise(np.random.default_rng(0), (9, 11, 4), "u1")
    image = Image.fromarray(pixels).convert(mode)
    if mode == "P":
        image.putpalette(image.getpalette("RGB"))  # A TIFF's palette has no alpha.
    image.save("a.tif", compression=compression)
    check("a.tif", Image.open("a.tif").convert("RGB"))
    same(
        decode("a.tif", color="stored"),
        np.asarray(Image.open("a.tif"), np.uint8) & (1 if mode == "1" else 255),
    )


def test_min_is_white_is_turned_round_only_for_colours():
    gray = noise(np.random.default_rng(0), (5, 6), "u1")
    tifffile.imwrite("a.tif", gray, photometric="miniswhite")
    same(decode("a.tif"), Image.open("a.tif").convert("RGB"))
    same(decode("a.tif", color="stored"), gray)


def test_bands_without_colours_ask_for_stored():
    write_geotiff(np.ones((5, 4, 4), "u2"))
    error = refusal("a.tif")
    assert (error.reason, "color: stored" in str(error)) == ("unsupported", True)


def test_more_pages_are_refused_and_overviews_are_none():
    tifffile.imwrite("a.tif", np.ones((5, 64, 64), "u1"), photometric="minisblack")
    with pytest.raises(sureload.SpecError, match=r"a\.tif.*pages: all"):
        decode("a.tif")
    write_geotiff(np.ones((3, 64, 64), "u1"))
    with rasterio.open("a.tif", "r+") as file:
        file.build_overviews([2, 4])
    assert len(tifffile.TiffFile("a.tif").pages) == 3
    assert decode("a.tif").shape == (64, 64, 3)


@pytest.mark.parametrize("compression", ["lzw", "zlib", "zstd", "packbits"])
def test_a_zeroed_stretch_of_a_strip_is_rejected(compression):
    tifffile.imwrite(
        "a.tif", np.random.default_rng(0).integers(0, 9, (128, 128), "u1"), compression=compression
    )
    page = tifffile.TiffFile("a.tif").pages[0]
    data = bytearray(Path("a.tif").read_bytes())
    middle = page.dataoffsets[0] + page.databytecounts[0] // 2
    data[middle : middle + 512] = bytes(512)
    Path("a.tif").write_bytes(data)
    assert refusal("a.tif").reason == "corrupt"


def test_limits_hold():
    tifffile.imwrite(
        "a.tif", np.zeros((3, 600, 600), "f8"), photometric="minisblack", compression="zlib"
    )
    assert refusal("a.tif", limits={"pixels": 1000}, color="stored").reason == "too_large"
    assert (
        refusal("a.tif", limits={"decoded_bytes": 8_000_000}, color="stored", pages="all").reason
        == "too_large"
    )
