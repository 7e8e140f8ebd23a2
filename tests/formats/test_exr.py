import struct
from pathlib import Path

import numpy as np
import OpenEXR
import pytest
import sureload
from decoding import SEEDS, check, decode, noise, pick, refusal, same, zero_a_page

COMPRESSIONS = ["NO", "RLE", "ZIPS", "ZIP", "PIZ", "PXR24", "B44", "B44A", "DWAA", "DWAB"]


def part(channels, compression="ZIP", name="", tile=None, **header):
    header["compression"] = getattr(OpenEXR, compression + "_COMPRESSION")
    if tile:
        header |= {"type": OpenEXR.tiledimage, "tiles": OpenEXR.TileDescription()}
        header["tiles"].xSize, header["tiles"].ySize = tile
    return OpenEXR.Part(header, {key: value.copy() for key, value in channels.items()}, name)


def write(*parts):
    OpenEXR.File(list(parts)).write("a.exr")


def read(names, page=0):
    channels = OpenEXR.File("a.exr", separate_channels=True).channels(page)
    planes = [channels[name].pixels for name in names]
    return planes[0] if len(planes) == 1 else np.stack(planes, -1)


def smooth(rng, shape, dtype):
    return np.cumsum(rng.integers(0, 3, shape) // 2, 1).astype(dtype)


@pytest.mark.parametrize("seed", range(max(len(SEEDS), 2 * len(COMPRESSIONS))))
def test_openexrs_files(seed):
    rng = np.random.default_rng(seed)
    compression = COMPRESSIONS[seed % len(COMPRESSIONS)]
    shape, dtype = tuple(rng.integers(1, 70, 2)), pick(rng, "f2", "f4", "u4")
    names = pick(rng, "RGB", "RGBA", "Y", "Z", "YA", "RGBAZ")
    corner = rng.integers(-9, 9, 2, "i4")
    write(
        part(
            {name: pick(rng, noise, smooth)(rng, shape, dtype) for name in names},
            compression,
            tile=pick(rng, None, (16, 24)),
            dataWindow=(corner, corner + np.array(shape[::-1], "i4") - 1),
            displayWindow=(np.zeros(2, "i4"), np.full(2, 80, "i4")),
            lineOrder=pick(rng, OpenEXR.INCREASING_Y, OpenEXR.DECREASING_Y),
        )
    )
    expected = read(names)
    if compression.startswith("DWA") and dtype != "u4":
        # Two builds of this lossy decoder round differently.
        ours = decode("a.exr", color="stored")
        np.testing.assert_allclose(ours, expected, rtol=0.01, atol=0.001, strict=True)
        expected = ours
    check("a.exr", expected, color="stored")
    planes = expected.reshape(*shape, -1)
    same(decode("a.exr"), planes[..., :3] if len(names) > 2 else planes[..., [0, 0, 0]])


@pytest.mark.parametrize("seed", SEEDS)
def test_piz_is_counted_rightly_where_no_second_window_vouches_for_its_size(seed):
    rng = np.random.default_rng(seed)
    values = rng.geometric(pick(rng, 0.001, 0.1, 0.9, 1), (*rng.integers(20, 200, 2), 2)).astype(
        "f2"
    )
    screen = np.zeros(2, "i4"), np.full(2, 300, "i4")
    write(part({"U": values[..., 0], "V": values[..., 1]}, "PIZ", displayWindow=screen))
    same(decode("a.exr", color="stored"), values)


def test_a_key_picks_channels_or_a_layer():
    rng = np.random.default_rng(0)
    types = {"view.R": "f2", "view.G": "f2", "view.B": "f2", "depth.Z": "f4", "id": "u4"}
    write(part({name: noise(rng, (5, 7), dtype) for name, dtype in types.items()}))
    same(decode("a.exr", key="view"), read(["view.R", "view.G", "view.B"]))
    same(decode("a.exr", key="view", color="bgr"), read(["view.B", "view.G", "view.R"]))
    same(decode("a.exr", key="id"), read(["id"]))
    same(decode("a.exr", key="depth, view.G"), read(["depth.Z", "view.G"]))
    for options in {}, {"color": "stored"}, {"key": "id,depth"}:
        error = refusal("a.exr", **options)
        assert (error.reason, "depth.Z, id" in str(error)) == ("unsupported", True)
    assert refusal("a.exr", key="normal").reason == "missing"


@pytest.mark.parametrize("order", ["XYZW", "UVA", "rgba", "RGBAZ"])
def test_a_layers_channels_come_in_their_usual_order(order):
    write(part({f"pass.{name}": np.full((2, 2), i, "f4") for i, name in enumerate(order)}))
    assert decode("a.exr", key="pass")[0, 0].tolist() == list(range(len(order)))


def test_parts_are_pages_unless_the_key_tells_them_apart():
    rng = np.random.default_rng(0)
    write(*(part({name: noise(rng, (5, 7), "f4")}, name=name) for name in "YZ"))
    with pytest.raises(sureload.SpecError, match="pages: all"):
        decode("a.exr")
    same(decode("a.exr", key="Z"), read("Z", 1))
    assert "it has Y, Z" in str(refusal("a.exr", key="X"))
    check("a.exr", np.stack([read("Y"), read("Z", 1)]), color="stored", pages="all")


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_a_zeroed_page_is_rejected(compression):
    rng = np.random.default_rng(0)
    write(part({name: rng.integers(0, 200, (300, 64)).astype("f2") for name in "RGB"}, compression))
    zero_a_page("a.exr")
    error = refusal("a.exr")
    assert (error.reason, "a.exr" in str(error)) == ("corrupt", True)


@pytest.mark.parametrize("compression", COMPRESSIONS[:8])
@pytest.mark.parametrize("corner", [(47, 39), (1055, 39), (15, 39), (31, 43), (31, 35)])
def test_a_damaged_size_is_rejected(compression, corner):
    write(part({"Y": smooth(np.random.default_rng(0), (40, 32), "f2")}, compression))
    window = b"dataWindow\0box2i\0" + struct.pack("<3i", 16, 0, 0)
    data = Path("a.exr").read_bytes()
    Path("a.exr").write_bytes(
        data.replace(window + struct.pack("<2i", 31, 39), window + struct.pack("<2i", *corner))
    )
    assert refusal("a.exr").reason == "corrupt"


def test_deep_pixels_and_a_newer_compression_are_unsupported(cli):
    deep = np.empty((2, 2), object)
    deep.fill(np.ones(3, "f4"))
    for parts in (
        part({"Z": deep}, "ZIPS", type=OpenEXR.deepscanline),
        part({"Y": np.ones((40, 40), "f2")}, "HTJ2K32"),
    ):
        write(parts)
        assert refusal("a.exr").reason == "unsupported"
        assert "none rejected" in cli("check", ".").stdout
