"""Bounds that keep a damaged store from exhausting time or memory. docs/safety.md lists them."""

MIB = 2**20

METADATA_BYTES = 256 * MIB
SIDECAR_BYTES = 1024 * MIB
JSON_DEPTH = 200
FOLDER_DEPTH = 64
WAYS_TO_A_LINK = 256
CHUNKS_TO_ASK_FOR = 2_000_000  # of one array on a server that lists no folders
# A plain folder among a step's inputs or outputs gets a checksum up to these.
FOLDER_FILES = 100_000
FOLDER_BYTES = 16 * 1024 * MIB
DIMENSIONS = 32
CHUNK_BYTES = 2048 * MIB
QUICK_TO_CHECK = 32 * MIB  # a larger array is checked chunk by chunk when a viewer reads it

# An array may be sparse, but past these sizes some of it must be on disk.
SPARSE_BYTES = 4096 * MIB
SPARSE_RATIO = 100_000
SPARSE_CHUNKS = 500_000
