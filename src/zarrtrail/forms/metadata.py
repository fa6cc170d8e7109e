"""The metadata that a shallow store has once it is full again. `restore` writes it, and `verify` tries it."""

import os
from collections.abc import Collection

from zarrtrail.models.errors import DataError, RefusedError
from zarrtrail.store import names
from zarrtrail.store.attributes import ngff_in, reveal_image, with_attributes, without_levels
from zarrtrail.store.documents import Json, parse, serialize
from zarrtrail.store.edit import Edits
from zarrtrail.store.hierarchy import Hierarchy
from zarrtrail.store.tree import Tree


def restored_documents(store: Hierarchy, tree: Tree, lacking: Collection[str] = ()) -> dict[str, bytes]:
    """The documents to write into `tree`, the store's or a copy's, besides those that the sidecar holds.

    `lacking` are the pyramid levels that do not come back.
    """
    assert store.sidecar
    edits, rewritten, plan = Edits(tree), {}, store.sidecar.plan
    for group, taken in store.hidden.items():
        if group in plan.by_path and "multiscales" not in ngff_in(store.attributes(group)):
            raise RefusedError(f"{store.root / names.SHALLOW} lacks the multiscales of the image {group}")
        edits.set_attributes(group, reveal_image(edits.attributes(group), taken))
    returning: dict[str, Json] = {}
    for path, data in store.absent.items():
        try:
            if names.split(path)[0] not in lacking:
                returning[path] = parse(data, f"{path} in {store.root / names.SHALLOW}")
        except DataError:
            # Release 0.1.0, which wrote no README, took such documents. They come back as they were.
            if store.tree.has_file(names.README):
                raise
    for node in plan.nodes if lacking else ():
        if gone := {os.path.relpath(array.path, node.path) for array in node.arrays if array.path in lacking}:
            if node.path in store.hidden:
                edits.set_attributes(node.path, without_levels(edits.attributes(node.path), gone))
            else:
                path = store.attributes_path(node.path)
                kept = without_levels(store.attributes(node.path), gone)
                returning[path] = with_attributes(path, returning[path], kept)
                rewritten[path] = serialize(returning[path])
    edits.consolidate(returning=returning, deviations=store.sidecar.consolidated)
    return rewritten | edits.files()
