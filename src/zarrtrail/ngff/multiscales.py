"""One image or label, as its `multiscales` metadata describes it."""

import posixpath
from dataclasses import dataclass
from typing import Any

from zarrtrail.files.documents import Json
from zarrtrail.files.names import join
from zarrtrail.models.base import stays_inside
from zarrtrail.models.errors import DataError
from zarrtrail.models.identity import Role
from zarrtrail.models.snapshot import Profile
from zarrtrail.ngff.attributes import ngff_in
from zarrtrail.ngff.axes import Axes, read_axes
from zarrtrail.ngff.hierarchy import Hierarchy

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


def child_path(store: Hierarchy, parent: str, path: Any) -> str:
    """The place in the store of a path that a group lists."""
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
        first = ngff["multiscales"][entry]
        scales = ngff["multiscales"][entry:]
        declared = [child_path(store, path, d["path"]) for scale in scales for d in scale["datasets"]]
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
