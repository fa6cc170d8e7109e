"""Giving the dropped arrays of a shallow store other sources: moved ones, or pins that the pool owns."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from zarrtrail.files import journal, names
from zarrtrail.files.access import readers_of
from zarrtrail.files.addresses import is_sealed
from zarrtrail.files.documents import serialize
from zarrtrail.files.own_entry import write_own_entry
from zarrtrail.files.paths import as_path, real
from zarrtrail.files.urls import is_remote
from zarrtrail.forms.changes import pool_note, readme
from zarrtrail.forms.outcomes import own_outcome, with_outcome
from zarrtrail.forms.sources import Source, SourceError, recorded_sources, relocator, sources_of
from zarrtrail.forms.store import ShallowStore
from zarrtrail.models.errors import RefusedError
from zarrtrail.models.shallow import DroppedArray, Plan
from zarrtrail.models.snapshot import Place
from zarrtrail.ngff.finder import enclosing_store, is_pool
from zarrtrail.pool.keeping import Keeping, default_pool
from zarrtrail.pool.pins import Pool


def pool_for(store: Path, named: Path) -> Path:
    """The pool for a store's new pins: one that it uses in the folder that was named, or the default one."""
    in_use = (path for path in sorted(sources_of(store)) if is_pool(path) and path.is_relative_to(named))
    return next(in_use, default_pool(named))


def _place_of(found: Source) -> Place:
    array = as_path(found.array.folder)
    top = found.way[-1]
    if is_sealed(top):
        store = top
    else:
        store = array.parent if is_pool(array.parent) else enclosing_store(array) or array
    return Place(store=str(real(store)), path=os.path.relpath(array, store))


def find_moved(store: ShallowStore, searching: ShallowStore) -> tuple[dict[str, Source], list[str]]:
    """A proven source for each array that has lost its own, and why others still have none."""
    if not store.hierarchy.sidecar:
        return {}, []
    current = relocator(store.hierarchy.sidecar.plan, store.root)

    def accept(source: Source) -> bool:
        is_apart = not (source.array.has_links or real(source.array.folder).is_relative_to(store.root))
        return is_apart and searching.locator.holds(source)

    def is_lost(dropped: DroppedArray, held: Source | SourceError) -> bool:
        """Whether an array has no source, or only a stand-in for it that may not last."""
        if isinstance(held, SourceError):
            return True
        recorded = current(dropped.source)
        return not recorded.root and real(held.way[0]) != real(recorded.store)

    found = {}
    problems = []
    for path, held in store.sources(True).items():
        dropped = store.hierarchy.dropped[path]
        if dropped.source_digest and is_lost(dropped, held):
            try:
                found[path] = searching.locator.find(dropped, accept)
            except SourceError as error:
                problems.append(str(error))
    return found, problems


def take_sources(store: ShallowStore, found: Mapping[str, Source], keeping: Keeping) -> list[str]:
    """Rest a store's arrays on sources that have just been read and proved. Returns where those lay.

    A stable source is referred to, and any other is copied into the pool. The caller holds the claim.
    """
    assert store.hierarchy.sidecar and keeping.pool
    pool = Pool(keeping.pool)
    places = {path: _place_of(source) for path, source in found.items()}
    with ExitStack() as claims:
        in_use = map(Path, recorded_sources(store.hierarchy.sidecar.plan, store.root))
        stable = {path for path, place in places.items() if _is_stable(store, path, place, keeping)}
        pools = {*filter(is_pool, in_use), *([pool.folder] if found.keys() - stable else [])}
        for folder in sorted(pools):
            claims.enter_context(Pool(folder).held())
        arrays = {}
        for path, source in found.items():
            digest = store.identifier.digest(source.array)
            now = {
                "source": places[path] if path in stable else _copied_into(pool, source, digest, store),
                "source_digest": digest,
                "source_size": source.array.size,
                "values": source.expected.values,
                "stable": path in stable,
            }
            arrays[path] = store.hierarchy.dropped[path].model_copy(update=now)
        _write(store, _with_sources(store, arrays, places))
    return sorted({place.store for place in places.values()})


def _is_stable(store: ShallowStore, path: str, place: Place, keeping: Keeping) -> bool:
    """Whether a source is stable. One that was declared so stays so where it has moved to."""
    is_declared = store.hierarchy.dropped[path].stable or keeping.is_stable(Path(place.store))
    return is_declared and not is_pool(Path(place.store))


def _copied_into(pool: Pool, source: Source, digest: str, store: ShallowStore) -> Place:
    identifier = store.identifier
    readers = readers_of(store.root / names.SHALLOW, beside=pool.folder)
    pin = pool.intact(digest, identifier)
    pin = pin or pool.take(source.array, digest, identifier, readers, linkable=(), may_copy=True)
    if not (pin and pool.open_to(pin, readers)):
        raise RefusedError(f"{pool.folder / digest} cannot be made to hold the pixels of {store.root}")
    pool.keep_for_shallow_store([pin], identifier.workers)
    return Place(store=str(pool.folder), path=digest)


def _with_sources(
    store: ShallowStore, arrays: Mapping[str, DroppedArray], places: Mapping[str, Place]
) -> Plan:
    """The store's plan with these arrays. A store in which level 0 was found becomes the origin."""
    assert store.hierarchy.sidecar
    holders = {place.store for place in (*places.values(), *(array.source for array in arrays.values()))}
    relative = {holder: os.path.relpath(holder, store.root) for holder in holders if not is_remote(holder)}
    plan = store.hierarchy.sidecar.plan.with_arrays(arrays, relative)
    nodes = []
    for node in plan.nodes:
        level = places.get(node.arrays[0].path) if node.arrays else None
        if level and not is_pool(Path(level.store)):
            origin = Place(store=level.store, path=names.split(level.path)[0])
            node = node.model_copy(update={"origin": origin})
        nodes.append(node)
    return plan.model_copy(update={"nodes": tuple(nodes)})


def _write(store: ShallowStore, plan: Plan) -> None:
    assert store.hierarchy.sidecar
    root, tree = store.root, store.hierarchy.tree
    current = relocator(plan, root)
    sources = [current(array.source) for node in plan.nodes for array in node.arrays]
    needed = tuple(sorted({place.named for place in sources}))
    sidecar = store.hierarchy.sidecar.model_copy(update={"plan": plan})
    files = {names.SHALLOW: serialize(sidecar.to_dict())}
    if tree.has_file(names.README):
        files[names.README] = readme(needed)
    note = pool_note(root, {place.path: place.named for place in sources})
    if note:
        files[names.PINS] = note
    transaction = journal.Transaction(tree, store.identifier.workers)
    for name, data in files.items():
        transaction.write(name, data)
    if not note and tree.has_file(names.PINS):
        transaction.remove(names.PINS)
    outcome = own_outcome(root)
    if outcome:
        now = {"sources": needed}
        write_own_entry(transaction, tree, with_outcome(tree, outcome.model_copy(update=now)))

    def enter_in_pools() -> None:
        for pool in filter(is_pool, map(Path, needed)):
            Pool(pool).dependents.add_note(root / names.PINS)

    transaction.commit(enter_in_pools)
