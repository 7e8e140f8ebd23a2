import itertools
import struct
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
@pytest.mark.parametrize("bits", [1, 2, 3, 4, 7, 10, 12, 14, 20, 24, 28])
@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_odd_depths_keep_their_values(bits, interleave):
    values = np.random.default_rng(bits).integers(0, 2**bits, (2, 9, 13))
    write_geotiff(values.astype(np.min_scalar_type(2**bits - 1)), nbits=bits, interleave=interleave)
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


def test_24_bits_that_readers_disagree_on_are_unsupported():
    write_geotiff(np.arange(16, dtype="u4").reshape(1, 4, 4), nbits=24, endianness="big")
    assert (read_geotiff() != tifffile.imread("a.tif")).any()
    assert refusal("a.tif", color="stored").reason == "unsupported"


@pytest.mark.parametrize(
    ("dtype", "text"),
    [
        *(
            ("float32", text)
            for text in ("-3.40282346638529e+38", "3.4028235e38", "nan", "-inf", "-9999,5")
        ),
        ("float64", "-1.7976931348623157e+308"),
        ("int64", "-9223372036854775807"),
        ("uint64", "18446744073709551615"),
        ("int16", "-32768"),
        ("uint8", "-9999"),
        ("uint8", "300"),
        ("int16", "2.6"),
    ],
)
def test_what_a_sparse_file_leaves_out_equals_rasterios(dtype, text):
    bands = np.zeros((1, 32, 32), dtype)
    bands[0, 0, 0] = 5
    write_geotiff(bands, tiled=True, blockxsize=16, blockysize=16, nodata=0)
    with tifffile.TiffFile("a.tif", mode="r+") as file:
        for name in "TileOffsets", "TileByteCounts":
            tag = file.pages[0].tags[name]
            tag.overwrite((tag.value[0], 0, 0, 0))
        file.pages[0].tags["GDAL_NODATA"].overwrite(text)
    same(decode("a.tif", color="stored"), read_geotiff())


@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize("gaps", [np.s_[:, :8], np.s_[0, :8]])
def test_lerc_with_nan_loads_or_is_unsupported(interleave, gaps):
    bands = noise(np.random.default_rng(0), (3, 32, 32), "f4")
    bands[gaps] = np.nan
    write_geotiff(bands, compress="lerc", interleave=interleave)
    try:
        same(decode("a.tif", color="stored"), read_geotiff())
    except sureload.BadSample as error:
        assert (error.reason, "4.7" in str(error), interleave) == ("unsupported", True, "pixel")


@pytest.mark.parametrize("layout", [{"tile": (16, 16)}, {"rowsperstrip": 8}, {}], ids=str)
@pytest.mark.parametrize("compression", [None, "zlib", "lzw"])
@pytest.mark.parametrize(
    ("tag", "size"), [(257, 40 + 1024), (256, 48 + 1024), (257, 40 + 2**24), (277, 2**15 + 1)]
)
def test_a_size_that_the_file_cannot_hold_is_rejected(cli, layout, compression, tag, size):
    tifffile.imwrite("a.tif", np.ones((40, 48), "u2"), compression=compression, **layout)
    with tifffile.TiffFile("a.tif") as file:
        place = file.pages[0].tags[tag].valueoffset
    data = bytearray(Path("a.tif").read_bytes())
    struct.pack_into("<I", data, place, size)
    Path("a.tif").write_bytes(data)
    assert refusal("a.tif", color="stored").reason in ("corrupt", "truncated")
    assert "a.tif" in cli("check", ".", status=1).stdout


def test_a_height_that_leaves_strips_over_is_rejected():
    tifffile.imwrite("a.tif", np.ones((40, 48), "u2"), rowsperstrip=8)
    with tifffile.TiffFile("a.tif", mode="r+") as file:
        file.pages[0].tags["ImageLength"].overwrite(8)
    assert refusal("a.tif", color="stored").reason == "corrupt"


def test_a_tiny_file_gets_gigabytes_only_from_a_raised_limit():
    place = {"transform": rasterio.Affine(1, 0, 10, 0, -1, 50), "sparse_ok": True}
    tiles = {"tiled": True, "blockxsize": 2048, "blockysize": 2048}
    rasterio.open("a.tif", "w", "GTiff", 6144, 6144, 1, dtype="float32", **place, **tiles).close()
    error = refusal("a.tif", color="stored")
    assert (error.reason, "a file of only" in str(error)) == ("too_large", True)
    assert decode("a.tif", color="stored", limits={"decoded_bytes": "16GiB"}).shape == (6144, 6144)


def test_lossless_jpeg_that_libjpeg_lacks_is_unsupported():
    pixels = noise(np.random.default_rng(0), (16, 16), "u1")
    tifffile.imwrite("a.tif", pixels, compression="jpeg", compressionargs={"lossless": True})
    assert refusal("a.tif").reason == "unsupported"
