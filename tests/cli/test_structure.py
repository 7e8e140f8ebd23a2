"""`check` and `index` on files of real writers, whole and cut."""

import functools
import random
import re
from pathlib import Path

import nibabel
import numpy as np
import pytest
import real_formats as real
import soundfile
import sureload

WRITERS = {
    "a.h5": real.write_h5,
    "latest.h5": functools.partial(real.write_h5, libver="latest", compression="gzip"),
    "user_block.hdf5": functools.partial(real.write_h5, userblock_size=1024),
    "a.las": real.write_las,
    "a.laz": real.write_las,
    "new.las": functools.partial(real.write_las, version="1.4", point_format=6, extended=True),
    "new.laz": functools.partial(real.write_las, version="1.4", point_format=6, extended=True),
    "a.wav": real.write_audio,
    "float.WAV": functools.partial(real.write_audio, subtype="FLOAT", format="WAVEX"),
    "big_endian.wav": functools.partial(real.write_audio, endian="BIG"),
    "wide.wav": functools.partial(real.write_audio, format="RF64"),
    "a.mp4": real.write_video,
    "index_first.mp4": functools.partial(real.write_video, movflags="faststart"),
    "a.mov": real.write_video,
    "a.safetensors": real.write_safetensors,
    "a.pt": real.write_pt,
    "a.ckpt": real.write_pt,
    "a.npz": functools.partial(real.write_npz, save=np.savez_compressed),
    "a.parquet": real.write_parquet,
    "a.nii": real.write_nifti,
    "a.nii.gz": real.write_nifti,
    "second.nii": functools.partial(real.write_nifti, kind=nibabel.Nifti2Image, endianness=">"),
    "a.ply": real.write_ply,
    "big_endian.ply": functools.partial(real.write_ply, byte_order=">"),
    "text.ply": functools.partial(real.write_ply, text=True),
    "pillow.tif": functools.partial(real.write_image, compression="tiff_lzw"),
    "tiled.tif": functools.partial(real.write_geotiff, tiled=True, blockxsize=32, blockysize=32),
    "cloud.tif": functools.partial(real.write_geotiff, driver="COG"),
    "pages.tiff": real.write_tiff,
    "big.tiff": functools.partial(real.write_tiff, bigtiff=True, byteorder=">", compression="zlib"),
}
# The last few bytes of some are padding, a line's end, or coded so that only a decoder could tell.
SLACK = 40


@pytest.mark.parametrize("name", WRITERS)
def test_check_passes_the_whole_file_and_names_each_cut(cli, name):
    Path("data").mkdir()
    WRITERS[name](f"data/{name}", 0)
    whole = Path("data", name).read_bytes()
    last = len(whole) - SLACK
    sizes = {8, len(whole) // 2, last, *random.Random(name).sample(range(8, last), 60)}
    for size in sizes:
        Path("data", f"{size}-{name}").write_bytes(whole[:size])
    faults = {r["path"]: r["reason"] for r in cli("check", "data", "--json", status=1).lines}
    assert faults.keys() == {f"{size}-{name}" for size in sizes}
    assert faults[f"{len(whole) // 2}-{name}"] == "truncated"


def test_index_reports_a_cut_file_and_says_what_it_only_examined(cli):
    Path("data").mkdir()
    real.write_h5("data/whole.h5", 0)
    real.write_parquet("data/whole.parquet", 0)
    Path("data/cut.h5").write_bytes(Path("data/whole.h5").read_bytes()[:-1])
    said = cli("index", "data", "--manifest", "m", status=1).stdout
    assert "cut.h5: HDF5 ends after" in said
    assert "1 file had only the headers checked" in said


def test_wav_of_a_writer_that_could_not_seek_is_whole(cli):
    Path("data").mkdir()
    real.write_audio("whole.wav", 0)
    whole = Path("whole.wav").read_bytes()
    for size in (0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF):
        at = whole.index(b"data") + 4
        Path(f"data/{size}.wav").write_bytes(
            whole[:at] + size.to_bytes(4, "little") + whole[at + 4 :]
        )
    # But readers take a size of 0 at its word.
    assert len(soundfile.read("data/0.wav")[0]) == 0
    said = cli("check", "data", status=1).stdout
    assert re.search("5 files .*: 1 rejected", said)
    assert " 0.wav: WAV holds no frames, or its writer never counted them" in said


def test_fragmented_video_and_one_with_a_trailer_are_whole(cli):
    Path("data").mkdir()
    real.write_video("data/fragments.mp4", 0, movflags="frag_keyframe+empty_moov")
    real.write_video("a.mp4", 0)
    Path("data/trailer.mp4").write_bytes(Path("a.mp4").read_bytes() + b"\xff\xff\xff\xffSEFT" * 9)
    assert "2 files had only the headers checked" in cli("check", "data").stdout


def test_bytes_of_a_cut_file_are_not_handed_on():
    real.write_las("0.laz", 0)
    Path("1.laz").write_bytes(Path("0.laz").read_bytes()[:2000])
    dataset = sureload.Dataset({"fields": {"x": {"path": "{n}.laz", "format": "bytes"}}})
    assert dataset[0]["x"] == Path("0.laz").read_bytes()
    with pytest.raises(sureload.BadSample, match=r"1\.laz: LAS ends after 2000 bytes"):
        dataset[1]
