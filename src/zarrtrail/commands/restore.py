"""`restore`, in place or to a new path."""

import logging
import shlex
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from zarrtrail.arguments import as_roots, search_places, stores_at
from zarrtrail.biomero.adoption import adopt
from zarrtrail.files import journal, lock, names, progress
from zarrtrail.files.addresses import given, is_sealed, sealed_kind
from zarrtrail.files.durable import keeping_times
from zarrtrail.files.paths import StrPath, on_disk, real
from zarrtrail.files.workers import Workers
from zarrtrail.forms.overwritten import refuse_if_overwritten
from zarrtrail.forms.private import make_private, shared_files
from zarrtrail.forms.restore import keeping_engine_times, restore_arrays
from zarrtrail.forms.sources import Search, Source, SourceError
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import InputError, RefusedError, ZarrtrailError, describe
from zarrtrail.models.sizes import format_size
from zarrtrail.models.snapshot import Roots
from zarrtrail.ngff.discovery import discover
from zarrtrail.ngff.finder import is_linked, is_node, is_shallow, is_shallow_on_any_volume, is_store
from zarrtrail.pool.census import pools_in, take_census
from zarrtrail.pool.freeing import refresh_notes
from zarrtrail.pool.pins import Pool
from zarrtrail.view.copies import copy_whole_store, local_destination

logger = logging.getLogger(__name__)

Opener = Callable[[Path], ShallowStore]


def _make_full(store: ShallowStore, output: Path | None, link: bool) -> int:
    """Restore a store in place or at `output`. Returns the bytes of dropped arrays that were copied."""
    if output:
        return copy_whole_store(store, output, link=link)
    refuse_if_overwritten(store.root, store.identifier.workers)
    if not store.hierarchy.sidecar:
        return 0
    with keeping_engine_times(store.root, store.hierarchy.sidecar.plan):
        return restore_arrays(store, link=link)


def _restore_store(path: Path, output: Path | None, opened: Opener, link: bool) -> None:
    root = real(path)
    if not output and is_sealed(root) and is_shallow_on_any_volume(root):
        raise InputError(f"{path} is {sealed_kind(root)}, which is never changed; give -o DEST")
    changes = output is None and is_node(root) and (is_shallow(root) or journal.has_leftovers(root))
    with ExitStack() as held:
        if changes:
            held.enter_context(keeping_times([root]))
            held.enter_context(journal.changing(root))
        store = opened(path)
        if not store.hierarchy.sidecar:
            discover(store.hierarchy)  # refuses a shallow image that has lost its sidecar
            gets_files = is_linked(root) and not (link or output)
            logger.info("%s is full already%s", path, ", and gets private files" if gets_files else "")
        try:
            copied = _make_full(store, output, link)
        except SourceError as error:
            raise SourceError(f"{error}{_way_out(store)}") from None
    if link and copied:
        logger.warning("%s: %s were copied, as only files of the pool are linked", path, format_size(copied))
    if not (link or output) and is_linked(root):
        make_private(root, store.identifier.workers)
    for warning in store.warnings:
        logger.warning("%s", warning)


def _way_out(store: ShallowStore) -> str:
    nodes = store.hierarchy.sidecar.plan.nodes if store.hierarchy.sidecar else ()
    if sum(node.image is None for node in nodes) < 2:
        return ""
    command = f"zarrtrail restore {shlex.quote(str(store.root))} --only NODE -o DEST"
    return f". To get the intact wells or images: {command}"


def _survey(path: Path, output: Path | None, link: bool) -> tuple[int, int]:
    """The bytes that restoring a store takes, and the length of its longest chain of shallow sources."""
    with suppress(ZarrtrailError, OSError):  # the restore itself will say what is wrong
        store = ShallowStore.for_listing(path)
        size = 0 if link else sum(array.size for array in store.hierarchy.dropped.values())
        if output:
            size += store.hierarchy.tree.size()
        elif not link and is_linked(store.root):
            size += sum(status.st_size for status in shared_files(store.root).values())
        ways = (len(found.way) for found in store.sources(False).values() if isinstance(found, Source))
        return size, max(ways, default=0)
    return 0, 0


def _require_room(folder: Path, sizes: Mapping[Path, int]) -> None:
    """Refuse to start unless each file system has room for all the stores that are to lie on it."""
    needed: Counter[int] = Counter()
    for target, size in sizes.items():
        nearest = next(filter(Path.exists, (target, *target.parents)))
        device = nearest.stat().st_dev
        needed[device] += size
        free = shutil.disk_usage(nearest).free
        if needed[device] > free:
            raise RefusedError(
                f"restoring {folder} takes at least {format_size(needed[device])}, and {format_size(free)} "
                f"is free at {nearest}. Nothing was changed. Free some space, or use --link"
            )


