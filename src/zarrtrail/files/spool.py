"""Bytes that are kept for a while, in memory or in a temporary file."""

import tempfile
import weakref
from typing import IO

from zarrtrail.files.volumes import BLOCK, read_range


class Spool:
    """Bytes that are written once and read by any thread. Past a few MiB they lie in a temporary file."""

    def __init__(self) -> None:
        self.size = 0
        self._data = bytearray()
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
