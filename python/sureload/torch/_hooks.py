"""Routes a dataset's calls of np.fromfile, np.load, cv2.imread and PIL.Image.open through checked
reads, for as long as `watching` lasts and on its thread only."""

import contextlib
import functools
import io
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sureload._findings import Finding
from sureload.torch._file_watch import FileWatch


class _Active(threading.local):
    watch: FileWatch | None = None


active = _Active()


def _fromfile(
    watch: FileWatch,
    stock: Callable[..., Any],
    file: str,
    dtype: Any = float,
    count: int = -1,
    sep: str = "",
    offset: int = 0,
    **rest: Any,
) -> Any:
    # A part of a file may be a small part of a huge one.
    whole = count < 0 and offset >= 0 and not sep and not rest and np.dtype(dtype).kind in "biufcV"
    checked = watch.read(file) if whole else None
    if checked is None:
        return stock(file, dtype, count, sep, offset, **rest)
    item, data = np.dtype(dtype), checked.reading.buffer()
    watch.raw_types[file] = item
    watch.object_to(checked, checked.reading.placeholder(item.itemsize > 1))
    if data.size == 0:
        remedy = "if that is valid, add the rule {reason: empty, action: keep}"
        watch.object_to(checked, Finding("empty", f"is empty (0 bytes); {remedy}"))
    data = data[offset:]
    if data.size % item.itemsize:
        message = f"{data.size} bytes are no whole number of {item} values"
        watch.object_to(checked, Finding("truncated", message))
    # A copy, as np.fromfile's result owns its data and can be resized.
    return np.frombuffer(data, item, data.size // item.itemsize).copy()


def _load(
    watch: FileWatch,
    stock: Callable[..., Any],
    file: str,
    mmap_mode: Any = None,
    *arguments: Any,
    **options: Any,
) -> Any:
    checked = None if mmap_mode else watch.read(file)
    source = file if checked is None else io.BytesIO(checked.reading.buffer().data)
    return stock(source, mmap_mode, *arguments, **options)


def _imread(
    watch: FileWatch, stock: Callable[..., Any], filename: str, *arguments: Any, **options: Any
) -> Any:
    given = [*arguments, *options.values()]
    plain = not given or (len(given) == 1 and isinstance(given[0], int))
    checked = watch.read(filename) if plain else None
    if checked is None:
        return stock(filename, *arguments, **options)
    data = checked.reading.buffer()
    # OpenCV reports damage to other formats by itself, but fills a broken JPEG up with grey.
    if data[:2].tobytes() == b"\xff\xd8" and not checked.reading.vouched:
        watch.object_to(checked, known_damage(checked.reading.examine(False)))
    image = sys.modules["cv2"].imdecode(data, given[0] if given else 1) if data.size else None
    if image is None:
        watch.object_to(checked, known_damage(checked.reading.examine(False)))
        return stock(filename, *arguments, **options)
    return image


def known_damage(fault: Finding | None) -> Finding | None:
    """What our codecs cannot read, the dataset's may."""
    return None if fault and fault.reason in ("unsupported", "too_large") else fault


def _open_image(
    watch: FileWatch, stock: Callable[..., Any], fp: str, *arguments: Any, **options: Any
) -> Any:
    from sureload.torch import _pillow

    checked = watch.read(fp)
    if checked is None:
        return stock(fp, *arguments, **options)
    return _pillow.open_checked(watch, checked, lambda source: stock(source, *arguments, **options))


_TARGETS: list[tuple[str, str, str, Callable[..., Any]]] = [
    ("numpy", "fromfile", "file", _fromfile),
    ("numpy", "load", "file", _load),
    ("cv2", "imread", "filename", _imread),
    ("PIL.Image", "open", "fp", _open_image),
]


@functools.lru_cache(maxsize=32)
def _wrap(stock: Callable[..., Any], keyword: str, hook: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        path = arguments[0] if arguments else options.get(keyword)
        if active.watch is None or not isinstance(path, str | bytes | os.PathLike):
            return stock(*arguments, **options)
        active.watch.note(os.fsdecode(path))
        options.pop(keyword, None)
        return hook(active.watch, stock, os.fsdecode(path), *arguments[1:], **options)

    return wrapper


def _on_audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and active.watch is not None:
        path, _, flags = arguments
        if isinstance(path, str | bytes | os.PathLike) and flags & os.O_ACCMODE == os.O_RDONLY:
            active.watch.note(os.fsdecode(path))


class _Patches:
    """The wrappers are in place while any thread is watched."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._stock: list[tuple[Any, str, Any]] = []
        self._auditing = False
        os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.Lock()))

    def __enter__(self) -> None:
        with self._lock:
            if not self._auditing:
                self._auditing = True
                sys.addaudithook(_on_audit)
            self._users += 1
            for module_name, name, keyword, hook in _TARGETS if self._users == 1 else ():
                module = sys.modules.get(module_name)
                if stock := getattr(module, name, None):
                    self._stock.append((module, name, stock))
                    setattr(module, name, _wrap(stock, keyword, hook))

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            while self._users == 0 and self._stock:
                setattr(*self._stock.pop())


_patches = _Patches()


@contextlib.contextmanager
def watching(watch: FileWatch) -> Iterator[None]:
    outer, active.watch = active.watch, watch
    try:
        with _patches:
            yield
    finally:
        active.watch = outer
