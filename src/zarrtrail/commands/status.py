"""`status`: what is shallow, and what it depends on."""

from pathlib import Path

from zarrtrail.biomero.reports import read_shallow
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.status import Status, StoreStatus
from zarrtrail.shallow.snapshots import source_stores
from zarrtrail.shallow.sources import relocator
from zarrtrail.store import names
from zarrtrail.store.arguments import stores_at
from zarrtrail.store.files import StrPath, real
from zarrtrail.store.finder import is_shallow
from zarrtrail.store.hierarchy import open_hierarchy


def store_status(path: Path) -> StoreStatus:
    shown = str(path)
    if not is_shallow(path) and not (path / names.JOURNAL).exists():
        return StoreStatus(path=shown, shallow=False)
    try:
        store = open_hierarchy(path)
        if not store.sidecar:
            managed = {
                f"{i.source.storage_root}:{i.source.relative_path}" for i in read_shallow(path).references()
            }
            return StoreStatus(path=shown, shallow=True, sources=tuple(sorted(managed)))
    except (ZarrtrailError, OSError) as error:
        return StoreStatus(path=shown, shallow=is_shallow(path), problem=describe(error))
    current, sources = relocator(store.sidecar.plan, store.root), source_stores(store)
    origins = {
        current(node.origin).store
        for node in store.sidecar.plan.nodes
        if node.origin and not node.origin.root
    }
    missing = tuple(source for source in sources if source.startswith("/") and not Path(source).exists())
    return StoreStatus(
        path=shown, shallow=True, sources=sources, origins=tuple(sorted(origins)), missing=missing
    )


def status(path: StrPath, *, source: StrPath | None = None) -> Status:
    """The state of a store, or of those in a folder; with `source`, of those whose pixels come from it."""
    found = [store_status(store) for store in stores_at(path)]
    if source is not None:
        wanted = real(source)
        # A store that cannot be read may depend on anything.
        found = [
            s
            for s in found
            if s.problem or any(Path(p).is_relative_to(wanted) for p in s.sources + s.origins)
        ]
    return Status(stores=tuple(found))
