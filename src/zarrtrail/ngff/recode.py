"""Writing one array's values in the layout of another."""

import itertools
import math
from pathlib import Path

import numpy as np

from zarrtrail.files.workers import Workers
from zarrtrail.ngff.array import StoredArray
from zarrtrail.ngff.chunks import Box, ChunkReader, cells, overlap, slices
from zarrtrail.ngff.codecs import Pixels, is_lossless
from zarrtrail.ngff.layout import Layout, Shape


def read_box(reader: ChunkReader, box: Box, workers: Workers | None = None) -> Pixels:
    out = np.empty([len(span) for span in box], reader.layout.dtype)
    positions = list(cells(box, reader.layout.file_shape))
    if workers:
        workers.map(lambda position: reader.read_file(position, box, out), positions, out.nbytes)
    else:
        for position in positions:
            reader.read_file(position, box, out)
    return out


def covering_block(layout: Layout, unit: Shape, source: Layout, memory: int) -> Shape:
    """A multiple of `unit` that covers a chunk of the source, which keeps repeated decoding low."""
    block = tuple(-(-theirs // ours) * ours for ours, theirs in zip(unit, source.chunk_shape, strict=True))
    return block if math.prod(block) * layout.dtype.itemsize <= memory else unit


def can_be_rewritten(layout: Layout) -> bool:
    """Whether `rewrite` will be able to produce this layout exactly, tried on one value."""
    from zarr.storage import MemoryStore

    from zarrtrail.ngff.through_zarr import zarr_array

    corner = (0,) * len(layout.shape)
    try:
        trial = zarr_array(MemoryStore(), layout)
        trial[corner] = 1
        return is_lossless(layout) and bool(trial[corner] == 1)
    except Exception:  # whatever the cause, the array must then stay
        return False


def rewrite(source: StoredArray, target: str, layout: Layout, workers: Workers) -> None:
    """Write the source's values as the chunks of the array at `target`, which has none yet."""
    from zarr.storage import LocalStore

    from zarrtrail.ngff.through_zarr import zarr_array

    reader = ChunkReader(source)
    written = zarr_array(LocalStore(Path(target)), layout)
    empty = np.array(layout.fill, source.layout.dtype).tobytes()
    may_skip = layout.metadata.get("fill_value") is not None
    block = covering_block(layout, layout.file_shape, source.layout, workers.memory // workers.threads)
    extent = tuple(map(range, layout.shape))

    def write(position: tuple[int, ...]) -> None:
        box = overlap(extent, position, block)
        values = read_box(reader, box)
        for file in cells(box, layout.file_shape):
            part = overlap(box, file, layout.file_shape)
            piece = values[slices(part, tuple(span.start for span in box))]
            if not (may_skip and piece.tobytes() == empty * piece.size):
                written[slices(part)] = piece

    positions = cells(extent, block)
    while batch := list(itertools.islice(positions, 1024)):
        workers.map(write, batch)
