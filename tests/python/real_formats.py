"""Files as the usual libraries write them, and how their users read them."""

import gc

import av
import h5py
import laspy
import nibabel
import numpy as np
import OpenEXR
import plyfile
import pyarrow.parquet
import pydicom
import rasterio
import safetensors.torch
import soundfile
import tifffile
import torch
from medical_files import write_dicom
from PIL import Image

# The parallel one hangs in a forked worker once its parent has used it.
ONE_THREAD = laspy.LazBackend.Lazrs


def picture(seed, side=64):
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 246, (8, 8, 3), np.uint8)).resize((side, side))
    return np.asarray(coarse) + rng.integers(0, 10, (side, side, 3), np.uint8)


def values(seed):
    return np.random.default_rng(seed).random((40, 50), np.float32)


def write_image(path, seed, **options):
    Image.fromarray(picture(seed)).save(path, **options)


def write_h5(path, seed, compression=None, **options):
    with h5py.File(path, "w", **options) as file:
        file.create_dataset("depth", data=values(seed), compression=compression)


def read_h5(path):
    with h5py.File(path) as file:
        return file["depth"][:]


def write_geotiff(path, seed, **options):
    place = rasterio.Affine(1, 0, 10, 0, -1, 50)
    form = {"width": 64, "height": 64, "count": 3, "dtype": "uint8", "crs": "EPSG:4326"}
    with rasterio.open(path, "w", transform=place, **{"driver": "GTiff"} | form | options) as file:
        file.write(picture(seed).transpose(2, 0, 1))


def read_geotiff(path):
    with rasterio.open(path) as file:
        return file.read()


def write_tiff(path, seed, **options):
    tifffile.imwrite(path, np.stack([values(seed)] * 5), photometric="minisblack", **options)


def read_image(path):
    return np.array(Image.open(path))


def write_exr(path, seed):
    OpenEXR.File({}, {"Z": values(seed)}).write(str(path))


def read_exr(path):
    return OpenEXR.File(str(path)).channels()["Z"].pixels


def write_slice(path, seed):
    write_dicom(path, picture(seed)[None, ..., 0], pydicom.uid.RLELossless)


def read_slice(path):
    return pydicom.dcmread(path).pixel_array


def write_las(path, seed, version="1.2", point_format=3, extended=False):
    cloud = laspy.create(point_format=point_format, file_version=version)
    cloud.x, cloud.y, cloud.z = values(seed).reshape(4, -1)[:3] * 100
    if extended:
        cloud.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("us", 1, record_data=b"x" * 99)])
    cloud.write(path, laz_backend=ONE_THREAD)


def read_las(path):
    return laspy.read(path, laz_backend=ONE_THREAD).xyz


def write_audio(path, seed, **options):
    soundfile.write(path, values(seed).ravel() / 2, 16000, **options)


def read_audio(path):
    return soundfile.read(path)[0]


def write_video(path, seed, **options):
    with av.open(str(path), "w", options=options) as video:
        stream = video.add_stream("mpeg4", rate=10, width=64, height=64)
        for frame in range(3):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture(seed + frame))))
        video.mux(stream.encode())
    # A forked worker that collected these would wait for ever on their threads.
    del video, stream
    gc.collect()


def read_video(path):
    with av.open(path) as video:
        video.streams.video[0].thread_count = 1
        return np.stack([frame.to_ndarray() for frame in video.decode(video=0)])


def write_safetensors(path, seed):
    tensors = {"a": torch.from_numpy(values(seed)), "b": torch.ones(3)}
    safetensors.torch.save_file(tensors, path, metadata={"seed": str(seed)})


def write_pt(path, seed):
    torch.save(torch.from_numpy(values(seed)), path)


def write_npz(path, seed, save=np.savez):
    save(path, a=values(seed), b=np.arange(3))


def write_records(path, seed):
    fields = [("name", "U5"), ("box", "f4", (2, 2)), ("pose", [("t", "M8[s]"), ("x", "i2")])]
    np.save(path, np.zeros(50 + seed, fields))


def write_parquet(path, seed):
    pyarrow.parquet.write_table(pyarrow.table({"a": values(seed).ravel()}), path)


def write_nifti(path, seed, kind=nibabel.Nifti1Image, **options):
    header = kind.header_class(**options)
    kind(values(seed).reshape(10, 10, 20), np.eye(4), header).to_filename(path)


def write_ply(path, seed, **options):
    points = np.rec.fromarrays(values(seed).reshape(4, -1)[:3], names="x,y,z")
    faces = np.array([([0, 1, 2],), ([1, 2, 3],)], [("vertex_indices", "i4", (3,))])
    elements = map(plyfile.PlyElement.describe, (points, faces), ("vertex", "face"))
    plyfile.PlyData(list(elements), **options).write(path)
