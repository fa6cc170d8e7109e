"""Pointing a shallow store at sources that have moved."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from zarrtrail.forms.changes import pool_note, readme
from zarrtrail.forms.outcomes import outcome_sidecar, read_outcome
from zarrtrail.forms.pins import Pool
from zarrtrail.forms.sources import Source, SourceError, relocator
from zarrtrail.forms.store import ShallowStore
from zarrtrail.models.errors import ZarrtrailError
from zarrtrail.models.shallow import DroppedArray
from zarrtrail.models.snapshot import Place
from zarrtrail.store import journal, names
from zarrtrail.store.documents import serialize
from zarrtrail.store.files import real
from zarrtrail.store.finder import enclosing_store, is_pool, is_zipped
from zarrtrail.store.zips import Zip


def _place_of(found: Source) -> Place:
    array, top = Path(found.array.folder), found.way[-1]
    store = top if is_zipped(top) else array.parent if is_pool(array.parent) else enclosing_store(array)
    return Place(store=str(real(store or array)), path=os.path.relpath(array, store or array))


def _find(store: ShallowStore, dropped: DroppedArray) -> Source:
    def accept(source: Source) -> bool:
        folder = Path(source.array.folder)
        is_apart = not (source.array.has_links or real(folder).is_relative_to(store.root))
        return is_apart and store.locator.holds(source)

    return store.locator.find(dropped, accept)


def relink_store(store: ShallowStore, searching: ShallowStore) -> tuple[list[str], list[str]]:
    """Give each array that has lost its source a proven one that `searching` finds.

    Returns the new sources, and why arrays still have none. The caller holds the claim.
    """
    if not store.hierarchy.sidecar:  # it is full, now that an interrupted change is undone
        return [], []
    sidecar, root, identifier = store.hierarchy.sidecar, store.root, store.identifier
    current, pool = relocator(sidecar.plan, root), next(map(Pool, store.locator.nearby_pools), None)
    found, problems = {}, []
    for path, held in store.sources(True).items():
        if isinstance(held, SourceError) and store.hierarchy.dropped[path].source_digest:
            try:
                found[path] = _find(searching, store.hierarchy.dropped[path])
            except SourceError as error:
                problems.append(str(error))
    if not found:
        return [], problems
    places = {path: _place_of(source) for path, source in found.items()}
    in_use = {current(array.source).store for array in sidecar.plan.arrays.values()}
    pools = {
        Path(path) for path in in_use | {place.store for place in places.values()} if is_pool(Path(path))
    }
    with ExitStack() as leases:
        for folder in sorted(pools | ({pool.folder} if pool else set())):
            leases.enter_context(Pool(folder).held())
        arrays = {}
        for path, (array, expected, _) in found.items():
            digest, place = identifier.digest(array), places[path]
            with suppress(OSError):  # it is then referred to
                if pool and not isinstance(array.volume, Zip):
                    pool.flush([pool.pin(array, digest, identifier)], identifier.workers)
                    place = Place(store=str(pool.folder), path=digest)
            now = {
                "source": place,
                "source_digest": digest,
                "source_size": array.size,
                "values": expected.values,
            }
            arrays[path] = sidecar.plan.arrays[path].model_copy(update=now)
        stores = {place.store for place in (*places.values(), *(array.source for array in arrays.values()))}
        _write(store, arrays, places, {other: os.path.relpath(other, root) for other in stores})
    return sorted({place.store for place in places.values()}), problems


def _write(
    store: ShallowStore, arrays: dict[str, DroppedArray], places: dict[str, Place], relative: dict[str, str]
) -> None:
    assert store.hierarchy.sidecar
    sidecar, root, tree = store.hierarchy.sidecar, store.root, store.hierarchy.tree
    plan = sidecar.plan.with_arrays(arrays, relative)
    nodes = []
    for node in plan.nodes:
        level = places.get(node.arrays[0].path) if node.arrays else None
        if level and not is_pool(Path(level.store)):
            origin = Place(store=level.store, path=names.split(level.path)[0])
            node = node.model_copy(update={"origin": origin})
        nodes.append(node)
    plan = plan.model_copy(update={"nodes": tuple(nodes)})
    current = relocator(plan, root)
    sources = {array.source.path: current(array.source).named for node in nodes for array in node.arrays}
    needed = tuple(sorted({current(array.source).named for node in nodes for array in node.arrays}))
    files = {
        names.SHALLOW: serialize(sidecar.model_copy(update={"plan": plan}).to_dict()),
        names.README: readme(needed),
    }
    pools = [Pool(Path(source)) for source in needed if is_pool(Path(source))]
    with suppress(ZarrtrailError):  # it is for reports only
        unprotected = tuple(source for source in needed if not is_pool(Path(source)))
        files[names.OUTCOME] = outcome_sidecar(
            read_outcome(root).model_copy(update={"sources": needed, "unprotected": unprotected})
        )
    if note := pool_note(root, sources):
        files[names.PINS] = note
    transaction = journal.Transaction(tree, store.identifier.workers)
    for name, data in files.items():
        transaction.write(name, data)

    def enter_in_pools() -> None:
        for pool in pools:
            pool.dependents.add_note(root / names.PINS)
        for folder in store.locator.nearby_pools[:1]:
            Pool(folder).add_reference(root, needed)

    transaction.commit(enter_in_pools)
