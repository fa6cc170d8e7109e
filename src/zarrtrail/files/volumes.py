"""Volumes, through which every store is listed and read, and the volume of the local disk."""

import errno
import os
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files import limits, names
from zarrtrail.models.errors import DataError

ReadRange = Callable[[int, int], bytes]  # length, offset

BLOCK = 8 * limits.MIB
_DOCUMENT_BLOCK = 64 * 1024
# What zarrtrail keeps in a store for a moment, perhaps for another job.
_TRANSIENT_FOLDERS = (names.LOCK, names.WORK, names.RESTORING, names.WAITING, f"{names.WRITERS}-claims")
TRANSIENT = re.compile("|".join([*map(re.escape, _TRANSIENT_FOLDERS), r"\.zarrtrail-.*\.tmp"]))


class FileInfo(NamedTuple):
    """What a stat says of a file."""

    size: int
    mtime: int
    inode: int
    ctime: int
    names: int = 1  # the number of its hard links

    @classmethod
    def of(cls, status: os.stat_result) -> "FileInfo":
        return cls(status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns, status.st_nlink)

    def same_content(self, other: "FileInfo") -> bool:
        """Whether a stat shows the same unchanged file. A new hard link changes the ctime alone."""
        return self[:3] == other[:3]

    def is_untouched_in(self, later: "FileInfo") -> bool:
        """As `same_content`, but a new ctime counts as a write, unless the file has gained or lost a name."""
        return self.same_content(later) and (self.ctime == later.ctime or self.names != later.names)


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


class Volume(ABC):
    """Files that can be listed and read by their whole paths. Nothing is written through a volume.

    A volume other than the disk, such as a zip, is sealed: its stores are never changed.
    """

    kind: str | None = None  # what messages call a sealed store on it
    lists_folders = True  # a web server may not, and then its stores' metadata must stand in

    @abstractmethod
    def listing(self, path: str) -> Folder:
        """A folder's entries. They are empty if there is no such folder."""

    @abstractmethod
    def has_file(self, path: str) -> bool:
        """Whether there is such a file. It is cheaper than a listing."""

    @abstractmethod
    def stat(self, path: str) -> FileInfo:
        """The size and times that a file has now."""

    @abstractmethod
    def blocks(self, path: str, size: int) -> Iterator[bytes]:
        """The bytes of a file of known size, in pieces that bound memory."""

    @abstractmethod
    def read(self, path: str) -> bytes:
        """All the bytes of a file."""

    @abstractmethod
    def ranges(self, path: str, unchanged_since: FileInfo | None = None) -> AbstractContextManager[ReadRange]:
        """Open a file, to read ranges of it. It is refused if it is no longer as a stat has found it."""

    def listings_below(self, path: str) -> dict[str, Folder]:
        """The listings of a folder and of all in it, where asking for them at once is faster."""
        return {}

    def reading_ahead(self, files: Iterable[tuple[str, int]]) -> AbstractContextManager[None]:
        """Say which files are about to be read, in which order, with their sizes."""
        return nullcontext()

    def part(self, path: str, size: int, part: slice) -> bytes:
        start, stop, _ = part.indices(size)
        with self.ranges(path) as read:
            return read(max(0, stop - start), start)


class Disk(Volume):
    """The files of the mounted file systems."""

    def blocks(self, path: str, size: int) -> Iterator[bytes]:
        return read_blocks(path, size)

    def listing(self, path: str) -> Folder:
        found = Folder.empty()
        try:
            entries = list(os.scandir(path))
        except (FileNotFoundError, NotADirectoryError):
            return found
        except PermissionError:
            if os.path.basename(path) != "lost+found":  # any other folder may hold pixels
                raise
            return found
        files, folders, links, others = found
        for entry in entries:
            name = entry.name
            if name[0] == "." and TRANSIENT.fullmatch(name):
                continue
            if entry.is_symlink():
                links.add(name)
                if not os.path.exists(entry):
                    others.add(name)
                    continue
            if entry.is_file():
                files.entries[name] = entry
            elif entry.is_dir():
                folders.add(name)
            else:
                others.add(name)
        return found

    def has_file(self, path: str) -> bool:
        return Path(path).is_file()

    def stat(self, path: str) -> FileInfo:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise IsADirectoryError(errno.EISDIR, "Not a regular file", path)
        return FileInfo.of(status)

    def read(self, path: str) -> bytes:
        descriptor = os.open(path, os.O_RDONLY)  # a file object would ask the file system three times more
        try:
            return b"".join(iter(partial(os.read, descriptor, _DOCUMENT_BLOCK), b""))
        except OSError as error:
            error.filename = path
            raise
        finally:
            os.close(descriptor)

    @contextmanager
    def ranges(self, path: str, unchanged_since: FileInfo | None = None) -> Iterator[ReadRange]:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            if unchanged_since and not unchanged_since.same_content(FileInfo.of(os.fstat(descriptor))):
                raise DataError(f"{path} changed while it was being read")
            yield partial(read_range, descriptor)
        finally:
            os.close(descriptor)


def read_range(descriptor: int, length: int, offset: int) -> bytes:
    """A range of a file, cut short only by its end. One call of the system reads at most 2 GiB."""
    data = os.pread(descriptor, length, offset)
    while len(data) < length:
        more = os.pread(descriptor, length - len(data), offset + len(data))
        if not more:
            break
        data += more
    return data
