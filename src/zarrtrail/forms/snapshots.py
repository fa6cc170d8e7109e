"""The snapshot of one store, full or shallow."""

import logging
import os
from pathlib import Path

from zarrtrail.files.paths import StrPath, real
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.ngff.discovery import images_and_labels, store_kind, store_profile
from zarrtrail.ngff.hierarchy import open_hierarchy

logger = logging.getLogger(__name__)


def _places_of_pixels(store: ShallowStore) -> set[str]:
    """Its sources, and the stores that its pixels came from. Neither is ever taken for a result."""
    return {place for need in store.needs() for place in (need.source, need.origin) if place}


def snapshot_store(path: StrPath, identifier: Identifier) -> StoreSnapshot:
    hierarchy = open_hierarchy(path)
    store = ShallowStore(hierarchy, identifier)
    nodes = images_and_labels(hierarchy)
    if hierarchy.sidecar:
        identifier.learn(hierarchy.sidecar.plan.nodes)
    return StoreSnapshot(
        path=str(store.root),
        name=Path(os.path.abspath(path)).name,
        kind=store_kind(hierarchy),
        profile=store_profile(nodes),
        nodes=tuple(store.identify(nodes)),
        sources=tuple(sorted(_places_of_pixels(store))),
    )


def without_identity(path: Path, problem: str) -> StoreSnapshot:
    """An input that is never a source, but is still never touched."""
    logger.warning("%s. Results made from it will stay full.", problem)
    return StoreSnapshot(path=str(real(path)), name=path.name, problem=problem)
