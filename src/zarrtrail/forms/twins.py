"""Finding the chunks of a result that can share their file with an equal one. Nothing is written here."""

import os
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from zarrtrail.store.array import StoredArray
from zarrtrail.store.tree import FileInfo
from zarrtrail.store.workers import Workers

WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


class Chunk(NamedTuple):
    """A chunk's file as it was when it was hashed."""

    path: str
    info: FileInfo
    own_names: int  # how many of the file's names lie in the pipeline's results and pins

    def is_untouched(self) -> bool:
        return FileInfo.of(os.lstat(self.path)).same_content(self.info)

    def allows_hard_link(self) -> bool:
        """Whether the file is read-only, or may be made so: under any other name it could be raw data."""
        status = os.lstat(self.path)
        return not status.st_mode & WRITABLE or status.st_nlink == self.own_names


class Twin(NamedTuple):
    """A chunk of the result, and the chunk with the same bytes whose file it is to share."""

    chunk: Chunk
    source: Chunk


def chunks_of(array: StoredArray, *, is_ours: bool) -> Iterator[Chunk]:
    return (Chunk(f"{array.folder}/{key}", info, int(is_ours)) for key, info in array.chunks.items())


def find_twins(
    arrays: Sequence[StoredArray],
    sources: Sequence[tuple[StoredArray, bool]],
    workers: Workers,
    *,
    reflinks: bool,
) -> list[Twin]:
    """Pair chunks by their content. `sources` says of each array whether the pipeline produced it."""
    sizes = {info.size for array in arrays for info in array.chunks.values()}

    def usable(chunk: Chunk) -> bool:
        return chunk.info.size in sizes and chunk.info.size > 0 and (reflinks or chunk.allows_hard_link())

    sources = [(array, ours) for array, ours in sources if any(map(usable, chunks_of(array, is_ours=ours)))]
    listed = [*sources, *((array, True) for array in arrays)]
    workers.spread(lambda item: item[0].digest(workers), listed, [array.size for array, _ in listed])
    first: dict[str, Chunk] = {}
    twins = []
    for number, (array, is_ours) in enumerate(listed):
        for key, chunk in zip(array.chunks, chunks_of(array, is_ours=is_ours), strict=True):
            if source := first.get(array.chunk_digests[key]):
                twins += [Twin(chunk, source)] if number >= len(sources) else []
            elif usable(chunk):
                first[array.chunk_digests[key]] = chunk
    return twins
