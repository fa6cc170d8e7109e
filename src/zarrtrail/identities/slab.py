"""A slab: the decoded values of one stretch of IMAGEWALK's stream."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from zarrtrail.files.limits import MIB
from zarrtrail.ngff.chunks import Box
from zarrtrail.ngff.codecs import Pixels

_BLOCK = MIB // 2  # stays in the processor's cache while both hashers read it


class Slab:
    """The values of a box, in upright strips of `width` columns and a narrower one for the rest.

    A chunk goes into a strip of its own width several times faster than into long rows. `spare` is the
    `values` of an earlier slab, which saves asking the system for fresh memory.
    """

    def __init__(self, box: Box, dtype: np.dtype[Any], width: int, spare: Pixels | None = None) -> None:
        self.box = box
        self._width = width
        self._columns = len(box[-1])
        self._rows = math.prod(map(len, box[:-1]))
        size = self._rows * self._columns
        self.values = spare if spare is not None and spare.size >= size else np.empty(size, dtype)
        whole, rest = divmod(self._columns, width)
        in_whole_strips = whole * width * self._rows
        self._strips = self.values[:in_whole_strips].reshape(whole, self._rows, width)
        self._rest = self.values[in_whole_strips:size].reshape(self._rows, rest)

    def strip_at(self, column: int) -> tuple[Box, Pixels]:
        """The box and the values of the strip that holds a column of the array."""
        *outer, columns = self.box
        number = max(0, column - columns.start) // self._width  # a file may start left of the slab
        strip = self._strips[number] if number < len(self._strips) else self._rest
        box = (*outer, columns[number * self._width : (number + 1) * self._width])
        return box, strip.reshape([len(span) for span in box])

    def blocks(self, start: int = 0) -> Iterator[bytes]:
        """The big-endian values row by row, in pieces, without their first `start` bytes."""
        row_bytes = self._columns * self.values.itemsize
        count = max(1, _BLOCK // row_bytes)
        for row in range(start // row_bytes, self._rows, count):
            block = self._joined(slice(row, row + count)).tobytes()
            yield block[max(0, start - row * row_bytes) :]

    def _joined(self, rows: slice) -> Pixels:
        big_endian = self.values.dtype.newbyteorder(">")
        if self._width == self._columns:
            return self._strips[0, rows].astype(big_endian, copy=False)
        side_by_side = self._strips[:, rows].transpose(1, 0, 2)
        joined = np.empty((len(side_by_side), self._columns), big_endian)
        end = len(self._strips) * self._width
        joined[:, :end].reshape(side_by_side.shape)[...] = side_by_side
        joined[:, end:] = self._rest[rows]
        return joined
