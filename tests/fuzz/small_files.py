"""A small file of every format and layout that we decode, from its usual writer."""

import gzip
import json
from functools import partial
from pathlib import Path

import cv2
import h5py
import imagecodecs
import laspy
import nibabel
import numpy as np
import OpenEXR
import plyfile
import pypcd4
import rasterio
import safetensors.numpy
import soundfile
import tifffile
from medical_files import write_dicom
from PIL import Image
from pydicom import uid
from real_formats import ONE_THREAD, picture

RGB = picture(0, 24)[:18]
DEPTH = RGB[..., 0].astype("u2") * 13
FLOATS = DEPTH.astype("f4") / 7
POINTS = FLOATS[:12, :3].copy()


def pillow(mode="RGB", frames=1, side=18, **options):
    def write(path):
        first, *rest = (
            Image.fromarray(np.roll(RGB, i, 0)[:side]).convert(mode) for i in range(frames)
        )
        more = {"save_all": True, "append_images": rest} if rest else {}
        first.save(path, **more, **options)

    return write


def geotiff(path, **options):
    place = {"transform": rasterio.Affine(1, 0, 10, 0, -1, 50), "nodata": -1}
    with rasterio.open(path, "w", "GTiff", 24, 18, 1, dtype="float32", **place, **options) as file:
        file.write(FLOATS[None, :4], window=((0, 4), (0, 24)))


def hdf5(values=DEPTH[:8, :6], file_options=None, members=0, **options):
    def write(path):
        with h5py.File(path, "w", **(file_options or {})) as file:
            group = file.create_group("scan")
            group.create_dataset("x", data=values, **options).attrs["unit"] = "mm"
            for number in range(members):
                group[f"near{number}"] = h5py.SoftLink("x")

    return write


def compact_hdf5(path):
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_layout(h5py.h5d.COMPACT)
    hdf5(DEPTH[:4, :4] > 1000, dcpl=settings)(path)


def nbit_hdf5(path):
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_filter(h5py.h5z.FILTER_NBIT)
    narrow = h5py.h5t.STD_U16LE.copy()
    narrow.set_precision(12)
    hdf5(chunks=(4, 6), dtype=h5py.Datatype(narrow), dcpl=settings)(path)


def las(version, point_format):
    def write(path):
        cloud = laspy.create(point_format=point_format, file_version=version)
        cloud.add_extra_dim(laspy.ExtraBytesParams("more", "u2"))
        cloud.x, cloud.y, cloud.z = POINTS.T
        cloud.write(path, laz_backend=ONE_THREAD)

    return write


def ply(path, text):
    points = plyfile.PlyElement.describe(np.rec.fromarrays(POINTS.T, names="x,y,z"), "vertex")
    plyfile.PlyData([points], text=text).write(path)


def pcd(encoding):
    return lambda path: pypcd4.PointCloud.from_xyz_points(POINTS).save(path, encoding)


def sound(subtype=None, **options):
    return lambda path: soundfile.write(path, FLOATS.ravel()[:300] / 500, 8000, subtype, **options)


