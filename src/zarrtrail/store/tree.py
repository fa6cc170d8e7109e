"""A folder's files as they are on disk, each listed and each document read once."""

import errno
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from zarrtrail.models.errors import DataError
from zarrtrail.store import limits, names
from zarrtrail.store.documents import Json, check_size, parse
from zarrtrail.store.names import join, split

# What zarrtrail keeps in a store for a moment, perhaps for another job.
_TRANSIENT = re.compile(rf"{re.escape(names.LOCK)}|{re.escape(names.WORK)}|\.zarrtrail-.*\.tmp")


class FileInfo(NamedTuple):
    size: int
    mtime: int
    inode: int
    ctime: int

    @classmethod
    def of(cls, status: os.stat_result) -> "FileInfo":
        return cls(status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns)

    def same_content(self, other: "FileInfo") -> bool:
        """As far as a stat can tell. A new hard link changes the ctime alone."""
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
    files: Files
    folders: set[str]
    links: set[str]  # also among the files or folders, if they lead to one
    others: set[str]  # dangling links, pipes and devices


def fingerprint(files: Iterable[tuple[str, FileInfo]], salt: str = "") -> str:
    """Changes whenever one of the files does. It saves work, and is never evidence for a drop."""
    listing = repr([(name, *info) for name, info in sorted(files)])
    return hashlib.blake2b(ascii(salt + listing).encode(), digest_size=16).hexdigest()


def read_blocks(path: str, size: int) -> Iterator[bytes]:
    """A file of known size, in pieces that bound memory."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        # Asking for one byte more shows a file that has grown, with no further call.
        while block := os.read(descriptor, min(size + 1, 8 * limits.MIB)):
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


class Tree:
    """Paths are relative to the root, which is `.`. Make a new tree after a change."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._prefix = os.path.join(root, "")
        self._folders: dict[str, Folder] = {}
        self._bytes: dict[str, bytes] = {}
        self._documents: dict[str, Json] = {}

    def locate(self, path: str) -> str:
        return os.fspath(self.root) if path == "." else self._prefix + path

    def folder(self, path: str) -> Folder:
        """The folder's entries; none if there is no such folder."""
        if path not in self._folders:
            self._folders[path] = self._list(path)
        return self._folders[path]

    def _list(self, path: str) -> Folder:
        if path.count("/") >= limits.FOLDER_DEPTH:
            raise DataError(f"{self.root} nests deeper than the limit of {limits.FOLDER_DEPTH} folders")
        found = Folder(Files(), set(), set(), set())
        try:
            entries = list(os.scandir(self.locate(path)))
        except (FileNotFoundError, NotADirectoryError):
            return found
        except PermissionError:
            if split(path)[1] != "lost+found":  # any other folder may hold pixels
                raise
            return found
        for entry in entries:
            if entry.name[0] == "." and _TRANSIENT.fullmatch(entry.name):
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

    def has_file(self, path: str) -> bool:
        parent, name = split(path)
        return name in self.folder(parent).files

    def has_folder(self, path: str) -> bool:
        parent, name = split(path)
        return path == "." or name in self.folder(parent).folders

    def is_linked(self, path: str) -> bool:
        """Whether the way to this path goes through a symbolic link."""
        while path != ".":
            path, name = split(path)
            if name in self.folder(path).links:
                return True
        return False

    def walk(self, path: str = ".", *, follow_links: bool = False) -> Iterator[tuple[str, Folder]]:
        pending = [path]
        while pending:
            path = pending.pop()
            folder = self.folder(path)
            yield path, folder
            for name in sorted(folder.folders, reverse=True):
                child = join(path, name)
                if name not in folder.links or (follow_links and not self.leads_back(child)):
                    pending.append(child)

    def leads_back(self, link: str) -> bool:
        """Whether a link points at a folder on the way to itself."""
        target = Path(os.path.realpath(self.locate(link)))
        return any(Path(os.path.realpath(self.root / on)).is_relative_to(target) for on in Path(link).parents)

    def files(self, path: str = ".") -> Iterator[tuple[str, FileInfo]]:
        """Every regular file at or below a folder, without links and those that have just gone."""
        for parent, folder in self.walk(path):
            for name in folder.files:
                if name not in folder.links and (info := folder.files.get(name)):
                    yield join(parent, name), info

    def size(self) -> int:
        return sum(info.size for _, info in self.files())

    def fingerprint(self) -> str:
        """Changes when a file is written, added or removed, but not when it is pinned."""
        return fingerprint((path, info._replace(ctime=0)) for path, info in self.files())

    def read(self, path: str) -> bytes:
        """A metadata file's bytes."""
        if path not in self._bytes:
            parent, name = split(path)
            check_size(self.folder(parent).files[name].size, self.locate(path))
            # Whatever size was listed: another job may have replaced the document since.
            with open(self.locate(path), "rb", buffering=0) as file:
                self._bytes[path] = file.readall()
        return self._bytes[path]

    def document(self, path: str) -> Json:
        """A metadata file's value. Callers share it, so they must not change it."""
        if path not in self._documents:
            self._documents[path] = parse(self.read(path), self.locate(path))
        return self._documents[path]

    def array_document(self, path: str) -> str | None:
        """The path of the array's metadata, if there is an array here."""
        files = self.folder(path).files
        if "zarr.json" in files and (".zarray" in files or ".zgroup" in files):
            raise DataError(f"{self.locate(path)} holds both Zarr v2 and v3 metadata; remove the stale one")
        if ".zarray" in files:
            return join(path, ".zarray")
        if "zarr.json" in files and self.document(join(path, "zarr.json")).get("node_type") == "array":
            return join(path, "zarr.json")
        return None

    def nodes(self, path: str = ".") -> Iterator[str]:
        """Every folder that is not inside an array, nor behind a link."""
        yield path
        if not self.array_document(path):
            folder = self.folder(path)
            for name in sorted(folder.folders - folder.links):
                if not name.startswith(".zarrtrail"):
                    yield from self.nodes(join(path, name))

    def metadata_files(self, node: str) -> list[str]:
        return [join(node, name) for name in sorted(names.METADATA & self.folder(node).files.entries.keys())]
