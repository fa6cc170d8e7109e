"""Which store a path belongs to, and which part of it. A path need not exist yet."""

import os
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files import names
from zarrtrail.files.addresses import is_named_as_sealed, is_sealed
from zarrtrail.models.errors import ZarrtrailError
from zarrtrail.ngff.finder import enclosing_store, find_stores, holds_zarr, is_node
from zarrtrail.ngff.parts import table_around
from zarrtrail.ngff.tree import Tree


class Scope(NamedTuple):
    """The part of a store that one job works on."""

    root: Path
    node: str = "."

    @property
    def path(self) -> Path:
        return self.root / self.node

    def holds(self, other: "Scope") -> bool:
        return other.path.is_relative_to(self.path)


def root_of(
    path: Path, known: Container[Path] = (), is_node: Callable[[Path], bool] = is_node
) -> Path | None:
    """The store that a path names or lies in. `known` holds roots that may have no metadata yet."""
    if is_named_as_sealed(path) or is_sealed(path):
        return path
    found = enclosing_store(path, is_node)
    # Some pipelines write a plate's fields before its root, so a name counts for more than metadata.
    folders = (found, *found.parents) if found else (path, *path.parents)
    return next((f for f in folders if f.suffix.lower() == ".zarr" or f in known), found)


def _is_group(folder: Path) -> bool:
    with suppress(ZarrtrailError, OSError):  # another job may be writing its metadata
        return is_node(folder) and not Tree(folder).array_document(".")
    return True


def scope_of(path: Path, root: Path, *, will_be_node: bool = False) -> Scope:
    """The deepest group that a path names or lies in. A metadata file stands for its folder."""
    if path.name in names.METADATA:
        path, will_be_node = path.parent, True
    if path.is_relative_to(root) and any(part.startswith(".") for part in path.relative_to(root).parts):
        will_be_node = False  # a tool's cache in the store
    table = table_around(path.relative_to(root).as_posix()) if path.is_relative_to(root) else None
    if table and is_node(root / table):
        return Scope(root, table)
    for folder in (path, *path.parents):
        if folder == root:
            break
        if _is_group(folder) or (will_be_node and folder == path and not is_node(folder)):
            return Scope(root, folder.relative_to(root).as_posix())
    return Scope(root)


def deepest(scopes: Iterable[Scope]) -> list[Scope]:
    """The scopes without those that hold another."""
    unique = {scope.path: scope for scope in scopes}
    above = {folder for path in unique for folder in path.parents}
    return [scope for path, scope in unique.items() if path not in above]


def stores_in(path: Path) -> list[Path]:
    """The readable stores at or below a path, links to stores included."""
    found = find_stores(path) if os.access(path, os.R_OK) else []
    return [store for store in found if holds_zarr(store)]
