"""Reading files while another program may change them. What is read is always what was listed."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from zarrtrail.files.volumes import BLOCK, Disk, FileInfo, ReadRange, read_range
from zarrtrail.models.errors import DataError


class DiskAsListed(Disk):
    """The disk, which refuses each `listed` file that is no longer the same once it has been read."""

    def __init__(self, listed: Mapping[str, FileInfo]) -> None:
        self._listed = listed
        self.refused: list[str] = []  # kept, because a caller may pass over the error

    def _refuse(self, path: str) -> DataError:
        self.refused.append(path)
        return DataError(f"{path} changed while it was being read")

    def blocks(self, path: str, size: int) -> Iterator[bytes]:
        with self.ranges(path) as read:
            for start in range(0, size, BLOCK):
                yield read(min(BLOCK, size - start), start)

    @contextmanager
    def ranges(self, path: str, unchanged_since: FileInfo | None = None) -> Iterator[ReadRange]:
        listed = self._listed.get(path, unchanged_since)
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except (FileNotFoundError, NotADirectoryError):
            raise self._refuse(path) from None
        try:
            yield partial(read_range, descriptor)
        finally:
            now = FileInfo.of(os.fstat(descriptor))
            os.close(descriptor)
            if listed and not listed.is_untouched_in(now):
                raise self._refuse(path)
