from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from decoding import SEEDS, check, decode, noise, pick, refusal, same, zero_a_page
from PIL import Image
from real_formats import picture

MODES = ["RGB", "L", "RGBA", "LA", "I;16", "CMYK"]


@pytest.mark.parametrize("seed", SEEDS)
def test_pillows_files(seed):
    rng = np.random.default_rng(seed)
    mode, size = MODES[seed % len(MODES)], rng.integers(16, 50, 2)
    pixels = noise(rng, size, "u2") if mode == "I;16" else noise(rng, (*size, 4), "u1")
    name = "a.jp2" if mode == "CMYK" else pick(rng, "a.jp2", "a.j2k")
    Image.fromarray(pixels).convert(mode).save(
        name,
        num_resolutions=pick(rng, 1, 3),
        progression=pick(rng, "LRCP", "RPCL", "CPRL"),
        plt=pick(rng, False, True),
        **pick(rng, {}, {"tile_size": (16, 32)}, {"precinct_size": (32, 32)}),
        **pick(rng, {}, {"quality_layers": [20, 5]}),
    )
    check(name, Image.open(name), color="stored")
    if mode != "I;16":
        same(decode(name), Image.open(name).convert("RGB"))


@pytest.mark.parametrize("options", [{"irreversible": True, "mct": 1}, {"signed": True}])
def test_lossy_and_signed_colours_equal_pillows(options):
    Image.fromarray(picture(0)).save("a.jp2", **options)
    check("a.jp2", Image.open("a.jp2"))


def test_ycbcr_is_within_a_level_of_pillows():
    Image.fromarray(picture(0)).convert("YCbCr").save("a.jp2")
    assert np.abs(decode("a.jp2").astype(int) - Image.open("a.jp2").convert("RGB")).max() <= 1


@pytest.mark.parametrize(
    ("dtype", "bits", "bands"),
    [("u2", 12, 1), ("i2", 14, 1), ("u2", 16, 3), ("u1", 4, 1), ("u2", 15, 7)],
)
def test_stored_values_keep_their_depth_and_sign(dtype, bits, bands):
    values = noise(np.random.default_rng(0), (9, 11, bands), dtype).squeeze()
    values >>= 8 * values.itemsize - bits
    Path("a.jp2").write_bytes(imagecodecs.jpeg2k_encode(values, bitspersample=bits, planar=False))
    check("a.jp2", values, color="stored")
    if bands == 1:
        same(decode("a.jp2", color="gray"), Image.open("a.jp2"))
    if bands == 7:
        assert refusal("a.jp2").reason == "unsupported"


@pytest.mark.parametrize(
    "options", [{}, {"tile_size": (64, 64)}, {"quality_layers": [9, 3, 1], "irreversible": True}]
)
@pytest.mark.parametrize("share", [0, 0.3, 0.6, 1])
def test_a_zeroed_page_is_rejected(options, share):
    Image.fromarray(picture(0, 200)).save("a.jp2", **options)
    zero_a_page("a.jp2", share)
    assert "a.jp2" in str(refusal("a.jp2"))


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_image_of_many_empty_packets_is_sound(level):
    image = Image.new("RGB", (700, 600), (level,) * 3)
    image.save("a.jp2", precinct_size=(32, 32), num_resolutions=3, quality_layers=[9, 5, 3, 1])
    same(decode("a.jp2"), Image.open("a.jp2"))
