"""Where the pixels of a shallow store really are."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from zarrtrail.biomero.reports import read_shallow
from zarrtrail.models.identity import Role
from zarrtrail.models.snapshot import Place
from zarrtrail.shallow.sources import relocator
from zarrtrail.store.finder import is_pool
from zarrtrail.store.hierarchy import Hierarchy


class Holding(NamedTuple):
    role: Role
    source: str  # a path, or ROOT:PATH in BIOMERO's storage
    pinned_from: str | None = None  # set where the source is a pool


def holdings(store: Hierarchy) -> list[Holding]:
    """Those of its images come first."""
    if not store.sidecar:
        managed = (image.source for image in read_shallow(store.root).references())
        return sorted({Holding("image", f"{node.storage_root}:{node.relative_path}") for node in managed})
    current, pooled = relocator(store.sidecar.plan, store.root), cache(lambda path: is_pool(Path(path)))

    def named(place: Place) -> str:
        return f"{place.root}:{place.store}" if place.root else current(place).store

    found = set()
    for node in store.sidecar.plan.nodes:
        for source in {named(array.source) for array in node.arrays if array.path in store.dropped}:
            origin = named(node.origin) if node.origin and pooled(source) else None
            found.add(Holding(node.identity.role, source, origin))
    return sorted(found, key=lambda holding: (holding.role, holding.source, holding.pinned_from or ""))
