"""Arrays and read-only stores for zarr-python, which is slow to import and so is imported only here."""

import asyncio
import copy
import warnings
from collections.abc import AsyncIterator, Iterable
from typing import Any, Self

import zarr
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype, default_buffer_prototype
from zarr.storage import StorePath

from zarrtrail.ngff.array import StoredArray
from zarrtrail.ngff.layout import Layout


def zarr_array(store: Store, layout: Layout) -> Any:
    """The array whose chunks lie in `store`. No metadata is read from there."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about codecs that the step chose, not we
        array = zarr.Array.from_dict(StorePath(store), copy.deepcopy(layout.metadata))
        # Zarr would take -0.0 for a fill of 0, and any NaN for another.
        return array.with_config({"write_empty_chunks": True})


def _as_slice(request: ByteRequest | None) -> slice:
    if request is None:
        return slice(None)
    if isinstance(request, RangeByteRequest):
        return slice(request.start, request.end)
    if isinstance(request, OffsetByteRequest):
        return slice(request.offset, None)
    return slice(-request.suffix, None) if request.suffix else slice(0)


class ReadOnlyStore(Store):
    """A store for zarr-python that needs only `read`. A subclass that can list its files says how."""

    supports_writes = supports_deletes = supports_listing = False

    def __init__(self) -> None:
        super().__init__(read_only=True)

    def __eq__(self, other: object) -> bool:
        return self is other

    async def read(self, key: str, part: slice) -> bytes | None:
        raise NotImplementedError

    def with_read_only(self, read_only: bool = False) -> Self:
        if not read_only:
            self._check_writable()
        return self

    async def get(
        self, key: str, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        data = await self.read(key, _as_slice(byte_range))
        return None if data is None else (prototype or default_buffer_prototype()).buffer.from_bytes(data)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return await asyncio.gather(*(self.get(key, prototype, part) for key, part in key_ranges))

    async def exists(self, key: str) -> bool:
        return await self.read(key, slice(0)) is not None

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    def list_dir(self, prefix: str) -> AsyncIterator[str]:
        raise NotImplementedError

    def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        raise NotImplementedError

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")


class ChunkStore(ReadOnlyStore):
    """The chunks of one array."""

    def __init__(self, array: StoredArray) -> None:
        super().__init__()
        self._array = array

    async def read(self, key: str, part: slice) -> bytes | None:
        return (
            await asyncio.to_thread(self._array.read_part, key, part) if key in self._array.chunks else None
        )
