"""Which pins of a pool can be shown to be unneeded."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from zarrtrail.models.errors import RefusedError
from zarrtrail.models.shallow import PoolNote
from zarrtrail.pool.dependents import tracks_its_store
from zarrtrail.pool.pins import PIN_NAME, Pool
from zarrtrail.store import names
from zarrtrail.store.documents import read_model
from zarrtrail.store.files import real
from zarrtrail.store.finder import is_node, is_pool, is_shallow_zip
from zarrtrail.store.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.store.ngff import lost_sidecar

_ZIPS = (".zip", ".ozx")


def stores_and_pools(folder: Path) -> Iterator[Path]:
    """The stores and pools below a folder, hidden or linked ones too. It fails where it cannot look."""
    seen, in_a_store = set(), set()
    for path, children, files in os.walk(folder, onerror=_unless_gone, followlinks=True):
        identity = os.path.realpath(path)
        if identity in seen:
            children.clear()
            continue
        seen.add(identity)
        has_pool = names.POOL in files
        has_sidecars = names.SHALLOW in files or names.PINS in files or names.WORK in children
        is_inside = os.path.dirname(path) in in_a_store
        is_zarr = not names.METADATA.isdisjoint(files)
        if is_inside or is_zarr:
            in_a_store.add(path)
        if has_pool or has_sidecars or (is_zarr and not is_inside):
            yield Path(identity)
        if not is_inside:
            zips = (Path(identity, name) for name in files if name.lower().endswith(_ZIPS))
            yield from filter(is_shallow_zip, zips)
        if has_sidecars or ".zarray" in files:
            children.clear()
        pins = filter(PIN_NAME.fullmatch, children) if has_pool else ()
        children[:] = sorted({*children} - {*pins, "lost+found"})


def _unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


@dataclass
class Census:
    """What is known about the stores that need one pool."""

    users: dict[str, set[Path]] = field(default_factory=lambda: defaultdict(set))  # the found ones, by pin
    needed_elsewhere: set[str] = field(default_factory=set)  # the pins of stores that were not found
    moved: list[str] = field(default_factory=list)  # the old paths of stores that have moved
    doubtful: list[str] = field(default_factory=list)  # those of stores that may have moved or been deleted
    spent_notes: list[Path] = field(default_factory=list)
    untracked: list[Path] = field(default_factory=list)  # stores' notes that the pool has no link to

    def is_needed(self, pin: Path) -> bool:
        digest = pin.name.partition(".damaged-")[0]
        return digest in self.users or digest in self.needed_elsewhere


def _has_another_pool(store: Hierarchy, pool: Pool) -> bool:
    """Such a store's note is not entered here, or each pool would take the other's link for the store."""
    if not store.sidecar:
        return False
    plan = store.sidecar.plan
    recorded = {array.source.store for array in plan.arrays.values() if array.is_pinned}
    places = {*map(real, recorded), *(real(store.root / plan.relative.get(path, path)) for path in recorded)}
    return pool.folder not in places and any(map(is_pool, places))


def take_census(pool: Pool, searched: set[Path], gone: Collection[Path] = ()) -> Census:
    """Find out which stores need which pins of a pool.

    `searched` are the stores that were found near the pool, and the pool's notes lead to the others.
    `gone` are the places of stores that the user says no longer exist, nor any shallow copy of them.
    """
    census = Census()
    notes = {file: read_model(PoolNote, file) for file in pool.dependents.notes()}
    places = {file: set(filter(is_node, pool.dependents.places(note))) for file, note in notes.items()}
    pins = {pin.name for pin in pool.pins()}
    linked = {file.stat().st_ino for file in notes if tracks_its_store(file)}
    found_near, tokens = set[str](), set[str]()
    for root in searched.union(*places.values()):
        store = open_hierarchy(root)
        own = read_model(PoolNote, root / names.PINS) if (root / names.PINS).exists() else None
        problem = None if store.sidecar or own else lost_sidecar(store)
        if problem:
            raise RefusedError(problem)
        # A restore falls back on a pin of its source's name, in whichever pool.
        dropped = store.sidecar.plan.arrays.values() if store.sidecar else ()
        for pin in (
            *(array.source_digest for array in dropped if not array.stable),
            *(own.pins if own else ()),
        ):
            census.users[pin or ""].add(root)
        if own:
            tokens.add(own.token)
        if store.sidecar and root.is_dir() and not (own or store.tree.has_file(names.README)):
            found_near.add(store.sidecar.plan.store)
        elif (
            own and root in searched and not pins.isdisjoint(own.pins) and not _has_another_pool(store, pool)
        ):
            found_near.add(own.token)
            if (root / names.PINS).stat().st_ino not in linked:
                census.untracked.append(root / names.PINS)

    for file, note in notes.items():
        # Format 1 names no pins, so its store may need any.
        needs = pins.intersection(note.pins) if note.token else pins
        is_forgotten = note.token not in tokens and not pool.dependents.places(note).isdisjoint(
            map(real, gone)
        )
        if tracks_its_store(file):
            if file.stat().st_nlink == 1 or is_forgotten:
                census.spent_notes.append(file)
            elif note.token not in tokens and needs:
                census.needed_elsewhere |= needs
                census.moved.append(note.store)
        elif note.token in found_near:
            census.spent_notes.append(file)
        elif note.token in tokens or (not note.token and note.store in found_near):
            continue
        elif is_forgotten:
            census.spent_notes.append(file)
        elif needs:
            census.needed_elsewhere |= needs
            census.doubtful.append(note.store)
    return census
