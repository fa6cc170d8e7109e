"""The folders of a store on a web server that lists none. Its metadata says what to ask for."""

import itertools
import math
import posixpath
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from zarrtrail.files import limits, names
from zarrtrail.files.ahead import ask_all
from zarrtrail.files.documents import Json, parse
from zarrtrail.files.file_tree import FileTree
from zarrtrail.files.names import join, split
from zarrtrail.files.volumes import FileInfo, Files, Folder
from zarrtrail.models.base import stays_inside
from zarrtrail.models.errors import DataError, UnsupportedError
from zarrtrail.ngff.attributes import attributes_in
from zarrtrail.ngff.children import named_children, named_files
from zarrtrail.ngff.chunk_keys import ChunkKeys, chunk_keys

_V2_DOCUMENTS = (".zgroup", ".zattrs", ".zarray")
_IN_A_ROOT = (
    *(*names.CONSOLIDATED, *names.SIDECARS, names.OUTCOME, names.IDENTITIES),
    *(names.CRATE, names.EARLIER_CRATE, "README.md", "LICENSE"),
)


def _stat(tree: FileTree, path: str) -> FileInfo | None:
    with suppress(FileNotFoundError):
        return tree.volume.stat(tree.locate(path))
    return None


class _Chunks:
    """The chunks of one array. The server is asked about all of them once any folder must be listed."""

    def __init__(self, tree: FileTree, array: str, keys: ChunkKeys | None) -> None:
        self._tree = tree
        self._array = array
        self._keys = keys

    def _key(self, path: str) -> str:
        return path if self._array == "." else path[len(self._array) + 1 :]

    def one(self, path: str) -> FileInfo | None:
        return _stat(self._tree, path) if self._keys and self._keys.has(self._key(path)) else None

    @cached_property
    def by_folder(self) -> dict[str, dict[str, FileInfo]]:
        where = self._tree.locate(self._array)
        if not self._keys:
            raise UnsupportedError(
                f"{where} does not say what its chunks are called, and its server lists none"
            )
        if math.prod(self._keys.grid) > limits.CHUNKS_TO_ASK_FOR:
            raise UnsupportedError(
                f"{where} has more than the limit of {limits.CHUNKS_TO_ASK_FOR:,} chunks for a server that "
                "lists no folders"
            )
        paths = [join(self._array, key) for key in self._keys.all()]
        found: dict[str, dict[str, FileInfo]] = defaultdict(dict)
        for path, info in zip(paths, ask_all(self.one, paths), strict=True):
            if info:
                parent, name = split(path)
                found[parent][name] = info
        return found

    def folders_in(self, folder: str) -> set[str]:
        """The folders that the chunks' keys have in one folder. Some may hold no chunk."""
        if not self._keys:
            return set()
        grid = self._keys.grid
        first = self._keys.key((0,) * len(grid)).split("/")
        depth = 0 if folder == self._array else self._key(folder).count("/") + 1
        if depth >= len(first) - 1:
            return set()
        dimension = depth - (len(first) - len(grid))
        return {first[0]} if dimension < 0 else set(map(str, range(grid[dimension])))


class _FilesOfAnArray(Files):
    """The files of a folder in an array. Its `entries` are the metadata alone, until it is listed."""

    def __init__(self, chunks: _Chunks, folder: str) -> None:
        super().__init__()
        self._chunks = chunks
        self._folder = folder
        self._is_listed = False

    def _list(self) -> None:
        if not self._is_listed:
            self.entries = self.entries | self._chunks.by_folder.get(self._folder, {})
            self._is_listed = True

    def __contains__(self, name: object) -> bool:
        if self._is_listed or name in self.entries:
            return name in self.entries
        asked = self._chunks.one(join(self._folder, str(name)))
        if asked:
            self.entries[str(name)] = asked
        return bool(asked)

    def __getitem__(self, name: str) -> FileInfo:
        if name not in self:
            raise KeyError(name)
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        self._list()
        return super().__iter__()

    def __len__(self) -> int:
        self._list()
        return super().__len__()


