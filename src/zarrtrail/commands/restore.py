"""`restore`, in place or to a new path."""

import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from zarrtrail.biomero.adoption import open_any
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import InputError, RefusedError
from zarrtrail.shallow.restore import restore_arrays, restore_copy
from zarrtrail.shallow.snapshots import source_stores
from zarrtrail.shallow.sources import Locator
from zarrtrail.shallow.store import ShallowStore
from zarrtrail.store import journal
from zarrtrail.store.arguments import as_paths, as_roots, existing_folder
from zarrtrail.store.files import StrPath, real
from zarrtrail.store.finder import is_node, is_shallow
from zarrtrail.store.hierarchy import Hierarchy
from zarrtrail.store.ngff import discover
from zarrtrail.store.workers import Workers

logger = logging.getLogger(__name__)


def _check_destination(store: Hierarchy, given: StrPath) -> None:
    destination = real(given)
    for other in (store.root, *map(Path, source_stores(store))):
        if destination.is_relative_to(other):
            raise RefusedError(
                f"{given} is or lies in {other}; choose a path outside the store and its sources"
            )
    if os.path.lexists(given) and not is_node(destination):
        raise InputError(f"{given} exists already; choose a new path")


def restore(
    store: StrPath,
    output: StrPath | None = None,
    *,
    source: StrPath | Iterable[StrPath] = (),
    roots: Mapping[str, StrPath] | None = None,
    threads: int | None = None,
) -> Path:
    """Make a shallow store full, in place or at the new path `output`. Returns the full store's path.

    Moved sources are looked for by content under `source`.
    """
    identifier, known_roots = Identifier(Workers(threads)), as_roots(roots)
    search, root = [existing_folder(folder) for folder in as_paths(source)], real(store)
    with ExitStack() as locks:
        if output is None and is_node(root) and (is_shallow(root) or journal.has_leftovers(root)):
            locks.enter_context(journal.changing(root))
        opened, notes = open_any(store, known_roots, identifier)
        locator = Locator(opened, identifier, search, known_roots)
        if not opened.sidecar:
            discover(opened)  # refuses a shallow image that has lost its record
            logger.info("%s is full already", store)
        if output is not None:
            _check_destination(opened, output)
            restore_copy(ShallowStore(opened, identifier, search, known_roots), real(output))
        elif opened.sidecar:
            restore_arrays(opened, locator, identifier)
    for note in notes:
        logger.warning("%s", note)
    return real(output) if output is not None else root
