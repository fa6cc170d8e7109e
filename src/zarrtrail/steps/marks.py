"""Small files by which jobs tell each other something."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from zarrtrail.files.documents import read_model, write_note
from zarrtrail.models.base import Model
from zarrtrail.models.errors import ZarrtrailError

M = TypeVar("M", bound=Model)


def recall(model: type[M], path: Path) -> M | None:
    """Read a note. One that is missing or damaged counts as none."""
    with suppress(ZarrtrailError, FileNotFoundError):
        return read_model(model, path)
    return None


def key(*parts: object) -> str:
    """A file name that stands for these parts."""
    return hashlib.sha256(ascii([str(part) for part in parts]).encode()).hexdigest()[:32]


def write_mark(path: Path, data: bytes = b"", mode: str = "wb") -> None:
    """Write a file that need not outlive a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(mode) as file:
        file.write(data)


def names_in(folder: Path) -> list[str]:
    with suppress(FileNotFoundError):
        return os.listdir(folder)
    return []


def keep_note(path: Path, note: Model | None) -> None:
    """Write a note durably, or remove it if it is None."""
    if note:
        write_note(path, note)
    else:
        path.unlink(missing_ok=True)
