"""Reading the stores and pins that releases before 0.3.0 wrote."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from zarrtrail.forms.private import shared_files
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, ZarrtrailError
from zarrtrail.models.shallow import LinkedMarker
from zarrtrail.pool.links import has_other_names
from zarrtrail.pool.pins import Pool, has_owned_metadata
from zarrtrail.pool.space import chunk_files_in
from zarrtrail.store import names
from zarrtrail.store.array import StoredArray, list_array
from zarrtrail.store.attributes import marked_pixels
from zarrtrail.store.documents import read_model
from zarrtrail.store.finder import is_pool
from zarrtrail.store.hierarchy import Hierarchy
from zarrtrail.store.multiscales import read_node
from zarrtrail.store.own_entry import read_own_entry


def _is_older(store: Hierarchy) -> bool:
    return bool(store.sidecar and store.sidecar.schema_version < 3)


def has_stable_sources(store: Hierarchy) -> bool:
    """Whether the user had declared stable all the sources that are no pins. Format 1 knew no such thing."""
    outcome = read_own_entry(store.tree).outcome if _is_older(store) else None
    return bool(outcome and outcome.get("mode") and not outcome.get("unprotected"))


def shares_files(pin: StoredArray) -> bool:
    """Whether an older pin's files have other names. Those may be writable, and may lie in raw data."""
    return pin.is_on_disk and any(has_other_names(f"{pin.folder}/{key}") for key in pin.chunks)


def has_older_links(root: Path) -> bool:
    """Whether a store was linked by a release that also linked to raw data."""
    with suppress(ZarrtrailError, OSError):
        return read_model(LinkedMarker, root / names.LINKED).schema_version == 1
    return False


def has_foreign_links(root: Path) -> bool:
    """Whether an older linked store still has hard links, which may lead into raw data."""
    return has_older_links(root) and bool(shared_files(root))


def is_pinned(store: Path, pool: Path | None) -> bool:
    """Whether an older pin in this pool, or in one above a store, has its files. That left no sign in it."""
    folders = {pool, *(folder / names.DEFAULT_POOL for folder in store.parents)}
    pools = [Pool(folder) for folder in folders if folder and is_pool(folder)]
    pins = [pin for found in pools for pin in found.pins() if not has_owned_metadata(pin)]
    if not pins:
        return False
    inodes = {status.st_ino for status in shared_files(store).values()}
    return bool(inodes) and any(file.inode in inodes for pin in pins for file in chunk_files_in(pin))


def misplaced_labels(store: Hierarchy, identifier: Identifier) -> Iterator[str]:
    """Labels that have come from another dropped image. Only they show a swap of wells in an older store."""
    if not store.sidecar:
        return
    on_disk = Hierarchy(store.tree, None)
    images = {
        path for path in store.sidecar.plan.dropped_images if not marked_pixels(on_disk.attributes(path))
    }
    kept = [node for node in store.sidecar.plan.nodes if node.image in images and not node.arrays]
    by_digest = {node.digest: node for node in kept}
    if len(images) < 2:
        return
    for node in kept:
        with suppress(DataError):  # a label may have been edited or removed since
            digest = identifier.digest(
                list_array(store.tree, read_node(store, node.path, node.image).arrays[0])
            )
            other = by_digest.get(digest)
            if digest != node.digest and other and other.image != node.image:
                yield (
                    f"{store.root / node.path} was at {other.path} when the store was made shallow, so it "
                    "would get another image's pixels. Move the folders back, restore, and move them then"
                )
