"""A manifest, for files that Python code opens by their paths."""

import functools
import os
import pathlib
import shlex
from typing import Any

from sureload import _native
from sureload._errors import SpecError
from sureload._findings import logger
from sureload._spec import Path

_DEEPEST_COPY = 8


class Manifest:
    """A manifest that `sureload index` wrote, for the checked reads and the guarded DataLoader.

    They take a plain path too. Use this class to give `root`, if the data has been copied or moved.
    """

    def __init__(self, path: Path, root: Path | None = None) -> None:
        self._path = os.path.abspath(path)
        self._root = None if root is None else os.path.abspath(root)
        self._native = _native.Manifest.read(self._path, self._root)
        self._met_outsider = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Manifest, (self._path, self._root)

    def _root_of_copy(self, path: str) -> str | None:
        """The folder within which the file has the name and the bytes of a listed one."""
        reader = _native.Reader('{"retries": 0}')
        for folder in pathlib.PurePath(path).parents[:_DEEPEST_COPY]:
            reading = reader.read(path, _native.Manifest.read(self._path, str(folder)))
            if reading.listed and reading.fault is None:
                return str(folder)
        return None

    def _note_outsider(self, path: str, in_use: bool) -> None:
        """For a file outside the root. Unless the manifest is `in_use`, having verified other
        files, a copy of a listed one shows that it was given for the wrong folder."""
        if self._met_outsider:
            return
        root = os.path.normpath(self._native.root)
        if not in_use and (copy := self._root_of_copy(os.path.abspath(path))):
            raise SpecError(
                f"{self._path} describes {root}, but the files come from its copy {copy}, so none "
                f"would be verified. Pass manifest=sureload.Manifest({self._path!r}, root={copy!r})"
                f", or give `sureload run` --manifest-root {shlex.quote(copy)}"
            )
        self._met_outsider = True
        logger.warning(
            "%s is outside %s, which %s describes, so it is not verified", path, root, self._path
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
