"""The names of an array's chunk files, for any type of value and also on a rectilinear grid."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from zarrtrail.files.documents import Json
from zarrtrail.ngff.layout import named


class ChunkKeys(NamedTuple):
    grid: tuple[int, ...]  # the number of files along each dimension
    prefix: tuple[str, ...]
    separator: str

    def key(self, position: tuple[int, ...]) -> str:
        return self.separator.join((*self.prefix, *map(str, position))) or "0"

    def all(self) -> Iterator[str]:
        return map(self.key, itertools.product(*map(range, self.grid)))

    def has(self, key: str) -> bool:
        parts = key.split(self.separator)[len(self.prefix) :] if self.grid else []
        if len(parts) != len(self.grid) or not all(part.isdecimal() for part in parts):
            return False
        position = tuple(map(int, parts))
        return key == self.key(position) and all(
            at < count for at, count in zip(position, self.grid, strict=True)
        )


def _count(size: int, edges: Any) -> int:
    """How many chunks lie along a dimension. `edges` is one length, or lengths and [length, count] pairs."""
    if isinstance(edges, list):
        return sum(edge[1] if isinstance(edge, list) else 1 for edge in edges)
    return int(-(-size // edges))


def chunk_keys(metadata: Json) -> ChunkKeys | None:
    """The keys of an array with this metadata. None if they are formed in a way that we do not know."""
    try:
        if "chunks" in metadata:
            edges, prefix, separator = metadata["chunks"], False, metadata.get("dimension_separator") or "."
        else:
            grid, settings = named(metadata["chunk_grid"])
            edges = settings[{"regular": "chunk_shape", "rectilinear": "chunk_shapes"}[grid]]
            encoding, settings = named(metadata["chunk_key_encoding"])
            prefix, separator = encoding == "default", {"default": "/", "v2": "."}[encoding]
            separator = settings.get("separator", separator)
        counts = tuple(_count(*pair) for pair in zip(metadata["shape"], edges, strict=True))
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
        return None
    is_known = separator in (".", "/") and not metadata.get("storage_transformers")
    return ChunkKeys(counts, ("c",) if prefix else (), separator) if is_known else None
