"""Checks of the paths that several commands take as arguments."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from zarrtrail.files.addresses import is_sealed
from zarrtrail.files.paths import StrPath, as_paths, real
from zarrtrail.models.errors import InputError
from zarrtrail.models.snapshot import Roots
from zarrtrail.ngff.finder import find_stores


def existing_folder(path: StrPath) -> Path:
    if not os.path.isdir(path):
        raise InputError(f"{path} is not a folder" if os.path.exists(path) else f"{path} does not exist")
    return real(path)


def search_places(places: StrPath | Iterable[StrPath]) -> list[Path]:
    """The folders and zipped stores in which moved sources are looked for."""
    return [real(place) if is_sealed(place) else existing_folder(place) for place in as_paths(places)]


def as_roots(roots: Mapping[str, StrPath] | None) -> Roots:
    return {name: existing_folder(path) for name, path in (roots or {}).items()}


def stores_at(path: StrPath) -> list[Path]:
    """The store at a path, or the stores in a folder; at least one."""
    stores = find_stores(Path(path))
    if stores:
        return stores
    raise InputError(f"{path} is not a Zarr store, and holds none")
