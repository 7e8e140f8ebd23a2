import warnings
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import sureload
from decoding import SEEDS, check, decode, kept, noise, pick, refusal, same, zero_a_page
from medical_files import write_dicom
from pydicom import uid
from pydicom.pixels import apply_modality_lut

PLAIN = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]
LOSSLESS = [uid.RLELossless, uid.JPEG2000Lossless, uid.JPEGLSLossless, uid.JPEGLosslessSV1]
# pydicom needs further plugins for these, so there the values that were written stand in.
BEYOND_PYDICOM = LOSSLESS[2:]
ITS_OWN = sorted((Path(pydicom.__file__).parent / "data/test_files").glob("*.dcm"))


def levels(rng, shape, dtype, bits):
    values = np.cumsum(noise(rng, shape, dtype) >> 3, 2, dtype)
    return values >> (8 * values.itemsize - bits)


@pytest.mark.parametrize("seed", range(max(len(SEEDS), 28)))
def test_pydicoms_files(seed):
    rng = np.random.default_rng(seed)
    syntax = (PLAIN + LOSSLESS)[seed % 7]
    dtype, bits, colors = pick(
        rng, ("u1", 8, ()), ("u1", 8, (3,)), ("u2", 12, ()), ("u2", 16, ()), ("i2", 16, ())
    )
    pixels = levels(rng, (pick(rng, 1, 3), *rng.integers(2, 30, 2), *colors), dtype, bits)
    rescale = (
        {} if colors else pick(rng, {}, {"RescaleSlope": "0.684", "RescaleIntercept": "-1024.1"})
    )
    write_dicom("a.dcm", pixels, syntax, bits=bits, fragments=pick(rng, 1, 2), **rescale)
    data = pydicom.dcmread("a.dcm")
    stored = pixels if syntax in BEYOND_PYDICOM else data.pixel_array.reshape(pixels.shape)
    expected = apply_modality_lut(stored, data)
    check("a.dcm", expected, color="stored", pages="all")
    same(decode("a.dcm", color="stored", pages=len(pixels) - 1), expected[-1])
    if len(pixels) > 1:
        with pytest.raises(sureload.SpecError, match="pages: all"):
            decode("a.dcm")


def test_the_files_that_come_with_pydicom():
    compared = []
    for path in ITS_OWN:
        with warnings.catch_warnings(action="ignore"):
            data = pydicom.dcmread(path, force=True)
            try:
                expected = data.pixel_array
            except (AttributeError, RuntimeError, ValueError):
                continue
        if data.BitsAllocated > 16 and not data.file_meta.TransferSyntaxUID.is_little_endian:
            assert refusal(path).reason == "unsupported"
            continue
        if data.SamplesPerPixel == 1:
            expected = apply_modality_lut(expected, data)
        ours = decode(path, color="stored", pages="all").reshape(expected.shape)
        if data.file_meta.TransferSyntaxUID in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit):
            # The steps from JPEG's coefficients to RGB are not defined to the bit.
            assert np.abs(ours.astype(int) - expected).max() <= 3, path
        else:
            same(ours, expected)
        compared.append(path)
    assert len(compared) > 45


def test_a_jpeg_2000_that_miscounts_its_tile_parts_loses_none():
    path = ITS_OWN[0].with_stem("GDCMJ2K_TextGBR")
    stream = pydicom.encaps.get_frame(pydicom.dcmread(path).PixelData, 0, number_of_frames=1)
    same(decode(path), imagecodecs.jpeg2k_decode(stream))


@pytest.mark.parametrize(
    ("dtype", "bits", "total"), [("u1", 8, 255), ("u2", 12, 4095), ("i2", 14, -1)]
)
def test_monochrome1_reads_like_monochrome2(dtype, bits, total):
    pixels = levels(np.random.default_rng(0), (1, 9, 8), dtype, bits)
    for rescale in {}, {"RescaleSlope": 2, "RescaleIntercept": -100}:
        write_dicom("two.dcm", pixels, bits=bits, **rescale)
        turned = (total - pixels.astype(int)).astype(dtype)
        write_dicom(
            "one.dcm", turned, bits=bits, PhotometricInterpretation="MONOCHROME1", **rescale
        )
        data = pydicom.dcmread("two.dcm")
        same(decode("one.dcm", color="stored"), apply_modality_lut(data.pixel_array, data))
        same(decode("one.dcm"), decode("two.dcm"))


@pytest.mark.parametrize("dtype", ["u2", "i2"])
def test_bits_above_a_samples_own_are_left_out(dtype):
    pixels = noise(np.random.default_rng(0), (1, 9, 8), dtype)
    write_dicom("a.dcm", pixels, BitsStored=12, HighBit=11)
    expected = pydicom.dcmread("a.dcm").pixel_array
    assert (expected != pixels[0]).any()
    same(decode("a.dcm", color="stored"), expected)


