"""IMAGEWALK's byte stream: planes in Z, C, T order, each row by row, big-endian."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from zarrtrail.files.limits import MIB
from zarrtrail.files.workers import Workers
from zarrtrail.identities.slab import Slab
from zarrtrail.ngff.array import StoredArray
from zarrtrail.ngff.chunks import Box, ChunkReader, cells
from zarrtrail.ngff.codecs import Pixels
from zarrtrail.ngff.layout import Layout, Shape

_PREFERRED_BOX = 4 * MIB


def boxes(shape: Shape, chunk: Shape, itemsize: int, budget: int, outer: Box = ()) -> Iterator[Box]:
    """Consecutive stretches of the stream. No chunk is in two of them, unless the budget forces it."""
    dimension = len(outer)
    size = shape[dimension]
    step = min(chunk[dimension], shape[dimension])
    inner = tuple(map(range, shape[dimension + 1 :]))
    slice_bytes = math.prod(shape[dimension + 1 :]) * itemsize
    if inner and slice_bytes > (budget if step > 1 else min(budget, _PREFERRED_BOX)):
        for index in range(size):
            yield from boxes(shape, chunk, itemsize, budget, (*outer, range(index, index + 1)))
        return
    step *= max(1, min(budget, _PREFERRED_BOX) // (step * slice_bytes))
    passes = -(-step // max(1, budget // slice_bytes))
    piece = -(-step // passes)
    for start in range(0, size, step):
        stop = min(start + step, size)
        for first in range(start, stop, piece):
            yield (*outer, range(first, min(first + piece, stop)), *inner)


@cache
def _keep_freed_memory() -> None:
    """Have glibc reuse freed blocks of a few MiB, and not ask the system for each anew.

    It does that once it has seen a larger block freed. This one is never touched, so it takes no memory.
    """
    bytes(16 * MIB)


def _in_order(layout: Layout, walk: Shape) -> tuple[Shape, Shape]:
    """The shapes of an array and of its chunks, in the order of the walk."""
    return tuple(layout.shape[d] for d in walk), tuple(layout.chunk_shape[d] for d in walk)


class _Walk:
    """Decodes the slabs of one array. Its boxes have their dimensions in the order of the walk."""

    def __init__(self, array: StoredArray, walk: Shape, workers: Workers) -> None:
        takes_several_passes = (
            array.layout.nbytes > workers.memory and slab_size(array.layout, walk) > workers.memory
        )
        if takes_several_passes:
            _keep_freed_memory()
        self._reader = ChunkReader(array, in_parts=takes_several_passes)
        self._reader.refuse_if_hollow()
        self._layout = array.layout
        self._workers = workers
        self._walk = walk
        self._shape, self._chunk = _in_order(array.layout, walk)
        self._stored_order = [walk.index(dimension) for dimension in range(len(walk))]
        self._dtype = array.layout.dtype

    def _nbytes(self, box: Box) -> int:
        return math.prod(map(len, box)) * self._dtype.itemsize

    def _offset(self, box: Box) -> int:
        """Where in the stream a box starts."""
        index = 0
        for span, size in zip(box, self._shape, strict=True):
            index = index * size + span.start
        return index * self._dtype.itemsize

    def boxes_from(self, start: int) -> Iterator[Box]:
        """The boxes that hold the stream from byte `start` on."""
        every_box = boxes(self._shape, self._chunk, self._dtype.itemsize, self._workers.memory)
        return (box for box in every_box if self._offset(box) + self._nbytes(box) > start)

    def _as_stored(self, box: Box) -> Box:
        return tuple(box[index] for index in self._stored_order)

    def files(self, box: Box) -> Iterator[Shape]:
        return cells(self._as_stored(box), self._layout.file_shape)

    def _begin(self, box: Box, spare: Pixels | None) -> tuple[Slab, Callable[[], object]]:
        """Start to decode a box. The returned function waits until the slab is filled."""
        across = self._walk[-1]
        file_width = self._layout.file_shape[across]
        is_cut_in_strips = self._nbytes(box) > _PREFERRED_BOX and box[-1].start == 0
        width = min(file_width, len(box[-1])) if is_cut_in_strips else len(box[-1])
        slab = Slab(box, self._dtype, width, spare)

        def read(position: Shape) -> None:
            self._workers.stop_if_asked()
            strip, values = slab.strip_at(position[across] * file_width)
            self._reader.read_file(position, self._as_stored(strip), values.transpose(self._stored_order))

        if self._layout.nbytes > _PREFERRED_BOX:
            return slab, self._workers.start(read, self.files(box))
        for position in self.files(box):
            read(position)
        return slab, lambda: None

    def _slabs(self, wanted: Iterable[Box]) -> Iterator[Slab]:
        """The slab of each box. While one is handed out, free threads fill the next if memory allows."""
        filled: Slab | None = None
        spare = None  # the memory of the slab that was handed out last
        for box in wanted:
            if filled and not self._has_room_for_both(filled, box):
                yield filled
                spare, filled = filled.values, None
            slab, wait = self._begin(box, spare)
            if filled:
                yield filled
            spare = filled.values if filled else None
            wait()
            filled = slab
        if filled:
            yield filled

    def _has_room_for_both(self, filled: Slab, box: Box) -> bool:
        return self._workers.can_share and filled.values.nbytes + self._nbytes(box) <= self._workers.memory

    def blocks_from(self, start: int) -> Iterator[bytes]:
        for slab in self._slabs(self.boxes_from(start)):
            yield from slab.blocks(max(0, start - self._offset(slab.box)))


def stream(array: StoredArray, walk: Shape, workers: Workers, start: int = 0) -> Iterator[bytes]:
    """The values from byte `start` on, with the dimensions in the order `walk`."""
    walker = _Walk(array, walk, workers)
    if not array.layout.nbytes:
        return
    files = (position for box in walker.boxes_from(start) for position in walker.files(box))
    with array.reading_ahead(map(array.layout.key, files)):
        for block in walker.blocks_from(start):
            workers.stop_if_asked()
            yield block


def slab_size(layout: Layout, walk: Shape) -> int:
    """The bytes that must be held at once, if no chunk is to be decoded twice."""
    first = next(boxes(*_in_order(layout, walk), layout.dtype.itemsize, layout.nbytes))
    return math.prod(map(len, first)) * layout.dtype.itemsize
