"""Discovery of the images and labels in an OME-Zarr, NGFF 0.1 to 0.6."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from zarrtrail.files import names
from zarrtrail.files.documents import Json
from zarrtrail.files.names import join
from zarrtrail.models.errors import DataError, InputError, RefusedError, UnsupportedError, ZarrtrailError
from zarrtrail.models.snapshot import Profile, StoreKind
from zarrtrail.ngff.attributes import is_shallow_image, ngff_in
from zarrtrail.ngff.chunks import require_known_encoding
from zarrtrail.ngff.finder import is_shallow
from zarrtrail.ngff.formats import refuse_unknown_fields
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.multiscales import Node, child_path, read_node
from zarrtrail.ngff.tree import Tree


def _listed(store: Hierarchy, group: str, entries: Any) -> Iterator[str]:
    """The listed children that were really written."""
    if not isinstance(entries, list):
        raise DataError(f"{store.root / store.attributes_path(group)} is not valid NGFF: a list is missing")
    paths = (child_path(store, group, e.get("path") if isinstance(e, dict) else e) for e in entries)
    return (path for path in dict.fromkeys(paths) if store.is_node(path) or _has_plain_folder(store, path))


def _has_plain_folder(store: Hierarchy, path: str) -> bool:
    return store.tree.has_folder(path) and _is_plain(store, path)


def _children(store: Hierarchy, group: str, ngff: Json) -> Iterable[str]:
    for kind, key in (("plate", "wells"), ("well", "images")):
        if isinstance(ngff.get(kind), dict):
            return _listed(store, group, ngff[kind].get(key))
    folder = store.tree.folder(group)
    found = [join(group, name) for name in sorted(folder.folders, key=lambda name: (len(name), name))]
    return [
        path for path in found if (store.is_node(path) or _is_plain(store, path)) and not store.is_array(path)
    ]


def _is_plain(store: Hierarchy, folder: str) -> bool:
    """Whether a folder without metadata may hold images. Some writers leave such folders between groups."""
    return not (names.split(folder)[1].startswith((".", "__MACOSX")) or store.tree.is_behind_link(folder))


def _node_at(store: Hierarchy, path: str, image: str | None = None) -> list[Node]:
    """The image or label at a path. One whose chunks lie in a way that we do not know is left alone."""
    try:
        return [read_node(store, path, image)]
    except UnsupportedError as error:
        store.undecodable[path] = str(error)
        return []


def _labels(store: Hierarchy, image: str) -> Iterator[Node]:
    group = join(image, "labels")
    if store.tree.has_folder(group):
        for path in _listed(store, group, ngff_in(store.attributes(group)).get("labels") or []):
            if "multiscales" in ngff_in(store.attributes(path)):
                yield from _node_at(store, path, image)


def has_pixels(store: Hierarchy, node: Node) -> bool:
    """Whether a node has any values. One of length 0 has no identity, and is left alone."""
    return store.layout(node.arrays[0]).nbytes > 0


def check_group(store: Hierarchy, group: str) -> None:
    """Refuse a group whose images would be overlooked or misread."""
    attributes = store.attributes(group)
    if group != "." and store.tree.has_file(join(group, names.SHALLOW)):
        raise RefusedError(f"{store.root / group} is a shallow store inside another store; restore it first")
    if is_shallow_image(attributes):
        raise RefusedError(
            f"{store.root / group} is a shallow image, but {store.root} has no {names.SHALLOW}. Name the "
            "root of its store, or for a store that BIOMERO made shallow, restore it with --root NAME=PATH"
        )
    # A store that is shallow already must come back, whatever its fields.
    if not store.sidecar and store.zarr_format(group) == 3 and not store.is_array(group):
        path = join(group, names.V3)
        refuse_unknown_fields(store.document(path), store.tree.locate(path))


def _search(store: Hierarchy, group: str) -> Iterator[Node]:
    check_group(store, group)
    if store.is_array(group):
        return
    ngff = ngff_in(store.attributes(group))
    if "multiscales" in ngff:
        for node in _node_at(store, group):
            if has_pixels(store, node):
                yield node
                if node.role == "image":
                    yield from (label for label in _labels(store, group) if has_pixels(store, label))
        return
    for child in _children(store, group, ngff):
        if not (store.tree.is_behind_link(child) and store.tree.leads_back(child)):
            yield from _search(store, child)


def node_above(store: Hierarchy, path: str) -> str | None:
    """The nearest image or label that a path lies in."""
    for group in names.folders_above(path):
        if "multiscales" in ngff_in(store.attributes(group)):
            return group
    return None


def _search_from(store: Hierarchy, scope: str) -> list[Node]:
    """The nodes of a scope, even if the group above does not list it yet."""
    above = node_above(store, scope)
    if above is None:
        return list(_search(store, scope))
    in_labels = f"{scope}/".startswith(join(above, "labels/"))
    if "multiscales" in ngff_in(store.attributes(scope)):
        found = _node_at(store, scope, above) if in_labels else list(_search(store, scope))
    elif in_labels:
        found = [label for label in _labels(store, above) if label.path.startswith(f"{scope}/")]
    else:
        owner = _search_from(store, above)[:1]
        found = [node for node in owner if any(f"{scope}/".startswith(f"{a}/") for a in node.arrays)]
    return [node for node in found if has_pixels(store, node)]


def discover(store: Hierarchy, scope: str = ".") -> list[Node]:
    """Each image at or below `scope`, followed by its listed labels. Anything else is left alone.

    Only the scope and the groups above it are read. A scope in a level stands for that level's node.
    """
    nodes = _search_from(store, scope)
    owned = [array for node in nodes for array in node.arrays]
    distinct = set(owned)
    paths = (*owned, *(node.path for node in nodes))
    is_nested = any(not distinct.isdisjoint(names.folders_above(path)) for path in paths)
    if len(distinct) < len(owned) or is_nested:
        raise UnsupportedError(f"{store.root} lists an array twice, or a node inside an array")
    return nodes


def only_decodable(store: Hierarchy, nodes: Sequence[Node]) -> list[Node]:
    """The nodes that can have an identity. Raises if some cannot, and no other can."""
    for node in nodes:
        level = node.arrays[0]
        try:
            require_known_encoding(store.layout(level), store.tree.locate(level))
        except UnsupportedError as error:
            store.undecodable[node.path] = str(error)
    found = [node for node in nodes if store.undecodable.keys().isdisjoint((node.path, node.image))]
    if store.undecodable and not found:
        raise UnsupportedError(next(iter(store.undecodable.values())))
    return found


def lost_sidecar(store: Hierarchy) -> str | None:
    """The problem of a store that looks shallow, and has no sidecar of ours."""
    try:
        discover(store)
    except RefusedError as error:
        return str(error)
    except ZarrtrailError:
        return None
    return None


def may_hold_images(path: Path) -> bool:
    """Whether a store holds an image, or is too damaged to tell. A table, for one, does not."""
    if is_shallow(path):
        return True
    try:
        store = Hierarchy(Tree(path), None)
        return next(_search(store, "."), None) is not None or bool(store.undecodable)
    except (ZarrtrailError, OSError):
        return True


def store_kind(store: Hierarchy) -> StoreKind:
    ngff = ngff_in(store.attributes("."))
    return "image" if "multiscales" in ngff else "plate" if "plate" in ngff else "other"


def store_profile(nodes: list[Node]) -> Profile | None:
    profiles = {node.profile for node in nodes}
    return profiles.pop() if len(profiles) == 1 else None


def images_and_labels(store: Hierarchy) -> list[Node]:
    nodes = only_decodable(store, discover(store))
    if nodes:
        return nodes
    raise InputError(f"{store.root} is Zarr, but not OME-Zarr: no group in it has multiscales with pixels")


def unlisted_labels(store: Hierarchy, nodes: Sequence[Node]) -> list[Node]:
    """The whole labels of these images that their lists lack, as some writers keep no list."""
    known = {node.path for node in nodes}
    found = []
    for image in (node.path for node in nodes if node.role == "image"):
        group = join(image, "labels")
        present = store.tree.folder(group).folders if store.tree.has_folder(group) else ()
        for path in (join(group, name) for name in sorted(present) if not name.startswith(".")):
            with suppress(DataError):
                if path not in known and "multiscales" in ngff_in(store.attributes(path)):
                    found += [label for label in _node_at(store, path, image) if has_pixels(store, label)]
    return found


def with_unlisted_labels(store: Hierarchy, scope: str = ".") -> list[Node]:
    """All images and labels that have a history. Only those that `discover` finds are ever dropped."""
    nodes = discover(store, scope)
    return [*nodes, *unlisted_labels(store, nodes)]


def field_paths(store: Hierarchy, scope: str = ".") -> list[str]:
    """The paths of the images and lone labels in a scope. A plate's fields are not opened for that."""
    ngff = ngff_in(store.attributes(scope))
    if "multiscales" in ngff:
        return [scope]
    if isinstance(ngff.get("well"), dict):
        return list(_children(store, scope, ngff))
    if isinstance(ngff.get("plate"), dict):
        return [path for well in _children(store, scope, ngff) for path in field_paths(store, well)]
    nodes = discover(store, scope)
    paths = {node.path for node in nodes}
    return [node.path for node in nodes if node.image not in paths]
