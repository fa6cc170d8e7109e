"""The read-only seam: where a store's files are listed and read. `zips` has the one for zips."""

import errno
import os
import re
import stat
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import IO, NamedTuple

from zarrtrail.models.errors import DataError
from zarrtrail.store import limits, names

ReadRange = Callable[[int, int], bytes]  # length, offset

BLOCK = 8 * limits.MIB
# What zarrtrail keeps in a store for a moment, perhaps for another job.
_TRANSIENT_FOLDERS = (names.LOCK, names.WORK, names.RESTORING, names.WAITING, f"{names.WRITERS}-claims")
TRANSIENT = re.compile("|".join([*map(re.escape, _TRANSIENT_FOLDERS), r"\.zarrtrail-.*\.tmp"]))


class FileInfo(NamedTuple):
    """What a stat says of a file."""

    size: int
    mtime: int
    inode: int
    ctime: int

    @classmethod
    def of(cls, status: os.stat_result) -> "FileInfo":
        return cls(status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns)

    def same_content(self, other: "FileInfo") -> bool:
        """Whether a stat shows the same unchanged file. A new hard link changes the ctime alone."""
        return self[:3] == other[:3]


class VanishedError(DataError, KeyError):
    """A file was listed, and was gone when it was looked at. `Files.get` gives None for it."""

    __str__ = DataError.__str__


class Files(Mapping[str, FileInfo]):
    """A folder's regular files. Each is asked for its size and times once, and only if they are needed."""

    def __init__(self) -> None:
        self.entries: dict[str, os.DirEntry[str] | FileInfo] = {}

    def __getitem__(self, name: str) -> FileInfo:
        found = self.entries[name]
        if not isinstance(found, FileInfo):
            try:
                status = found.stat()
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ESTALE):
                    raise
                raise VanishedError(f"{found.path} was removed while its folder was being read") from None
            found = self.entries[name] = FileInfo.of(status)
        return found

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)


class Folder(NamedTuple):
    """The entries of one folder."""

    files: Files
    folders: set[str]
    links: set[str]  # also among the files or folders, if they lead to one
    others: set[str]  # dangling links, pipes and devices

    @classmethod
    def empty(cls) -> "Folder":
        return cls(Files(), set(), set(), set())


def read_blocks(path: str, size: int) -> Iterator[bytes]:
    """A file of known size, in pieces that bound memory."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        # Asking for one byte more shows a file that has grown, with no further call.
        while block := os.read(descriptor, min(size + 1, BLOCK)):
            size -= len(block)
            if size < 0:
                break
            yield block
            if size == 0:
                break
    finally:
        os.close(descriptor)
    if size:
        raise DataError(f"{path} changed while it was being read")


class Volume:
    """Files on disk, by their whole paths."""

    def blocks(self, path: str, size: int) -> Iterator[bytes]:
        return read_blocks(path, size)

    def listing(self, path: str) -> Folder:
        """A folder's entries; none if there is no such folder."""
        found = Folder.empty()
        try:
            entries = list(os.scandir(path))
        except (FileNotFoundError, NotADirectoryError):
            return found
        except PermissionError:
            if os.path.basename(path) != "lost+found":  # any other folder may hold pixels
                raise
            return found
        for entry in entries:
            if entry.name[0] == "." and TRANSIENT.fullmatch(entry.name):
                continue
            if entry.is_symlink():
                found.links.add(entry.name)
                if not os.path.exists(entry):
                    found.others.add(entry.name)
                    continue
            if entry.is_dir():
                found.folders.add(entry.name)
            elif entry.is_file():
                found.files.entries[entry.name] = entry
            else:
                found.others.add(entry.name)
        return found

    def stat(self, path: str) -> FileInfo:
        """A file as it is now."""
        if not stat.S_ISREG((status := os.stat(path)).st_mode):
            raise IsADirectoryError(errno.EISDIR, "Not a regular file", path)
        return FileInfo.of(status)

    def read(self, path: str) -> bytes:
        with open(path, "rb", buffering=0) as file:
            return file.readall()

    @contextmanager
    def ranges(self, path: str) -> Iterator[ReadRange]:
        """Open a file, to read ranges of it."""
        descriptor = os.open(path, os.O_RDONLY)
        try:
            yield partial(read_range, descriptor)
        finally:
            os.close(descriptor)

    def part(self, path: str, size: int, part: slice) -> bytes:
        start, stop, _ = part.indices(size)
        with self.ranges(path) as read:
            return read(max(0, stop - start), start)


class Spool:
    """Bytes that are written once and read by any thread. Past a few MiB they lie in a temporary file."""

    def __init__(self) -> None:
        self.size, self._data = 0, bytearray()
        self._file: IO[bytes] | None = None

    def append(self, data: bytes) -> None:
        self.write_at(self.size, data)

    def write_at(self, offset: int, data: bytes) -> None:
        self.size = max(self.size, offset + len(data))
        if not self._file and self.size > BLOCK:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._file.write(self._data)
            self._data.clear()
        if self._file:
            self._file.seek(offset)
            self._file.write(data)
            self._file.flush()
        else:
            self._data[offset : offset + len(data)] = data

    def read(self, length: int, offset: int) -> bytes:
        if self._file:
            return read_range(self._file.fileno(), length, offset)
        return bytes(self._data[offset : offset + length])

    def part(self, part: slice) -> bytes:
        start, stop, _ = part.indices(self.size)
        return self.read(max(0, stop - start), start)


def read_range(descriptor: int, length: int, offset: int) -> bytes:
    """A range of a file, cut short only by its end. One call of the system reads at most 2 GiB."""
    data = os.pread(descriptor, length, offset)
    while len(data) < length and (more := os.pread(descriptor, length - len(data), offset + len(data))):
        data += more
    return data
