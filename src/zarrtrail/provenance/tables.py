"""The tables in a store, so that a step can name those that it made or changed."""

import filecmp
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files.names import join
from zarrtrail.ngff.tree import Tree

_GROUPS = ("tables", "shapes", "points")  # as ngio, Fractal and SpatialData name them


class Table(NamedTuple):
    store: Path
    sizes: dict[str, int]
    times: list[int]

    def equals(self, other: "Table") -> bool:
        """Whether this is the other table untouched, or a copy of it."""
        if self.sizes != other.sizes or self.store == other.store:
            return self == other
        if not (self.store.is_dir() and other.store.is_dir()):
            return False
        return not any(filecmp.cmpfiles(self.store, other.store, self.sizes, shallow=False)[1:])


def find_tables(tree: Tree, nodes: Iterable[str]) -> Mapping[str, Table]:
    """The tables that lie directly in these nodes, by path."""
    groups = (join(node, name) for node in nodes for name in _GROUPS if name in tree.folder(node).folders)
    found = {}
    for path in (join(group, name) for group in groups for name in sorted(tree.folder(group).folders)):
        files = dict(sorted(tree.files(path)))
        sizes = {file: info.size for file, info in files.items()}
        found[path] = Table(tree.root, sizes, [info.mtime for info in files.values()])
    return found
