"""DICOM files, as pydicom writes them."""

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import encapsulate


def _encoder(encode, **options):
    return lambda frame, bits: encode(frame, bitspersample=bits, **options)


# For the syntaxes that pydicom has no encoder of its own for.
ENCODERS = {
    uid.JPEGBaseline8Bit: lambda frame, _: imagecodecs.jpeg8_encode(frame, 95, subsampling="444"),
    uid.JPEGExtended12Bit: _encoder(imagecodecs.jpeg8_encode, level=95),
    uid.JPEGLosslessSV1: _encoder(imagecodecs.jpeg8_encode, lossless=True, predictor=1),
    uid.JPEGLSLossless: lambda frame, _: without_spiff(imagecodecs.jpegls_encode(frame)),
    uid.JPEG2000Lossless: _encoder(imagecodecs.jpeg2k_encode, codecformat="j2k", mct=False),
}


def without_spiff(stream):
    return b"\xff\xd8" + stream[stream.index(b"\xff\xf7") :]


def write_dicom(path, pixels, syntax=uid.ExplicitVRLittleEndian, *, bits=None, fragments=1, **tags):
    """`pixels` is [frames, H, W] or [frames, H, W, 3]."""
    data = pydicom.Dataset()
    data.SOPClassUID, data.Modality, data.PatientName = uid.CTImageStorage, "CT", "Test"
    data.ReferencedImageSequence = [pydicom.Dataset()]
    data.ReferencedImageSequence[0].ReferencedSOPInstanceUID = "1.2.3"
    data["ReferencedImageSequence"].is_undefined_length = True
    bits = bits or 8 * pixels.itemsize
    colors = "RGB" if pixels.ndim == 4 else "MONOCHROME2"
    data.set_pixel_data(pixels if len(pixels) > 1 else pixels[0], colors, bits)
    if syntax == uid.RLELossless:
        data.compress(syntax, encoding_plugin="pydicom")
    if syntax in ENCODERS:
        if syntax != uid.JPEG2000Lossless:
            pixels = pixels.view(f"u{pixels.itemsize}")
        frames = [ENCODERS[syntax](np.ascontiguousarray(frame), bits) for frame in pixels]
        data.PixelData = encapsulate(frames, fragments, has_bot=False)
        data["PixelData"].VR, data["PixelData"].is_undefined_length = "OB", True
    data.file_meta.TransferSyntaxUID, data.SOPInstanceUID = syntax, "1.2.4"
    data.update(tags)
    data.save_as(path, enforce_file_format=True)
