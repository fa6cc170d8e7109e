"""Reading one plane of an image or label for a thumbnail, within a fixed budget."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zarrtrail.files import limits
from zarrtrail.forms.store import ShallowStore
from zarrtrail.models.errors import UnsupportedError
from zarrtrail.ngff.array import StoredArray, list_array
from zarrtrail.ngff.chunks import Box, ChunkReader
from zarrtrail.ngff.codecs import Pixels
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.layout import Layout
from zarrtrail.ngff.multiscales import Node
from zarrtrail.ngff.recode import read_box
from zarrtrail.reports.placement import Extent, sizes

DECODED_BYTES = 48 * limits.MIB
_SMALL_CHUNK = 48 * 1024

View = Mapping[str, Extent]  # by axis letter; along T and Z, both ends are the one position that is shown


class Plane(NamedTuple):
    """The part of one pyramid level that is read."""

    array: str
    boxes: tuple[Box, ...]  # one for each channel


def _box(node: Node, layout: Layout, view: View, channel: int) -> Box:
    box = [range(1)] * len(layout.shape)
    for letter, axis in node.axes.position.items():
        size = layout.shape[axis]
        (start, end) = view.get(letter, (0.5, 0.5) if letter == "z" else (0, 0))
        first = channel if letter == "c" else min(max(0, math.floor(start * size)), size - 1)
        box[axis] = range(first, max(first + 1, min(size, math.ceil(end * size))))
    return tuple(box)


def cost(layout: Layout, boxes: Sequence[Box]) -> int:
    """The bytes to decode. A small chunk counts for more, as its file must be opened."""
    spans = zip(boxes[0], layout.chunk_shape, strict=True)
    chunks = len(boxes) * math.prod((span.stop - 1) // size - span.start // size + 1 for span, size in spans)
    return chunks * max(math.prod(layout.chunk_shape) * layout.dtype.itemsize, _SMALL_CHUNK)


def choose_plane(
    store: Hierarchy, node: Node, view: View, channels: Sequence[int], edge: int
) -> Plane | None:
    """The plane to read: of the smallest level that fills `edge` pixels, or is cheap enough."""
    layouts = {array: store.layout(array) for array in node.arrays}
    edges = {
        array: max(sizes(store, node, array)[letter] * (view[letter][1] - view[letter][0]) for letter in "yx")
        for array, layout in layouts.items()
        if len(layout.shape) == len(node.axes.names) and all(layout.shape)
    }
    adequate = min((size for size in edges.values() if size >= edge), default=math.inf)
    for array in sorted(edges, key=edges.__getitem__, reverse=True):
        boxes = tuple(_box(node, layouts[array], view, channel) for channel in channels)
        if edges[array] <= adequate and cost(layouts[array], boxes) <= DECODED_BYTES:
            return Plane(array, boxes)
    return None


def stored(store: ShallowStore, plane: Plane) -> StoredArray:
    """The store's own array, or the source of a dropped one, which is judged by its size and not hashed."""
    dropped = store.hierarchy.dropped.get(plane.array)
    if dropped:
        array = store.locator.find(dropped, store.locator.looks_intact).array
    else:
        array = list_array(store.hierarchy.tree, plane.array)
    if cost(array.layout, plane.boxes) > DECODED_BYTES:
        raise UnsupportedError("the chunks of its source are too large")
    return array


def sample(array: StoredArray, node: Node, box: Box, view: View, size: tuple[int, int]) -> Pixels:
    """The nearest values on a grid of `size` rows and columns over the view; 0 where the array ends."""
    values = read_box(ChunkReader(array), box).transpose(node.axes.walk)
    values = values.reshape(values.shape[-2:])
    for turn, (letter, count) in enumerate(zip("yx", size, strict=True)):
        axis = node.axes.position[letter]
        (start, end) = view[letter]
        at = (start + (np.arange(count) + 0.5) / count * (end - start)) * array.layout.shape[axis]
        values = values.take(at.astype(int) - box[axis].start, turn, mode="clip")
        values.swapaxes(0, turn)[(at < 0) | (at >= array.layout.shape[axis])] = 0
    return values
