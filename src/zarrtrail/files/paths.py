"""Paths as users give them, and as the code works with them."""

import os
from collections.abc import Iterable
from pathlib import Path

StrPath = str | os.PathLike[str]


def real(path: StrPath) -> Path:
    """A path made absolute, with every link on it followed."""
    return Path(os.path.realpath(path))


def as_paths(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def is_in_any(path: Path, folders: Iterable[Path | str]) -> bool:
    """Whether a path is one of these folders, or lies in one."""
    around = {str(folder) for folder in (path, *path.parents)}
    return not around.isdisjoint(map(str, folders))


def real_up_to_last_name(path: Path) -> Path:
    """As `real`, but a path that is a link itself is not followed."""
    return real(path.parent) / path.name if os.path.islink(path) else real(path)
