import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import sureload
from PIL import Image, ImageOps

same = np.testing.assert_array_equal


def decode(path, **field):
    return sureload.Dataset({"root": path.parent, "fields": {"x": {"path": path.name, **field}}})[
        0
    ]["x"]


def real_images(real):
    paths = [p for p in real.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg", ".png", ".bmp")]
    return [p for p in paths if p.parent.name != "damaged" and not p.name.startswith("x")]


def test_real_pixels_equal_pillows(real):
    paths = real_images(real)
    assert len(paths) > 390
    for path in paths:
        image = Image.open(path)
        if image.mode == "I;16" or (image.mode == "P" and image.format != "GIF"):
            same(decode(path, color="stored"), np.asarray(image), err_msg=str(path))
        for color, mode in (("rgb", "RGB"), ("gray", "L")):
            ours = decode(path, color=color)
            if ours.dtype == np.uint8:
                theirs = np.asarray(
                    image.convert("RGBA" if image.mode == "P" else image.mode).convert(mode)
                )
                limit = 2 if image.format == "JPEG" else 0
                assert np.abs(ours.astype(int) - theirs).max() <= limit, (path, color)


def test_stored_values_of_the_damaged_set(real):
    for name in ("mask_grey_4bit", "mask_palette", "mask_palette_2bit"):
        assert set(decode(real / f"damaged/{name}.png", color="stored").flat) == {0, 1, 2, 3}
    assert set(decode(real / "damaged/mask_1bit.png", color="stored").flat) == {0, 1}
    depth = decode(real / "damaged/depth16.png", color="stored")
    assert (depth.dtype, depth.min(), depth.max()) == (np.uint16, 1000, 33139)


@pytest.mark.parametrize("extension", ["jpg", "png", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_is_applied_only_on_request(tmp_path, extension, orientation):
    path = tmp_path / f"a.{extension}"
    exif = Image.Exif()
    exif[274] = orientation
    pixels = np.random.default_rng(0).integers(0, 255, (5, 7, 3), np.uint8)
    Image.fromarray(pixels).save(path, exif=exif, lossless=True)
    same(decode(path), np.asarray(Image.open(path)))
    same(decode(path, exif="apply"), np.asarray(ImageOps.exif_transpose(Image.open(path))))


@pytest.mark.parametrize("extension", ["tiff", "bmp", "ppm"])
def test_opencv_formats_keep_their_channel_order(tmp_path, extension):
    pixels = np.random.default_rng(0).integers(0, 255, (5, 7, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / f"a.{extension}")
    same(decode(tmp_path / f"a.{extension}"), pixels)
    same(decode(tmp_path / f"a.{extension}", color="bgr"), pixels[..., ::-1])


@pytest.mark.parametrize("code", "?bhiqBHIQefdgFDG")
def test_arrays_equal_numpys(tmp_path, code):
    array = np.arange(24).reshape(2, 3, 4).astype(code)
    for stored in (array, array.astype(array.dtype.newbyteorder()), np.asfortranarray(array)):
        np.save(tmp_path / "a.npy", stored)
        same(decode(tmp_path / "a.npy"), array, strict=True)
        same(sureload.load("a.npy"), stored, strict=True)
        for save in (np.savez, np.savez_compressed):
            save(tmp_path / "a.npz", other=np.array(["text"]), a=stored)
            same(decode(tmp_path / "a.npz", key="a"), array, strict=True)
            same(sureload.load("a.npz")["a"], stored, strict=True)


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
def test_real_arrays_equal_numpys(real):
    for path in (real / "npy").glob("*.npy"):
        same(decode(path), np.load(path), strict=True)
    archive = real / "npy/parta2_roihead_inputs.npz"
    for key, array in np.load(archive).items():
        same(decode(archive, key=key), array, strict=True)
    (sweep,) = (real / "nuscenes/LIDAR_TOP").iterdir()
    same(sureload.fromfile(sweep, np.float32), np.fromfile(sweep, np.float32), strict=True)


@pytest.mark.parametrize("flags", [-1, 0, 1, 2, 3, 4, 6, 17, 32, 129, 256])
def test_imread_equals_opencvs(real, flags):
    paths = [p for p in real_images(real) if p.parent.parent.name != "imagenet"]
    for path in [*paths, real / "damaged/grey.jpg", real / "damaged/exif6.png"]:
        if path.parent.name == "pngsuite" and flags in (17, 32):
            continue  # OpenCV cannot reduce its one-pixel images.
        same(sureload.imread(path, flags), cv2.imread(str(path), flags), str(path), strict=True)


@pytest.mark.parametrize(
    ("content", "read", "reason"),
    [
        (None, sureload.read_bytes, "missing"),
        (b"", sureload.fromfile, "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", sureload.read_bytes, "wrong_format"),
        (bytes(9), sureload.fromfile, "truncated"),
        (bytes(8), lambda p: sureload.fromfile(p, count=2), "truncated"),
        (bytes(24), lambda p: sureload.fromfile(p, columns=2), "shape"),
        (np.array([np.inf]).tobytes(), sureload.fromfile, "non_finite"),
        (bytes(8), lambda p: sureload.fromfile(p, check={"range": [1, 2]}), "range"),
        (b"<html>", sureload.imread, "wrong_format"),
        (b"<html>", sureload.load, "wrong_format"),
        (b"\x93NUMPY\x01\x00\x76\x00{", sureload.load, "truncated"),
        (cv2.imencode(".jpg", np.eye(99, dtype="u1") * 255)[1][:-99], sureload.imread, "truncated"),
    ],
)
def test_bad_reads_name_the_file(content, read, reason):
    if content is not None:
        Path("file").write_bytes(content)
    with pytest.raises(sureload.BadSample, match="file") as caught:
        read("file")
    assert (caught.value.reason, caught.value.path) == (reason, "file")


def test_pickles_are_refused():
    np.save("a.npy", np.array([{}]))
    with pytest.raises(sureload.BadSample, match="pickle"):
        sureload.load("a.npy")


def test_fromfile_takes_numpys_arguments():
    np.arange(9, dtype=">i2").tofile("a")
    same(sureload.fromfile("a", ">i2", 3, offset=3), np.fromfile("a", ">i2", 3, offset=3))
    assert sureload.fromfile("a", ">i2", columns=3).flags.writeable
    Path("b").write_text("1 2.5 nan")
    same(sureload.fromfile("b", sep=" ", check={"finite": False}), np.fromfile("b", sep=" "))


def test_reads_verify_against_a_manifest_wherever_the_data_is(points, cli, caplog):
    points(2)
    cli("index", "points", "--manifest", "m")
    Path("points/001.bin").write_bytes(b"12345678")
    assert sureload.read_bytes("points/000.bin", manifest="m") == bytes(8)
    shutil.copytree("points", "copy")
    assert sureload.read_bytes("copy/001.bin", manifest="m") == b"12345678"
    assert "not verified" in caplog.text
    for folder, manifest in (("points", "m"), ("copy", sureload.Manifest("m", root="copy"))):
        with pytest.raises(sureload.BadSample, match="checksum"):
            sureload.fromfile(f"{folder}/001.bin", manifest=manifest)
    shutil.move("points", "moved")
    with pytest.raises(sureload.BadSample, match="checksum"):
        sureload.read_bytes("moved/001.bin", manifest="m")


@pytest.mark.parametrize(
    "order", ["sureload, cv2, PIL.Image, torch", "torch, PIL.Image, cv2, sureload"]
)
def test_decodes_beside_other_copies_of_our_libraries(python, order):
    script = f"""
import {order}
import numpy as np
pixels = np.random.default_rng(0).integers(0, 255, (33, 47, 3), np.uint8)
for name in ("a.jpg", "a.png", "a.webp", "a.tiff"):
    PIL.Image.fromarray(pixels).save(name)
    ours = sureload.imread(name)
    print((ours == cv2.imread(name)).all() and (ours[..., ::-1] == PIL.Image.open(name)).all())
"""
    assert python(script).stdout.split() == ["True"] * 4


def test_import_needs_only_numpy(python):
    script = "import sys, sureload; print({'torch', 'cv2', 'PIL'} & set(sys.modules))"
    assert python(script).stdout == "set()\n"
