"""Discovery of the images and labels in an OME-Zarr, NGFF 0.1 to 0.6."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zarrtrail.models.base import stays_inside
from zarrtrail.models.errors import DataError, InputError, RefusedError, UnsupportedError, ZarrtrailError
from zarrtrail.models.identity import Role
from zarrtrail.models.snapshot import Profile, StoreKind
from zarrtrail.store import names
from zarrtrail.store.attributes import is_shallow_image, ngff_in
from zarrtrail.store.axes import Axes, read_axes
from zarrtrail.store.documents import Json
from zarrtrail.store.finder import is_shallow
from zarrtrail.store.formats import refuse_unknown_fields
from zarrtrail.store.hierarchy import Hierarchy
from zarrtrail.store.names import join
from zarrtrail.store.tree import Tree

_PROFILES: dict[tuple[str, int], Profile] = {("0.4", 2): "ngff-0.4-zarr-v2", ("0.5", 3): "ngff-0.5-zarr-v3"}


@dataclass(frozen=True)
class Node:
    """An image or a label."""

    path: str
    role: Role
    image: str | None  # the image that a label belongs to
    arrays: tuple[str, ...]  # every level that exists, level 0 first
    axes: Axes
    transformations: tuple[Json, ...]
    profile: Profile | None  # None where BIOMERO's contracts cannot describe the node


def _child(store: Hierarchy, parent: str, path: Any) -> str:
    if not isinstance(path, str):
        raise DataError(
            f"{store.root / store.attributes_path(parent)} lists a path that is not text: {path!r}"
        )
    clean = posixpath.normpath(path)
    if clean == "." or not stays_inside(clean):
        where = store.root / store.attributes_path(parent)
        raise DataError(f"{where} lists the path {path!r}, which does not lie below its group")
    return join(parent, clean)


def _declared_axes(multiscale: Json, transformations: list[Json]) -> Any:
    systems = multiscale.get("coordinateSystems")
    if "axes" in multiscale or not systems:
        return multiscale.get("axes")
    output = transformations[0].get("output") if transformations else None
    name = output.get("name") if isinstance(output, dict) else output
    return next((system for system in systems if system.get("name") == name), systems[0])["axes"]


def _profile(store: Hierarchy, path: str, ngff: Json, axes: Axes) -> Profile | None:
    first = ngff["multiscales"][0]
    typed_axes = isinstance(first.get("axes"), list) and isinstance(first["axes"][0], dict)
    if axes.custom or len(ngff["multiscales"]) > 1 or not typed_axes:
        return None
    zarr_format = store.zarr_format(path)
    if (zarr_format == 3) != ("multiscales" not in store.attributes(path)):
        return None
    version = ngff.get("version") or first.get("version") or {2: "0.4", 3: "0.5"}[zarr_format]
    return _PROFILES.get((str(version), zarr_format))


def read_node(store: Hierarchy, path: str, image: str | None = None, entry: int = 0) -> Node:
    """The image or label at a path, as this `entry` of its `multiscales` describes it."""
    ngff = ngff_in(store.attributes(path))
    try:
        first, scales = ngff["multiscales"][entry], ngff["multiscales"][entry:]
        declared = [_child(store, path, d["path"]) for scale in scales for d in scale["datasets"]]
        transformations = first["datasets"][0].get("coordinateTransformations") or []
        if not isinstance(transformations, list) or not all(isinstance(t, dict) for t in transformations):
            raise ValueError("its coordinateTransformations are not a list of objects")
        if not store.is_array(declared[0]):
            raise DataError(f"{store.root / declared[0]} is missing: it is level 0 of its image")
        axes = read_axes(_declared_axes(first, transformations), len(store.layout(declared[0]).shape))
    except DataError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        cause = error if isinstance(error, ValueError) else "its multiscales entry is incomplete"
        raise DataError(f"{store.root / store.attributes_path(path)} is not valid NGFF: {cause}") from None
    arrays = tuple(array for array in dict.fromkeys(declared) if store.is_array(array))
    role: Role = "label" if image is not None or "image-label" in ngff else "image"
    return Node(path, role, image, arrays, axes, tuple(transformations), _profile(store, path, ngff, axes))


def _listed(store: Hierarchy, group: str, entries: Any) -> list[str]:
    """The listed children that were really written."""
    if not isinstance(entries, list):
        raise DataError(f"{store.root / store.attributes_path(group)} is not valid NGFF: a list is missing")
    paths = (_child(store, group, e.get("path") if isinstance(e, dict) else e) for e in entries)
    return [path for path in dict.fromkeys(paths) if store.is_node(path)]


def _children(store: Hierarchy, group: str, ngff: Json) -> list[str]:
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
    return not (names.split(folder)[1].startswith((".", "__MACOSX")) or store.tree.is_linked(folder))


def _labels(store: Hierarchy, image: str) -> Iterator[Node]:
    group = join(image, "labels")
    if store.tree.has_folder(group):
        for path in _listed(store, group, ngff_in(store.attributes(group)).get("labels") or []):
            if "multiscales" in ngff_in(store.attributes(path)):
                yield read_node(store, path, image)


def has_pixels(store: Hierarchy, node: Node) -> bool:
    """False for a node of length 0, which has no identity and is left alone."""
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
    # What release 0.1.0 made shallow without this check must still come back.
    if not store.sidecar and store.zarr_format(group) == 3 and not store.is_array(group):
        refuse_unknown_fields(store.document(path := join(group, names.V3)), store.tree.locate(path))


def _search(store: Hierarchy, group: str) -> Iterator[Node]:
    check_group(store, group)
    if store.is_array(group):
        return
    if "multiscales" in (ngff := ngff_in(store.attributes(group))):
        if has_pixels(store, node := read_node(store, group)):
            yield node
            if node.role == "image":
                yield from (label for label in _labels(store, group) if has_pixels(store, label))
        return
    for child in _children(store, group, ngff):
        if not (store.tree.is_linked(child) and store.tree.leads_back(child)):
            yield from _search(store, child)


def node_above(store: Hierarchy, path: str) -> str | None:
    """The nearest image or label that a path lies in."""
    while path != ".":
        if "multiscales" in ngff_in(store.attributes(path := names.split(path)[0])):
            return path
    return None


def _search_from(store: Hierarchy, scope: str) -> list[Node]:
    """A scope is taken at its word, even if the group above does not list it yet."""
    if (above := node_above(store, scope)) is None:
        return list(_search(store, scope))
    in_labels = f"{scope}/".startswith(join(above, "labels/"))
    if "multiscales" in ngff_in(store.attributes(scope)):
        found = [read_node(store, scope, above)] if in_labels else list(_search(store, scope))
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
    overlap = len(distinct) < len(owned)
    for path in (*owned, *(node.path for node in nodes)):
        while path != "." and not overlap:
            overlap = (path := names.split(path)[0]) in distinct
    if overlap:
        raise UnsupportedError(f"{store.root} lists an array twice, or a node inside an array")
    return nodes


def may_hold_images(path: Path) -> bool:
    """False for Zarr that is plainly not OME-Zarr, such as a table. Damaged stores are reported later."""
    if is_shallow(path):
        return True
    try:
        return next(_search(Hierarchy(Tree(path), None), "."), None) is not None
    except (ZarrtrailError, OSError):
        return True


def store_kind(store: Hierarchy) -> StoreKind:
    ngff = ngff_in(store.attributes("."))
    return "image" if "multiscales" in ngff else "plate" if "plate" in ngff else "other"


def store_profile(nodes: list[Node]) -> Profile | None:
    profiles = {node.profile for node in nodes}
    return profiles.pop() if len(profiles) == 1 else None


def images_and_labels(store: Hierarchy) -> list[Node]:
    if nodes := discover(store):
        return nodes
    raise InputError(f"{store.root} is Zarr, but not OME-Zarr: no group in it has multiscales with pixels")
