"""`relink`: finding moved sources by their content, once."""

from collections.abc import Iterable
from pathlib import Path

from zarrtrail.arguments import search_places, stores_at
from zarrtrail.files import journal, names, progress
from zarrtrail.files.durable import keeping_times
from zarrtrail.files.paths import StrPath, on_disk, real
from zarrtrail.files.workers import Workers
from zarrtrail.forms.relinking import find_moved, pool_for, take_sources
from zarrtrail.forms.sources import Search
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import InputError, ZarrtrailError, describe
from zarrtrail.models.status import Relinked, Relinking
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.pool.keeping import Keeping


def _relink(path: Path, named: Path, identifier: Identifier, search: Search) -> Relinked:
    root = real(path)
    try:
        with keeping_times([root]), journal.changing(root):
            hierarchy = open_hierarchy(root)
            store = ShallowStore(hierarchy, identifier)
            found, problems = find_moved(store, ShallowStore(hierarchy, identifier, search))
            sources = take_sources(store, found, Keeping(pool_for(root, named))) if found else []
    except (ZarrtrailError, OSError) as error:
        sources = []
        problems = [describe(error)]
    return Relinked(path=str(path), sources=tuple(sources), problems=tuple(problems))


def relink(path: StrPath, source: StrPath | Iterable[StrPath], *, threads: int | None = None) -> Relinking:
    """Find the lost sources of a store, or of each store in a folder, under `source`, and remember them.

    A source is taken only after all of it has been read and proved. Those that are in place stay. One that
    was stable is referred to at its new place, and any other is copied into the pool.
    """
    search = Search(search_places(source))
    if not search:
        raise InputError("say where to look, with --source")
    stores = [
        store
        for store in stores_at(on_disk(path))
        if (store / names.SHALLOW).exists() or journal.has_leftovers(store)
    ]
    identifier = Identifier(Workers(threads))
    found = []
    with progress.task("Relinking", len(stores), "stores") as task:
        for store in stores:
            found.append(_relink(store, real(path), identifier, search))
            task.done += 1
    return Relinking(ok=not any(store.problems for store in found), stores=tuple(found))
