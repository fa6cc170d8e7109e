"""`snapshot`."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from uuid import uuid4

from zarrtrail.domain.identity.identifier import Identifier
from zarrtrail.domain.sources import relocator
from zarrtrail.operations.arguments import as_paths
from zarrtrail.records.errors import InputError, RefusedError, UnsupportedError
from zarrtrail.records.snapshot import Snapshot, StoreSnapshot
from zarrtrail.store import progress
from zarrtrail.store.documents import write_record
from zarrtrail.store.files import StrPath, real
from zarrtrail.store.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.store.ngff import Node, discover, store_kind, store_profile
from zarrtrail.store.workers import Workers

logger = logging.getLogger(__name__)


def images_and_labels(store: Hierarchy) -> list[Node]:
    if nodes := discover(store):
        return nodes
    raise InputError(f"{store.root} is Zarr, but not OME-Zarr: no group in it has multiscales")


def source_stores(store: Hierarchy) -> tuple[str, ...]:
    """The stores and pools that a shallow store depends on."""
    if not store.record:
        return ()
    current = relocator(store.record.plan, store.root)
    places = {(a.source.store, a.source.root): a.source for a in store.omitted.values()}.values()
    return tuple(sorted(f"{p.root}:{p.store}" if p.root else current(p).store for p in places))


def snapshot_store(path: StrPath, identifier: Identifier) -> StoreSnapshot:
    store = open_hierarchy(path)
    nodes = images_and_labels(store)
    if store.record:
        identifier.learn(store.record.plan.nodes)
    return StoreSnapshot(
        path=str(store.root),
        name=Path(os.path.abspath(path)).name,
        kind=store_kind(store),
        profile=store_profile(nodes),
        nodes=tuple(identifier.identify(store, nodes)),
        sources=source_stores(store),
    )


def without_identity(path: Path, problem: str) -> StoreSnapshot:
    """An input that is never a source, but is still never touched."""
    logger.warning("%s. Results made from it will stay full.", problem)
    return StoreSnapshot(path=str(real(path)), name=path.name, problem=problem)


def snapshot(stores: StrPath | Iterable[StrPath], output: StrPath, *, threads: int | None = None) -> Snapshot:
    """Write the identities of a step's inputs to `output`, before the step runs."""
    paths = {real(path): path for path in as_paths(stores)}
    target = real(output)
    if inside := next((folder for folder in target.parents if folder in paths), None):
        raise RefusedError(f"{output} lies inside the input {inside}, and inputs are never changed")
    if target.is_dir():
        raise InputError(f"{output} is a folder; name the snapshot file to write")
    identifier, found = Identifier(Workers(threads)), []
    with progress.task("Snapshot", len(paths), "stores") as task:
        for path in paths.values():
            try:
                found.append(snapshot_store(path, identifier))
            except UnsupportedError as error:
                found.append(without_identity(path, str(error)))
            task.done += 1
    located = {path for store in found for path in (store.path, *store.sources)}
    relative = {path: os.path.relpath(path, target.parent) for path in sorted(located)}
    taken = Snapshot(workflow_id=uuid4(), stores=tuple(found), relative=relative)
    write_record(target, taken)
    return taken
