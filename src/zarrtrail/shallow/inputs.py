"""The inputs that a result is compared with: a snapshot of ours, or BIOMERO's manifest."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from uuid import UUID

from zarrtrail.biomero.manifest import as_snapshot
from zarrtrail.biomero.models.inputs import CanonicalInput, CanonicalInputManifest
from zarrtrail.identities.matching import Candidates
from zarrtrail.models.errors import DataError
from zarrtrail.models.snapshot import Snapshot, StoreSnapshot
from zarrtrail.shallow.proof import Doubt
from zarrtrail.shallow.sources import locate
from zarrtrail.store import names
from zarrtrail.store.arguments import Roots
from zarrtrail.store.documents import read_json, read_model, validate
from zarrtrail.store.files import real


def _is_consolidated_v3(store: Path) -> bool:
    document = store / "zarr.json"
    return document.is_file() and read_json(document).get("consolidated_metadata") is not None


class Inputs:
    def __init__(
        self,
        stores: Sequence[StoreSnapshot],
        workflow_id: UUID,
        manifest: CanonicalInputManifest | None = None,
        roots: Roots | None = None,
    ) -> None:
        self.stores, self.workflow_id, self.manifest, self.roots = stores, workflow_id, manifest, roots or {}

    @classmethod
    def read(cls, path: Path, roots: Roots) -> "Inputs":
        value = read_json(path)
        if "exportTaskId" in value:
            manifest = validate(CanonicalInputManifest, value, path)
            return cls([as_snapshot(item) for item in manifest.inputs], manifest.workflow_id, manifest, roots)
        snapshot = validate(Snapshot, value, path)
        folder = real(path).parent

        def now(store: str) -> str:
            return str(locate(store, snapshot.relative, folder))

        moved = (
            {"path": now(store.path), "sources": tuple(map(now, store.sources))} for store in snapshot.stores
        )
        stores = [store.model_copy(update=new) for store, new in zip(snapshot.stores, moved, strict=True)]
        return cls(stores, snapshot.workflow_id, roots=roots)

    @cached_property
    def _all(self) -> Candidates:
        return Candidates(self.stores)

    @cached_property
    def _by_artifact(self) -> dict[str | None, list[StoreSnapshot]]:
        named: dict[str | None, list[StoreSnapshot]] = {}
        for item, store in zip(self.manifest.inputs if self.manifest else (), self.stores, strict=False):
            named.setdefault(item.transfer_artifact, []).append(store)
        return named

    def candidates_for(self, result: Path) -> Candidates:
        """BIOMERO may have said which input a result came from, by a marker or by its name."""
        if self.manifest and _is_consolidated_v3(result):
            raise Doubt("BIOMERO's importer refuses a shallow Zarr v3 store with consolidated metadata")
        if self.manifest and (result / names.BIOMERO_INPUT).exists():
            try:
                marked = read_model(CanonicalInput, result / names.BIOMERO_INPUT)
            except DataError as error:
                raise Doubt(str(error)) from None
            if marked not in self.manifest.inputs:
                raise Doubt(f"its {names.BIOMERO_INPUT} names an input that the snapshot does not hold")
            return Candidates([self.stores[self.manifest.inputs.index(marked)]])
        named = self._by_artifact.get(result.name, [])
        if len(named) > 1:
            raise Doubt(f"it is ambiguous: {len(named)} inputs have the transferArtifact {result.name}")
        return Candidates(named) if named else self._all

    def canonical(self, stores: Sequence[StoreSnapshot]) -> list[CanonicalInput]:
        """The entries of BIOMERO's manifest that these inputs came from."""
        return [self._canonical[store.path] for store in stores]

    @cached_property
    def _canonical(self) -> dict[str, CanonicalInput]:
        assert self.manifest
        return {store.path: item for store, item in zip(self.stores, self.manifest.inputs, strict=True)}

    @cached_property
    def _folders(self) -> set[Path]:
        if not self.manifest:
            return {Path(path) for store in self.stores for path in (store.path, *store.sources)}
        places = (node.origin for store in self.stores for node in store.nodes if node.origin)
        located = {(place.root, place.store) for place in places if place.root in self.roots}
        return {real(self.roots[root or ""] / store) for root, store in located}

    @cached_property
    def _guarded(self) -> tuple[dict[Path, Path], dict[tuple[int, int], Path]]:
        by_inode = {}
        for folder in self._folders:
            with suppress(OSError):
                status = os.stat(folder)
                by_inode[status.st_dev, status.st_ino] = folder
        return {parent: folder for folder in self._folders for parent in folder.parents}, by_inode

    def encloses(self, path: Path) -> Path | None:
        """The input, or source of an input, that a path is or lies in."""
        for folder in (path, *path.parents):
            status = os.stat(folder)  # by inode, because one folder can be mounted under two paths
            if found := self._guarded[1].get((status.st_dev, status.st_ino)):
                return found
        return None

    def overlapping(self, result: Path) -> Path | None:
        """As `encloses`, or else an input that the result holds."""
        return self.encloses(result) or self._guarded[0].get(result)
