"""Decoding of the common codec chains without zarr-python, never past a chunk's declared size."""

import bz2
import importlib
import lzma
import math
import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zarrtrail.files.documents import Json
from zarrtrail.files.volumes import ReadRange
from zarrtrail.ngff.blosc_blocks import read_blocks_around
from zarrtrail.ngff.layout import Layout, Shape, named

Pixels = NDArray[Any]

_WRONG_SIZE = "it does not decode to the size of a chunk"
_LOSSLESS = {"bytes", "packbits", "sharding_indexed", "shuffle", "transpose"}
_CHECKSUMS = {"adler32", "crc32", "crc32c", "fletcher32", "jenkins_lookup3"}


def load_decoders() -> None:
    """Import now what the decoders would import on first use."""
    for module in ("numcodecs", "google_crc32c"):
        importlib.import_module(module)


def _blosc(data: bytes, size: int) -> Any:
    from numcodecs import blosc

    # Blosc believes its header, and would read past the end of a truncated chunk.
    decoded, _, stored = struct.unpack_from("<III", data, 4)
    if stored > len(data):
        raise ValueError("it is truncated")
    if decoded != size:
        raise ValueError(_WRONG_SIZE)
    blosc.use_threads = False
    return blosc.decompress(data)


def _zstd_content_size(data: bytes) -> int | None:
    """The size that the first frame declares (RFC 8878, section 3.1.1.1)."""
    single_segment = data[4] >> 5 & 1
    width = (single_segment, 2, 4, 8)[data[4] >> 6]
    start = 6 - single_segment + (0, 1, 2, 4)[data[4] & 3]
    return int.from_bytes(data[start : start + width], "little") + 256 * (width == 2) if width else None


def _zstd(data: bytes, size: int) -> Any:
    from numcodecs import zstd

    bounded = zstd.decompress(data, np.empty(size, np.uint8))
    # A short frame leaves the buffer's end unwritten, and only an unbounded call tells its length.
    return bounded if _zstd_content_size(data) == size else zstd.decompress(data)


def _lz4(data: bytes, size: int) -> Any:
    from numcodecs import lz4

    if int.from_bytes(data[:4], "little") != size:
        raise ValueError(_WRONG_SIZE)
    return lz4.decompress(data)


def _streamed(start: Callable[[], Any]) -> Callable[[bytes, int], bytes]:
    def decompress(data: bytes, size: int) -> bytes:
        decoded = b""
        while len(decoded) < size or (data and len(decoded) == size):
            stream = start()
            decoded += stream.decompress(data, size + 1 - len(decoded))
            if not stream.eof:
                raise ValueError("it is truncated, or too long")
            data = stream.unused_data.lstrip(b"\0")
        return decoded

    return decompress


_DECOMPRESSORS: dict[str, Callable[[bytes, int], Any]] = {
    "blosc": _blosc,
    "zstd": _zstd,
    "lz4": _lz4,
    "gzip": _streamed(lambda: zlib.decompressobj(zlib.MAX_WBITS | 16)),
    "zlib": _streamed(zlib.decompressobj),
    "bz2": _streamed(bz2.BZ2Decompressor),
    "lzma": _streamed(lzma.LZMADecompressor),
}


@dataclass(frozen=True)
class Decoder:
    """An optional transpose, a byte order, an optional compressor and an optional checksum."""

    shape: Shape
    dtype: np.dtype[Any]
    order: Shape
    compressor: str | None = None
    checksum: bool = False

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __call__(self, data: bytes) -> Pixels:
        if self.checksum:
            import google_crc32c

            data, stored = data[:-4], data[-4:]
            if google_crc32c.value(data).to_bytes(4, "little") != stored:
                raise ValueError("its checksum is wrong")
        raw = _DECOMPRESSORS[self.compressor](data, self.nbytes) if self.compressor else data
        if len(raw) != self.nbytes:
            raise ValueError(_WRONG_SIZE)
        values = np.frombuffer(raw, self.dtype).reshape([self.shape[axis] for axis in self.order])
        return values.transpose([self.order.index(axis) for axis in range(len(self.shape))])

    @property
    def has_parts(self) -> bool:
        return self.compressor == "blosc" and not self.checksum

    def part(self, read: ReadRange, stored_size: int, part: tuple[slice, ...]) -> Pixels | None:
        """A part of a chunk, from as few of its bytes as can be. None if the whole chunk must be decoded."""
        strides = [0] * len(self.shape)
        stride = self.dtype.itemsize
        for axis in reversed(self.order):
            strides[axis] = stride
            stride *= self.shape[axis]
        first = sum(span.start * step for span, step in zip(part, strides, strict=True))
        last = sum((span.stop - 1) * step for span, step in zip(part, strides, strict=True))
        wanted = range(first, last + self.dtype.itemsize)
        if not self.has_parts or 2 * len(wanted) > self.nbytes:
            return None
        blocks = read_blocks_around(read, stored_size, self.nbytes, wanted)
        if not blocks:
            return None
        raw = _blosc(blocks.data, len(blocks.held))
        shape = [span.stop - span.start for span in part]
        return np.ndarray(shape, self.dtype, raw, first - blocks.held.start, strides)


