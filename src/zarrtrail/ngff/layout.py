"""How an array's values lie in its files, from Zarr v2 or v3 metadata."""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from zarrtrail.files import limits, names
from zarrtrail.files.documents import Json, parse
from zarrtrail.models.errors import DataError, UnsupportedError

Shape = tuple[int, ...]

_DESCRIPTIVE = ("attributes", "dimension_names")


@dataclass(frozen=True, eq=False)
class Layout:
    """An array's metadata, as far as its values depend on it."""

    metadata: Json  # in the standard spelling
    zarr_format: int
    shape: Shape
    file_shape: Shape  # what one file holds: a chunk, or a shard
    chunk_shape: Shape  # what is decoded at once
    dtype: np.dtype[Any]
    fill: Any
    key_prefix: str
    separator: str

    @property
    def document_name(self) -> str:
        return ".zarray" if self.zarr_format == 2 else names.V3

    @cached_property
    def canonical(self) -> bytes:
        """The metadata that decoding depends on, in one spelling."""
        relevant = {key: value for key, value in self.metadata.items() if key not in _DESCRIPTIVE}
        return json.dumps(relevant, sort_keys=True, separators=(",", ":")).encode()

    @cached_property
    def grid(self) -> Shape:
        return tuple(-(-size // step) for size, step in zip(self.shape, self.file_shape, strict=True))

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def chunk_bytes(self) -> int:
        """The size of one decoded chunk."""
        return math.prod(self.chunk_shape) * self.dtype.itemsize

    @cached_property
    def _key_pattern(self) -> re.Pattern[str]:
        indices = re.escape(self.separator).join(["(0|[1-9][0-9]*)"] * len(self.shape))
        return re.compile(re.escape(self.key_prefix) + indices)

    def key(self, position: Shape) -> str:
        return self.key_prefix + self.separator.join(map(str, position))

    @lru_cache(maxsize=4096)  # noqa: B019 (the fields of a plate share their layouts and keys)
    def reads(self, key: str) -> bool:
        """Whether a reader would take this file as a chunk of the array."""
        match = self._key_pattern.fullmatch(key)
        return bool(match and all(int(i) < n for i, n in zip(match.groups(), self.grid, strict=True)))

    def is_misnamed_chunk(self, key: str) -> bool:
        """Whether a file that is not read would be a chunk under another key encoding."""
        indices = re.split("[./]", re.sub("^c[./]", "", key))
        return self.reads(self.key_prefix + self.separator.join(indices))

    def holds_like(self, other: "Layout") -> bool:
        """Whether two arrays have the same shape and data type, however they are encoded."""
        return self.shape == other.shape and self.dtype.name == other.dtype.name


def _shape(value: Any, what: str) -> Shape:
    least = 0 if what == "shape" else 1  # an acquisition may stop before a field's first frame
    if not (isinstance(value, list) and all(type(size) is int and size >= least for size in value)):
        raise ValueError(f"{what} must be a list of positive integers")
    if not 0 < len(value) <= limits.DIMENSIONS:
        raise ValueError(f"{what} must have 1 to {limits.DIMENSIONS} dimensions")
    return tuple(value)


def _fill(value: Any, dtype: np.dtype[Any]) -> Any:
    try:
        return _scalar(value, dtype)
    except (TypeError, ValueError, LookupError, OverflowError):
        raise ValueError(f"the fill_value {value!r} is not a value of the type {dtype.name}") from None


def _scalar(value: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(value, list):
        part = np.dtype(f"f{dtype.itemsize // 2}")
        return np.array([_scalar(half, part) for half in value], part).view(dtype.newbyteorder("="))[0]
    if isinstance(value, str) and value.startswith("0x"):
        return np.frombuffer(int(value, 16).to_bytes(dtype.itemsize), dtype.newbyteorder(">"))[0]
    if value is None:
        return dtype.type(0)
    return dtype.type(float(value) if isinstance(value, str) else value)


def _numeric(name: Any) -> np.dtype[Any]:
    with suppress(TypeError, ValueError, SyntaxError):
        if isinstance(name, str) and np.dtype(name).kind in "biufc":
            return np.dtype(name)
    raise ValueError(f"the data type {name!r} is not a pixel type")


def _from_v2(metadata: Json) -> Layout:
    dtype = _numeric(metadata["dtype"])
    chunks = _shape(metadata["chunks"], "chunks")
    separator = metadata.get("dimension_separator") or "."
    shape = _shape(metadata["shape"], "shape")
    fill = _fill(metadata.get("fill_value"), dtype)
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
    if metadata["codecs"] == []:
        raise ValueError("its list of codecs is empty")
    codec, settings = named(metadata["codecs"][0])
    if codec == "sharding_indexed" and len(metadata["codecs"]) == 1:
        chunks = _shape(settings["chunk_shape"], "chunk_shape")
    dtype = _numeric(metadata["data_type"])
    shape = _shape(metadata["shape"], "shape")
    prefix = "c" + separator if encoding == "default" else ""
    return Layout(
        metadata, 3, shape, files, chunks, dtype, _fill(metadata["fill_value"], dtype), prefix, separator
    )


def _with_standard_transposes(codecs: Any, dimensions: int) -> Any:
    def standard(codec: Any) -> Any:
        name, settings = named(codec)
        axes = list(range(dimensions))
        order = settings.get("order")
        if name == "sharding_indexed":
            settings = settings | {"codecs": _with_standard_transposes(settings["codecs"], dimensions)}
        elif name != "transpose":
            return codec
        elif order in ("C", "F"):  # as in drafts of Zarr v3
            settings = settings | {"order": axes if order == "C" else axes[::-1]}
        elif not (isinstance(order, list) and {*map(type, order)} == {int} and sorted(order) == axes):
            raise ValueError(f"the transpose order {order!r} is not an order of its {dimensions} dimensions")
        return codec | {"configuration": settings}

    return [standard(codec) for codec in codecs]


def in_standard_spelling(document: Json) -> Json:
    """A node's metadata with the known slips of some writers mended, so that zarr-python takes it."""
    if document.get("zarr_format") in ("2", "3"):  # webknossos
        document = document | {"zarr_format": int(document["zarr_format"])}
    if document.get("zarr_format") == 3 and "codecs" in document:
        document = document | {
            "codecs": _with_standard_transposes(document["codecs"], len(document["shape"]))
        }
    return document


@lru_cache(maxsize=64)  # the fields of a plate have the same few documents
def _read(data: bytes) -> Layout:
    metadata = in_standard_spelling(parse(data, "the metadata"))
    if metadata["zarr_format"] not in (2, 3):
        raise ValueError("zarr_format must be 2 or 3")
    layout = {2: _from_v2, 3: _from_v3}[metadata["zarr_format"]](metadata)
    if not len(layout.shape) == len(layout.file_shape) == len(layout.chunk_shape):
        raise ValueError("shape and chunks differ in length")
    if any(whole % part for whole, part in zip(layout.file_shape, layout.chunk_shape, strict=True)):
        raise ValueError("its chunks do not divide its shards")
    if layout.separator not in (".", "/"):
        raise ValueError(f"{layout.separator!r} is not a chunk key separator")
    if layout.chunk_bytes > limits.CHUNK_BYTES:
        raise ValueError(f"one decoded chunk is over the limit of {limits.CHUNK_BYTES // limits.MIB} MiB")
    return layout


def read_layout(data: bytes, where: str) -> Layout:
    try:
        return _read(data)
    except NotImplementedError as error:
        raise UnsupportedError(f"{where}: {error} is not supported") from None
    except KeyError as error:
        raise DataError(f"{where} is not valid array metadata: {error} is missing or unknown") from None
    except ValueError as error:
        raise DataError(f"{where} is not valid array metadata: {error}") from None
    except (TypeError, LookupError, AttributeError):
        raise DataError(f"{where} is not valid array metadata: a value in it is of the wrong kind") from None
