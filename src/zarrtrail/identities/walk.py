"""IMAGEWALK's byte stream: planes in Z, C, T order, each row by row, big-endian."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from zarrtrail.files.limits import MIB
from zarrtrail.files.workers import Workers
from zarrtrail.ngff.array import StoredArray
from zarrtrail.ngff.chunks import Box, ChunkReader, cells
from zarrtrail.ngff.codecs import Pixels
from zarrtrail.ngff.layout import Shape

_PREFERRED_BOX = 4 * MIB
_BLOCK = 1 * MIB  # stays in the processor's cache while both hashers read it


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


def stream(array: StoredArray, walk: Shape, workers: Workers) -> Iterator[bytes]:
    """The values, with the dimensions in the order `walk`. Free threads decode ahead if memory allows."""
    reader = ChunkReader(array)
    layout = array.layout
    reader.refuse_if_hollow()
    if not layout.nbytes:
        return
    stored_order = [walk.index(dimension) for dimension in range(len(walk))]
    big_endian = layout.dtype.newbyteorder(">")

    def as_stored(walked: Box) -> Box:
        return tuple(walked[index] for index in stored_order)

    def begin(walked: Box) -> tuple[Pixels, Callable[[], object]]:
        values = np.empty([len(span) for span in walked], big_endian)
        box = as_stored(walked)
        out = values.transpose(stored_order)
        files = cells(box, layout.file_shape)
        if layout.nbytes > _PREFERRED_BOX:
            return values, workers.start(lambda position: reader.read_file(position, box, out), files)
        for position in files:
            reader.read_file(position, box, out)
        return values, lambda: None

    shape, chunk = (tuple(sizes[d] for d in walk) for sizes in (layout.shape, layout.chunk_shape))
    stretches = partial(boxes, shape, chunk, big_endian.itemsize, workers.memory)
    positions = (
        position for walked in stretches() for position in cells(as_stored(walked), layout.file_shape)
    )
    ready: list[Pixels] = []
    with array.reading_ahead(map(layout.key, positions)):
        for walked in stretches():
            held = sum(values.nbytes for values in ready)
            if (
                not workers.can_share
                or held + math.prod(map(len, walked)) * big_endian.itemsize > workers.memory
            ):
                yield from _drain(ready)
            values, wait = begin(walked)
            yield from _drain(ready)
            wait()
            ready.append(values)
            del values, wait
        yield from _drain(ready)


def _drain(ready: list[Pixels]) -> Iterator[bytes]:
    while ready:
        flat = ready.pop().reshape(-1).view(np.uint8)
        for start in range(0, flat.size, _BLOCK):
            yield flat[start : start + _BLOCK].tobytes()
