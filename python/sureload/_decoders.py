"""Wraps the few decoders whose calls say what no file can: that bytes in memory are an image, and
what type a raw file's values have. The wrappers are in place only while samples load."""

import dataclasses
import functools
import importlib
import importlib.util
import io
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from sureload import _findings, _native, _patches
from sureload._errors import bad_sample, is_no_fault_of_a_sample
from sureload._findings import Finding, Try
from sureload._fork import lock_for

FAULTS = "_sureload_faults"
"""Marks an image of a Hugging Face stream with what was wrong with it."""

_FAULT = "_sureload_fault"
_LARGEST_IMAGE = 1 << 30
_RAW_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
# Pillow reports damage to the other formats by itself.
_PILLOW_FORMATS = ("JPEG", "MPO", "PNG", "BMP", "PPM")


@dataclasses.dataclass
class RawRead(Try):
    """A note of the type that a file's bytes were taken for."""

    path: str = ""
    dtype: Any = None


def _object_to(fault: Finding | None) -> Finding | None:
    """Gives the fault if it rejects the sample, and is not raised."""
    if fault is None or not _native.object_to(fault):
        return None
    if (call := _findings.current.stream_call) is None or not call.gives_damage:
        raise bad_sample(fault)
    call.gave_a_file |= bool(fault.path)
    return fault


def _decode(encoded: Any, decode: Callable[[], Any]) -> Any:
    flat = np.ascontiguousarray(encoded).reshape(-1).view(np.uint8)
    fault, call = _object_to(_native.examine_image(flat)), _findings.current.stream_call
    try:
        image = decode()
    except Exception as error:
        vars(error)[_FAULT] = fault
        raise
    if call is not None and fault is not None:
        call.damaged, call.sound_since_damage = [*call.damaged, fault], 0
    elif call is not None:
        call.sound, call.sound_since_damage = call.sound + 1, call.sound_since_damage + 1
    return image


def _decode_or_blank(
    decode: Callable[..., Any], encoded: Any, blank: Callable[[bytes], Any]
) -> Any:
    """For a library's stream, in which nothing catches a decoder's error. The sample is rejected,
    and a blank picture takes it through the stream's later steps."""
    try:
        return decode(encoded)
    except Exception as error:
        call, fault = _findings.current.stream_call, vars(error).get(_FAULT)
        if is_no_fault_of_a_sample(error) or call is None or not call.gives_damage:
            raise
        raised = Finding("exception", f"{type(error).__name__}: {error}")
        if fault is None and not _native.object_to(raised):
            raise
        call.damaged, call.sound_since_damage = [*call.damaged, fault or raised], 0
    return decode(blank(_blank_picture()))


@functools.cache
def _blank_picture() -> bytes:
    """Large enough for the usual crops, and in a format that we do not count as decoded."""
    importlib.import_module("PIL.Image").new("L", (1024, 1024)).save(file := io.BytesIO(), "GIF")
    return file.getvalue()


@_patches.wrapping("Image.decode_example")
def _hugging_face_image(
    stock: Callable[..., Any], feature: Any, value: Any, *rest: Any, **options: Any
) -> Any:
    def decode(given: Any) -> Any:
        return stock(feature, given, *rest, **options)

    # To fetch a remote image may fail through no fault of that image.
    if not isinstance(value, dict) or (
        value.get("bytes") is None and "://" in str(value.get("path"))
    ):
        return decode(value)
    call = _findings.current.stream_call
    before = len(call.damaged) if call else 0
    image = _decode_or_blank(decode, value, lambda blank: {"bytes": blank, "path": None})
    if call and call.damaged[before:]:
        setattr(image, FAULTS, call.damaged[before:])
        call.marked += call.damaged[before:]
    return image


@_patches.wrapping("ImageHandler.__call__")
def _webdataset_image(stock: Callable[..., Any], handler: Any, key: str, data: bytes) -> Any:
    return _decode_or_blank(functools.partial(stock, handler, key), data, bytes)


def _name_of(file: Any) -> str | None:
    return os.fsdecode(file) if isinstance(file, str | bytes | os.PathLike) else None


def _object_to_garbage(values: Any, path: str) -> None:
    """A Dataset's crop may remove the NaN that would give the rest of the garbage away."""
    place = _native.find_random_bytes(values.reshape(-1))
    # Values of the other byte order look random too, but only one way round.
    if place is not None and _native.find_random_bytes(values.byteswap().reshape(-1)) is not None:
        message = (
            f"holds random bytes where {values.dtype} values should be, from about value {place} "
            "on; if that is meant, add the rule {reason: suspect, action: keep}"
        )
        _object_to(Finding("suspect", message, path=path))


