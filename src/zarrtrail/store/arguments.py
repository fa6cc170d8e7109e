"""Paths and other arguments that several commands take, checked."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from uuid import UUID

from zarrtrail.models.errors import InputError
from zarrtrail.store.files import StrPath, real
from zarrtrail.store.finder import find_stores, is_zipped

Roots = Mapping[str, Path]  # BIOMERO's storage roots, by name


def as_paths(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def existing_folder(path: StrPath) -> Path:
    if not os.path.isdir(path):
        raise InputError(f"{path} is not a folder" if os.path.exists(path) else f"{path} does not exist")
    return real(path)


def search_places(places: StrPath | Iterable[StrPath]) -> list[Path]:
    """The folders and zipped stores in which moved sources are looked for."""
    return [real(place) if is_zipped(place) else existing_folder(place) for place in as_paths(places)]


def as_roots(roots: Mapping[str, StrPath] | None) -> Roots:
    return {name: existing_folder(path) for name, path in (roots or {}).items()}


def as_uuid(value: UUID | str | None) -> UUID | None:
    try:
        return UUID(value) if isinstance(value, str) else value
    except ValueError:
        raise InputError(f"the task ID {value!r} is not a UUID") from None


def stores_at(path: StrPath) -> list[Path]:
    """The store at a path, or the stores in a folder; at least one."""
    if stores := find_stores(Path(path)):
        return stores
    raise InputError(f"{path} is not a Zarr store, and holds none")
