"""The files below one address. Each folder is listed once, and each document is read once."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from zarrtrail.files import limits
from zarrtrail.files.addresses import volume_of
from zarrtrail.files.digests import fingerprint
from zarrtrail.files.documents import Json, check_size, parse
from zarrtrail.files.names import folders_above, join, split
from zarrtrail.files.paths import as_path, real
from zarrtrail.files.volumes import FileInfo, Folder
from zarrtrail.models.errors import DataError


class FileTree:
    """The files below a root, whose own path is `.`, on any volume. Make a new tree after a change."""

    def __init__(self, root: Path) -> None:
        self.root = root = as_path(root)
        self.volume = volume_of(root)
        self._prefix = os.path.join(root, "")
        self._folders: dict[str, Folder] = {}
        self._listed_whole: set[str] = set()
        self._bytes: dict[str, bytes] = {}
        self._documents: dict[str, Json] = {}
        self._real_paths: dict[str, Path] = {}
        self._ways_to_link: dict[Path, set[str]] = defaultdict(set)

    def locate(self, path: str) -> str:
        return os.fspath(self.root) if path == "." else self._prefix + path

    def folder(self, path: str) -> Folder:
        """The folder's entries; none if there is no such folder."""
        found = self._folders.get(path)
        if found is None:
            if path.count("/") >= limits.FOLDER_DEPTH:
                raise DataError(f"{self.root} nests deeper than the limit of {limits.FOLDER_DEPTH} folders")
            found = self._folders[path] = self._list(path)
        return found

    def _list(self, path: str) -> Folder:
        return self.volume.listing(self.locate(path))

    def _list_all_below(self, path: str) -> None:
        if path not in self._listed_whole:
            for place, folder in self.volume.listings_below(self.locate(path)).items():
                inner = place.removeprefix(self._prefix) if place.startswith(self._prefix) else "."
                self._folders.setdefault(inner, folder)
                self._listed_whole.add(inner)

    def take_over(self, earlier: "FileTree", folders: Iterable[str]) -> None:
        """Reuse what an earlier tree knows of some folders and of all in them. They must be unchanged."""
        for top in folders:
            self._folders.update(earlier.walk(top))

    def has_file(self, path: str) -> bool:
        parent, name = split(path)
        return name in self.folder(parent).files

    def has_folder(self, path: str) -> bool:
        parent, name = split(path)
        return path == "." or name in self.folder(parent).folders

    def is_behind_link(self, path: str) -> bool:
        """Whether the way to this path goes through a symbolic link."""
        while path != ".":
            path, name = split(path)
            if name in self.folder(path).links:
                return True
        return False

    def walk(self, path: str = ".", *, follow_links: bool = False) -> Iterator[tuple[str, Folder]]:
        self._list_all_below(path)
        pending = [path]
        while pending:
            path = pending.pop()
            folder = self.folder(path)
            yield path, folder
            for name in sorted(folder.folders, reverse=True):
                child = join(path, name)
                if name not in folder.links or (follow_links and not self.leads_back(child)):
                    pending.append(child)

    def _real(self, path: str) -> Path:
        if path not in self._real_paths:
            parent, name = split(path)
            self._real_paths[path] = real(self.root if path == "." else self._real(parent) / name)
        return self._real_paths[path]

    def leads_back(self, link: str) -> bool:
        """Whether a link points at a folder on the way to itself. Ask before following any link.

        Links that part and meet again double the ways to a folder each time, so too many are refused.
        """
        parent, name = split(link)
        if name in self.folder(parent).links:
            ways = self._ways_to_link[self._real(parent) / name]
            ways.add(link)
            if len(ways) > limits.WAYS_TO_A_LINK:
                raise DataError(
                    f"{self._real(parent) / name} is a link that other links lead to in more ways than "
                    f"the limit of {limits.WAYS_TO_A_LINK:,}; remove some of them"
                )
        target = self._real(link)
        return any(self._real(folder).is_relative_to(target) for folder in folders_above(link))

    def files(self, path: str = ".") -> Iterator[tuple[str, FileInfo]]:
        """Every regular file at or below a folder, without links and those that have just gone."""
        for parent, folder in self.walk(path):
            for name in folder.files:
                info = None if name in folder.links else folder.files.get(name)
                if info:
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
