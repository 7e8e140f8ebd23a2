import io
import tarfile
from pathlib import Path

import numpy as np

FIELDS = {"p": {"path": "{n}.bin", "format": "raw", "dtype": "float32"}, "y": {"path": "{n}.cls"}}


def samples(numbers, prefix=""):
    """Each sample is 300 floats of its number, and that number as a class."""
    files = {}
    for n in numbers:
        files |= {
            f"{prefix}{n:04}.bin": np.full(300, n, "f4").tobytes(),
            f"{prefix}{n:04}.cls": b"%d\n" % n,
        }
    return files


def pack(path, files, mode="w", form=tarfile.USTAR_FORMAT):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode, format=form) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def unpack(folder, files):
    for name, content in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(content)


def files_in(folder):
    return {
        str(p.relative_to(folder)): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()
    }


def pack_drive(folder):
    """The demo's files, dealt into three shards so that samples span them."""
    files = list(files_in("data").items())
    for shard in range(3):
        pack(f"{folder}/drive-{shard:03}.tar", dict(files[shard::3]))
