"""Tells a mount that has gone from a file that has, for datasets whose root we do not know."""

import os

from sureload._errors import OutageError

_last_good: list[str] = []


def remember(files: list[str]) -> None:
    """Takes the files of a sample that passed."""
    # A dataset's scratch files have gone by now, and their folder may well be empty.
    if files and os.path.exists(files[0]):
        _last_good[:] = files[:1]


def _trouble(folder: str) -> str | None:
    try:
        with os.scandir(folder) as entries:
            return None if any(entries) else "it is empty"
    except (PermissionError, NotADirectoryError):
        return None
    except OSError as error:
        return error.strerror


def raise_if_storage_is_gone(files: list[str]) -> None:
    """Looks at the folder that held both a failed sample's file and a good sample's."""
    for failed in map(os.path.abspath, files[:4]):
        for good in map(os.path.abspath, _last_good):
            folder = os.path.commonpath([os.path.dirname(failed), os.path.dirname(good)])
            if trouble := _trouble(folder):
                raise OutageError(
                    f"the folder {folder} is gone ({trouble}), noticed while reading {failed}; "
                    "is it still mounted?"
                )