def test_tags_whose_type_is_called_unknown_keep_their_values():
    pixels = noise(np.random.default_rng(0), (1, 4, 4), "u2")
    write_dicom("a.dcm", pixels, RescaleSlope="2", RescaleIntercept="-1")
    data = Path("a.dcm").read_bytes()
    for tag in b"(\0R\x10DS", b"(\0S\x10DS", b"(\0\x10\0US":
        assert data.count(tag + b"\2\0") == 1
        data = data.replace(tag + b"\2\0", tag[:4] + b"UN\0\0\2\0\0\0")
    Path("a.dcm").write_bytes(data)
    same(decode("a.dcm", color="stored"), pixels[0] * 2.0 - 1)


def test_each_frame_of_an_enhanced_image_has_its_own_rescale():
    def group(slope):
        outer, inner = pydicom.Dataset(), pydicom.Dataset()
        inner.RescaleSlope, inner.RescaleIntercept = slope, -5
        outer.PixelValueTransformationSequence = [inner]
        return outer

    pixels = noise(np.random.default_rng(0), (2, 4, 4), "u2")
    write_dicom("a.dcm", pixels, PerFrameFunctionalGroupsSequence=[group(2), group(3)])
    same(decode("a.dcm", color="stored", pages="all"), pixels * [[[2.0]], [[3.0]]] - 5)
    same(decode("a.dcm", color="stored", pages=1), pixels[1] * 3.0 - 5)
    write_dicom("a.dcm", pixels, SharedFunctionalGroupsSequence=[group(4)])
    same(decode("a.dcm", color="stored", pages="all"), pixels * 4.0 - 5)


def test_planes_bits_and_floats_equal_pydicoms():
    rng = np.random.default_rng(0)
    color, gray = noise(rng, (2, 5, 7, 3), "u1"), noise(rng, (2, 5, 7), "u1")
    bits = pydicom.pixels.pack_bits(gray % 2)
    for pixels, tags in [
        (color, {"PlanarConfiguration": 1}),
        (color, {"PhotometricInterpretation": "YBR_FULL"}),
        (gray, {"BitsAllocated": 1, "BitsStored": 1, "HighBit": 0, "PixelData": bits}),
    ]:
        write_dicom("a.dcm", pixels, **tags)
        same(decode("a.dcm", color="stored", pages="all"), pydicom.dcmread("a.dcm").pixel_array)
    data = pydicom.dcmread("a.dcm")
    del data.PixelData, data.BitsStored, data.HighBit, data.PixelRepresentation
    data.BitsAllocated, data.FloatPixelData = 32, noise(rng, gray.shape, "f4").tobytes()
    data.save_as("a.dcm")
    check("a.dcm", data.pixel_array, color="stored", pages="all")


@pytest.mark.parametrize(
    "syntax", [*LOSSLESS, uid.JPEGExtended12Bit], ids=lambda each: each.keyword
)
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_zeroed_page_of_a_compressed_file_is_rejected(syntax, share):
    write_dicom("a.dcm", levels(np.random.default_rng(0), (1, 150, 150), "u2", 12), syntax, bits=12)
    decode("a.dcm")
    zero_a_page("a.dcm", share)
    assert "a.dcm" in str(refusal("a.dcm"))


@pytest.mark.parametrize("syntax", [PLAIN[0], *LOSSLESS], ids=lambda each: each.keyword)
@pytest.mark.parametrize("tags", [{"Rows": 48}, {"Columns": 8}, {"NumberOfFrames": 3}], ids=str)
def test_a_size_that_the_pixels_do_not_have_is_rejected(syntax, tags):
    write_dicom("a.dcm", levels(np.random.default_rng(0), (1, 16, 24), "u2", 16), syntax, **tags)
    if syntax in PLAIN and "Columns" in tags:
        assert kept("a.dcm").shape == (16, 8, 3)
    else:
        assert refusal("a.dcm", pages=0).reason == "corrupt"


def test_what_is_no_plain_image_is_unsupported_and_passes_check(cli):
    Path("data").mkdir()
    for name in "rtstruct", "test-SR", "examples_palette":
        path = Path(f"data/{name}.dcm")
        path.write_bytes(ITS_OWN[0].with_stem(name).read_bytes())
        assert refusal(path).reason == "unsupported"
    write_dicom("data/table.dcm", np.ones((1, 2, 2), "u1"), ModalityLUTSequence=[pydicom.Dataset()])
    assert refusal("data/table.dcm").reason == "unsupported"
    done = cli("check", "data")
    assert ("none rejected" in done.stdout, done.stderr) == (True, "")
