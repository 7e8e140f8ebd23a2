"""Checked stand-ins for the NumPy and OpenCV calls that datasets read files with.

All take `manifest`, for checksums, and `io`, as in a spec. `check` holds a spec's rules; floats
must be finite unless it says otherwise. They raise BadSample, and never return None.
"""

import functools
import io as streams
from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from sureload import _native
from sureload._checked_file import CheckedFile, unless_fault
from sureload._errors import BadSample, SpecError, bad_sample
from sureload._manifest import Manifest
from sureload._spec import Path, to_json

Options = Mapping[str, Any] | None


@functools.lru_cache(maxsize=64)
def _schema(check: str) -> _native.Schema:
    schema = _native.Schema()
    schema.add("check", check)
    return schema


def _apply(schema: _native.Schema, array: npt.NDArray[Any], field: str = "") -> None:
    if array.dtype.kind not in "biufc":
        return
    plain = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    for finding in schema.check_form(0, plain, _native.AxisSizes()) or schema.check_values(
        0, plain
    ):
        finding.field = field
        raise bad_sample(finding)


def read_bytes(path: Path, *, manifest: Manifest | Path | None = None, io: Options = None) -> bytes:
    """The file's bytes. It may be empty, but not a Git LFS pointer."""

    def decode(reading: _native.Reading) -> bytes:
        unless_fault(reading.placeholder(False))
        return reading.buffer().tobytes()

    return CheckedFile(path, manifest, io, decodes=False).decode(decode)


def fromfile(
    file: Path,
    dtype: npt.DTypeLike = float,
    count: int = -1,
    sep: str = "",
    offset: int = 0,
    *,
    columns: int | None = None,
    allow_empty: bool = False,
    check: Options = None,
    manifest: Manifest | Path | None = None,
    io: Options = None,
) -> npt.NDArray[Any]:
    """As np.fromfile. With `columns`, the result has rows of that width."""
    schema = _schema(to_json(check or {}))
    item = np.dtype(dtype)
    if offset < 0 or (sep and offset) or (columns is not None and columns < 1):
        raise SpecError("offset must be 0 or more and go without sep, and columns be 1 or more")

    def decode(reading: _native.Reading) -> npt.NDArray[Any]:
        unless_fault(reading.placeholder(True))
        whole = reading.buffer()
        data = whole[offset:]
        if whole.size == 0 and not allow_empty:
            raise BadSample("is empty (0 bytes); pass allow_empty=True if that is valid", "empty")
        if sep:
            try:
                array = np.fromstring(data.tobytes(), item, sep=sep)[: None if count < 0 else count]
            except ValueError as error:
                raise BadSample(f"is not a list of numbers: {error}", "corrupt") from None
        elif count < 0 and data.size % item.itemsize:
            raise BadSample(f"{data.size} bytes are no whole number of {item} values", "truncated")
        else:
            found = data.size // item.itemsize
            array = np.frombuffer(data, item, found if count < 0 else min(count, found))
        if len(array) < count or offset > whole.size:
            raise BadSample(f"holds {len(array)} values, fewer than were asked for", "truncated")
        if columns is not None:
            if array.size % columns:
                raise BadSample(f"{array.size} values make no rows of {columns}", "shape")
            array = array.reshape(-1, columns)
        _apply(schema, array)
        return np.require(array, requirements="A")

    return CheckedFile(file, manifest, io, decodes=False).decode(decode)


def imread(
    filename: Path,
    flags: int = 1,
    *,
    check: Options = None,
    manifest: Manifest | Path | None = None,
    io: Options = None,
) -> npt.NDArray[Any]:
    """As cv2.imread: BGR, with its flags. Only to reduce an image other than JPEG is cv2 needed."""
    schema = _schema(to_json(check or {}))

    def decode(reading: _native.Reading) -> npt.NDArray[Any]:
        image = unless_fault(reading.imread(flags))
        if flags > 0 and flags & 0x70 and bytes(reading.buffer()[:2]) != b"\xff\xd8":
            import cv2

            reduced = cv2.imdecode(reading.buffer(), flags)
            if reduced is None:
                raise SpecError(f"{filename}: this OpenCV cannot read it, and so not reduce it")
            image = np.asarray(reduced)
        _apply(schema, image)
        return image

    return CheckedFile(filename, manifest, io, decodes=True).decode(decode)


def load(
    file: Path,
    *,
    check: Options = None,
    manifest: Manifest | Path | None = None,
    io: Options = None,
) -> Any:
    """As np.load, for npy and npz files. Pickles are refused. `check` applies to every array."""
    schema = _schema(to_json(check or {}))

    def decode(reading: _native.Reading) -> Any:
        try:
            result = np.load(streams.BytesIO(reading.buffer().data))
            arrays = {"": result} if isinstance(result, np.ndarray) else dict(result)
        except Exception as error:
            # NumPy's parsers raise many types. Ours say more, and know a false size from real need.
            verdict = reading.stored() if reading.buffer()[:2].tobytes() != b"PK" else None
            unless_fault(verdict)
            unless_fault(reading.examine())
            if isinstance(error, MemoryError):
                raise
            reason = "corrupt" if verdict is None else "wrong_format"
            raise BadSample(f"cannot be read as npy or npz: {error}", reason) from error
        for name, array in arrays.items():
            _apply(schema, np.asarray(array), name)
        return result

    return CheckedFile(file, manifest, io, decodes=True).decode(decode)
