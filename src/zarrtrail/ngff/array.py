"""An array's files, and the digest of their bytes."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import iscc_lib

from zarrtrail.files import limits, names, progress
from zarrtrail.files.digests import blake3, fingerprint
from zarrtrail.files.durable import write_new
from zarrtrail.files.paths import as_path
from zarrtrail.files.volumes import Disk, FileInfo, ReadRange, Volume
from zarrtrail.files.workers import Workers
from zarrtrail.models.errors import DataError, UnsupportedError
from zarrtrail.ngff.layout import Layout, read_layout
from zarrtrail.ngff.tree import Tree


def array_digest(layout: Layout, chunk_digests: Mapping[str, str]) -> str:
    """An array's digest, from its layout and the BLAKE3 of each chunk. docs/formats.md defines it."""
    listing = "".join(f"\n{key} {chunk_digests[key]}" for key in sorted(chunk_digests))
    return blake3([layout.canonical, listing.encode(errors="replace")])


@dataclass(eq=False)
class StoredArray:
    """An array as it was listed. Chunks are opened here and nowhere else."""

    folder: str
    layout: Layout
    chunks: dict[str, FileInfo]
    strays: list[str]  # files that are neither chunks nor metadata
    has_links: bool
    chunk_digests: dict[str, str] = field(default_factory=dict)  # of the chunks read so far
    volume: Volume = field(default_factory=Disk)

    @property
    def is_on_disk(self) -> bool:
        """Whether its chunks are files on the disk, which can be linked or cloned."""
        return isinstance(self.volume, Disk)

    @cached_property
    def size(self) -> int:
        return sum(info.size for info in self.chunks.values())

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.chunks.items(), self.layout.canonical.decode())

    @cached_property
    def files_fingerprint(self) -> str:
        """As `fingerprint`, but equal for all hard links to the same unchanged files."""
        files = ((key, info._replace(ctime=0)) for key, info in self.chunks.items())
        return fingerprint(files, self.layout.canonical.decode())

    @cached_property
    def files_key(self) -> str:
        """A key that is equal for arrays of the very same files, such as hard links in two stores."""
        has_inodes = (
            self.is_on_disk and not self.has_links and all(info.inode for info in self.chunks.values())
        )
        if has_inodes and self.size > limits.MIB:  # reading a smaller one costs no more than asking
            with suppress(OSError):  # reading it says what is wrong
                return f"{os.stat(self.folder).st_dev} {self.fingerprint}"
        return f"{self.folder} {self.fingerprint}"

    def blocks(self, key: str) -> Iterator[bytes]:
        for block in self.volume.blocks(f"{self.folder}/{key}", self.chunks[key].size):
            progress.count_read(len(block))
            yield block

    def reading_ahead(self, keys: Iterable[str]) -> AbstractContextManager[None]:
        """Say which chunks are about to be read, and in which order."""
        stored = (key for key in keys if key in self.chunks)
        return self.volume.reading_ahead((f"{self.folder}/{key}", self.chunks[key].size) for key in stored)

    def ranges(self, key: str) -> AbstractContextManager[ReadRange]:
        return self.volume.ranges(f"{self.folder}/{key}")

    def read_part(self, key: str, part: slice) -> bytes:
        return self.volume.part(f"{self.folder}/{key}", self.chunks[key].size, part)

    def read(self, key: str) -> bytes:
        """A chunk's bytes. Their digest is noted, so that the array's needs no second read."""
        data = b"".join(self.blocks(key))
        if key not in self.chunk_digests:
            self.chunk_digests[key] = blake3([data])
        return data

    def digest(self, workers: Workers) -> str:
        """The digest of the layout and every chunk. Equal digests prove equal pixels."""
        unread = [key for key in self.chunks if key not in self.chunk_digests]

        def read(key: str) -> None:
            workers.stop_if_asked()
            self.chunk_digests[key] = blake3(self.blocks(key))

        with self.reading_ahead(unread):
            workers.map(read, unread, self.size)
        return array_digest(self.layout, {key: self.chunk_digests[key] for key in self.chunks})

    def copy_chunks(self, target: str, workers: Workers) -> str:
        """Copy the chunks into a folder. Returns the digest of the bytes that were written."""

        def copy(key: str) -> None:
            hasher = iscc_lib.InstanceHasher()

            def hashed() -> Iterator[bytes]:
                for block in self.blocks(key):
                    hasher.update(block)
                    yield block

            write_new(f"{target}/{key}", hashed(), durable=False)
            self.chunk_digests[key] = str(hasher.finalize()["datahash"])[-64:]

        self.make_folders(target)
        with self.reading_ahead(self.chunks):
            workers.map(copy, list(self.chunks), self.size)
        return self.digest(workers)

    @cached_property
    def chunk_folders(self) -> list[str]:
        """The folders between the array's own and its chunks, each after the one that it lies in."""
        parents = {names.split(key)[0] for key in self.chunks}
        return sorted(parents.union(*map(names.folders_above, parents)) - {"."})

    def make_folders(self, target: str) -> None:
        """Create `target` and the folders that the chunks lie in."""
        os.makedirs(target, exist_ok=True)
        for folder in self.chunk_folders:
            with suppress(FileExistsError):
                os.mkdir(f"{target}/{folder}")

    def same_files(self, other: "StoredArray") -> bool:
        """Whether the two are the same unchanged files, under another name or at another time."""
        return (
            self.layout.canonical == other.layout.canonical
            and self.chunks.keys() == other.chunks.keys()
            and all(info.same_content(other.chunks[key]) for key, info in self.chunks.items())
        )


def list_array(tree: Tree, path: str) -> StoredArray:
    """The array at a path of a tree. Files that a reader would misread or miss are refused."""
    where = tree.locate(path)
    document = tree.array_document(path)
    if not document:
        raise DataError(f"{where} is not an array" if any(tree.folder(path)) else f"{where} is missing")
    layout = read_layout(tree.read(document), tree.locate(document))
    array = StoredArray(where, layout, {}, [], has_links=False, volume=tree.volume)
    start = 0 if path == "." else len(path) + 1
    for parent, folder in tree.walk(path, follow_links=True):
        array.has_links |= bool(folder.links)
        if folder.others:
            odd = tree.locate(names.join(parent, min(folder.others)))
            raise DataError(f"{odd} is a dangling link or no regular file, so it would read as empty")
        for name in folder.files:
            key = names.join(parent, name)[start:]
            if layout.reads(key):
                array.chunks[key] = folder.files[name]
            elif key in names.METADATA:
                continue
            elif layout.is_misnamed_chunk(key):
                raise UnsupportedError(
                    f"{where}/{key} looks like a chunk, but readers skip it: "
                    f"{names.split(document)[1]} declares the separator {layout.separator!r}. Correct it"
                )
            else:
                array.strays.append(key)
    return array


def open_array(folder: str | Path) -> StoredArray:
    return list_array(Tree(as_path(folder)), ".")
