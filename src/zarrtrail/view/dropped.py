"""The chunks of a dropped array, read from its checked source."""

import re
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from zarrtrail.files.digests import blake3
from zarrtrail.files.limits import MIB
from zarrtrail.forms.sources import SourceError
from zarrtrail.models.errors import DataError
from zarrtrail.ngff.array import StoredArray
from zarrtrail.ngff.chunks import Box, cells, overlap
from zarrtrail.ngff.layout import Layout
from zarrtrail.view.transcoding import RecentShards, encode_file

T = TypeVar("T")

_ATTEMPTS = 3
_TURNS = 8
_SMALL = 4 * MIB


class FullFile(NamedTuple):
    """One file of the full store. `read` fails rather than give bytes of another version."""

    size: int
    version: object
    read: Callable[[slice], bytes]


@dataclass(eq=False)
class Checked:
    """A source that held the right data when its files were as `array` lists them."""

    array: StoredArray
    same_bytes: bool
    # The digests of the chunks that are yet to be checked.
    unread: dict[str, str] = field(default_factory=dict)

    def holds(self, key: str) -> bool:
        expected = self.unread.get(key)
        if expected:
            if blake3(self.array.blocks(key)) != expected:
                return False
            self.unread.pop(key, None)
        return True

    def read_and_check(self, key: str) -> bytes | None:
        """A small chunk at its first use, in one read. None if that does not apply, or fails."""
        expected = self.unread.get(key)
        if not (self.same_bytes and expected and self.array.chunks[key].size <= _SMALL):
            return None
        with suppress(OSError, DataError):
            data = b"".join(self.array.blocks(key))
            if blake3([data]) == expected:
                self.unread.pop(key, None)
                return data
        return None

    def is_untouched(self, keys: Iterable[str]) -> bool:
        array = self.array
        try:
            return all(array.volume.stat(f"{array.folder}/{key}") == array.chunks[key] for key in keys)
        except (OSError, DataError):
            return False


class FileLocks:
    """A few locks for any number of files: no file is worked on twice, and only a few are at once."""

    def __init__(self) -> None:
        self._locks = [threading.RLock() for _ in range(_TURNS)]

    def at(self, path: str) -> threading.RLock:
        return self._locks[hash(path) % _TURNS]


class DroppedChunks:
    """One dropped array. `check` finds its source, and is told how often that went stale during a read."""

    def __init__(
        self,
        where: str,
        layout: Layout,
        check: Callable[[int], Checked],
        shards: RecentShards,
        turns: FileLocks,
    ) -> None:
        self._where = where
        self._layout = layout
        self._check = check
        self._shards = shards
        self._extent: Box = tuple(map(range, layout.shape))
        self._checked: Checked | None = None
        self._checking = threading.Lock()
        self._turns = turns

    def _source(self, stale: Checked | None = None, failures: int = 0) -> Checked:
        with self._checking:
            if self._checked is None or self._checked is stale:
                self._checked = self._check(failures)
            return self._checked

    def has(self, key: str) -> bool:
        if not self._layout.reads(key):
            return False
        source = self._source()
        return key in source.array.chunks or not source.same_bytes

    def keys(self) -> Iterable[str]:
        source = self._source()
        if source.same_bytes:
            return source.array.chunks
        return map(self._layout.key, cells(self._extent, self._layout.file_shape))

    def open(self, key: str, version: object) -> FullFile | None:
        """A chunk, or None if the full store did not have it either."""

        def copied(source: Checked, part: slice) -> bytes:
            if not source.same_bytes:
                raise SourceError(f"{self._where}: its source was replaced while it was being read")
            return source.array.read_part(key, part)

        def opened(source: Checked) -> FullFile | None:
            if not source.same_bytes:
                return self._transcoded(source, key, version)
            info = source.array.chunks.get(key)
            if not info:
                return None
            return FullFile(info.size, version, lambda part: self._using(key, lambda now: copied(now, part)))

        if not self._layout.reads(key):
            return None
        data = self._source().read_and_check(key)
        if data:
            return FullFile(len(data), version, data.__getitem__)
        return self._using(key, opened)

    def _box(self, key: str) -> Box:
        return overlap(self._extent, tuple(map(int, re.findall("[0-9]+", key))), self._layout.file_shape)

    def _using(self, key: str, use: Callable[[Checked], T]) -> T:
        """Use a checked source, and look at its files afterwards, so that a change meanwhile is noticed."""
        source = None
        for failures in range(_ATTEMPTS):
            # A stat that differs may mean no more than a pin or a `touch`, so the hash decides.
            source = self._source(source, failures)
            theirs = source.array.layout
            needed = [key] if source.same_bytes else map(theirs.key, cells(self._box(key), theirs.file_shape))
            keys = [name for name in needed if name in source.array.chunks]
            try:
                if not source.unread.keys().isdisjoint(keys):
                    with self._turns.at(self._where + key):
                        if not all(map(source.holds, keys)):
                            continue
                result = use(source)
            except (OSError, DataError):
                if source.is_untouched(keys):
                    raise
            else:
                if source.is_untouched(keys):
                    return result
        raise SourceError(f"{self._where}: its source keeps changing while it is being read")

    def _transcoded(self, source: Checked, key: str, version: object) -> FullFile:
        with self._turns.at(self._where + key):
            # By source, so that what was encoded from one that changed meanwhile is never used again.
            content = self._shards.get((source, key))
            if content is None:
                content = encode_file(source.array, self._layout, self._box(key))
                if self._layout.file_shape != self._layout.chunk_shape:
                    self._shards.add((source, key), content)
        return FullFile(content.size, (version, "encoded"), content.part)
