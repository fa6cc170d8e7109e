"""The snapshot of one store, full or shallow."""

import logging
import os
from pathlib import Path

from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.shallow.sources import relocator
from zarrtrail.shallow.store import ShallowStore
from zarrtrail.store.files import StrPath, real
from zarrtrail.store.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.store.ngff import images_and_labels, store_kind, store_profile

logger = logging.getLogger(__name__)


def source_stores(store: Hierarchy) -> tuple[str, ...]:
    """The stores and pools that a shallow store depends on."""
    if not store.sidecar:
        return ()
    current = relocator(store.sidecar.plan, store.root)
    places = {(a.source.store, a.source.root): a.source for a in store.dropped.values()}.values()
    return tuple(sorted(f"{p.root}:{p.store}" if p.root else current(p).store for p in places))


def snapshot_store(path: StrPath, identifier: Identifier) -> StoreSnapshot:
    store = open_hierarchy(path)
    nodes = images_and_labels(store)
    if store.sidecar:
        identifier.learn(store.sidecar.plan.nodes)
    return StoreSnapshot(
        path=str(store.root),
        name=Path(os.path.abspath(path)).name,
        kind=store_kind(store),
        profile=store_profile(nodes),
        nodes=tuple(ShallowStore(store, identifier).identify(nodes)),
        sources=source_stores(store),
    )


def without_identity(path: Path, problem: str) -> StoreSnapshot:
    """An input that is never a source, but is still never touched."""
    logger.warning("%s. Results made from it will stay full.", problem)
    return StoreSnapshot(path=str(real(path)), name=path.name, problem=problem)
