"""One file of an array, encoded on demand from a source that is laid out differently."""

import threading
from collections.abc import Hashable
from typing import Any

import numpy as np

from zarrtrail.files.documents import Json, serialize
from zarrtrail.files.memory import memory_budget
from zarrtrail.files.spool import Spool
from zarrtrail.ngff.array import StoredArray
from zarrtrail.ngff.chunks import ABSENT, Box, ChunkReader, cells, overlap, slices
from zarrtrail.ngff.codecs import Pixels
from zarrtrail.ngff.layout import Layout, Shape, named, read_layout
from zarrtrail.ngff.recode import covering_block, read_box


def _encode(metadata: Json, values: Pixels) -> bytes:
    """The first file of an array that begins with these values."""
    from zarr.storage import MemoryStore

    from zarrtrail.ngff.through_zarr import zarr_array

    files: dict[str, Any] = {}
    layout = read_layout(serialize(metadata), "the metadata")
    zarr_array(MemoryStore(files), layout)[tuple(map(slice, values.shape))] = values
    return bytes(files[layout.key((0,) * values.ndim)].to_bytes())


def _one_chunk(metadata: Json, shape: Shape, codecs: Any) -> Json:
    grid = {"name": "regular", "configuration": {"chunk_shape": shape}}
    return metadata | {"shape": shape, "chunk_grid": grid, "codecs": codecs, "dimension_names": None}


def encode_file(source: StoredArray, layout: Layout, box: Box) -> Spool:
    """The chunk or shard of `layout` that holds `box`. A shard is made chunk by chunk, to bound memory."""
    reader = ChunkReader(source)
    file = Spool()
    shape = layout.chunk_shape
    if layout.file_shape == shape:
        file.append(_encode(layout.metadata, read_box(reader, box)))
        return file
    settings = named(layout.metadata["codecs"][0])[1]
    counts = tuple(outer // inner for outer, inner in zip(layout.file_shape, shape, strict=True))
    index = np.full((*counts, 2), ABSENT, np.uint64)
    of_chunk = _one_chunk(layout.metadata, shape, settings["codecs"])
    of_index = _one_chunk(layout.metadata, index.shape, settings["index_codecs"])
    of_index |= {"data_type": "uint64", "fill_value": ABSENT}
    index_first = settings.get("index_location") == "start"
    if index_first:
        file.append(_encode(of_index, index))
    block = covering_block(layout, shape, source.layout, memory_budget() // 16)
    for part in (overlap(box, position, block) for position in cells(box, block)):
        values = read_box(reader, part)
        origin = tuple(span.start for span in part)
        for position in cells(part, shape):
            data = _encode(of_chunk, values[slices(overlap(part, position, shape), origin)])
            index[tuple(np.mod(position, counts))] = file.size, len(data)
            file.append(data)
    file.write_at(0 if index_first else file.size, _encode(of_index, index))
    return file


class RecentShards:
    """The latest encoded shards, kept because a reader asks for a shard in many ranges."""

    def __init__(self) -> None:
        self._shards: dict[Hashable, Spool] = {}
        self._room = memory_budget()
        self._lock = threading.Lock()
        self.get = self._shards.get

    def add(self, key: Hashable, shard: Spool) -> None:
        with self._lock:
            self._room -= shard.size
            while self._room < 0 and len(self._shards) > 1:
                self._room += self._shards.pop(next(iter(self._shards))).size
            self._shards[key] = shard
