"""What stores and pins of formats 1 and 2 do not say themselves, worked out from what they have."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from zarrtrail.forms.private import shared_files
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, ZarrtrailError
from zarrtrail.models.shallow import LinkedMarker
from zarrtrail.pool.links import has_other_names
from zarrtrail.store import names
from zarrtrail.store.array import StoredArray, list_array
from zarrtrail.store.attributes import marked_pixels
from zarrtrail.store.documents import read_model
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
    """Whether such a store still shares files, with nobody knows what."""
    return has_older_links(root) and bool(shared_files(root))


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
    for node in kept if len(images) > 1 else ():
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
