"""Writing one array's values in the layout of another."""

import itertools
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from zarrtrail.store.array import StoredArray
from zarrtrail.store.chunks import Box, ChunkReader, cells, overlap, slices
from zarrtrail.store.codecs import Pixels, is_lossless
from zarrtrail.store.documents import serialize
from zarrtrail.store.layout import Layout
from zarrtrail.store.workers import Workers


def read_box(reader: ChunkReader, box: Box, workers: Workers | None = None) -> Pixels:
    out = np.empty([len(span) for span in box], reader.layout.dtype)
    positions = list(cells(box, reader.layout.file_shape))
    if workers:
        workers.map(lambda position: reader.read_file(position, box, out), positions, out.nbytes)
    else:
        for position in positions:
            reader.read_file(position, box, out)
    return out


def _writable(store: Any) -> Any:
    import zarr

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about codecs that the step chose, not we
        opened = zarr.open_array(store, mode="r+")
        # Zarr would take -0.0 for a fill of 0, and any NaN for another.
        return opened.with_config({"write_empty_chunks": True})


def can_be_rewritten(layout: Layout) -> bool:
    """Whether `rewrite` will be able to produce this layout exactly, tried on one value."""
    from zarr.core.buffer import cpu
    from zarr.storage import MemoryStore

    name = ".zarray" if layout.zarr_format == 2 else "zarr.json"
    corner = (0,) * len(layout.shape)
    try:
        trial = _writable(MemoryStore({name: cpu.Buffer.from_bytes(serialize(layout.metadata))}))
        trial[corner] = 1
        return is_lossless(layout) and bool(trial[corner] == 1)
    except Exception:  # whatever the cause, the array must then stay
        return False


def rewrite(source: StoredArray, target: str, layout: Layout, workers: Workers) -> None:
    """Fill the array at `target`, which has its metadata and no chunks, with the source's values."""
    from zarr.storage import LocalStore

    reader, written = ChunkReader(source), _writable(LocalStore(Path(target)))
    empty = np.array(layout.fill, source.layout.dtype).tobytes()
    may_skip = layout.metadata.get("fill_value") is not None
    # A block of whole target files that covers a source chunk keeps repeated decoding low.
    block = tuple(
        -(-theirs // ours) * ours
        for ours, theirs in zip(layout.file_shape, source.layout.chunk_shape, strict=True)
    )
    if np.prod(block, dtype=float) * layout.dtype.itemsize > workers.memory // workers.threads:
        block = layout.file_shape
    whole = tuple(map(range, layout.shape))

    def write(position: tuple[int, ...]) -> None:
        box = overlap(whole, position, block)
        values = read_box(reader, box)
        for file in cells(box, layout.file_shape):
            part = overlap(box, file, layout.file_shape)
            piece = values[slices(part, tuple(span.start for span in box))]
            if not (may_skip and piece.tobytes() == empty * piece.size):
                written[slices(part)] = piece

    positions = cells(whole, block)
    while batch := list(itertools.islice(positions, 1024)):
        workers.map(write, batch)
