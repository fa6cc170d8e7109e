"""Making safe the stores that rest on files which something else may change or delete.

Earlier releases pinned raw data by hard links, and referred to sources that nobody had declared stable.
"""

import shlex
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from zarrtrail.files import journal
from zarrtrail.files.durable import keeping_times
from zarrtrail.files.workers import Workers
from zarrtrail.forms.private import make_private, mark_linked, shared_files
from zarrtrail.forms.relinking import take_sources
from zarrtrail.forms.sources import Source, SourceError
from zarrtrail.forms.store import ShallowStore
from zarrtrail.forms.unprotected import has_foreign_links
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, ZarrtrailError
from zarrtrail.ngff.array import open_array
from zarrtrail.ngff.finder import is_shallow
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.older.format2 import may_link_to_raw_data
from zarrtrail.pool.hardlinks import make_read_only
from zarrtrail.pool.keeping import Keeping
from zarrtrail.pool.pins import Pool, is_owned
from zarrtrail.pool.space import chunk_files_in


def unprotected_message(folder: Path) -> str:
    """The problem of an unprotected store, with the command that ends it."""
    command = shlex.join(["zarrtrail", "protect", str(folder)])
    return f"its pixels lie in files that something else may change or delete; to copy them, run: {command}"


def is_unprotected(root: Path) -> bool:
    with suppress(ZarrtrailError, OSError):  # the report says what is wrong with it
        if is_shallow(root):
            needs = ShallowStore.for_listing(root).needs()
            return any(need.unprotected for need in needs) or has_foreign_links(root)
        return has_foreign_links(root)
    return False


def rests_on(root: Path, places: Collection[Path]) -> bool:
    """Whether a store is unprotected, and its pixels lie in one of these places or came from there."""
    if not is_unprotected(root):
        return False
    needs = ShallowStore.for_listing(root).needs()
    found = [Path(path) for need in needs if need.unprotected for path in (need.source, need.origin) if path]
    is_near = any(
        path.is_relative_to(place) or place.is_relative_to(path) for path in found for place in places
    )
    return is_near or has_foreign_links(root)


def adopt_pins(pool: Pool, stores: Sequence[Path], private: Sequence[Path] = ()) -> None:
    """Make the pool the owner of each pin whose files have names only there and in `stores`.

    That takes no space: the files become read-only, and those stores count as linked. So do the `private`
    stores that share a file with the pool, but their files keep their modes.
    """
    pins = []
    for folder in pool.pins():
        with suppress(DataError, OSError):
            pins.append(open_array(folder))
    unowned = [pin for pin in pins if not is_owned(pin)]
    if not (unowned or any(map(may_link_to_raw_data, stores))):
        return
    in_pool = Counter(file.inode for folder in pool.pins() for file in chunk_files_in(folder))
    files = {store: shared_files(store) for store in (*stores, *private)}
    known_names = in_pool + Counter(status.st_ino for store in stores for status in files[store].values())

    for store, shared in files.items():
        is_all_known = all(status.st_nlink == known_names[status.st_ino] for status in shared.values())
        is_suspect = may_link_to_raw_data(store)
        if is_suspect or any(status.st_ino in in_pool for status in shared.values()):
            with suppress(ZarrtrailError, OSError), keeping_times([store]), journal.changing(store):
                mark_linked(store, {} if is_suspect and is_all_known else None)
    for pin in unowned:
        chunks = list(chunk_files_in(Path(pin.folder)))
        if all(chunk.names == known_names[chunk.inode] for chunk in chunks):
            with suppress(OSError), pool.held():  # another user's stays as it is, and is reported
                for chunk in chunks:
                    make_read_only(chunk.path)
                pool.adopt(pin)


def _proven_source(store: ShallowStore, path: str, keeping: Keeping) -> Source:
    """A source that has been read and proved. A stable one is preferred, because it needs no copy."""
    dropped = store.hierarchy.dropped[path]
    locator = store.locator
    with suppress(SourceError):
        return locator.find(dropped, lambda found: keeping.is_stable(found.way[-1]) and locator.holds(found))
    return locator.find(dropped)


def protect(root: Path, keeping: Keeping, workers: Workers) -> None:
    """Give the pool its own copy of each unprotected source of a store, and end its links to other data."""
    with keeping_times([root]), journal.changing(root):
        if has_foreign_links(root):
            make_private(root, workers)
        store = ShallowStore(open_hierarchy(root), Identifier(workers))
        unprotected = [
            path
            for path, found in store.sources(False).items()
            if isinstance(found, Source) and not store.is_protected(found)
        ]
        if unprotected:
            proven = {path: _proven_source(store, path, keeping) for path in unprotected}
            take_sources(store, proven, keeping)
