"""`ShallowStore`: what a store needs, and where that is now."""

from collections.abc import Sequence
from pathlib import Path

from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.snapshot import NodeSnapshot
from zarrtrail.shallow.sources import Locator
from zarrtrail.store.arguments import Roots
from zarrtrail.store.array import StoredArray, list_array
from zarrtrail.store.hierarchy import Hierarchy
from zarrtrail.store.ngff import Node


class ShallowStore:
    """A store together with the sources of its dropped arrays. A full store is one that needs nothing.

    Moved sources are looked for by content under `search`.
    """

    def __init__(
        self,
        hierarchy: Hierarchy,
        identifier: Identifier,
        search: Sequence[Path] = (),
        roots: Roots | None = None,
    ) -> None:
        self.hierarchy, self.root, self.identifier = hierarchy, hierarchy.root, identifier
        self.locator = Locator(hierarchy, identifier, search, roots)

    def array(self, path: str) -> StoredArray:
        """The store's own array, or the source of a dropped one after it has been read and checked."""
        dropped = self.hierarchy.dropped.get(path)
        return self.locator.find(dropped).array if dropped else list_array(self.hierarchy.tree, path)

    def identify(self, nodes: list[Node]) -> list[NodeSnapshot]:
        paths, dropped = [node.arrays[0] for node in nodes], self.hierarchy.dropped
        sizes = [dropped[path].size if path in dropped else 0 for path in paths]
        return self.identifier.identify(
            self.root.name, nodes, self.identifier.workers.spread(self.array, paths, sizes)
        )
