"""`WholeFiles` as a store for zarr-python."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar
from uuid import UUID

from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype, default_buffer_prototype

from zarrtrail.models.errors import DataError, RefusedError, describe
from zarrtrail.view.files import WholeFiles

T = TypeVar("T")


class Opening(NamedTuple):
    """One call of `zarrtrail.open`: all that another process needs to repeat it."""

    token: UUID
    root: Path
    search: tuple[Path, ...]
    roots: tuple[tuple[str, Path], ...]

    def files(self) -> WholeFiles:
        return WholeFiles(self.root, self.search, dict(self.roots))


# A worker may unpickle the store for every task, and must not hash the sources each time.
_reopened = lru_cache(maxsize=16)(Opening.files)
_reopening = threading.Lock()


@cache
def _threads() -> ThreadPoolExecutor:
    """Not zarr's own: transcoding waits for those, and would deadlock if it filled them."""
    return ThreadPoolExecutor(thread_name_prefix="zarrtrail-open")


os.register_at_fork(after_in_child=_threads.cache_clear)


def _as_slice(request: ByteRequest | None) -> slice:
    if request is None:
        return slice(None)
    if isinstance(request, RangeByteRequest):
        return slice(request.start, request.end)
    if isinstance(request, OffsetByteRequest):
        return slice(request.offset, None)
    return slice(-request.suffix, None) if request.suffix else slice(0)


class WholeStore(Store):
    supports_writes = False
    supports_deletes = False
    supports_listing = True

    def __init__(self, opening: Opening, files: WholeFiles | None = None) -> None:
        super().__init__(read_only=True)
        self._opening, self._files = opening, files

    def __reduce__(self) -> tuple[Any, ...]:
        return WholeStore, (self._opening,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, WholeStore) and self._opening == other._opening

    def __hash__(self) -> int:
        return hash(self._opening)

    def __repr__(self) -> str:
        return f"zarrtrail://{self._opening.root}"

    def with_read_only(self, read_only: bool = False) -> Self:
        if not read_only:
            self._check_writable()
        return self

    def _whole_files(self) -> WholeFiles:
        if self._files is None:
            with _reopening:
                self._files = _reopened(self._opening)
        return self._files

    async def _ask(self, question: Callable[[WholeFiles], T]) -> T:
        def answer() -> T:
            try:
                return question(self._whole_files())
            except (OSError, DataError) as error:
                # Readers take a FileNotFoundError or a ValueError for "not there", and go on with fill.
                raise RefusedError(f"{self._opening.root} cannot be read: {describe(error)}") from error

        return await asyncio.get_running_loop().run_in_executor(_threads(), answer)

    async def get(
        self, key: str, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        data = await self._ask(lambda files: files.read(key, _as_slice(byte_range)))
        return None if data is None else (prototype or default_buffer_prototype()).buffer.from_bytes(data)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return await asyncio.gather(*(self.get(key, prototype, part) for key, part in key_ranges))

    async def exists(self, key: str) -> bool:
        return await self._ask(lambda files: files.has(key))

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for name in await self._ask(lambda files: files.entries(prefix.strip("/") or ".")):
            yield name

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for key in await self._ask(lambda files: files.below(prefix.strip("/") or ".")):
            yield key

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")