@_patches.wrapping("numpy.frombuffer")
def _frombuffer(stock: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    values = stock(*arguments, **options)
    if values.dtype in _RAW_FLOATS and (path := _native.source_of(values)):
        _object_to_garbage(values, path)
    return values


@_patches.wrapping("numpy.fromfile")
def _fromfile(stock: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    values = stock(*arguments, **options)
    given = (
        dict(zip(("file", "dtype", "count", "sep", "offset"), arguments, strict=False)) | options
    )
    named = _name_of(given["file"])
    path = named or _name_of(getattr(given["file"], "name", None))
    watched = None if path is None or given.get("sep") else _native.watched_file(path)
    if path is None or watched is None:
        return values
    size, has_a_format = watched
    if named and given.get("count", -1) < 0:
        _check_whole_file(values, path, size, given)
    if values.dtype in _RAW_FLOATS and not has_a_format:
        _object_to_garbage(values, path)
    return values


def _check_whole_file(values: Any, path: str, size: int, given: dict[str, Any]) -> None:
    if _findings.current.notes is not None:
        _findings.current.notes.append(RawRead(path=path, dtype=values.dtype))
    item, left = np.dtype(given.get("dtype", float)), size - given.get("offset", 0)
    fault = None
    if size == 0:
        remedy = "if that is valid, add the rule {reason: empty, action: keep}"
        fault = Finding("empty", f"is empty (0 bytes); {remedy}")
    elif item.itemsize > 1:
        fault = _native.find_placeholder(values.reshape(-1)[:256].view(np.uint8))
        if fault is None and left % item.itemsize:
            fault = Finding("truncated", f"{left} bytes are no whole number of {item} values")
    _object_to(fault and dataclasses.replace(fault, path=path))


@_patches.wrapping("cv2.imdecode")
def _imdecode(stock: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    encoded = arguments[0] if arguments else options.get("buf")
    if isinstance(encoded, np.ndarray) and encoded.itemsize == 1:
        return _decode(encoded, lambda: stock(*arguments, **options))
    return stock(*arguments, **options)


@_patches.wrapping("decode_image", "decode_jpeg", "decode_png", "decode_webp")
def _decode_tensor(stock: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    encoded, torch = arguments[0] if arguments else None, sys.modules["torch"]
    if isinstance(encoded, torch.Tensor) and encoded.dtype == torch.uint8 and encoded.is_cpu:
        return _decode(encoded.numpy(), lambda: stock(*arguments, **options))
    return stock(*arguments, **options)


@_patches.wrapping("ImageFile.load")
def _pillow_load(stock: Callable[..., Any], image: Any) -> Any:
    if image.tile and (file := image.fp) is not None and image.format in _PILLOW_FORMATS:
        name = getattr(file, "name", None)
        name = name if type(name) is str else _name_of(name)
        if name is not None and _native.has_examined(name):
            pass
        elif isinstance(file, io.BytesIO):
            return _decode(np.frombuffer(file.getvalue(), np.uint8), lambda: stock(image))
        else:
            position, size = file.tell(), file.seek(0, os.SEEK_END) or file.tell()
            file.seek(0)
            encoded = file.read(size) if size <= _LARGEST_IMAGE else b""
            file.seek(position)
            return _decode(np.frombuffer(encoded, np.uint8), lambda: stock(image))
    return stock(image)


_HOOKS = _patches.wrappers(_patches.How.WHILE_LOADING)


@functools.lru_cache(maxsize=32)
def _wrap(stock: Callable[..., Any], hook: _patches.Wrapper) -> Callable[..., Any]:
    @functools.wraps(stock)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        if _native.is_watched():
            return hook(stock, *arguments, **options)
        return stock(*arguments, **options)

    vars(wrapper)["_sureload_examines"] = True
    return wrapper


@functools.cache
def _import_pillow() -> None:
    """Pillow imports this as it opens its first image, which would be too late for that one."""
    if importlib.util.find_spec("PIL"):
        importlib.import_module("PIL.ImageFile")


@functools.lru_cache(maxsize=4)
def _targets(imported: frozenset[str]) -> list[tuple[Any, str, _patches.Wrapper]]:
    """The functions that there are, given which of the modules have been imported."""
    found = [(*place, hook) for row, hook in _HOOKS.items() for place in _patches.places(row)]
    return [each for each in found if hasattr(each[0], each[1])]


def imported() -> frozenset[str]:
    """This changes when a decoder is imported, which a sample in progress then uses unwrapped."""
    return _imported(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _imported(count: int) -> frozenset[str]:
    _import_pillow()
    return frozenset(row.module for row in _HOOKS if row.module in sys.modules)


class _Patches:
    """The wrappers are in place while any thread is within this context."""

    def __init__(self) -> None:
        self._lock: threading.RLock = lock_for(self)
        self._users = 0
        self._stock: list[tuple[Any, str, Any]] = []

    def __enter__(self) -> frozenset[str]:
        targets = _targets(modules := imported())
        with self._lock:
            self._users += 1
            if len(targets) != len(self._stock):
                for holder, name, hook in targets:
                    if not hasattr(stock := getattr(holder, name), "_sureload_examines"):
                        self._stock.append((holder, name, stock))
                        setattr(holder, name, _wrap(stock, hook))
        return modules

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                for holder, name, stock in self._stock:
                    setattr(holder, name, stock)
                self._stock = []


wrapped = _Patches()
