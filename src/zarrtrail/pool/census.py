"""A census of the stores that need a pool. It shows which pins nobody needs."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from zarrtrail.files import names
from zarrtrail.files.addresses import is_sealed
from zarrtrail.files.documents import read_model
from zarrtrail.files.paths import real
from zarrtrail.models.errors import RefusedError
from zarrtrail.models.shallow import DroppedArray, Plan, PoolNote
from zarrtrail.ngff.discovery import lost_sidecar
from zarrtrail.ngff.finder import is_node, is_pool, is_shallow_on_any_volume
from zarrtrail.ngff.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.older import format1
from zarrtrail.pool.dependents import tracks_its_store
from zarrtrail.pool.pins import PIN_NAME, Pool


def stores_and_pools(folder: Path) -> Iterator[Path]:
    """The stores and pools below a folder, hidden or linked ones too. It fails where it cannot look."""
    seen = set()
    in_a_store = set()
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
            sealed = filter(is_sealed, (Path(identity, name) for name in files))
            yield from filter(is_shallow_on_any_volume, sealed)
        if has_sidecars or ".zarray" in files:
            children.clear()
        pins = filter(PIN_NAME.fullmatch, children) if has_pool else ()
        children[:] = sorted({*children} - {*pins, "lost+found"})


def pools_in(folder: Path) -> list[Pool]:
    """The pools below a folder, without those that only a link in it leads to."""
    return [Pool(path) for path in stores_and_pools(folder) if is_pool(path) and path.is_relative_to(folder)]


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
    """Whether a store's pins lie in another pool.

    Its note is then not entered here, or each pool would take the other's link for the store.
    """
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
    stored = {file: read_model(PoolNote, file) for file in pool.dependents.notes()}
    noted = {place for note in stored.values() for place in pool.dependents.places(note) if is_node(place)}
    pins = {pin.name for pin in pool.pins()}
    entered = {file.stat().st_ino for file in stored if tracks_its_store(file)}

    census = Census()
    found: set[str] = set()  # the tokens of all stores that were found
    found_near: set[str] = set()  # of those that lie near the pool, and use no other pool
    for root in searched | noted:
        store = open_hierarchy(root)
        own = read_model(PoolNote, root / names.PINS) if (root / names.PINS).exists() else None
        for pin in _pins_needed(store, own):
            census.users[pin].add(root)
        if own:
            found.add(own.token)
            is_near = root in searched and not pins.isdisjoint(own.pins)
            if is_near and not _has_another_pool(store, pool):
                found_near.add(own.token)
                if (root / names.PINS).stat().st_ino not in entered:
                    census.untracked.append(root / names.PINS)
        elif store.sidecar and root.is_dir():
            token = format1.token_of(root, store.sidecar)
            if token:
                found.add(token)

    for file in stored:
        note = format1.upgraded_pool_note(stored[file], pins)
        is_found = note.token in found
        is_forgotten = not is_found and not pool.dependents.places(note).isdisjoint(map(real, gone))
        is_a_link = tracks_its_store(file)
        store_was_deleted = is_a_link and file.stat().st_nlink == 1
        link_can_replace_it = not is_a_link and note.token in found_near
        needed = pins.intersection(note.pins)
        if store_was_deleted or link_can_replace_it or is_forgotten:
            census.spent_notes.append(file)
        elif needed and not is_found:
            census.needed_elsewhere |= needed
            if is_a_link:
                census.moved.append(note.store)
            else:
                census.doubtful.append(note.store)
    return census


def _pins_needed(store: Hierarchy, own: PoolNote | None) -> set[str]:
    """The names of the pins that a store may need. Raises if it is shallow, and nothing says which."""
    problem = None if store.sidecar or own else lost_sidecar(store)
    if problem:
        raise RefusedError(problem)
    needed = set(own.pins if own else ())
    if store.sidecar:
        # A restore falls back on a pin of its source's name, in whichever pool.
        for array in store.sidecar.plan.arrays.values():
            if array.source_digest and not _has_its_stable_source(array, store.sidecar.plan, store.root):
                needed.add(array.source_digest)
    return needed


def _has_its_stable_source(array: DroppedArray, plan: Plan, root: Path) -> bool:
    recorded = array.source.store
    places = (Path(recorded), root / plan.relative.get(recorded, recorded))
    return array.stable and any(is_node(place / array.source.path) for place in places)
