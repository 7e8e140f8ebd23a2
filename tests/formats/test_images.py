import struct
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import torch
from decoding import SEEDS, check, decode, kept, noise, pick, refusal, same
from PIL import Image
from real_formats import picture


def frames(rng, count, mode="RGB"):
    shape = (*rng.integers(1, 30, 2), 4)
    return [Image.fromarray(noise(rng, shape, "u1")).convert(mode) for _ in range(count)]


@pytest.mark.parametrize("seed", SEEDS)
def test_gif(seed):
    rng = np.random.default_rng(seed)
    first, *rest = frames(rng, pick(rng, 1, 3), pick(rng, "RGB", "L", "P", "1"))
    options = pick(rng, {}, {"interlace": False}, {"transparency": 1}, {"optimize": False})
    first.save("a.gif", save_all=True, append_images=rest, **options)
    check("a.gif", Image.open("a.gif").convert("RGBA").convert("RGB"), pages=0)


@pytest.mark.parametrize("seed", SEEDS)
def test_webp(seed):
    rng = np.random.default_rng(seed)
    first, *rest = frames(rng, pick(rng, 1, 3), pick(rng, "RGB", "RGBA"))
    first.save("a.webp", save_all=True, append_images=rest, lossless=pick(rng, False, True))
    check("a.webp", Image.open("a.webp").convert("RGB"), pages=0)


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_avif(seed):
    rng = np.random.default_rng(seed)
    image = Image.fromarray(picture(seed, int(rng.integers(8, 50)))).convert(
        pick(rng, "RGB", "RGBA", "L")
    )
    image.save(
        "a.avif",
        subsampling=pick(rng, "4:2:0", "4:2:2", "4:4:4"),
        range=pick(rng, "full", "limited"),
        speed=10,
    )
    ours = decode("a.avif")
    # The step from YUV to RGB is not defined to the bit.
    assert np.abs(ours.astype(int) - Image.open("a.avif").convert("RGB")).max() <= 3
    check("a.avif", ours)


def test_an_avif_with_a_sound_track_gives_its_picture():
    def box(data, kind):
        start = data.index(kind) - 4
        return data[start : start + int.from_bytes(data[start : start + 4], "big")]

    first, second = (Image.fromarray(picture(seed)) for seed in (0, 1))
    first.save("a.avif", save_all=True, append_images=[second], speed=10)
    silent = decode("a.avif", pages=0)
    with av.open("a.m4a", "w") as sound:
        stream = sound.add_stream("aac", rate=8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 1024), "f4"), "fltp", "mono")
        frame.rate = 8000
        sound.mux([*stream.encode(frame), *stream.encode()])
    # The old index becomes free space, so that no offset moves.
    data = Path("a.avif").read_bytes()
    index = box(data, b"moov")[4:] + box(Path("a.m4a").read_bytes(), b"trak")
    data = data.replace(b"moov", b"free", 1) + (len(index) + 4).to_bytes(4, "big") + index
    Path("a.avif").write_bytes(data)
    assert np.abs(silent.astype(int) - Image.open("a.avif").convert("RGB")).max() <= 3
    same(decode("a.avif", pages=0), silent)


@pytest.mark.parametrize("seed", SEEDS)
def test_bmp(seed):
    rng = np.random.default_rng(seed)
    image = frames(rng, 1, pick(rng, "1", "L", "P", "RGB", "RGBA"))[0]
    if image.mode == "P":
        image.putpalette(image.getpalette("RGB"))  # A BMP's palette has no alpha.
    image.save("a.bmp")
    check("a.bmp", Image.open("a.bmp").convert("RGB"))


def test_an_os2_palette_bmp_keeps_its_colours():
    rng = np.random.default_rng(0)
    body = struct.pack("<IHHHH", 12, 8, 4, 1, 8) + rng.bytes(768) + rng.bytes(32)
    Path("a.bmp").write_bytes(struct.pack("<2sIII", b"BM", 14 + len(body), 0, 794) + body)
    check("a.bmp", Image.open("a.bmp").convert("RGB"))


@pytest.mark.parametrize("seed", SEEDS)
def test_pnm(seed):
    rng = np.random.default_rng(seed)
    name, channels = pick(rng, ("a.pgm", ()), ("a.ppm", (3,)))
    pixels = noise(rng, (*rng.integers(1, 9, 2), *channels), pick(rng, "u1", "u2"))
    cv2.imwrite(name, pixels, [cv2.IMWRITE_PXM_BINARY, pick(rng, 0, 1)])
    read = cv2.imread(name, cv2.IMREAD_UNCHANGED)
    check(name, read[..., ::-1] if channels else read, color="stored")


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_pfm_and_flo(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 9, 2)
    cv2.imwrite("a.pfm", noise(rng, (*size, pick(rng, 1, 3)), "f4"))
    read = cv2.imread("a.pfm", cv2.IMREAD_UNCHANGED)
    check("a.pfm", read[..., ::-1] if read.ndim == 3 else read)
    cv2.writeOpticalFlow("a.flo", noise(rng, (*size, 2), "f4"))
    check("a.flo", cv2.readOpticalFlow("a.flo"))


@pytest.mark.parametrize(
    ("header", "dtype"), [(b"Pf\n3 2\n1.0\n", ">f4"), (b"Pf\r\n3 2\r\n-0.5\r\n", "<f4")]
)
def test_pfm_in_either_byte_order_and_line_end(header, dtype):
    values = np.arange(6, dtype=dtype).reshape(2, 3)
    Path("a.pfm").write_bytes(header + values.tobytes())
    check("a.pfm", values[::-1])
    Path("a.pfm").write_bytes(header + values.tobytes() * 2)
    same(kept("a.pfm"), values[::-1])


def test_what_we_do_not_decode_is_named():
    torch.save(torch.ones(3), "a.pt")
    Path("a.fits").write_bytes(b"SIMPLE  =                    T")
    Path("a.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic\0\0\0\x08meta\0\0\0\x08mdat")
    names = {"pt": "PyTorch", "fits": "FITS", "heic": "HEIC"}
    for ending, name in names.items():
        error = refusal(f"a.{ending}")
        assert (error.reason, name in str(error)) == ("unsupported", True), error
