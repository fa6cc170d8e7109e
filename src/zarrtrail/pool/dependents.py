"""A pool's notes on the stores that depend on it.

A store that uses pins holds a small note that names them, and the pool holds a hard link to that note. The
link count then tells a store that was moved from one that was deleted.
"""

import secrets
from contextlib import suppress
from pathlib import Path

from zarrtrail.files.access import Permissions, make_folder
from zarrtrail.files.durable import sync, write_atomic
from zarrtrail.files.paths import real
from zarrtrail.models.shallow import PoolNote
from zarrtrail.pool.hardlinks import hard_link


def tracks_its_store(note: Path) -> bool:
    """Whether a note's link count means anything. In a copy of the pool it does not."""
    return note.name.startswith(f"{note.stat().st_ino:x}-link-")


class Dependents:
    def __init__(self, pool: Path) -> None:
        self._pool = pool
        self.folder = pool / "dependents"

    def notes(self) -> list[Path]:
        return sorted(self.folder.glob("[0-9a-f]*"))

    def add_note(self, note: Path, *, link: bool = True) -> None:
        """Enter a store's note, as a link if possible."""
        make_folder(self.folder)
        sync(self._pool)
        if link:
            with suppress(OSError):  # the store lies on another file system
                hard_link(note, self.folder / f"{note.stat().st_ino:x}-link-{secrets.token_hex(4)}")
                sync(self.folder)
                return
        copy = self.folder / f"{secrets.token_hex(8)}-copy"
        write_atomic(copy, note.read_bytes())
        Permissions.of(note).give_to(copy)

    def places(self, note: PoolNote) -> set[Path]:
        """Where a note's store is, unless it has been moved on its own."""
        return {real(self._pool / path) for path in (note.store, *note.relative)}
