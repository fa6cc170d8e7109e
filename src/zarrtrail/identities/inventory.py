"""Every image and label that a store holds, listed or not, so that `diff` overlooks none."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from zarrtrail.files.documents import Json
from zarrtrail.files.names import folders_above, is_litter, join, split
from zarrtrail.models.errors import DataError, UnsupportedError
from zarrtrail.ngff.attributes import ngff_in
from zarrtrail.ngff.discovery import check_group, has_pixels, node_above
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.multiscales import Node, read_node


def every_node(store: Hierarchy, top: str) -> Iterator[Node]:
    """One node for each `multiscales` entry at or below `top`. A group comes before what lies in it."""
    dropped: dict[str, set[str]] = defaultdict(set)
    for path in store.absent:
        for above in folders_above(path)[:-1]:
            dropped[split(above)[0]].add(above)
    pending = [top]
    while pending:
        group = pending.pop()
        check_group(store, group)
        if store.is_array(group):
            continue
        if "multiscales" in ngff_in(store.attributes(group)):
            try:
                entries = list(_entries(store, group))
            except UnsupportedError as error:
                store.undecodable[group], entries = str(error), []
            yield from (node for node in entries if has_pixels(store, node))
        folder = store.tree.folder(group)
        inside = (name for name in folder.folders if not (name.startswith(".zarrtrail") or is_litter(name)))
        loops = {name for name in folder.links if store.tree.leads_back(join(group, name))}
        below = {join(group, name) for name in inside if name not in loops}
        pending += sorted(below | dropped[group], key=lambda path: (len(path), path), reverse=True)


def _entries(store: Hierarchy, group: str) -> Iterator[Node]:
    """A group's nodes. A later entry, such as a second position, is named after its level 0."""
    above = node_above(store, group)
    image = above if above and group.startswith(join(above, "labels/")) else None
    first = read_node(store, group, image)
    taken = set()
    for index, scale in enumerate(ngff_in(store.attributes(group))["multiscales"]):
        node = read_node(store, group, image, index) if index else first
        path = node.arrays[0] if index else group
        shared = scale.get("coordinateTransformations") or []
        if not (isinstance(shared, list) and all(isinstance(item, dict) for item in shared)):
            where = store.root / store.attributes_path(group)
            raise DataError(
                f"{where} is not valid NGFF: its coordinateTransformations are not a list of objects"
            )
        yield replace(
            node,
            path=f"{path}#{index}" if path in taken else path,
            transformations=(*node.transformations, *filter(_has_effect, shared)),
        )
        taken.add(path)


def _has_effect(transformation: Json) -> bool:
    """Whether it moves a pixel. Some writers give all levels a scale of 1, where others say nothing."""
    for kind, neutral in (("scale", 1), ("translation", 0)):
        values: Any = transformation.get(kind)
        if transformation.get("type") == kind and isinstance(values, list):
            return any(value != neutral for value in values)
    return transformation.get("type") != "identity"
