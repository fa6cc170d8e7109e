"""One file of an array, encoded on demand from a source that is laid out differently."""

import threading

import zarr
from zarr.core.buffer import cpu
from zarr.storage import MemoryStore

from zarrtrail.store import limits
from zarrtrail.store.chunks import Box, slices
from zarrtrail.store.codecs import Pixels
from zarrtrail.store.documents import serialize
from zarrtrail.store.layout import Layout


def document_name(layout: Layout) -> str:
    return ".zarray" if layout.zarr_format == 2 else "zarr.json"


def encode(layout: Layout, key: str, box: Box, values: Pixels) -> bytes:
    """The file `key` of an array that holds `values` in `box`."""
    files = {document_name(layout): cpu.Buffer.from_bytes(serialize(layout.metadata))}
    array = zarr.open_array(MemoryStore(files), mode="r+")  # type: ignore[arg-type]
    # Zarr would take -0.0 for a fill of 0, and any NaN for another.
    array.with_config({"write_empty_chunks": True})[slices(box)] = values
    return files[key].to_bytes()


class RecentShards:
    """A reader asks for a shard in many ranges, so encoded shards are kept, within the memory budget."""

    def __init__(self) -> None:
        self._shards: dict[str, bytes] = {}
        self._room = limits.memory_budget()
        self._lock = threading.Lock()

    def get(self, path: str) -> bytes | None:
        return self._shards.get(path)

    def add(self, path: str, data: bytes) -> None:
        with self._lock:
            self._room += len(self._shards.pop(path, b"")) - len(data)
            while self._room < 0 and self._shards:
                self._room += len(self._shards.pop(next(iter(self._shards))))
            self._shards[path] = data
