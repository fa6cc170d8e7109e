"""Long work on a store, cut into portions. A killed job keeps those that are done, and jobs share them."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TypeVar

from zarrtrail.files.limits import MIB
from zarrtrail.models.errors import RefusedError
from zarrtrail.models.sizes import format_size

T = TypeVar("T")

# Takes the name of a portion, and yields whether this job is the one to do it now.
Turns = Callable[[str], AbstractContextManager[bool]]

# Flushing is slow for one small array at a time, so a portion holds several.
_PORTION_BYTES = 16 * MIB
_PORTION_ITEMS = 64


def alone(portion: str) -> AbstractContextManager[bool]:
    """The turns of a job that shares its work with no other."""
    return nullcontext(True)


def in_portions(items: Sequence[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    portion: list[T] = []
    size = 0
    for item in items:
        portion.append(item)
        size += size_of(item)
        if size >= _PORTION_BYTES or len(portion) == _PORTION_ITEMS:
            yield portion
            portion = []
            size = 0
    if portion:
        yield portion


def require_room(store: Path, size: int) -> None:
    free = shutil.disk_usage(store).free
    if size > free:
        raise RefusedError(
            f"{store} needs {format_size(size)} for files of its own, and {format_size(free)} is free"
        )
