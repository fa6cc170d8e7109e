"""The chunks of an omitted array, read from its checked source."""

import os
import re
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from zarrtrail.models.errors import DataError
from zarrtrail.shallow.sources import SourceError
from zarrtrail.store.array import StoredArray
from zarrtrail.store.chunks import Box, ChunkReader, cells, overlap
from zarrtrail.store.layout import Layout, read_layout
from zarrtrail.store.recode import read_box
from zarrtrail.store.tree import FileInfo
from zarrtrail.view.transcoding import RecentShards, document_name, encode

_ATTEMPTS = 3


def read_part(path: str, part: slice) -> bytes:
    with open(path, "rb") as file:
        start, stop, _ = part.indices(os.fstat(file.fileno()).st_size)
        file.seek(start)
        return file.read(max(0, stop - start))


class Checked(NamedTuple):
    """A source that held the right data when its files were as `array` lists them."""

    array: StoredArray
    same_bytes: bool

    def is_untouched(self, keys: Iterable[str]) -> bool:
        folder, listed = self.array.folder, self.array.chunks
        try:
            # Rare codecs are decoded by zarr-python, which reads the metadata from disk again.
            decodes_alike = self.same_bytes or self._layout_now().canonical == self.array.layout.canonical
            return decodes_alike and all(FileInfo.of(os.stat(f"{folder}/{k}")) == listed[k] for k in keys)
        except (OSError, DataError):
            return False

    def _layout_now(self) -> Layout:
        document = Path(self.array.folder, document_name(self.array.layout))
        return read_layout(document.read_bytes(), str(document))


class DroppedChunks:
    """`check` finds the source and hashes it. It is told whether an earlier find has gone stale."""

    def __init__(
        self, where: str, layout: Layout, check: Callable[[bool], Checked], shards: RecentShards
    ) -> None:
        self._where, self._layout, self._check, self._shards = where, layout, check, shards
        self._whole: Box = tuple(map(range, layout.shape))
        self._checked: Checked | None = None
        self._checking, self._encoding_shard = threading.Lock(), threading.Lock()

    def _source(self, stale: Checked | None = None) -> Checked:
        with self._checking:
            if self._checked is None or self._checked is stale:
                self._checked = self._check(stale is not None)
            return self._checked

    def has(self, key: str) -> bool:
        if not self._layout.reads(key):
            return False
        source = self._source()
        return key in source.array.chunks or not source.same_bytes

    def keys(self) -> Iterable[str]:
        if (source := self._source()).same_bytes:
            return source.array.chunks
        return map(self._layout.key, cells(self._whole, self._layout.file_shape))

    def read(self, key: str, part: slice) -> bytes | None:
        """None only for a chunk that the full store did not have either."""
        source = None
        for _ in range(_ATTEMPTS):
            # A stat that differs may mean no more than a pin or a `touch`, so the hash decides.
            source = self._source(stale=source)
            if not self._layout.reads(key) or (source.same_bytes and key not in source.array.chunks):
                return None
            data = self._copied(source, key, part) if source.same_bytes else self._transcoded(source, key)
            if data is not None:
                return data if source.same_bytes else data[part]
        raise SourceError(f"{self._where}: its source keeps changing while it is being read")

    def _copied(self, source: Checked, key: str, part: slice) -> bytes | None:
        return _if_untouched(source, [key], lambda: read_part(f"{source.array.folder}/{key}", part))

    def _transcoded(self, source: Checked, key: str) -> bytes | None:
        layout, theirs = self._layout, source.array.layout
        box = overlap(self._whole, tuple(map(int, re.findall("[0-9]+", key))), layout.file_shape)
        touched = map(theirs.key, cells(box, theirs.file_shape))
        keys = [name for name in touched if name in source.array.chunks]

        def encoded() -> bytes:
            return encode(layout, key, box, read_box(ChunkReader(source.array), box))

        if layout.file_shape == layout.chunk_shape:
            return _if_untouched(source, keys, encoded)
        with self._encoding_shard:
            kept = self._shards.get(path := f"{self._where}/{key}")
            data = _if_untouched(source, keys, lambda: kept or encoded())
            if data is not None:
                self._shards.add(path, data)
            return data


def _if_untouched(source: Checked, keys: list[str], read: Callable[[], bytes]) -> bytes | None:
    """The stat comes after the read, so that a change during the read is noticed too."""
    try:
        data = read()
    except (OSError, DataError):
        if source.is_untouched(keys):
            raise
        return None
    return data if source.is_untouched(keys) else None
