"""Reading one plane of an image or label for a picture, within a fixed budget."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from zarrtrail.files import limits
from zarrtrail.forms.store import ShallowStore
from zarrtrail.models.errors import UnsupportedError
from zarrtrail.ngff.array import StoredArray, list_array
from zarrtrail.ngff.chunks import Box, ChunkReader, cells
from zarrtrail.ngff.codecs import Pixels
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.layout import Layout
from zarrtrail.ngff.multiscales import Node
from zarrtrail.ngff.recode import read_box
from zarrtrail.reports.placement import Extent, sizes
from zarrtrail.view.losses import Losses

DECODED_BYTES = 48 * limits.MIB
_SMALL_CHUNK = 48 * 1024
_ROUNDING = 1e-6  # of a pixel; a view that ends with a chunk must not reach into the next

View = Mapping[str, Extent]  # by axis letter; along T and Z, both ends are the one position that is shown


class Plane(NamedTuple):
    """The part of one pyramid level that is read."""

    array: str
    boxes: tuple[Box, ...]  # one for each channel

    def keys(self, layout: Layout) -> set[str]:
        """The names of the files that it lies in."""
        return {layout.key(position) for box in self.boxes for position in cells(box, layout.file_shape)}


def _box(node: Node, layout: Layout, view: View, channel: int) -> Box:
    box = [range(1)] * len(layout.shape)
    for letter, axis in node.axes.position.items():
        size = layout.shape[axis]
        (start, end) = view.get(letter, (0.5, 0.5) if letter == "z" else (0, 0))
        first = channel if letter == "c" else min(max(0, math.floor(start * size + _ROUNDING)), size - 1)
        box[axis] = range(first, max(first + 1, min(size, math.ceil(end * size - _ROUNDING))))
    return tuple(box)


def cost(layout: Layout, boxes: Sequence[Box]) -> int:
    """The bytes to decode. A small chunk counts for more, as its file must be opened."""
    spans = zip(boxes[0], layout.chunk_shape, strict=True)
    chunks = len(boxes) * math.prod((span.stop - 1) // size - span.start // size + 1 for span, size in spans)
    return chunks * max(math.prod(layout.chunk_shape) * layout.dtype.itemsize, _SMALL_CHUNK)


def choose_plane(
    store: Hierarchy, node: Node, view: View, channels: Sequence[int], edge: int, budget: int | None = None
) -> Plane | None:
    """The plane to read: of the smallest level that fills `edge` pixels, or is within the budget."""
    layouts = {array: store.layout(array) for array in node.arrays}
    edges = {
        array: max(sizes(store, node, array)[letter] * (view[letter][1] - view[letter][0]) for letter in "yx")
        for array, layout in layouts.items()
        if len(layout.shape) == len(node.axes.names) and all(layout.shape)
    }
    # Writers round the size of a level either way.
    adequate = min((size for size in edges.values() if size >= 0.98 * edge), default=math.inf)
    for array in sorted(edges, key=edges.__getitem__, reverse=True):
        boxes = tuple(_box(node, layouts[array], view, channel) for channel in channels)
        if edges[array] <= adequate and cost(layouts[array], boxes) <= (budget or DECODED_BYTES):
            return Plane(array, boxes)
    return None


class PixelSource(Protocol):
    """A store whose pixels can be read, wherever they are."""

    @property
    def hierarchy(self) -> Hierarchy: ...

    def array(self, plane: Plane) -> StoredArray: ...


class StoredPixels:
    """A store's own arrays, and the sources of its dropped ones, which are judged by size and not hashed."""

    def __init__(self, store: ShallowStore, *, is_damaged: bool = False) -> None:
        self._store = store
        self.hierarchy = store.hierarchy
        self._losses = Losses(store.hierarchy) if is_damaged else None

    def array(self, plane: Plane) -> StoredArray:
        locator = self._store.locator
        dropped = self.hierarchy.dropped.get(plane.array)
        if dropped:
            array = locator.find(dropped, locator.looks_intact).array
        else:
            array = list_array(self.hierarchy.tree, plane.array)
        if cost(array.layout, plane.boxes) > DECODED_BYTES:
            raise UnsupportedError("the chunks of its source are too large")
        if self._losses:
            for key in plane.keys(array.layout) - array.chunks.keys():
                self._losses.refuse_if_lost(plane.array, key)
        return array


class Patch(NamedTuple):
    """The values of one channel in one box, as rows and columns."""

    values: Pixels
    corner: tuple[int, ...]  # its first row and column in the array
    extent: tuple[int, ...]  # the array's height and width

    def sample(self, view: View, size: tuple[int, int], *, brightest: bool = False) -> Pixels:
        """The nearest or `brightest` values on a grid of rows and columns over the view; 0 past the array."""
        values = self.values
        for turn, (letter, count) in enumerate(zip("yx", size, strict=True)):
            start, end = view[letter]
            step = (end - start) * self.extent[turn] / count
            centres = start * self.extent[turn] + (np.arange(count) + 0.5) * step
            if brightest and step > 1:
                firsts = (centres - step / 2).astype(int) - self.corner[turn]
                values = np.fmax.reduceat(values, firsts.clip(0, values.shape[turn] - 1), turn)
            else:
                values = values.take(centres.astype(int) - self.corner[turn], turn, mode="clip")
            values.swapaxes(0, turn)[(centres < 0) | (centres >= self.extent[turn])] = 0
        return values


def read_patch(array: StoredArray, node: Node, box: Box) -> Patch:
    values = read_box(ChunkReader(array), box).transpose(node.axes.walk)
    axes = [node.axes.position[letter] for letter in "yx"]
    return Patch(
        values.reshape(values.shape[-2:]),
        tuple(box[axis].start for axis in axes),
        tuple(array.layout.shape[axis] for axis in axes),
    )


def fullest_position(pixels: PixelSource, label: Node) -> dict[str, float] | None:
    """Where along T and Z, from 0 to 1, a label has most objects. None if it is empty or too large."""
    for path in label.arrays:
        layout = pixels.hierarchy.layout(path)
        whole = Plane(path, (tuple(map(range, layout.shape)),))
        if len(layout.shape) == len(label.axes.names) and cost(layout, whole.boxes) <= DECODED_BYTES:
            values = read_box(ChunkReader(pixels.array(whole)), whole.boxes[0])
            position = label.axes.position
            counts = np.count_nonzero(values, axis=(position["y"], position["x"]), keepdims=True)
            at = np.unravel_index(counts.argmax(), counts.shape)
            found = {
                a: (int(at[axis]) + 0.5) / layout.shape[axis] for a, axis in position.items() if a in "tz"
            }
            return found if counts.any() else None
    return None