def _restore_folder(folder: Path, output: Path | None, opened: Opener, link: bool) -> None:
    found = stores_at(folder)
    stores = [store for store in found if is_node(store) and (output or not store.is_symlink())]
    targets = {store: output / store.relative_to(folder) if output else None for store in stores}
    surveyed = {store: _survey(store, targets[store], link) for store in stores}
    _require_room(folder, {real(targets[store] or store): size for store, (size, _) in surveyed.items()})
    failed = [store for store in found if store not in targets and is_shallow_on_any_volume(store)]
    for store in failed:
        command = f"zarrtrail restore {shlex.quote(str(store))} -o DEST"
        logger.error("%s is a link or a zip, and stays shallow; run: %s", store, command)
    pools = [] if output else _refreshed_pools(real(folder), stores)
    with progress.task("Restoring", len(stores), "stores") as task:
        # Dependents go first: a source that is restored from values may come back with other bytes.
        for store in sorted(stores, key=lambda store: -surveyed[store][1]):
            try:
                _restore_store(store, targets[store], opened, link)
            except (ZarrtrailError, OSError) as error:
                logger.error("%s", describe(error))
                failed.append(store)
            task.done += 1
    if failed:
        raise RefusedError(f"{len(failed)} of {len(found)} stores could not be restored, such as {failed[0]}")
    for pool in pools:
        _refuse_if_needed_elsewhere(real(folder), pool)


def _refreshed_pools(folder: Path, stores: list[Path]) -> list[Pool]:
    """The pools in a folder. Their notes are brought up to date, so that they tell of other stores alone."""
    pools = pools_in(folder)
    for pool in pools:
        with suppress(ZarrtrailError, OSError), lock.lease(pool.marker, alone=True):  # the restore says why
            refresh_notes(pool, take_census(pool, set(map(real, stores))))
    return pools


def _refuse_if_needed_elsewhere(folder: Path, pool: Pool) -> None:
    """Fail while stores outside a restored folder need its pool, which the user may be about to delete."""
    census = take_census(pool, set())
    users = {store for stores in census.users.values() for store in stores}
    outside = sorted(str(store) for store in users if not store.is_relative_to(folder))
    outside += [f"the store that was at {store}" for store in dict.fromkeys(census.moved + census.doubtful)]
    if outside:
        forget = shlex.join(["zarrtrail", "gc", str(folder), "--delete", "--forget", "STORE"])
        doubt = f". For one that no longer exists, run: {forget}" if census.moved or census.doubtful else ""
        raise RefusedError(
            f"the stores in {folder} are full, but {pool.folder} must stay until these are restored too: "
            f"{', '.join(outside)}{doubt}"
        )


def _restore_part(
    path: Path, only: list[str], output: Path, search: Search, roots: Roots, workers: Workers
) -> None:
    from zarrtrail.view.files import FullFiles  # it imports zarr, which costs 0.4 s
    from zarrtrail.view.subset import copy_part

    files = FullFiles(real(path), search, roots)
    copy_part(files, only, output, workers)
    for warning in files.warnings:
        logger.warning("%s", warning)


def restore(
    store: StrPath,
    output: StrPath | None = None,
    *,
    link: bool = False,
    only: str | Iterable[str] = (),
    source: StrPath | Iterable[StrPath] = (),
    roots: Mapping[str, StrPath] | None = None,
    threads: int | None = None,
) -> Path:
    """Make a store, or each store in a folder, full: in place, or at the new path `output`.

    With `link`, chunks share read-only files with the pool; without it, a linked store gets private
    files. `only` names the wells or images that the copy is to hold.

    Moved sources are looked for by content under `source`. Returns the path written.
    """
    workers = Workers(threads)
    known_roots = as_roots(roots)
    search = Search(search_places(source))
    target = None if output is None else local_destination(output)
    path = given(store) if target else on_disk(store)
    if target and target.suffix.lower() in (".ozx", ".zip"):
        command = shlex.join(["zarrtrail", "export", str(path), "-o", str(target)])
        raise InputError(f"restore writes folders; for a zipped store, run: {command}")
    parts = [only] if isinstance(only, str) else list(only)
    if parts:
        if not target or link:
            raise InputError("--only writes a copy of its own: give -o DEST, and leave out --link")
        _restore_part(path, parts, target, search, known_roots, workers)
        return real(target)

    def opened(path: Path) -> ShallowStore:
        return ShallowStore.open(path, Identifier(workers), search, known_roots, adopt)

    outer = next(filter(is_shallow, real(path).parents), None)
    if outer:
        raise InputError(f"{path} is part of the shallow store {outer}; restore that, or use --only with it")
    is_folder = path.is_dir() and not (is_store(path) or (path / names.SHALLOW).exists())
    (_restore_folder if is_folder else _restore_store)(path, target, opened, link)
    return real(target or path)
