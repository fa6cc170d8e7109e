"""A zipped store (`.ozx`, `.zip`) as a read-only volume. A path in it is spelled `a.ozx/0/zarr.json`."""

import errno
import os
import re
import struct
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO

from zarrtrail.files import names
from zarrtrail.files.paths import StrPath
from zarrtrail.files.spool import Spool
from zarrtrail.files.volumes import BLOCK, TRANSIENT, FileInfo, Folder, ReadRange, Volume, read_range
from zarrtrail.models.base import stays_inside
from zarrtrail.models.errors import DataError, ZarrtrailError

_ENDING = re.compile(r"\.(ozx|zip)(?=/|$)", re.IGNORECASE)
STORE_ENDINGS = (".zarr.zip", ".ozx")
_LINK = 0o12  # the type of a member that is a symbolic link
_ENCRYPTED = 1  # among a member's flags


def zip_around(address: StrPath) -> "Zip | None":
    """The zip that an address is or lies in, if any."""
    text = os.fspath(address)
    for ending in _ENDING.finditer(text):
        file = text[: ending.end()]
        if os.path.isfile(file):
            return _opened(file, _state(os.stat(file)))
    return None


def is_zipped_store(file: Path) -> bool:
    """Whether a file is named like a zipped store, or is a `.zip` that holds one."""
    name = file.name.lower()
    if not (name.endswith((".zip", ".ozx")) and file.is_file()):
        return False
    if name.endswith(STORE_ENDINGS):
        return True
    try:
        at_its_root = _opened(str(file), _state(file.stat())).listing(str(file)).files
    except (DataError, OSError):
        return False
    return any(document in at_its_root for document in names.NODE_FILES)


def _state(status: os.stat_result) -> FileInfo:
    """A zip's size and times, without the one that a new hard link changes."""
    return FileInfo.of(status)._replace(ctime=0)


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each kind of compression fails in a way of its own
        if isinstance(error, ZarrtrailError) or (isinstance(error, OSError) and error.filename):
            raise
        raise DataError(f"{path} cannot be unzipped: {str(error) or 'it is truncated'}") from None


def _members(path: str) -> dict[str, zipfile.ZipInfo]:
    """A zip's files by their paths in the store. Of two with one name, the later counts."""
    with _reading(path), zipfile.ZipFile(path) as archive:
        listed = {info.filename.replace("\\", "/").removeprefix("./"): info for info in archive.infolist()}
    files = (name for name in listed if name and not name.endswith("/"))
    members = {name: listed[name] for name in files if not name.startswith("__MACOSX/")}
    for name in members:
        if not stays_inside(name) or os.path.normpath(name) != name:
            raise DataError(f"{path} holds the name {name!r}, which is not a plain path inside it")
    # `zip -r` and file managers zip the store's folder, not its contents.
    tops = {name.partition("/")[0] for name in members}
    if len(tops) == 1 and any(f"{min(tops)}/{name}" in members for name in names.NODE_FILES):
        return {name.partition("/")[2]: info for name, info in members.items()}
    return members


class Zip(Volume):
    """The files of one zip. It keeps none open, so any thread or forked process may read it."""

    def __init__(self, path: str, state: FileInfo) -> None:
        self.path = path
        self.sealed_root = Path(path)
        self._state = state
        self._unzipped = lru_cache(maxsize=4)(self._unzip)
        self._members: dict[str, zipfile.ZipInfo] = {}
        self._folders: dict[str, Folder] = defaultdict(Folder.empty)
        for inner, member in _members(path).items():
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

    def _require_unchanged(self, status: os.stat_result) -> None:
        if _state(status) != self._state:
            raise DataError(f"{self.path} changed while it was being read")

    @contextmanager
    def _at(self, path: str) -> Iterator[IO[bytes]]:
        """The zip, at the first stored byte of a member."""
        member = self._member(path)
        with open(self.path, "rb") as file:
            self._require_unchanged(os.fstat(file.fileno()))
            with _reading(path):
                file.seek(member.header_offset)
                signature, name, extra = struct.unpack("<4s22xHH", file.read(30))
                if signature != b"PK\3\4" or member.flag_bits & _ENCRYPTED:
                    raise ValueError("it is encrypted or damaged")
            file.seek(name + extra, os.SEEK_CUR)
            yield file

    def listing(self, path: str) -> Folder:
        return self._folders.get(path) or Folder.empty()

    def has_file(self, path: str) -> bool:
        return path in self._members

    def stat(self, path: str) -> FileInfo:
        self._require_unchanged(os.stat(self.path))
        return self._info(self._member(path))

    def blocks(self, path: str, size: int) -> Iterator[bytes]:
        with (
            self._at(path) as file,
            _reading(path),
            zipfile.ZipExtFile(file, "r", self._members[path]) as member,
        ):
            while block := member.read(BLOCK):
                size -= len(block)
                yield block
            if size:
                raise ValueError("it is not as long as the zip says")

    def read(self, path: str) -> bytes:
        return b"".join(self.blocks(path, self._member(path).file_size))

    @contextmanager
    def ranges(self, path: str) -> Iterator[ReadRange]:
        size = self._member(path).file_size
        if self._members[path].compress_type == zipfile.ZIP_STORED:
            with self._at(path) as file:
                start = file.tell()
                yield lambda length, at: read_range(file.fileno(), max(0, min(length, size - at)), start + at)
        else:
            yield self._unzipped(path).read

    def _unzip(self, path: str) -> Spool:
        """Unpack a compressed member, which can be read from its start only."""
        copy = Spool()
        for block in self.blocks(path, self._members[path].file_size):
            copy.append(block)
        return copy


_opened = lru_cache(maxsize=4)(Zip)
