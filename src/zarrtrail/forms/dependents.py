"""A pool's notes on the stores that depend on it.

A store that uses pins holds a small note that names them, and the pool holds a hard link to that note. The
link count then tells a store that was moved from one that was deleted.
"""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path

from zarrtrail.forms.links import hard_link
from zarrtrail.forms.sources import recorded_sources
from zarrtrail.models.errors import ZarrtrailError
from zarrtrail.models.shallow import PoolNote
from zarrtrail.store.documents import read_model, write_model
from zarrtrail.store.files import real, sync, write_atomic
from zarrtrail.store.finder import enclosing_store
from zarrtrail.store.hierarchy import read_sidecar


def _key(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def tracks_its_store(note: Path) -> bool:
    """Whether a note's link count means anything. In a copy of the pool it does not."""
    return note.name.startswith(f"{note.stat().st_ino:x}-link-")


class Dependents:
    def __init__(self, pool: Path) -> None:
        self._pool, self.folder = pool, pool / "dependents"

    def notes(self) -> list[Path]:
        return sorted(self.folder.glob("[0-9a-f]*"))

    def add_note(self, note: Path, *, link: bool = True) -> bool:
        """Enter a store's note, as a link if possible. Returns whether it is one."""
        self.folder.mkdir(exist_ok=True)
        sync(self._pool)
        if link:
            with suppress(OSError):  # the store lies on another file system
                hard_link(note, self.folder / f"{note.stat().st_ino:x}-link-{secrets.token_hex(4)}")
                sync(self.folder)
                return True
        write_atomic(self.folder / f"{secrets.token_hex(8)}-copy", note.read_bytes())
        return False

    def _index(self, source: Path) -> Path:
        """By the name alone, which stays when the project moves."""
        return self.folder / "of" / _key((enclosing_store(source) or source).name)

    def add_reference(self, store: Path, source: Path) -> None:
        relative = os.path.relpath(store, self._pool)
        write_model(self._index(source) / _key(relative), PoolNote(store=str(store), relative=(relative,)))

    def of(self, source: Path) -> list[Path]:
        """The stores that refer to a store, or to a part of it, without a pin."""
        found = set()
        for file in self._index(source).glob("[0-9a-f]*"):
            for store in self.places(read_model(PoolNote, file)):
                with suppress(ZarrtrailError):  # whose sidecar cannot be read cannot be restored either
                    sidecar = read_sidecar(store)
                    needed = map(Path, recorded_sources(sidecar.plan, store) if sidecar else ())
                    if any(path.is_relative_to(source) or source.is_relative_to(path) for path in needed):
                        found.add(store)
        return sorted(found)

    def places(self, note: PoolNote) -> set[Path]:
        """Where a note's store is, unless it has been moved on its own."""
        return {real(self._pool / path) for path in (note.store, *note.relative)}
