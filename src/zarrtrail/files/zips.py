"""A zipped store (`.ozx`, `.zip`) as a read-only volume. A path in it is spelled `a.ozx/0/zarr.json`."""

import errno
import io
import os
import struct
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from zarrtrail.files import names
from zarrtrail.files.paths import as_path
from zarrtrail.files.spool import Spool
from zarrtrail.files.volumes import BLOCK, TRANSIENT, FileInfo, Folder, ReadRange, Volume
from zarrtrail.models.base import stays_inside
from zarrtrail.models.errors import DataError, ZarrtrailError

STORE_ENDINGS = (".zarr.zip", ".ozx")
_LINK = 0o12  # the type of a member that is a symbolic link
_WINDOWS = 0  # the system that made a member
_DEFLATE64 = 9
_HEADER = struct.Struct("<4s22xHH")  # its signature, and the lengths of its name and its extra field
_ENCRYPTED = 1  # among a member's flags


def opened(holder: Volume, path: str) -> "Zip":
    """The zip that is this file of another volume."""
    version = holder.stat(path)._replace(ctime=0, names=1)  # a new hard link changes those alone
    return _opened(holder, path, version)


def is_zipped_store(holder: Volume, file: Path) -> bool:
    """Whether a file is named like a zipped store, or is a `.zip` that holds one."""
    name = file.name.lower()
    if not (name.endswith((".zip", ".ozx")) and holder.has_file(str(file))) or names.is_litter(name):
        return False
    if name.endswith(STORE_ENDINGS):
        return True
    try:
        at_its_root = opened(holder, str(file)).listing(str(file)).files
    except (DataError, OSError):
        return False
    return any(document in at_its_root for document in names.NODE_FILES)


class _Seekable(io.RawIOBase):
    """Ranges of a file, as the open file that `zipfile` reads."""

    def __init__(self, read: ReadRange, size: int) -> None:
        self._read = read
        self._size = size
        self._position = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        start = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        if start + offset < 0:
            raise OSError(errno.EINVAL, "it is truncated")
        self._position = start + offset
        return self._position

    def read(self, size: int = -1, /) -> bytes:
        left = max(0, self._size - self._position)
        data = self._read(left if size < 0 else min(size, left), self._position)
        self._position += len(data)
        return data


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each kind of compression fails in a way of its own
        if isinstance(error, ZarrtrailError) or (isinstance(error, OSError) and error.filename):
            raise
        raise DataError(f"{path} cannot be unzipped: {str(error) or 'it is truncated'}") from None


def _listed(file: _Seekable, path: str) -> dict[str, zipfile.ZipInfo]:
    """A zip's files by their names. Of two with one name, the later counts."""
    with _reading(path):
        try:
            # `zip -r` and the Finder write UTF-8 without the flag that says so.
            members = zipfile.ZipFile(file, metadata_encoding="utf-8").infolist()
        except UnicodeDecodeError:
            raise DataError(
                f"{path} has names in another encoding than UTF-8, and does not say in which. Unzip it on "
                "the system that made it"
            ) from None
    has_slashes = any("/" in member.filename for member in members)
    listed = {}
    for member in members:
        is_from_windows = member.create_system == _WINDOWS or not has_slashes
        name = member.filename.replace("\\", "/") if is_from_windows else member.filename
        if name and not name.endswith("/") and not any(map(names.is_litter, name.split("/"))):
            listed[name.removeprefix("./")] = member
    return listed


def _store_folder(listed: Iterable[str], path: str) -> str:
    """How the names of the store's files start. `zip -r` keeps the path that it was given."""
    nodes = {
        name[: -len(name.rpartition("/")[2])]
        for name in listed
        if name.rpartition("/")[2] in names.NODE_FILES
    }
    outermost = min(nodes, key=len, default="")
    if all(node.startswith(outermost) for node in nodes):
        return outermost
    other = min((node for node in nodes if not node.startswith(outermost)), key=len)
    raise DataError(f"{path} holds several stores, such as {outermost[:-1]} and {other[:-1]}; unzip it")


