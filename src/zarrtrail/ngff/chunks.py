"""Reading a box of an array's values from its chunks."""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from zarrtrail.files import limits, progress
from zarrtrail.files.volumes import ReadRange
from zarrtrail.models.errors import DataError, UnsupportedError, ZarrtrailError
from zarrtrail.ngff.array import StoredArray
from zarrtrail.ngff.codecs import Decoding, Pixels, codecs_of, native_decoding
from zarrtrail.ngff.formats import refuse_unknown_fields
from zarrtrail.ngff.layout import Layout, Shape

Box = tuple[range, ...]

ABSENT = 2**64 - 1  # in the index of a shard


def cells(box: Box, cell_shape: Shape) -> Iterator[Shape]:
    """The positions of the grid cells that a box touches."""
    spans = zip(box, cell_shape, strict=True)
    return itertools.product(*(range(span.start // n, (span.stop - 1) // n + 1) for span, n in spans))


def overlap(box: Box, position: Shape, cell_shape: Shape) -> Box:
    spans = zip(box, position, cell_shape, strict=True)
    return tuple(range(max(span.start, i * n), min(span.stop, (i + 1) * n)) for span, i, n in spans)


def slices(part: Box, origin: Shape | None = None) -> tuple[slice, ...]:
    starts = origin or (0,) * len(part)
    return tuple(slice(span.start - at, span.stop - at) for span, at in zip(part, starts, strict=True))


def _from(read: ReadRange, start: int) -> ReadRange:
    """Reads the ranges of a chunk that lies at `start` in a shard."""
    return lambda length, offset: read(length, start + offset)


class ChunkReader:
    """Decodes the chunks of one array.

    `in_parts` is for a caller that comes back to the same chunks for a few of their planes at a time.
    """

    def __init__(self, array: StoredArray, *, in_parts: bool = False) -> None:
        self.array = array
        self.layout = array.layout
        self._document = f"{array.folder}/{self.layout.document_name}"
        try:
            self._decoding = native_decoding(self.layout)
            unsafe = any(name == "pickle" for name, _ in codecs_of(self.layout))
        except (LookupError, TypeError, AttributeError):
            raise DataError(f"{self._document} declares codecs that are incomplete or not valid") from None
        has_parts = self._decoding is not None and self._decoding.chunk.has_parts
        self._in_parts = in_parts and has_parts and array.is_on_disk
        refuse_unknown_fields(self.layout.metadata, self._document)
        if unsafe:
            raise UnsupportedError(f"{array.folder} uses the pickle codec, which runs code when read")

    @property
    def needs_zarr_python(self) -> bool:
        return not self._decoding

    def require_known_encoding(self) -> None:
        if not self._decoding:
            _ = self._through_zarr

    def refuse_if_hollow(self) -> None:
        """Refuse a huge array that stores almost nothing, because walking it costs time all the same."""
        layout, stored = self.layout, self.array.size
        count = math.prod(-(-size // n) for size, n in zip(layout.shape, layout.chunk_shape, strict=True))
        too_large = layout.nbytes > max(limits.SPARSE_BYTES, stored * limits.SPARSE_RATIO)
        if too_large or count > max(limits.SPARSE_CHUNKS, stored):
            raise UnsupportedError(
                f"{self.array.folder} declares {layout.nbytes:,} bytes in {count:,} chunks but stores "
                f"{stored:,} bytes, which is past the limit for sparse arrays"
            )

    def read_file(self, position: Shape, box: Box, out: Pixels) -> None:
        """Put what the file at `position` holds of `box` into `out`, which has the box's shape."""
        key = self.layout.key(position)
        part = overlap(box, position, self.layout.file_shape)
        target = out[slices(part, tuple(span.start for span in box))]
        try:
            if key not in self.array.chunks:
                target[...] = self.layout.fill
            elif not self._decoding:
                target[...] = self._through_zarr[slices(part)]
            elif self._decoding.index:
                self._read_shard(self._decoding, key, part, target)
            else:
                self._read_chunk(self._decoding, key, self._within_chunk(position, part), target)
        except (OSError, ZarrtrailError):
            raise
        except Exception as error:  # each codec fails in a way of its own
            raise DataError(f"{self.array.folder}/{key} cannot be decoded: {error}") from None

    @staticmethod
    def _check_stored_size(size: int, decoding: Decoding) -> None:
        if size > 2 * decoding.chunk.nbytes + limits.MIB:
            raise ValueError("it is far larger than a chunk")

    def _within_chunk(self, position: Shape, part: Box) -> tuple[slice, ...]:
        return slices(part, tuple(i * n for i, n in zip(position, self.layout.chunk_shape, strict=True)))

    def _part(
        self, decoding: Decoding, read: ReadRange, size: int, within: tuple[slice, ...]
    ) -> Pixels | None:
        """A part of a chunk, if that can be decoded without the rest."""
        values = decoding.chunk.part(read, size, within) if self._in_parts else None
        if values is not None:
            progress.count_read(size * values.nbytes // decoding.chunk.nbytes)
        return values

    def _read_chunk(self, decoding: Decoding, key: str, within: tuple[slice, ...], target: Pixels) -> None:
        size = self.array.chunks[key].size
        self._check_stored_size(size, decoding)
        values = None
        if self._in_parts:
            with self.array.ranges(key) as read:
                values = self._part(decoding, read, size, within)
        if values is None:
            values = decoding.chunk(self.array.read(key))[within]
        target[...] = values

    def _read_shard(self, decoding: Decoding, key: str, box: Box, out: Pixels) -> None:
        assert decoding.index
        size = self.array.chunks[key].size
        index_size = decoding.index.nbytes + 4 * decoding.index.checksum
        if size < index_size:
            raise ValueError("it is truncated")
        with self.array.ranges(key) as read:
            start = 0 if decoding.index_first else size - index_size
            index = decoding.index(read(index_size, start))
            for position in cells(box, self.layout.chunk_shape):
                part = overlap(box, position, self.layout.chunk_shape)
                target = out[slices(part, tuple(span.start for span in box))]
                offset, length = index[
                    tuple(i % n for i, n in zip(position, index.shape, strict=False))
                ].tolist()
                if offset == length == ABSENT:
                    target[...] = self.layout.fill
                    continue
                self._check_stored_size(length, decoding)
                within = self._within_chunk(position, part)
                values = self._part(decoding, _from(read, offset), length, within)
                if values is None:
                    values = decoding.chunk(read(length, offset))[within]
                    progress.count_read(length)
                target[...] = values

    @cached_property
    def _through_zarr(self) -> Any:
        from zarrtrail.ngff.through_zarr import ChunkStore, zarr_array  # 0.4 s, so only rare codecs pay

        try:
            return zarr_array(ChunkStore(self.array), self.layout)
        except Exception as error:  # each codec fails in a way of its own
            raise UnsupportedError(
                f"{self._document} declares an encoding that cannot be read: {error}"
            ) from None


def require_known_encoding(layout: Layout, folder: str) -> None:
    """Refuse an array that neither we nor zarr-python can decode. No chunk is read."""
    ChunkReader(StoredArray(folder, layout, {}, [], has_links=False)).require_known_encoding()
