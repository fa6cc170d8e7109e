"""Finding the dropped images whose folders have changed places, as in a swap of wells."""

from collections.abc import Iterator
from contextlib import suppress

from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, RefusedError
from zarrtrail.ngff.array import list_array
from zarrtrail.ngff.attributes import marked_pixels
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.multiscales import read_node


def misplaced_images(store: Hierarchy) -> Iterator[str]:
    """Images whose marker names other pixels than were dropped at their path."""
    for node in store.sidecar.plan.nodes if store.sidecar else ():
        if node.arrays and node.arrays[0].path in store.dropped:
            try:
                store.require_in_place(node.arrays[0].path)
            except RefusedError as error:
                yield str(error)


def misplaced_labels(store: Hierarchy, identifier: Identifier) -> Iterator[str]:
    """Labels that have come from another dropped image. They show a swap of images that have no marker."""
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
