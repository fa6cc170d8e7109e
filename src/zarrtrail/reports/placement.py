"""Where a label lies on its image, by their coordinate transformations."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from zarrtrail.files.documents import Json
from zarrtrail.models.errors import UnsupportedError
from zarrtrail.ngff.attributes import ngff_in
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.multiscales import Node

Extent = tuple[float, float]  # along one axis of an image or label, which runs from 0 to 1

_INVALID = (LookupError, TypeError, ValueError, ArithmeticError)


class Placement(NamedTuple):
    # For each of T, Z, Y and X that both have: the part of the image under the label.
    spans: dict[str, Extent]
    assumed: bool  # the label gives no pixel size, and is taken to cover the image


class _Axis(NamedTuple):
    size: int
    scale: float
    shift: float
    unit: Any


def sizes(store: Hierarchy, node: Node, array: str | None = None) -> dict[str, int]:
    """The length of each axis, by its letter, at level 0 or in the given array."""
    shape = store.layout(array or node.arrays[0]).shape
    return {letter: shape[axis] for letter, axis in node.axes.position.items()}


def _in_order(transformations: list[Json]) -> Iterator[Json]:
    for step in transformations:
        yield from _in_order(step["transformations"]) if step["type"] == "sequence" else [step]


def _axes(store: Hierarchy, node: Node) -> dict[str, _Axis]:
    """The size, scale and shift of each axis. Level 0's transformations apply first, then the shared ones."""
    multiscale = ngff_in(store.attributes(node.path))["multiscales"][0]
    found = {}
    steps = list(_in_order([*node.transformations, *(multiscale.get("coordinateTransformations") or [])]))
    other = {step["type"] for step in steps} - {"identity", "scale", "translation"}
    if other:
        raise UnsupportedError(f"a transformation of the type {min(other)} cannot be applied")
    for letter, size in sizes(store, node).items():
        axis = node.axes.position[letter]
        scale = 1.0
        shift = 0.0
        for step in steps:
            if step["type"] == "scale":
                scale, shift = scale * step["scale"][axis], shift * step["scale"][axis]
            elif step["type"] == "translation":
                shift += step["translation"][axis]
        declared = multiscale["axes"][axis] if "axes" in multiscale else None
        found[letter] = _Axis(size, scale, shift, isinstance(declared, dict) and declared.get("unit"))
    return found


def _span(label: _Axis, image: _Axis) -> Extent:
    if label.unit and image.unit and label.unit != image.unit:
        raise UnsupportedError(f"it is measured in {label.unit}, and its image in {image.unit}")
    # A translation places the centre of the first pixel.
    pixel = label.scale / image.scale / image.size
    start = ((label.shift - image.shift) / image.scale + 0.5) / image.size - pixel / 2
    end = start + pixel * label.size
    if not (pixel > 0 and math.isfinite(end)):
        raise ValueError(pixel)
    if start >= 1 or end <= 0:
        raise UnsupportedError("it lies outside the image")
    # Writers differ on centres and corners, and on how they round the size of a level.
    return (0, 1) if max(abs(start), abs(end - 1)) < 0.9 * pixel else (start, end)


def _stretched(label: dict[str, _Axis], image: dict[str, _Axis]) -> dict[str, Extent] | None:
    """The spans of a label that has the image's height and width, both shrunk by one factor."""
    shared = [letter for letter in "tzyx" if letter in label and letter in image]
    ratio = max(image[letter].size for letter in "yx") / max(label[letter].size for letter in "yx")
    for factor in (max(1, round(ratio)), ratio):
        shrunk = {letter for letter in shared if abs(label[letter].size - image[letter].size / factor) < 1}
        if {"y", "x"} <= shrunk:
            return {a: (0, 1 if a in shrunk - {"t"} else label[a].size / image[a].size) for a in shared}
    return None


def pixel_aspect(store: Hierarchy, image: Node) -> float:
    """A pixel's height over its width; 1 where the metadata does not tell."""
    with suppress(*_INVALID):
        axes = _axes(store, image)
        aspect = abs(axes["y"].scale / axes["x"].scale)
        if 0 < aspect < math.inf:
            return aspect
    return 1


def place(label_store: Hierarchy, label: Node, image_store: Hierarchy, image: Node) -> Placement:
    """Where a label lies on its image. Raises UnsupportedError, with the reason, if that cannot be told."""
    if not {"y", "x"} <= label.axes.position.keys():
        raise UnsupportedError("it has no Y and X axes")
    try:
        ours = _axes(label_store, label)
        theirs = _axes(image_store, image)
        # Unless it is told a pixel size, ome-zarr writes a scale of 1, whatever the label was computed from.
        gives_no_size = all(axis.scale == 1 and axis.shift == 0 for axis in ours.values())
        spans = _stretched(ours, theirs) if gives_no_size else None
        if spans:
            width = theirs["x"].size
            return Placement(spans, assumed=ours["x"].size not in (width, width * theirs["x"].scale))
        spans = {a: _span(ours[a], theirs[a]) for a in "tzyx" if a in ours and a in theirs}
        return Placement(spans, assumed=False)
    except UnsupportedError:
        raise
    except _INVALID:
        raise UnsupportedError("its coordinate transformations, or its image's, are not valid") from None
