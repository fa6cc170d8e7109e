"""Making a result's chunks share their blocks with equal ones, on a file system with reflinks.

The files stay private and writable, so nobody can notice.
"""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files import names
from zarrtrail.files.access import Permissions
from zarrtrail.files.durable import sync
from zarrtrail.files.volumes import FileInfo
from zarrtrail.files.workers import Workers
from zarrtrail.ngff.array import StoredArray
from zarrtrail.ngff.tree import Tree
from zarrtrail.pool import reflinks
from zarrtrail.pool.hardlinks import has_other_names


class Chunk(NamedTuple):
    """A chunk's file as it was when it was hashed."""

    path: str
    info: FileInfo

    @classmethod
    def of(cls, array: StoredArray, key: str) -> "Chunk":
        return cls(f"{array.folder}/{key}", array.chunks[key])

    def is_untouched(self) -> bool:
        return FileInfo.of(os.lstat(self.path)).same_content(self.info)


def has_reflinks(tree: Tree) -> bool:
    return reflinks.can_clone(tree.locate(tree.metadata_files(".")[0]), tree.root)


def _twins(
    arrays: Sequence[StoredArray], sources: Sequence[StoredArray], workers: Workers
) -> Iterator[tuple[Chunk, Chunk]]:
    """Each chunk of `arrays` that has the bytes of an earlier one, with that one."""
    sizes = {info.size for array in arrays for info in array.chunks.values()} - {0}
    sources = [array for array in sources if any(info.size in sizes for info in array.chunks.values())]
    every_array = [*sources, *arrays]
    workers.spread(lambda array: array.digest(workers), every_array, [array.size for array in every_array])
    first: dict[str, Chunk] = {}
    for number, array in enumerate(every_array):
        is_source = number < len(sources)
        for key in array.chunks:
            chunk = Chunk.of(array, key)
            twin = first.setdefault(array.chunk_digests[key], chunk)
            if twin != chunk and chunk.info.size and not is_source:
                yield chunk, twin


def _replace_by_clone(chunk: Chunk, twin: Chunk, staged: Path) -> bool:
    """Replace a chunk by a reflink. ZFS and NFS can clone a file, but not join two existing ones."""
    if has_other_names(chunk.path) or not reflinks.clone(twin.path, staged):
        return False
    try:
        Permissions.of(chunk.path).give_to(staged)
        shutil.copystat(chunk.path, staged)
        sync(staged)
        if not (twin.is_untouched() and chunk.is_untouched()):
            return False
        os.replace(staged, chunk.path)
        return True
    finally:
        staged.unlink(missing_ok=True)


def clone_equal_chunks(
    tree: Tree, arrays: Sequence[StoredArray], sources: Sequence[StoredArray], workers: Workers
) -> int:
    """Make chunks share the blocks of equal ones, and return their bytes. The caller holds the claim."""
    staged = tree.root / names.WORK / secrets.token_hex(8)
    staged.parent.mkdir(exist_ok=True)
    shared = 0
    for chunk, twin in _twins(arrays, sources, workers):
        with suppress(OSError):  # the chunk stays the copy that it is
            by_the_kernel = reflinks.share_blocks(twin.path, chunk.path, chunk.info.size)
            if by_the_kernel or _replace_by_clone(chunk, twin, staged):
                shared += chunk.info.size
    return shared