class Listings:
    """The listings of one tree, worked out from the root down. `documents` holds those that were fetched."""

    def __init__(self, tree: FileTree, documents: dict[str, bytes]) -> None:
        self._tree = tree
        self._documents = documents
        self._asked: set[str] = set()
        self._formats: tuple[str, ...] = (names.V3, *_V2_DOCUMENTS)
        # The children of folders, as the groups above name them.
        self._named: dict[str, set[str]] = defaultdict(set)
        self._arrays: dict[str, _Chunks] = {}  # by each folder in them

    def _fetch(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._documents[path] = self._tree.volume.read(self._tree.locate(path))

    def _fetch_nodes(self, nodes: Iterable[str]) -> None:
        paths = {join(node, name) for node in nodes for name in self._formats} - self._asked
        list(ask_all(self._fetch, paths))
        self._asked |= paths

    def _metadata(self, node: str) -> dict[str, FileInfo]:
        paths = {name: join(node, name) for name in self._formats}
        return {
            name: FileInfo(len(self._documents[path]), 0, 0, 0)
            for name, path in paths.items()
            if path in self._documents
        }

    def _document(self, path: str) -> Json:
        with suppress(DataError):  # whatever reads it says what is wrong
            return parse(self._documents.get(path, b"{}"), path)
        return {}

    def _chunks_of(self, node: str) -> _Chunks | None:
        """The chunks of the array at a path. None if there is no array."""
        path = join(node, names.V3)
        if self._document(path).get("node_type") != "array":
            path = join(node, ".zarray")
        return (
            _Chunks(self._tree, node, chunk_keys(self._document(path))) if path in self._documents else None
        )

    def _name(self, group: str, children: Iterable[Any]) -> None:
        for child in (posixpath.normpath(child) for child in children if isinstance(child, str)):
            path = join(group, child) if stays_inside(child) and child != "." else group
            while path != group:
                path, name = split(path)
                self._named[path].add(name)

    def _numbered_series(self, group: str) -> Iterator[str]:
        for number in map(str, itertools.count()):
            self._fetch_nodes([join(group, number)])
            if not self._metadata(join(group, number)):
                return
            yield number

    def _in_array(self, path: str, chunks: _Chunks) -> Folder:
        found = Folder(_FilesOfAnArray(chunks, path), chunks.folders_in(path), set(), set())
        found.files.entries.update(self._metadata(path))
        self._arrays |= {join(path, name): chunks for name in found.folders}
        return found

    def _other_files(self, path: str, wanted: list[str]) -> dict[str, FileInfo]:
        found = ask_all(lambda name: _stat(self._tree, join(path, name)), wanted)
        return {name: info for name, info in zip(wanted, found, strict=True) if info}

    def _name_children(self, path: str, files: Container[str], document: Json, attributes: Json) -> None:
        for name in names.CONSOLIDATED:
            if name in files:
                self._fetch(name)
                self._name(path, (split(key)[0] for key in _keys_in(self._document(name))))
        self._name(path, _keys_in(document.get("consolidated_metadata")))
        self._name(path, named_children(path, attributes, lambda: self._numbered_series(path)))

    def _children_present(self, path: str) -> set[str]:
        children = [join(path, name) for name in self._named[path]]
        self._fetch_nodes(children)
        return {split(child)[1] for child in children if self._metadata(child) or self._named[child]}

    def _in_group(self, path: str) -> Folder:
        found = Folder.empty()
        metadata = self._metadata(path)
        if metadata:
            where = join(path, names.V3 if names.V3 in metadata else ".zattrs")
            document = self._document(where)
            attributes = attributes_in(where, document)
            others = [*named_files(path, attributes), *(_IN_A_ROOT if path == "." else ())]
            found.files.entries.update(metadata | self._other_files(path, others))
            self._name_children(path, found.files, document, attributes)
        found.folders.update(self._children_present(path))
        return found

    def of(self, path: str) -> Folder:
        if path == ".":
            self._fetch_nodes(["."])
            has_v3, has_v2 = names.V3 in self._metadata("."), self._metadata(".").keys() - {names.V3}
            if has_v3 != bool(has_v2):  # the other format is not asked for again
                self._formats = (names.V3,) if has_v3 else _V2_DOCUMENTS
        elif not self._tree.has_folder(path):
            return Folder.empty()
        chunks = self._arrays.get(path) or self._chunks_of(path)
        return self._in_array(path, chunks) if chunks else self._in_group(path)


def _keys_in(consolidated: Any) -> list[str]:
    entries = consolidated.get("metadata") if isinstance(consolidated, dict) else None
    return list(entries) if isinstance(entries, dict) else []