def _members(file: _Seekable, path: str) -> dict[str, zipfile.ZipInfo]:
    """A zip's files by their paths in the store. What lies beside the store is left out."""
    listed = _listed(file, path)
    start = _store_folder(listed, path)
    members = {name.removeprefix(start): member for name, member in listed.items() if name.startswith(start)}
    for name in members:
        if not stays_inside(name) or os.path.normpath(name) != name:
            raise DataError(f"{path} holds the name {name!r}, which is not a plain path inside it")
    return members


class Zip(Volume):
    """The files of one zip. It keeps none open, so any thread or forked process may read it."""

    kind = "a zipped store"

    def __init__(self, holder: Volume, path: str, state: FileInfo) -> None:
        self.path = path
        self.root = as_path(path)
        self._holder = holder
        self._state = state
        self._unzipped = lru_cache(maxsize=4)(self._unzip)
        self._members: dict[str, zipfile.ZipInfo] = {}
        self._folders: dict[str, Folder] = defaultdict(Folder.empty)
        with holder.ranges(path, state) as read:
            members = _members(_Seekable(read, state.size), path)
        for inner, member in members.items():
            whole = f"{path}/{inner}"
            parent, name = os.path.split(whole)
            if member.external_attr >> 28 == _LINK:
                self._folders[parent].links.add(name)
                self._folders[parent].others.add(name)
            elif not TRANSIENT.fullmatch(name):
                self._members[whole] = member
                self._folders[parent].files.entries[name] = self._info(member)
            while parent != path:
                parent, name = os.path.split(parent)
                if not TRANSIENT.fullmatch(name):
                    self._folders[parent].folders.add(name)

    def _info(self, member: zipfile.ZipInfo) -> FileInfo:
        return self._state._replace(
            size=member.file_size, inode=self._state.inode << 64 | member.header_offset
        )

    def _member(self, path: str) -> zipfile.ZipInfo:
        if path not in self._members:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        return self._members[path]

    @contextmanager
    def _at(self, path: str) -> Iterator[tuple[ReadRange, int]]:
        """The ranges of the zip, and where the stored bytes of a member start."""
        member = self._member(path)
        if member.compress_type == _DEFLATE64:
            raise DataError(
                f"{self.path} is compressed with Deflate64, as Windows does for large folders, and Python "
                "cannot read that. Unpack it first, with unzip or 7-Zip"
            )
        with self._holder.ranges(self.path, self._state) as read:
            with _reading(path):
                signature, name, extra = _HEADER.unpack(read(_HEADER.size, member.header_offset))
                if signature != b"PK\3\4" or member.flag_bits & _ENCRYPTED:
                    raise ValueError("it is encrypted or damaged")
            yield read, member.header_offset + _HEADER.size + name + extra

    def listing(self, path: str) -> Folder:
        return self._folders.get(path) or Folder.empty()

    def has_file(self, path: str) -> bool:
        return path in self._members

    def stat(self, path: str) -> FileInfo:
        with self._holder.ranges(self.path, self._state):  # which refuses a zip that has changed
            return self._info(self._member(path))

    def blocks(self, path: str, size: int) -> Iterator[bytes]:
        with self._at(path) as (read, start), _reading(path):
            file = _Seekable(read, self._state.size)
            file.seek(start)
            with zipfile.ZipExtFile(file, "r", self._members[path]) as member:
                while block := member.read(BLOCK):
                    size -= len(block)
                    yield block
            if size:
                raise ValueError("it is not as long as the zip says")

    def read(self, path: str) -> bytes:
        return b"".join(self.blocks(path, self._member(path).file_size))

    @contextmanager
    def ranges(self, path: str, unchanged_since: FileInfo | None = None) -> Iterator[ReadRange]:
        size = self._member(path).file_size
        if self._members[path].compress_type == zipfile.ZIP_STORED:
            with self._at(path) as (read, start):
                yield lambda length, at: read(max(0, min(length, size - at)), start + at)
        else:
            yield self._unzipped(path).read

    def _unzip(self, path: str) -> Spool:
        """Unpack a compressed member, which can be read from its start only."""
        copy = Spool()
        for block in self.blocks(path, self._members[path].file_size):
            copy.append(block)
        return copy


_opened = lru_cache(maxsize=4)(Zip)
