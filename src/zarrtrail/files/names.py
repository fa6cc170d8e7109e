"""The names of the files that Zarr, zarrtrail and BIOMERO keep in a store."""

import re

CHUNK = re.compile(r"(c\.)?[0-9]+(\.[0-9]+)*")
V3 = "zarr.json"
NODE_FILES = (V3, ".zgroup", ".zattrs", ".zarray")
CONSOLIDATED = (".zmetadata", "zmetadata")  # older SpatialData writes and reads the second
METADATA = frozenset({*NODE_FILES, *CONSOLIDATED})

SHALLOW = ".zarrtrail-shallow.json"
OUTCOME = ".zarrtrail-outcome.json"
IDENTITIES = ".zarrtrail-identities.json"
STRAYS = ".zarrtrail-strays"
LOCK = ".zarrtrail-lock"
WORK = ".zarrtrail-work"
JOURNAL = f"{WORK}/journal.json"
RESTORING = ".zarrtrail-restoring"
WAITING = ".zarrtrail-waiting"
WRITERS = ".zarrtrail-writers"
POOL = ".zarrtrail-pool"
PINS = ".zarrtrail-pins.json"
CHUNKS = ".zarrtrail-chunks.json"
LINKED = ".zarrtrail-linked.json"
CRATE = "ro-crate-metadata.json"
EARLIER_CRATE = "ro-crate-metadata.earlier.json"
README = "PIXELS-ARE-ELSEWHERE.txt"

BIOMERO_SHALLOW = ".biomero-shallow.json"
BIOMERO_REPORT = ".biomero-shallow-report.json"
BIOMERO_BATCH = ".biomero-shallow-batch.json"
BIOMERO_INPUT = ".biomero-input.json"

# These describe one store at one time, so a copy or a restore makes them untrue.
SIDECARS = (BIOMERO_REPORT, BIOMERO_SHALLOW, CHUNKS, README, PINS, SHALLOW)

LOGBOOK = "zarrtrail"
DEFAULT_POOL = f"{LOGBOOK}/sources"
# How the names start of what tools leave among a result's files, without being part of the result.
BOOKKEEPING = (".zarrtrail", ".biomero", ".snakemake", ".nextflow", ".DS_Store")


def is_litter(name: str) -> bool:
    """Whether a file or folder is one that macOS or git has put among the data."""
    return name in ("__MACOSX", ".git") or name.startswith("._")


def join(node: str, name: str) -> str:
    """A path inside a store, whose root is `.`."""
    return name if node == "." else f"{node}/{name}"


def split(path: str) -> tuple[str, str]:
    parent, _, name = path.rpartition("/")
    return parent or ".", name


def folders_above(path: str) -> list[str]:
    """The folders that a path inside a store lies in, from the nearest to the root."""
    folders = []
    while path != ".":
        path = split(path)[0]
        folders.append(path)
    return folders
