"""How an array's values lie in its files, from Zarr v2 or v3 metadata."""

import json
import math
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from zarrtrail.models.errors import DataError, UnsupportedError
from zarrtrail.store import limits
from zarrtrail.store.documents import Json, parse

Shape = tuple[int, ...]

_DESCRIPTIVE = ("attributes", "dimension_names")


@dataclass(frozen=True, eq=False)
class Layout:
    metadata: Json
    zarr_format: int
    shape: Shape
    file_shape: Shape  # what one file holds: a chunk, or a shard
    chunk_shape: Shape  # what is decoded at once
    dtype: np.dtype[Any]
    fill: Any
    key_prefix: str
    separator: str

    @cached_property
    def canonical(self) -> bytes:
        """Everything that decoding depends on."""
        relevant = {key: value for key, value in self.metadata.items() if key not in _DESCRIPTIVE}
        return json.dumps(relevant, sort_keys=True, separators=(",", ":")).encode()

    @cached_property
    def grid(self) -> Shape:
        return tuple(-(-size // step) for size, step in zip(self.shape, self.file_shape, strict=True))

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @cached_property
    def _key_pattern(self) -> re.Pattern[str]:
        indices = re.escape(self.separator).join(["(0|[1-9][0-9]*)"] * len(self.shape))
        return re.compile(re.escape(self.key_prefix) + indices)

    def key(self, position: Shape) -> str:
        return self.key_prefix + self.separator.join(map(str, position))

    def reads(self, key: str) -> bool:
        """Whether a reader would take this file as a chunk of the array."""
        match = self._key_pattern.fullmatch(key)
        return bool(match and all(int(i) < n for i, n in zip(match.groups(), self.grid, strict=True)))

    def is_misnamed_chunk(self, key: str) -> bool:
        """Whether a file that is not read would be a chunk under another key encoding."""
        indices = re.split("[./]", re.sub("^c[./]", "", key))
        return self.reads(self.key_prefix + self.separator.join(indices))

    def holds_like(self, other: "Layout") -> bool:
        return self.shape == other.shape and self.dtype.name == other.dtype.name


def _shape(value: Any, what: str) -> Shape:
    if not (isinstance(value, list) and all(type(size) is int and size > 0 for size in value)):
        raise ValueError(f"{what} must be a list of positive integers")
    if not 0 < len(value) <= limits.DIMENSIONS:
        raise ValueError(f"{what} must have 1 to {limits.DIMENSIONS} dimensions")
    return tuple(value)


def _fill(value: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(value, list):
        part = np.dtype(f"f{dtype.itemsize // 2}")
        return np.array([_fill(half, part) for half in value], part).view(dtype.newbyteorder("="))[0]
    if isinstance(value, str) and value.startswith("0x"):
        return np.frombuffer(int(value, 16).to_bytes(dtype.itemsize), dtype.newbyteorder(">"))[0]
    return dtype.type(0 if value is None else float(value) if isinstance(value, str) else value)


def _numeric(name: Any) -> np.dtype[Any]:
    if not isinstance(name, str) or np.dtype(name).kind not in "biufc":
        raise ValueError(f"the data type {name!r} is not a pixel type")
    dtype: np.dtype[Any] = np.dtype(name)
    return dtype


def _from_v2(metadata: Json) -> Layout:
    dtype, chunks = _numeric(metadata["dtype"]), _shape(metadata["chunks"], "chunks")
    separator = metadata.get("dimension_separator") or "."
    shape, fill = _shape(metadata["shape"], "shape"), _fill(metadata.get("fill_value"), dtype)
    return Layout(metadata, 2, shape, chunks, chunks, dtype, fill, "", separator)


def named(extension: Any) -> tuple[str, Json]:
    """The name and configuration of a Zarr v3 extension point, in its long or short form."""
    if isinstance(extension, str):
        return extension, {}
    return extension["name"], extension.get("configuration") or {}


def _from_v3(metadata: Json) -> Layout:
    grid, grid_settings = named(metadata["chunk_grid"])
    encoding, key_settings = named(metadata["chunk_key_encoding"])
    if grid != "regular" or encoding not in ("default", "v2") or metadata.get("storage_transformers"):
        raise NotImplementedError("its chunk grid, key encoding or storage transformer")
    separator = key_settings.get("separator", "/" if encoding == "default" else ".")
    chunks = files = _shape(grid_settings["chunk_shape"], "chunk_shape")
    codec, settings = named(metadata["codecs"][0])
    if codec == "sharding_indexed" and len(metadata["codecs"]) == 1:
        chunks = _shape(settings["chunk_shape"], "chunk_shape")
    dtype, shape = _numeric(metadata["data_type"]), _shape(metadata["shape"], "shape")
    prefix = "c" + separator if encoding == "default" else ""
    return Layout(
        metadata, 3, shape, files, chunks, dtype, _fill(metadata["fill_value"], dtype), prefix, separator
    )


@lru_cache(maxsize=64)  # the fields of a plate have the same few documents
def _read(data: bytes) -> Layout:
    metadata = parse(data, "the metadata")
    layout = {2: _from_v2, 3: _from_v3}[metadata["zarr_format"]](metadata)
    if not len(layout.shape) == len(layout.file_shape) == len(layout.chunk_shape):
        raise ValueError("shape and chunks differ in length")
    if any(whole % part for whole, part in zip(layout.file_shape, layout.chunk_shape, strict=True)):
        raise ValueError("its chunks do not divide its shards")
    if layout.separator not in (".", "/"):
        raise ValueError(f"{layout.separator!r} is not a chunk key separator")
    if math.prod(layout.chunk_shape) * layout.dtype.itemsize > limits.CHUNK_BYTES:
        raise ValueError(f"one decoded chunk is over the limit of {limits.CHUNK_BYTES // limits.MIB} MiB")
    return layout


def read_layout(data: bytes, where: str) -> Layout:
    try:
        return _read(data)
    except NotImplementedError as error:
        raise UnsupportedError(f"{where}: {error} is not supported") from None
    except KeyError as error:
        raise DataError(f"{where} is not valid array metadata: {error} is missing or unknown") from None
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise DataError(f"{where} is not valid array metadata: {error}") from None
