"""The space that pins hold."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zarrtrail.pool import reflinks


class ChunkFile(NamedTuple):
    path: str
    size: int
    inode: int
    names: int


def chunk_files_in(folder: Path) -> Iterator[ChunkFile]:
    """The files below a folder, without metadata and hidden files."""
    for parent, _, files in os.walk(folder):
        for name in files:
            if name.startswith(".") or name == "zarr.json":
                continue
            with suppress(FileNotFoundError):  # another job has moved a half-made pin
                status = os.lstat(f"{parent}/{name}")
                yield ChunkFile(f"{parent}/{name}", status.st_size, status.st_ino, status.st_nlink)


def bytes_held(pins: Iterable[Path]) -> int:
    """The space that would be free without these pins."""
    files = [file for pin in pins for file in chunk_files_in(pin)]
    names_in_pins = Counter(file.inode for file in files)
    held = 0
    for file in {file.inode: file for file in files}.values():
        with suppress(OSError):
            if file.names == names_in_pins[file.inode] and not reflinks.is_reflinked(file.path):
                held += file.size
    return held


def bytes_reflinked(folder: Path) -> int:
    """The size of the chunks below a folder that share their blocks with other files."""
    shared = 0
    for file in chunk_files_in(folder):
        with suppress(OSError):
            shared += file.size if reflinks.is_reflinked(file.path) else 0
    return shared


def wholly_linked(pins: Iterable[Path]) -> set[Path]:
    """The pins whose every chunk is also a file of a store. They take no space."""
    files = {pin: list(chunk_files_in(pin)) for pin in pins}
    names_in_pins = Counter(file.inode for found in files.values() for file in found)
    return {
        pin
        for pin, found in files.items()
        if found and all(file.names > names_in_pins[file.inode] for file in found)
    }
