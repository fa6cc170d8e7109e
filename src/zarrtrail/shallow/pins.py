"""Pins: hard links that keep a source's arrays when an engine deletes or rewrites the source."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from zarrtrail.models.errors import DataError
from zarrtrail.shallow.sources import Evidence
from zarrtrail.store import lock, names
from zarrtrail.store.array import StoredArray, open_array
from zarrtrail.store.documents import serialize
from zarrtrail.store.files import real, sync, write_atomic, write_new
from zarrtrail.store.tree import Tree, read_blocks

_DEPENDENTS = "dependents"


class Pool:
    """A folder of arrays, each named by its digest."""

    def __init__(self, folder: Path) -> None:
        self.folder = real(folder)

    @contextmanager
    def held(self, *, alone: bool = False) -> Iterator[None]:
        """Pinning shares this lock and `gc` holds it alone, so no pin goes while a store comes to need it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with lock.lease(self.folder / names.POOL, alone=alone):
            yield

    def pin(self, array: StoredArray, digest: str, evidence: Evidence) -> StoredArray:
        """The pinned copy of an array that has just been hashed to `digest`."""
        target = self.folder / digest
        if target.exists():
            if pinned := self._intact(target, array, digest, evidence):
                return pinned
            # Something wrote through a link. Only gc deletes, so the damaged pin is set aside.
            with suppress(FileNotFoundError):
                os.rename(target, self.folder / f"{digest}.damaged-{secrets.token_hex(4)}")
        self._link(array, target)
        if pinned := self._intact(target, array, digest, evidence):
            return pinned
        raise DataError(f"{array.folder} changed while it was being pinned")

    @staticmethod
    def _intact(target: Path, array: StoredArray, digest: str, evidence: Evidence) -> StoredArray | None:
        try:
            pinned = open_array(target)
        except DataError:
            return None
        return pinned if pinned.same_files(array) or evidence.digest(pinned) == digest else None

    def _link(self, array: StoredArray, target: Path) -> None:
        partial = self.folder / f"{target.name}.partial-{secrets.token_hex(4)}"
        try:
            array.make_folders(str(partial))
            name = ".zarray" if array.layout.zarr_format == 2 else "zarr.json"
            write_new(partial / name, [serialize(array.layout.metadata)])
            for key in array.chunks:
                os.link(f"{array.folder}/{key}", partial / key)
            for folder, _, _ in os.walk(partial):
                sync(folder)
            try:
                os.rename(partial, target)
            except OSError:
                if not target.exists():  # else another job has just pinned the same content
                    raise
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def note_dependent(self, store: Path) -> None:
        """So that `gc` also finds stores outside the results folder. Makes new pins durable, too."""
        note = self.folder / _DEPENDENTS / hashlib.sha256(os.fsencode(store)).hexdigest()[:32]
        note.parent.mkdir(exist_ok=True)
        if not note.exists():
            write_atomic(note, serialize({"schema": 1, "store": str(store)}))
        sync(self.folder)

    def dependent_notes(self) -> list[Path]:
        return sorted((self.folder / _DEPENDENTS).glob("[0-9a-f]*"))

    def pins(self) -> list[Path]:
        """Also damaged and half-made ones."""
        return sorted(path for path in self.folder.glob("*") if path.is_dir() and path.name != _DEPENDENTS)


def bytes_held(pins: list[Path]) -> int:
    """The space that only these pins keep in use."""
    links: dict[int, list[os.stat_result]] = {}
    for pin in pins:
        for folder, _, files in os.walk(pin):
            for status in (os.lstat(os.path.join(folder, name)) for name in files):
                links.setdefault(status.st_ino, []).append(status)
    return sum(found[0].st_size for found in links.values() if found[0].st_nlink == len(found))


def unshare(root: Path) -> None:
    """Give a store its own copy of each hard-linked file, so that writing to it cannot reach a pin."""
    tree = Tree(root)
    for path, info in list(tree.files()):
        file = root / path
        if os.lstat(file).st_nlink > 1:
            private = root / ".zarrtrail-unshared"
            private.unlink(missing_ok=True)
            write_new(private, read_blocks(str(file), info.size))
            shutil.copystat(file, private)
            os.replace(private, file)