@dataclass(frozen=True)
class Decoding:
    chunk: Decoder
    index: Decoder | None = None  # of a shard
    index_first: bool = False


def _v2_decoder(layout: Layout) -> Decoder | None:
    compressor = layout.metadata.get("compressor") or {"id": None}
    raw_lzma = compressor["id"] == "lzma" and compressor.get("format") == lzma.FORMAT_RAW
    if layout.metadata.get("filters") or raw_lzma or compressor["id"] not in (None, *_DECOMPRESSORS):
        return None
    axes = tuple(range(len(layout.shape)))
    order = {"C": axes, "F": axes[::-1]}[layout.metadata["order"]]
    return Decoder(layout.chunk_shape, layout.dtype, order, compressor["id"])


def _v3_decoder(codecs: list[Any], shape: Shape, dtype: np.dtype[Any]) -> Decoder | None:
    rest = [named(codec) for codec in codecs]

    def take(*wanted: str) -> tuple[str | None, Json]:
        return rest.pop(0) if rest and rest[0][0] in wanted else (None, {})

    order = tuple(take("transpose")[1].get("order", range(len(shape))))
    serializer, settings = take("bytes")
    compressor = take("blosc", "zstd", "gzip")[0]
    checksum = take("crc32c")[0]
    if rest or not serializer:
        return None
    dtype = dtype.newbyteorder(">" if settings.get("endian") == "big" else "<")
    return Decoder(shape, dtype, order, compressor, bool(checksum))


@lru_cache(maxsize=64)
def native_decoding(layout: Layout) -> Decoding | None:
    """How we decode an array, or None where only zarr-python can."""
    if layout.zarr_format == 2:
        chunk = _v2_decoder(layout)
        return Decoding(chunk) if chunk else None
    codecs = layout.metadata["codecs"]
    name, settings = named(codecs[0])
    if name != "sharding_indexed" or len(codecs) > 1:
        chunk = _v3_decoder(codecs, layout.chunk_shape, layout.dtype)
        return Decoding(chunk) if chunk else None
    counts = tuple(whole // part for whole, part in zip(layout.file_shape, layout.chunk_shape, strict=True))
    chunk = _v3_decoder(settings["codecs"], layout.chunk_shape, layout.dtype)
    index = _v3_decoder(settings["index_codecs"], (*counts, 2), np.dtype("u8"))
    if not chunk or not index or index.compressor:
        return None
    return Decoding(chunk, index, settings.get("index_location") == "start")


def _v3_codecs(codecs: list[Any]) -> Iterator[tuple[str, Json]]:
    for name, settings in map(named, codecs):
        yield name.removeprefix("numcodecs."), settings
        if name == "sharding_indexed":
            yield from _v3_codecs([*settings["codecs"], *settings["index_codecs"]])


def codecs_of(layout: Layout) -> list[tuple[str, Json]]:
    if layout.zarr_format == 3:
        return list(_v3_codecs(layout.metadata["codecs"]))
    chain = [*(layout.metadata.get("filters") or ()), layout.metadata.get("compressor")]
    return [(codec["id"], codec) for codec in chain if codec]


def is_lossless(layout: Layout) -> bool:
    """Whether encoding any values again is known to give them back."""

    def exact_delta(settings: Json) -> bool:
        types = {np.dtype(settings["dtype"]), np.dtype(settings.get("astype") or settings["dtype"])}
        return layout.dtype.kind in "iu" and types == {layout.dtype}

    return all(
        name in {*_LOSSLESS, *_CHECKSUMS, *_DECOMPRESSORS} or (name == "delta" and exact_delta(settings))
        for name, settings in codecs_of(layout)
    )
