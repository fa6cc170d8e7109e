"""Decoding a stretch of a Blosc chunk alone. Blosc compresses a chunk in blocks that are independent."""

import struct
from bisect import bisect_right
from typing import NamedTuple

from zarrtrail.files.volumes import ReadRange

_HEADER = struct.Struct("<BBBBIII")
_VERSION = 2  # of the chunks that Blosc 1 writes
_NOT_COMPRESSED = 0x02


class _Header(NamedTuple):
    version: int
    codec_version: int
    flags: int
    item_size: int
    decoded_size: int
    block_size: int
    stored_size: int


class Blocks(NamedTuple):
    """Some of a chunk's blocks, as a Blosc chunk of their own."""

    data: bytes
    held: range  # the bytes of the whole decoded chunk that it decodes to


def read_blocks_around(read: ReadRange, stored_size: int, decoded_size: int, wanted: range) -> Blocks | None:
    """The blocks that hold the `wanted` bytes of a chunk. None if the chunk must be decoded whole."""
    if stored_size < _HEADER.size:
        return None
    header = _Header(*_HEADER.unpack(read(_HEADER.size, 0)))
    is_as_expected = (header.version, header.decoded_size, header.stored_size) == (
        _VERSION,
        decoded_size,
        stored_size,
    )
    if not is_as_expected or header.flags & _NOT_COMPRESSED or not 0 < header.block_size < decoded_size:
        return None
    count = -(-decoded_size // header.block_size)
    table_end = _HEADER.size + 4 * count
    if table_end > stored_size:
        return None
    offsets = struct.unpack(f"<{count}I", read(4 * count, _HEADER.size))
    if not all(table_end <= offset < stored_size for offset in offsets):
        return None

    # Blosc refuses a chunk that is smaller than one block, so a short last block needs the one before it.
    first = min(wanted.start, decoded_size - header.block_size) // header.block_size
    last = (wanted.stop - 1) // header.block_size
    chosen = offsets[first : last + 1]
    # Several threads may have written the blocks, in any order.
    bounds = sorted([*offsets, stored_size])
    start, stop = min(chosen), bounds[bisect_right(bounds, max(chosen))]

    held = range(first * header.block_size, min((last + 1) * header.block_size, decoded_size))
    new_table_end = _HEADER.size + 4 * len(chosen)
    new_header = header._replace(decoded_size=len(held), stored_size=new_table_end + stop - start)
    table = struct.pack(f"<{len(chosen)}I", *(offset - start + new_table_end for offset in chosen))
    return Blocks(b"".join([_HEADER.pack(*new_header), table, read(stop - start, start)]), held)
