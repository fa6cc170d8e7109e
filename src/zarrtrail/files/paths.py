"""Paths as users give them, and as the code works with them."""

import os
from collections.abc import Iterable
from pathlib import Path

from zarrtrail.files.urls import TypedUrl, Url, is_remote
from zarrtrail.models.errors import InputError

StrPath = str | os.PathLike[str]


def real(path: StrPath) -> Path:
    """A path made absolute, with every link on it followed. A URL stays as it is."""
    return Url(path) if is_remote(path) else Path(os.path.realpath(path))


def as_path(text: StrPath) -> Path:
    """A path or a URL that zarrtrail has stored as text."""
    return Url(text) if is_remote(text) else Path(text)


def on_disk(path: StrPath) -> Path:
    """A user's path for something that is to be written or changed. A URL is refused."""
    if is_remote(path):
        raise InputError(f"{TypedUrl(path).url} is remote, and can only be read; name a path on a disk")
    return Path(path)


def as_list(paths: StrPath | Iterable[StrPath]) -> list[StrPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def as_paths(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    return list(map(on_disk, as_list(paths)))


def is_in_any(path: Path, folders: Iterable[Path | str]) -> bool:
    """Whether a path is one of these folders, or lies in one."""
    around = {str(folder) for folder in (path, *path.parents)}
    return not around.isdisjoint(map(str, folders))


def real_up_to_last_name(path: Path) -> Path:
    """As `real`, but a path that is a link itself is not followed."""
    return real(path.parent) / path.name if os.path.islink(path) else real(path)
