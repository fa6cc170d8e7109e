"""`FullFiles` as a store for zarr-python."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from zarrtrail.files.addresses import given
from zarrtrail.models.errors import DataError, RefusedError, describe
from zarrtrail.ngff.through_zarr import ReadOnlyStore
from zarrtrail.view.files import FullFiles

T = TypeVar("T")


class Opening(NamedTuple):
    """One call of `zarrtrail.open`: all that another process needs to repeat it."""

    token: UUID
    root: Path
    search: tuple[Path, ...]
    roots: tuple[tuple[str, Path], ...]
    urls: tuple[str, ...]  # as the user has typed them

    def files(self) -> FullFiles:
        for typed in self.urls:
            given(typed)
        return FullFiles(self.root, self.search, dict(self.roots))


# A worker may unpickle the store for every task, and must not hash the sources each time.
_reopened = lru_cache(maxsize=16)(Opening.files)
_reopening = threading.Lock()


@cache
def _threads() -> ThreadPoolExecutor:
    """The threads that read. Transcoding waits for zarr's own, and would deadlock if it filled those."""
    return ThreadPoolExecutor(thread_name_prefix="zarrtrail-open")


os.register_at_fork(after_in_child=_threads.cache_clear)


class FullStore(ReadOnlyStore):
    """A full view of a store. It is pickled as its `Opening`, so that other processes can read it."""

    supports_listing = True

    def __init__(self, opening: Opening, files: FullFiles | None = None) -> None:
        super().__init__()
        self._opening = opening
        self._files = files

    def __reduce__(self) -> tuple[Any, ...]:
        return FullStore, (self._opening,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FullStore) and self._opening == other._opening

    def __hash__(self) -> int:
        return hash(self._opening)

    def __repr__(self) -> str:
        return f"zarrtrail://{self._opening.root}"

    def _view(self) -> FullFiles:
        if self._files is None:
            with _reopening:
                self._files = _reopened(self._opening)
        return self._files

    async def _ask(self, question: Callable[[FullFiles], T]) -> T:
        def answer() -> T:
            try:
                return question(self._view())
            except (OSError, DataError) as error:
                # Readers take a FileNotFoundError or a ValueError for "not there", and go on with fill.
                raise RefusedError(f"{self._opening.root} cannot be read: {describe(error)}") from error

        return await asyncio.get_running_loop().run_in_executor(_threads(), answer)

    async def read(self, key: str, part: slice) -> bytes | None:
        return await self._ask(lambda files: files.read(key, part))

    async def exists(self, key: str) -> bool:
        return await self._ask(lambda files: files.has(key))

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for name in await self._ask(lambda files: files.entries(prefix.strip("/") or ".")):
            yield name

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for key in await self._ask(lambda files: files.below(prefix.strip("/") or ".")):
            yield key
