"""The inputs that a step's results are compared with, and which nothing may change."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from uuid import UUID

from zarrtrail.files.paths import real
from zarrtrail.forms.sources import locate
from zarrtrail.identities.matching import Candidates
from zarrtrail.models.snapshot import Roots, Snapshot, StoreSnapshot


class Inputs:
    """The snapshots of a step's inputs, and the folders that those and their sources lie in."""

    def __init__(
        self, stores: Sequence[StoreSnapshot], workflow_id: UUID, roots: Roots | None = None
    ) -> None:
        self.stores = stores
        self.workflow_id = workflow_id
        self.roots = roots or {}

    @staticmethod
    def of_snapshot(snapshot: Snapshot, folder: Path, roots: Roots) -> "Inputs":
        """The stores of a snapshot file that now lies in `folder`."""

        def moved(store: StoreSnapshot) -> StoreSnapshot:
            path, *sources = (str(locate(p, snapshot.relative, folder)) for p in (store.path, *store.sources))
            return store.model_copy(update={"path": path, "sources": tuple(sources)})

        return Inputs(list(map(moved, snapshot.stores)), snapshot.workflow_id, roots)

    @cached_property
    def _all(self) -> Candidates:
        return Candidates(self.stores)

    def candidates_for(self, result: Path) -> Candidates:
        return self._all

    @cached_property
    def _folders(self) -> set[Path]:
        paths = (path for store in self.stores for path in (store.path, *store.sources))
        places = (node.origin for store in self.stores for node in store.nodes if node.origin)
        rooted = {(place.root, place.store) for place in places if place.root and place.root in self.roots}
        return {*map(Path, filter(os.path.isabs, paths)), *(real(self.roots[r] / path) for r, path in rooted)}

    @cached_property
    def _by_inode(self) -> dict[tuple[int, int], Path]:
        """Each folder by its device and inode, because it can be mounted under two paths."""
        found = {}
        for folder in self._folders:
            with suppress(OSError):
                status = os.stat(folder)
                found[status.st_dev, status.st_ino] = folder
        return found

    @cached_property
    def _by_parent(self) -> dict[Path, Path]:
        return {parent: folder for folder in self._folders for parent in folder.parents}

    def encloses(self, path: Path) -> Path | None:
        """The input, or source of an input, that a path is or lies in."""
        found = (self._by_inode.get((s.st_dev, s.st_ino)) for s in map(os.stat, (path, *path.parents)))
        return next(filter(None, found), None)

    def overlapping(self, result: Path) -> Path | None:
        """As `encloses`, or else an input that the result holds."""
        return self.encloses(result) or self._by_parent.get(result)
