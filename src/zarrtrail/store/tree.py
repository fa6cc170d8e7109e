"""A store's files in a folder or a zip, each listed and each document read once."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from zarrtrail.models.errors import DataError
from zarrtrail.store import limits, names
from zarrtrail.store.documents import Json, check_size, parse
from zarrtrail.store.names import join, split
from zarrtrail.store.volumes import FileInfo as FileInfo
from zarrtrail.store.volumes import Folder
from zarrtrail.store.volumes import read_blocks as read_blocks
from zarrtrail.store.zips import volume_of


def fingerprint(files: Iterable[tuple[str, FileInfo]], salt: str = "") -> str:
    """A digest of files' names, sizes and times. It saves work, and is never evidence for a drop."""
    listing = repr([(name, *info) for name, info in sorted(files)])
    return hashlib.blake2b(ascii(salt + listing).encode(), digest_size=16).hexdigest()


class Tree:
    """The files below a root, which is `.` and may lie in a zip. Make a new tree after a change."""

    def __init__(self, root: Path) -> None:
        self.root, self.volume = root, volume_of(root)
        self._prefix = os.path.join(root, "")
        self._folders: dict[str, Folder] = {}
        self._bytes: dict[str, bytes] = {}
        self._documents: dict[str, Json] = {}
        self._agreed: set[str] = set()

    def locate(self, path: str) -> str:
        return os.fspath(self.root) if path == "." else self._prefix + path

    def folder(self, path: str) -> Folder:
        """The folder's entries; none if there is no such folder."""
        if path not in self._folders:
            if path.count("/") >= limits.FOLDER_DEPTH:
                raise DataError(f"{self.root} nests deeper than the limit of {limits.FOLDER_DEPTH} folders")
            self._folders[path] = self.volume.listing(self.locate(path))
        return self._folders[path]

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
        """A digest that changes when a file is written, added or removed, but not when it is pinned."""
        return fingerprint((path, info._replace(ctime=0)) for path, info in self.files())

    def blocks(self, path: str) -> Iterator[bytes]:
        """Any file's bytes, in pieces that bound memory."""
        parent, name = split(path)
        return self.volume.blocks(self.locate(path), self.folder(parent).files[name].size)

    def read(self, path: str) -> bytes:
        """A metadata file's bytes."""
        if path not in self._bytes:
            parent, name = split(path)
            check_size(self.folder(parent).files[name].size, self.locate(path))
            self._bytes[path] = self.volume.read(self.locate(path))
        return self._bytes[path]

    def document(self, path: str) -> Json:
        """A metadata file's value. Callers share it, so they must not change it."""
        if path not in self._documents:
            self._documents[path] = parse(self.read(path), self.locate(path))
        return self._documents[path]

    def array_document(self, path: str) -> str | None:
        """The path of the array's metadata, if there is an array here."""
        files = self.folder(path).files
        if names.V3 not in files:
            return join(path, ".zarray") if ".zarray" in files else None
        if (".zarray" in files or ".zgroup" in files) and path not in self._agreed:
            from zarrtrail.store.formats import require_agreement  # it loads numpy, which is slow

            documents = {n: self.read(join(path, n)) for n in names.NODE_FILES if n in files}
            require_agreement(documents, self.locate(path))
            self._agreed.add(path)
        return (
            document if self.document(document := join(path, names.V3)).get("node_type") == "array" else None
        )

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
