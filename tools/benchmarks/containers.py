"""Large files that hold many samples, as the usual libraries write and read them."""

import contextlib
import dataclasses
import gc
import json
import pathlib
from collections.abc import Callable, Iterator
from typing import Any

import av
import datasets
import h5py
import lmdb
import numpy as np
import numpy.typing as npt
import pyarrow
import torch
import zarr

ROW = 20_000
"""A sample's bytes, except in a video. That is less than HDF5 reads ahead."""
CLIP = 4
"""The frames of a sample, which start with a key frame."""

Rows = npt.NDArray[np.uint8]
Reader = Callable[[int], Any]


@dataclasses.dataclass(frozen=True)
class Container:
    label: str
    file: str
    """The large one, within the data's folder."""
    write: Callable[[pathlib.Path, Rows], int]
    """Is given the file's path and about as many bytes as it should hold. Gives its samples."""
    open: Callable[[pathlib.Path], contextlib.AbstractContextManager[Reader]]
    mapped: bool = False


class Samples(torch.utils.data.Dataset[Any]):
    """Opens its file once as it is built or, unless `keeps_open`, in each sample."""

    def __init__(self, kind: Container, folder: pathlib.Path, size: int, keeps_open: bool) -> None:
        self.kind, self.path, self.size = kind, folder / kind.file, size
        self.opened = contextlib.ExitStack()
        self.kept = self.opened.enter_context(kind.open(self.path)) if keeps_open else None

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> Any:
        if self.kept is not None:
            return self.kept(index)
        with self.kind.open(self.path) as read:
            return read(index)


def _write_raw(path: pathlib.Path, rows: Rows) -> int:
    rows.tofile(path)
    return len(rows)


@contextlib.contextmanager
def _open_memmap(path: pathlib.Path) -> Iterator[Reader]:
    yield np.memmap(path, np.uint8, "r").reshape(-1, ROW).__getitem__


def _write_lmdb(path: pathlib.Path, rows: Rows) -> int:
    with lmdb.open(str(path.parent), map_size=2 * rows.size + 2**20) as store:
        with store.begin(write=True) as writing:
            for index, row in enumerate(rows):
                writing.put(b"%08d" % index, row.tobytes())
        return len(rows)


@contextlib.contextmanager
def _open_lmdb(path: pathlib.Path) -> Iterator[Reader]:
    with lmdb.open(str(path.parent), readonly=True, lock=False) as store:

        def read(index: int) -> Any:
            with store.begin() as reading:
                return np.frombuffer(reading.get(b"%08d" % index) or b"", np.uint8)

        yield read


def _write_arrow(path: pathlib.Path, rows: Rows) -> int:
    column = pyarrow.FixedSizeListArray.from_arrays(rows.ravel(), ROW)
    datasets.disable_progress_bars()
    datasets.Dataset(pyarrow.table({"row": column})).save_to_disk(path.parent, num_shards=1)
    return len(rows)


@contextlib.contextmanager
def _open_arrow(path: pathlib.Path) -> Iterator[Reader]:
    table = datasets.Dataset.from_file(str(path)).with_format("numpy", dtype=np.uint8)
    yield lambda index: table[index]["row"]


def _write_hdf5(path: pathlib.Path, rows: Rows) -> int:
    with h5py.File(path, "w") as file:
        file["rows"] = rows
    return len(rows)


@contextlib.contextmanager
def _open_hdf5(path: pathlib.Path) -> Iterator[Reader]:
    with h5py.File(path) as file:
        yield file["rows"].__getitem__


def _line(row: Rows) -> bytes:
    return json.dumps({"text": row[: ROW // 2].tobytes().hex()}).encode() + b"\n"


_LINE = len(_line(np.zeros(ROW, np.uint8)))


def _write_lines(path: pathlib.Path, rows: Rows) -> int:
    with path.open("wb") as file:
        file.writelines(map(_line, rows))
    return len(rows)


@contextlib.contextmanager
def _open_lines(path: pathlib.Path) -> Iterator[Reader]:
    with path.open("rb") as file:

        def read(index: int) -> Any:
            file.seek(index * _LINE)
            return np.frombuffer(json.loads(file.readline())["text"].encode(), np.uint8)

        yield read


def _write_zarr(path: pathlib.Path, rows: Rows) -> int:
    zarr.create_array(path.parents[2], data=rows, chunks=(1, ROW), shards=rows.shape)
    return len(rows)


@contextlib.contextmanager
def _open_zarr(path: pathlib.Path) -> Iterator[Reader]:
    yield zarr.open_array(path.parents[2], mode="r").__getitem__


def _write_video(path: pathlib.Path, rows: Rows) -> int:
    """Noise, since that hardly compresses."""
    noise, frames, size = np.random.default_rng(0), 0, 0
    with av.open(str(path), "w") as video:
        options = {"g": str(CLIP), "qmin": "1", "qmax": "1", "sc_threshold": "1000000000"}
        stream = video.add_stream("mpeg4", 25, options, width=128, height=128)
        while size < rows.size or frames % CLIP:
            picture = noise.integers(0, 256, (192, 128), np.uint8)
            for packet in stream.encode(av.VideoFrame.from_ndarray(picture, "yuv420p")):
                size += packet.size
                video.mux(packet)
            frames += 1
        video.mux(stream.encode())
    # A forked worker that collected these would wait for ever on their threads.
    del video, stream
    gc.collect()
    return frames // CLIP


@contextlib.contextmanager
def _open_video(path: pathlib.Path) -> Iterator[Reader]:
    with av.open(str(path)) as video:
        stream: Any = video.streams.video[0]
        stream.thread_count = 1

        def read(index: int) -> Any:
            video.seek(round(index * CLIP / 25 / stream.time_base), stream=stream)
            frames = video.decode(stream)
            return np.stack([next(frames).to_ndarray() for _ in range(CLIP)])

        yield read


CONTAINERS = [
    Container("`np.memmap`", "tokens.bin", _write_raw, _open_memmap, mapped=True),
    Container("LMDB", "db/data.mdb", _write_lmdb, _open_lmdb, mapped=True),
    Container(
        "Hugging Face Arrow", "set/data-00000-of-00001.arrow", _write_arrow, _open_arrow, True
    ),
    Container("Rows of an HDF5 file", "rows.h5", _write_hdf5, _open_hdf5),
    Container("JSON Lines", "lines.jsonl", _write_lines, _open_lines),
    Container("Zarr, in one shard", "rows.zarr/c/0/0", _write_zarr, _open_zarr),
    Container("MP4, with PyAV", "clips.mp4", _write_video, _open_video),
]
