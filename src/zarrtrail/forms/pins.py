"""Pins: links that keep a source's chunks when the source is deleted or rewritten."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from zarrtrail.forms import reflinks
from zarrtrail.forms.dependents import Dependents
from zarrtrail.forms.links import hard_link
from zarrtrail.forms.sources import recorded_sources
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError
from zarrtrail.store import lock, names
from zarrtrail.store.array import StoredArray, open_array
from zarrtrail.store.documents import serialize
from zarrtrail.store.files import real, sync, write_new
from zarrtrail.store.finder import is_pool
from zarrtrail.store.hierarchy import read_sidecar
from zarrtrail.store.workers import Workers

# A pool may be a folder in which its user keeps other things.
PIN_NAME = re.compile(r"[0-9a-f]{64}(\.(damaged|partial|deleted)(-[0-9a-f]+)?)*")

_WARNING = "DO-NOT-DELETE.txt"
_WARNING_TEXT = (
    "Shallow OME-Zarr results keep their pixels in this folder, and it may hold the only copy.\n"
    "Move it together with the results. `zarrtrail gc RESULTS --delete` removes what they no longer need.\n"
)


class Pool:
    """A folder of pins. Each is an array, named by its digest."""

    def __init__(self, folder: Path) -> None:
        self.folder = real(folder)
        self.dependents = Dependents(self.folder)
        self._try_reflink = True

    @contextmanager
    def held(self, *, alone: bool = False) -> Iterator[None]:
        """A lease that pinning shares and `gc` holds alone, so no pin goes while a store comes to need it."""
        self._create()
        with lock.lease(self.folder / names.POOL, alone=alone):
            yield

    def _create(self) -> None:
        if not (self.folder / names.POOL).exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / _WARNING).write_text(_WARNING_TEXT)
            (self.folder / names.POOL).touch()

    def add_reference(self, store: Path, sources: Iterable[str]) -> None:
        """Note that a store refers to these sources, for those of them that are no pins."""
        for source in (
            Path(source) for source in sources if os.path.isabs(source) and not is_pool(Path(source))
        ):
            self._create()
            self.dependents.add_reference(store, source)

    def register(self, store: Path) -> None:
        """As `add_reference`, for a store that was made shallow without this pool."""
        if sidecar := read_sidecar(store):
            self.add_reference(store, recorded_sources(sidecar.plan, store))

    def pin(self, array: StoredArray, digest: str, identifier: Identifier) -> StoredArray:
        """The pin of an array that has just been hashed to `digest`. `flush` makes it durable."""
        target = self.folder / digest
        if target.exists():
            if pinned := _intact(target, array, digest, identifier):
                return pinned
            # Something wrote through a link. Only gc deletes, so the damaged pin is set aside.
            with suppress(FileNotFoundError):
                os.rename(target, self.folder / f"{digest}.damaged-{secrets.token_hex(4)}")
        self._link(array, target)
        if pinned := _intact(target, array, digest, identifier):
            return pinned
        raise DataError(f"{array.folder} changed while it was being pinned")

    def _link(self, array: StoredArray, target: Path) -> None:
        partial = self.folder / f"{target.name}.partial-{secrets.token_hex(8)}"
        try:
            array.make_folders(str(partial))
            write_new(partial / array.layout.document_name, [serialize(array.layout.metadata)], durable=False)
            for source, link in ((f"{array.folder}/{key}", f"{partial}/{key}") for key in array.chunks):
                if not (self._try_reflink and reflinks.clone(source, link)):
                    self._try_reflink = False
                    hard_link(source, link)
            try:
                os.rename(partial, target)
            except OSError:
                if not target.exists():  # else another job has just pinned the same content
                    raise
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def flush(self, pins: Iterable[StoredArray], workers: Workers) -> None:
        """Also for pins that another job made, which may not have flushed them yet."""
        paths = {os.fspath(self.folder)}
        for pin in pins:
            for folder, _, files in os.walk(pin.folder):
                # A hard link is an entry of its folder, while a reflink is a file of its own.
                new = (name for name in files if self._try_reflink or name in names.METADATA)
                paths |= {folder, *(f"{folder}/{name}" for name in new)}
        workers.wait_on(sync, sorted(paths))

    def pins(self) -> list[Path]:
        """Also damaged and half-made ones."""
        return sorted(
            path for path in self.folder.glob("*") if PIN_NAME.fullmatch(path.name) and path.is_dir()
        )


def _intact(target: Path, array: StoredArray, digest: str, identifier: Identifier) -> StoredArray | None:
    try:
        pinned = open_array(target)
        holds = not pinned.has_links and (pinned.same_files(array) or identifier.digest(pinned) == digest)
    except (DataError, FileNotFoundError):
        return None
    return pinned if holds else None


def bytes_held(pins: Iterable[Path], doomed: Iterable[Path] = ()) -> int:
    """The space that only these pins keep in use, once the `doomed` folders are gone."""
    links: dict[int, list[tuple[str, os.stat_result]]] = {}
    for tops, is_pin in ((pins, True), (doomed, False)):
        for path in (
            f"{folder}/{name}" for top in tops for folder, _, files in os.walk(top) for name in files
        ):
            with suppress(OSError):  # another job has moved a half-made pin
                if (status := os.lstat(path)).st_ino in links or is_pin:
                    links.setdefault(status.st_ino, []).append((path, status))
    held = 0
    for (path, status), *others in links.values():
        with suppress(OSError):
            held += status.st_size * (status.st_nlink == 1 + len(others) and not reflinks.is_reflinked(path))
    return held
