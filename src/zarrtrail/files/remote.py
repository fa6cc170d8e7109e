"""The files on a web server or in a bucket, as a read-only volume. Only a 404 means that one is absent."""

import hashlib
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache

from zarrtrail.files.ahead import ReadAhead
from zarrtrail.files.documents import check_size
from zarrtrail.files.limits import MIB, SIDECAR_BYTES
from zarrtrail.files.sites import NoRangesError, Site, Stamp
from zarrtrail.files.spool import Spool
from zarrtrail.files.urls import Url
from zarrtrail.files.volumes import BLOCK, TRANSIENT, FileInfo, Folder, ReadRange, Volume
from zarrtrail.models.errors import RequestError

# Ranges are fetched in pieces of this size, as the next range is most often the neighbour of the last.
_PIECE = 2 * MIB


def _info(stamp: Stamp) -> FileInfo:
    """A stamp in the terms of a disk. The ETag stands where a file has its inode."""
    version = hashlib.blake2b(str(stamp.etag).encode(), digest_size=8).digest()
    return FileInfo(stamp.size, stamp.modified, int.from_bytes(version), 0)


class Remote(Volume):
    """What lies at and below one URL that the user has given."""

    kind = "a remote store"

    def __init__(self, site: Site) -> None:
        self._site = site
        self.lists_folders = site.lists_folders
        self._seen: dict[str, FileInfo] = {}  # each file, as it was when it was last listed or asked about
        self._ahead: list[ReadAhead] = []
        self._piece = lru_cache(maxsize=16)(self._fetch_piece)
        self._downloaded = lru_cache(maxsize=4)(self._download)
        self._has_ranges = True

    def _saw(self, path: str, stamp: Stamp) -> FileInfo:
        info = self._seen[path] = _info(stamp)
        return info

    def _add(self, folder: Folder, path: str, stamp: Stamp) -> None:
        name = posixpath.basename(path)
        if not TRANSIENT.fullmatch(name):
            folder.files.entries[name] = self._saw(path, stamp)

    def listing(self, path: str) -> Folder:
        url, found = Url(path), Folder.empty()
        files, folders = self._site.entries(url)
        for key in files.keys() - {url.key}:  # some tools mark a folder with an empty object
            self._add(found, f"{url.site}/{key}", files[key])
        found.folders.update(
            name for name in map(posixpath.basename, folders) if not TRANSIENT.fullmatch(name)
        )
        return found

    def listings_below(self, path: str) -> dict[str, Folder]:
        if not self.lists_folders:
            return {}
        url = Url(path)
        files = {f"{url.site}/{key}": stamp for key, stamp in self._site.files_below(url).items()}
        files.pop(path, None)
        found: dict[str, Folder] = defaultdict(Folder.empty, {path: Folder.empty()})
        for file in files:
            parent = posixpath.dirname(file)
            while parent != path:
                parent, name = posixpath.split(parent)
                if not TRANSIENT.fullmatch(name):
                    found[parent].folders.add(name)
        for file, stamp in files.items():
            parent, name = posixpath.split(file)
            if name not in found[parent].folders:
                self._add(found[parent], file, stamp)
        return dict(found)

    def has_file(self, path: str) -> bool:
        with suppress(FileNotFoundError):
            return self.stat(path) is not None
        return False

    def _stamp(self, path: str) -> Stamp:
        if self._site.typed.query and self._has_ranges and Url(path) == self._site.typed.url:
            with suppress(NoRangesError):  # a URL that is signed for reading refuses any other request
                return self._site.part(Url(path), 0, 1)[0]
        return self._site.stamp(Url(path))

    def stat(self, path: str) -> FileInfo:
        return self._saw(path, self._stamp(path))

    def etag(self, path: str) -> str | None:
        return self._stamp(path).etag

    @contextmanager
    def _expecting(self, path: str) -> Iterator[None]:
        """A file that was there a moment ago is no background when it is gone."""
        try:
            yield
        except FileNotFoundError:
            raise RequestError(f"{path} was removed from the server while it was being read") from None

    @staticmethod
    def _require_same(path: str, expected: FileInfo | None, stamp: Stamp) -> None:
        if expected and _info(stamp) != expected:
            raise RequestError(f"{path} changed on the server while it was being read")

    def _stream(self, path: str, size: int) -> Iterator[bytes]:
        with self._expecting(path):
            stamp, blocks = self._site.whole(Url(path))
        self._require_same(path, self._seen.get(path), stamp)
        for block in blocks:
            size -= len(block)
            yield block
        if size:
            raise RequestError(f"{path} changed on the server while it was being read")

    def _fetch(self, path: str, size: int) -> bytes:
        return b"".join(self._stream(path, size))

    def _taken(self, path: str) -> bytes | None:
        fetched = (ahead.take(path) for ahead in list(self._ahead) if ahead.covers(path))
        return next((data for data in fetched if data is not None), None)

    def blocks(self, path: str, size: int) -> Iterator[bytes]:
        data = self._taken(path)
        return self._stream(path, size) if data is None else iter([data])

    def read(self, path: str) -> bytes:
        stamp, blocks = self._site.whole(Url(path))
        check_size(stamp.size, path, SIDECAR_BYTES)
        self._saw(path, stamp)
        return b"".join(blocks)

    @contextmanager
    def reading_ahead(self, files: Iterable[tuple[str, int]]) -> Iterator[None]:
        with ReadAhead(self._fetch, ((path, size) for path, size in files if size <= BLOCK)) as ahead:
            self._ahead.append(ahead)
            try:
                yield
            finally:
                self._ahead.remove(ahead)

    def _download(self, path: str, info: FileInfo) -> Spool:
        copy = Spool()
        for block in self.blocks(path, info.size):
            copy.append(block)
        return copy

    def _fetch_piece(self, path: str, info: FileInfo, number: int) -> bytes:
        start = number * _PIECE
        if info.size <= _PIECE:
            return b"".join(self.blocks(path, info.size))
        if self._has_ranges:
            try:
                with self._expecting(path):
                    stamp, data = self._site.part(Url(path), start, min(start + _PIECE, info.size))
                self._require_same(path, info, stamp)
                return data
            except NoRangesError:
                self._has_ranges = False
        return self._downloaded(path, info).read(_PIECE, start)

    @contextmanager
    def ranges(self, path: str, unchanged_since: FileInfo | None = None) -> Iterator[ReadRange]:
        info = unchanged_since or self._seen.get(path) or self.stat(path)

        def read(length: int, offset: int) -> bytes:
            stop = min(offset + length, info.size)
            numbers = range(offset // _PIECE, -(-stop // _PIECE)) if offset < stop else ()
            data = b"".join(self._piece(path, info, number) for number in numbers)
            return data[offset % _PIECE :][:length]

        yield read
