"""Bounds that keep a damaged store from exhausting time or memory. docs/safety.md lists them."""

import os

from zarrtrail.models.errors import InputError

MIB = 2**20

METADATA_BYTES = 256 * MIB
SIDECAR_BYTES = 1024 * MIB
JSON_DEPTH = 200
FOLDER_DEPTH = 64
DIMENSIONS = 32
CHUNK_BYTES = 2048 * MIB

# An array may be sparse, but past these sizes some of it must be on disk.
SPARSE_BYTES = 4096 * MIB
SPARSE_RATIO = 100_000
SPARSE_CHUNKS = 500_000

_MEMORY_VARIABLE = "ZARRTRAIL_MEMORY_MIB"


def memory_budget() -> int:
    """The bytes of decoded pixels that one command may hold."""
    text = os.environ.get(_MEMORY_VARIABLE, "768")
    if not text.isdecimal() or int(text) == 0:
        raise InputError(f"{_MEMORY_VARIABLE} must be a positive number of MiB, not {text!r}")
    return int(text) * MIB
