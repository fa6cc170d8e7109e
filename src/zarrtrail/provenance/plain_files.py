"""The files that lie in no store of images, and their checksums."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from zarrtrail.files import limits, names
from zarrtrail.files.urls import is_remote
from zarrtrail.ngff.discovery import may_hold_images
from zarrtrail.ngff.finder import awaits_its_root, holds_zarr, is_pool
from zarrtrail.provenance import references
from zarrtrail.provenance.jsonable import jsonable
from zarrtrail.provenance.logbook import is_logbook
from zarrtrail.provenance.references import file_checksum
from zarrtrail.provenance.zipped import HISTORY_ENDING

_NO_DATA = (*names.BOOKKEEPING, "__pycache__")


def is_image_store(path: Path) -> bool:
    """Whether there is a store of images at a path on the disk."""
    if is_remote(path):
        return False
    return may_hold_images(path) if holds_zarr(path) else awaits_its_root(path)


def _may_hold_plain_files(folder: Path) -> bool:
    return os.access(folder, os.R_OK) and not (
        is_image_store(folder) or is_logbook(folder) or is_pool(folder)
    )


def plain_files(folder: Path) -> Iterator[Path]:
    """The files below a folder that lie in no store of images, and are no tool's bookkeeping."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = Path(entry.path)
        if (
            entry.name.startswith(_NO_DATA)
            or entry.name.endswith(HISTORY_ENDING)
            or names.is_litter(entry.name)
        ):
            continue
        if entry.is_file():
            yield from () if is_image_store(path) else [path]
        elif entry.is_dir(follow_symlinks=False) and _may_hold_plain_files(path):
            yield from plain_files(path)


def files_to_read(folder: Path) -> dict[Path, os.stat_result] | None:
    """The plain files of a folder. None if they are too many or too large to be read for a checksum."""
    found = {}
    size = 0
    for file in plain_files(folder):
        found[file] = file.stat()
        size += found[file].st_size
        if len(found) > limits.FOLDER_FILES or size > limits.FOLDER_BYTES:
            return None
    return found


def checksums_in(folder: Path, files: Iterable[Path]) -> dict[str, str]:
    return {jsonable(file.relative_to(folder)): file_checksum(file) for file in files}


def checksums_at(path: Path) -> dict[str, str]:
    """The checksum of each file of a folder, or that of a file under the name `.`."""
    if path.is_dir():
        return checksums_in(path, files_to_read(path) or ())
    return {".": file_checksum(path)} if path.is_file() else {}


def checksum_of(path: Path) -> str | None:
    """The checksum of a file, or the digest over those of a folder's files."""
    checksums = checksums_at(path)
    if not checksums:
        return None
    return checksums.get(".") or references.digest(checksums)


def size_of(path: Path) -> int:
    """The size of a file, or of a folder's plain files."""
    return sum(file.stat().st_size for file in (plain_files(path) if path.is_dir() else [path]))
