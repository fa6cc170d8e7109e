"""A change's journal, and undoing or completing its renames after a crash."""

import hashlib
import os
from pathlib import Path
from typing import Literal

from zarrtrail.files import names
from zarrtrail.files.documents import as_bytes
from zarrtrail.files.durable import sync, write_atomic
from zarrtrail.files.paths import real
from zarrtrail.models.base import InnerPath, Model
from zarrtrail.models.errors import RefusedError


class Move(Model):
    """A rename. One that replaces a file carries the old text and the new checksum, to be undone."""

    source: InnerPath
    target: InnerPath
    old: str | None = None
    new: str | None = None


class Journal(Model):
    """The renames of a change that is not committed yet."""

    schema_version: Literal[1, 2] = 2
    moves: tuple[Move, ...]
    stands_once_placed: bool = False


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _ends(root: Path, fenced: Path, move: Move) -> tuple[Path, Path]:
    source = fenced / move.source
    target = fenced / move.target
    if not all(real(path.parent).is_relative_to(real(root)) for path in (source, target)):
        raise RefusedError(f"{root / names.JOURNAL} names a path outside the store: {move.target}")
    return source, target


def complete(root: Path, fenced: Path, moves: tuple[Move, ...]) -> bool:
    """Do the last removals of a change that has put all its files in place. Returns whether it has."""
    placing = [number for number, move in enumerate(moves) if not move.target.startswith(f"{names.WORK}/")]
    ends = [_ends(root, fenced, move) for move in moves]
    if not placing or any(os.path.lexists(ends[n][0]) or not os.path.lexists(ends[n][1]) for n in placing):
        return False
    for folder in {ends[number][1].parent for number in placing}:
        sync(folder)
    for source, target in ends[placing[-1] + 1 :]:
        if os.path.lexists(source):
            os.rename(source, target)
    sync(fenced)
    return True


def undo(root: Path, fenced: Path, move: Move) -> None:
    """Take back one rename, if it was made."""
    source, target = _ends(root, fenced, move)
    if os.path.lexists(source) or not os.path.lexists(target):
        return
    if move.old is None:
        os.rename(target, source)
        sync(source.parent)
        return
    found = target.read_bytes()
    if found != as_bytes(move.old):
        if checksum(found) != move.new:
            raise RefusedError(
                f"{root / move.target} was edited after an interrupted change, so undoing that change would "
                f"lose the edit. Move the file away and put its old text back from {root / names.JOURNAL}"
            )
        write_atomic(target, as_bytes(move.old), staging=fenced / names.WORK)
