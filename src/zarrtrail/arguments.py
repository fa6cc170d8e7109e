"""Checks of the paths that several commands take as arguments."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from zarrtrail.files.addresses import given, is_sealed
from zarrtrail.files.paths import StrPath, as_list, as_path, on_disk, real
from zarrtrail.models.errors import InputError
from zarrtrail.models.snapshot import Roots
from zarrtrail.ngff.finder import enclosing_store, find_stores, is_store, stores_in_one


def existing_folder(path: StrPath) -> Path:
    if not on_disk(path).is_dir():
        raise InputError(f"{path} is not a folder" if os.path.exists(path) else f"{path} does not exist")
    return real(path)


def search_places(places: StrPath | Iterable[StrPath]) -> list[Path]:
    """The folders, zipped stores and URLs in which moved sources are looked for."""
    addresses = map(given, as_list(places))
    return [real(place) if is_sealed(place) else existing_folder(place) for place in addresses]


def as_roots(roots: Mapping[str, StrPath] | None) -> Roots:
    return {name: existing_folder(path) for name, path in (roots or {}).items()}


def stores_at(path: StrPath) -> list[Path]:
    """The store at a path, or the stores in a folder; at least one."""
    stores = find_stores(as_path(path))
    if stores:
        return stores
    raise InputError(f"{path} is not a Zarr store, and holds none")


def is_folder_of_results(path: Path) -> bool:
    """Whether a path is a folder that holds results, and is no store and no part of one."""
    is_one_store = is_store(path) and stores_in_one(path) == [path]
    return path.is_dir() and not is_one_store and not enclosing_store(real(path))
