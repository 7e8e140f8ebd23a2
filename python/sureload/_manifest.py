"""Finds files in a manifest by the paths that Python code uses for them."""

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
        self._native = _native.Manifest.read(self._path)
        self._given = root is not None
        folder = os.path.dirname(os.path.realpath(self._path))
        self._root = os.path.abspath(
            os.path.join(folder, self._native.root) if root is None else root
        )
        self._prefixes = [
            os.path.join(form, "") for form in (self._root, os.path.realpath(self._root))
        ]
        self._warned = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Manifest, (self._path, self._root if self._given else None)

    def _listed_as(self, path: str) -> str:
        """The manifest's name for a file, given its absolute path."""
        for resolve in (str, os.path.realpath):
            for prefix in self._prefixes:
                if (form := resolve(path)).startswith(prefix):
                    return form.removeprefix(prefix)
        if path in self._native:
            return path
        # The data may have moved. But a namesake of a file that is still in its place, as val/1.png
        # is of train/1.png, must not be held to that file's checksum.
        parts = path.split("/")
        for start in () if self._given else range(1, len(parts)):
            name = "/".join(parts[start:])
            if name in self._native and not os.path.exists(os.path.join(self._root, name)):
                return name
        if not self._warned:
            self._warned = True
            logger.warning(
                "%s is outside %s, which %s describes, so it is not verified; "
                "for a copy of that folder, use sureload.Manifest(path, root=...)",
                path,
                self._root,
                self._path,
            )
        return path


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