def exr(compression, tiled=False, parts=1):
    def write(path):
        header = {"compression": getattr(OpenEXR, compression + "_COMPRESSION")}
        if tiled:
            header |= {"type": OpenEXR.tiledimage, "tiles": OpenEXR.TileDescription()}
            header["tiles"].xSize = header["tiles"].ySize = 16
        channels = {"RGB": (RGB[:, :20] // 32).astype("f2"), "Z": np.ones((18, 20), "f4")}
        rows = slice(2 if compression == "NO" else None)
        OpenEXR.File(
            [
                OpenEXR.Part(
                    dict(header), {k: v[rows].copy() for k, v in channels.items()}, f"p{i}"
                )
                for i in range(parts)
            ]
        ).write(str(path))

    return write


def dicom(syntax, pixels=DEPTH[None, :8], **options):
    return lambda path: write_dicom(
        path, pixels, syntax, RescaleSlope=2, RescaleIntercept=-1, **options
    )


def nifti(kind):
    return lambda path: kind(DEPTH[:4, :12].reshape(4, 4, 3), np.eye(4)).to_filename(path)


def text(content):
    return lambda path: Path(path).write_bytes(content)


def npy_in(compress):
    def write(path):
        np.save("plain.npy", DEPTH[:6])
        Path(path).write_bytes(compress(Path("plain.npy").read_bytes()))

    return write


def tiff(pixels=DEPTH[:, :8], **options):
    return partial(tifffile.imwrite, data=pixels, metadata=None, **options)


STORED = {"color": "stored"}
FIRST = {"pages": 0}
KEYED = {"key": "scan/x"}
CHUNKED = {"chunks": (4, 4), "compression": "gzip"}

# Each file's writer, and the options of its field.
SMALL_FILES = {
    "baseline.jpg": (pillow(), {}),
    "progressive.jpg": (pillow(progressive=True), {}),
    "cmyk.jpg": (pillow("CMYK", restart_marker_blocks=2, optimize=True), {}),
    "rgb.png": (pillow(side=4), {}),
    "animated.png": (pillow("L", 2, side=4), FIRST),
    "palette.png": (pillow("P", side=4, transparency=1), STORED),
    "rgb.bmp": (pillow(side=3), {}),
    "bits.bmp": (pillow("1"), {}),
    "animated.gif": (pillow("1", 2), FIRST),
    "lossy.webp": (pillow("RGBA"), {}),
    "lossless.webp": (pillow(side=4, lossless=True), {}),
    "animated.webp": (pillow(frames=2), FIRST),
    "still.avif": (pillow("RGBA", speed=10), {}),
    "animated.avif": (pillow(frames=2, speed=10), FIRST),
    "rgb.ppm": (pillow(side=2), {}),
    "depth.pfm": (lambda path: cv2.imwrite(path, FLOATS[:2]), {}),
    "flow.flo": (lambda path: cv2.writeOpticalFlow(path, FLOATS[:2].reshape(4, 6, 2)), {}),
    "rgb.jp2": (pillow(side=8), {}),
    "tiled.j2k": (pillow("L", tile_size=(16, 16), num_resolutions=3, quality_layers=[9, 1]), {}),
    "plain.tif": (tiff(), STORED),
    "big.tif": (tiff(bigtiff=True, byteorder=">", rowsperstrip=4, compression="lzw"), STORED),
    "tiled.tif": (tiff(DEPTH // 256, tile=(16, 16), compression="zlib", predictor=True), STORED),
    "planes.tif": (
        tiff(RGB[:4].T, photometric="rgb", planarconfig="separate", compression="zstd"),
        {},
    ),
    "pages.tif": (pillow("L", 2, side=4, compression="packbits"), {"pages": "all"}),
    "jpeg.tif": (pillow("YCbCr", compression="jpeg"), {}),
    "fax.tif": (pillow("1", compression="group4"), {}),
    "cmyk.tif": (pillow("CMYK", side=2), {}),
    "palette.tif": (pillow("P", side=2), {}),
    "lerc.tif": (partial(geotiff, compress="lerc"), STORED),
    "sparse.tif": (partial(geotiff, sparse_ok=True, blockysize=4), STORED),
    **{
        f"{name.lower()}.exr": (exr(name), {})
        for name in ("NO", "RLE", "ZIP", "PIZ", "PXR24", "B44A", "DWAA")
    },
    "tiled.exr": (exr("ZIP", tiled=True), {}),
    "parts.exr": (exr("ZIP", parts=2), {"pages": 1}),
    "explicit.dcm": (dicom(uid.ExplicitVRLittleEndian), STORED),
    "implicit.dcm": (
        dicom(uid.ImplicitVRLittleEndian, RGB[:4, :8].reshape(2, 2, 8, 3)),
        {"pages": "all"},
    ),
    "deflated.dcm": (dicom(uid.DeflatedExplicitVRLittleEndian), STORED),
    "rle.dcm": (dicom(uid.RLELossless), STORED),
    "baseline.dcm": (
        dicom(uid.JPEGBaseline8Bit, RGB[None, :8], PhotometricInterpretation="YBR_FULL"),
        {},
    ),
    "extended.dcm": (dicom(uid.JPEGExtended12Bit, bits=12), STORED),
    "lossless.dcm": (dicom(uid.JPEGLosslessSV1, fragments=2), STORED),
    "ls.dcm": (dicom(uid.JPEGLSLossless), STORED),
    "jpeg2000.dcm": (dicom(uid.JPEG2000Lossless), STORED),
    "plain.npy": (lambda path: np.save(path, DEPTH[:2]), {}),
    "packed.npy.gz": (npy_in(partial(gzip.compress, mtime=0)), {}),
    "packed.npy.zst": (npy_in(imagecodecs.zstd_encode), {}),
    "plain.npz": (lambda path: np.savez(path, x=DEPTH[:2], y=1), {"key": "x"}),
    "packed.npz": (lambda path: np.savez_compressed(path, x=DEPTH[:2], y=1), {"key": "x"}),
    "two.safetensors": (
        lambda path: safetensors.numpy.save_file({"x": DEPTH[:2], "y": POINTS}, path),
        {"key": "x"},
    ),
    "one.nii": (nifti(nibabel.Nifti1Image), {}),
    "two.nii": (nifti(nibabel.Nifti2Image), {}),
    "contiguous.h5": (hdf5(FLOATS[:4, :4], members=1), {"key": "scan/near0"}),
    "compact.h5": (compact_hdf5, KEYED),
    "complex.h5": (hdf5(FLOATS[:2, :2] * 1j), KEYED),
    "chunked.h5": (hdf5(**CHUNKED, shuffle=True, fletcher32=True, fillvalue=7), KEYED),
    "growing.h5": (hdf5(chunks=(4, 6), maxshape=(None, 6), compression="lzf"), KEYED),
    "scaled.h5": (hdf5(chunks=(4, 6), scaleoffset=0), KEYED),
    "szip.h5": (hdf5(chunks=(4, 6), compression="szip"), KEYED),
    "nbit.h5": (nbit_hdf5, KEYED),
    "ordered.h5": (hdf5(file_options={"track_order": True}, members=9), KEYED),
    "newer.h5": (hdf5(file_options={"libver": ("v110", "v110")}, **CHUNKED), KEYED),
    "old.las": (las("1.2", 3), {}),
    "new.las": (las("1.4", 7), {}),
    "old.laz": (las("1.2", 3), {}),
    "new.laz": (las("1.4", 10), {}),
    "text.ply": (partial(ply, text=True), {}),
    "binary.ply": (partial(ply, text=False), {}),
    **{
        f"{encoding.value}.pcd": (pcd(encoding), {})
        for encoding in pypcd4.Encoding
        if encoding.value != "binaryscompressed"
    },
    "pcm.wav": (sound("PCM_16"), {}),
    "adpcm.wav": (sound("IMA_ADPCM"), {}),
    "wide.wav": (sound("PCM_24", format="RF64"), {}),
    "sound.flac": (sound(), {}),
    "vorbis.ogg": (sound(), {}),
    "opus.ogg": (sound("OPUS"), {}),
    "label.cls": (text(b"17\n"), {}),
    "boxes.json": (
        text(json.dumps({"x": POINTS[:3].tolist()}).encode()),
        {"format": "json", "key": "x"},
    ),
    "boxes.txt": (text(b"x y\n1 2.5\n3 4e2\n"), {"format": "table"}),
}
