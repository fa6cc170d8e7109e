"""Reading one plane of an image or label for a thumbnail, within a fixed budget."""

import math
from typing import Any, NamedTuple

import numpy as np

from zarrtrail.models.errors import UnsupportedError
from zarrtrail.shallow.sources import Locator
from zarrtrail.store import limits
from zarrtrail.store.array import list_array
from zarrtrail.store.chunks import Box, ChunkReader
from zarrtrail.store.codecs import Pixels
from zarrtrail.store.hierarchy import Hierarchy
from zarrtrail.store.layout import Layout
from zarrtrail.store.ngff import Node
from zarrtrail.store.recode import read_box

DECODED_BYTES = 48 * limits.MIB
_CHUNKS = 1024
_CHANNELS = 3


class Window(NamedTuple):
    """The part of one level that is read."""

    array: str
    box: Box


def plane_size(node: Node, shape: tuple[int, ...]) -> tuple[int, int]:
    """Height and width."""
    position = node.axes.position
    return shape[position["y"]], shape[position["x"]]


def _box(node: Node, layout: Layout, fraction: float) -> Box:
    """The centre of the middle plane at the first time point."""
    box, position = [range(1)] * len(layout.shape), node.axes.position
    for letter, axis in position.items():
        size = layout.shape[axis]
        if letter == "c":
            box[axis] = range(min(size, _CHANNELS if node.role == "image" else 1))
        elif letter == "z":
            box[axis] = range(size // 2, size // 2 + 1)
        elif letter in "yx":
            length = max(1, round(size * fraction))
            box[axis] = range((size - length) // 2, (size - length) // 2 + length)
    return tuple(box)


def _is_cheap(layout: Layout, box: Box) -> bool:
    spans = zip(box, layout.chunk_shape, strict=True)
    chunks = math.prod((span.stop - 1) // size - span.start // size + 1 for span, size in spans)
    decoded = chunks * math.prod(layout.chunk_shape) * layout.dtype.itemsize
    return chunks <= _CHUNKS and decoded <= DECODED_BYTES


def choose_window(store: Hierarchy, node: Node, edge: int, fraction: float) -> Window | None:
    """From the smallest level that fills `edge` pixels, or a smaller one if that costs too much."""
    if not {"y", "x"} <= node.axes.position.keys():
        raise UnsupportedError("it has no Y and X axes")
    layouts = {array: store.layout(array) for array in node.arrays}
    edges = {
        array: max(plane_size(node, layout.shape)) * fraction
        for array, layout in layouts.items()
        if len(layout.shape) == len(node.axes.names)
    }
    adequate = min((size for size in edges.values() if size >= edge), default=math.inf)
    for array in sorted(edges, key=edges.__getitem__, reverse=True):
        box = _box(node, layouts[array], fraction)
        if edges[array] <= adequate and _is_cheap(layouts[array], box):
            return Window(array, box)
    return None


def read_window(store: Hierarchy, locator: Locator, node: Node, window: Window) -> Pixels:
    """Channels, rows and columns. An omitted array is read from its source, which is not hashed."""
    if omitted := store.dropped.get(window.array):
        array = locator.find(omitted, locator.looks_intact).array
    else:
        array = list_array(store.tree, window.array)
    if not _is_cheap(array.layout, window.box):
        raise UnsupportedError("the chunks of its source are too large")
    values = read_box(ChunkReader(array), window.box).transpose(node.axes.walk)
    return values.reshape(-1, *values.shape[-2:])


def _transformation(node: Node, kind: str, default: float) -> Any:
    axes = [node.axes.position[letter] for letter in "yx"]
    given = next((step[kind] for step in node.transformations if kind in step), None)
    return np.array([default] * 2 if given is None else [given[axis] for axis in axes], float)


def covers_image(store: Hierarchy, label: Node, image: Node) -> bool:
    """Whether the label spans the same area as its image; outlines in the wrong place would mislead."""
    try:
        sizes = [plane_size(node, store.layout(node.arrays[0]).shape) for node in (label, image)]
        scales = [_transformation(node, "scale", 1) for node in (label, image)]
        shift = _transformation(label, "translation", 0) - _transformation(image, "translation", 0)
    except (LookupError, TypeError, ValueError, OverflowError):
        return False
    extent = sizes[1] * scales[1]
    alike = sizes[0] == sizes[1] or np.allclose(sizes[0] * scales[0], extent, rtol=0.01, atol=0)
    return bool(alike and np.all(np.abs(shift) <= 0.01 * np.abs(extent)))
