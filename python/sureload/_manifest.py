"""A manifest, for files that Python code opens by their paths."""

import functools
import os
from typing import Any

from sureload import _native
from sureload._findings import logger
from sureload._spec import Path


class Manifest:
    """A manifest that `sureload index` wrote, for the checked reads and the guarded DataLoader.

    They take a plain path too. Use this class to give `root`, if the data has been copied or moved.
    """

    def __init__(self, path: Path, root: Path | None = None) -> None:
        self._path = os.path.abspath(path)
        self._root = None if root is None else os.path.abspath(root)
        self._native = _native.Manifest.read(self._path, self._root)
        self._warned = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Manifest, (self._path, self._root)

    def _warn_of_outsider(self, path: str) -> None:
        if not self._warned:
            self._warned = True
            logger.warning(
                "%s is outside %s, which %s describes, so it is not verified; "
                "for a copy of that folder, use sureload.Manifest(path, root=...)",
                path,
                os.path.normpath(self._native.root),
                self._path,
            )


@functools.lru_cache(maxsize=8)
def _cached(path: str, version: object) -> Manifest:
    return Manifest(path)


def as_manifest(manifest: Manifest | Path | None) -> Manifest | None:
    if manifest is None or isinstance(manifest, Manifest):
        return manifest
    path = os.path.abspath(manifest)
    if not os.path.exists(path):
        return Manifest(path)  # Raises, with the remedy.
    status = os.stat(path)
    return _cached(path, (status.st_ino, status.st_mtime_ns))
