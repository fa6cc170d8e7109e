"""A pool of pins. A pin is one array, made of files that a result has given, and named by its digest."""

import hashlib
import os
import re
import secrets
import shutil
import stat
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from zarrtrail.files import lock, names
from zarrtrail.files.access import Permissions, Readers, file_permissions, make_folder, readers_of
from zarrtrail.files.documents import read_json, serialize
from zarrtrail.files.durable import sync, write_new
from zarrtrail.files.paths import real
from zarrtrail.files.workers import Workers
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, ZarrtrailError
from zarrtrail.ngff.array import StoredArray, open_array
from zarrtrail.pool import reflinks
from zarrtrail.pool.dependents import Dependents
from zarrtrail.pool.hardlinks import has_other_names, link_read_only

# A pool may be a folder in which its user keeps other things.
PIN_NAME = re.compile(r"[0-9a-f]{64}(\.(damaged|partial|deleted)(-[0-9a-f]+)?)*")
# An empty file in a pin that no shallow store has ever needed.
ONLY_FULL_STORES = ".only-full-stores"
# In the metadata of a pin that the pool owns. Any other pin may share its files with raw data.
_FORMAT = {"zarrtrail": {"schema": 3}}
_READ_ONLY = 0o444

_WARNING = "DO-NOT-DELETE.txt"
_WARNING_TEXT = (
    "Shallow OME-Zarr results keep their pixels in this folder, and it may hold the only copy.\n"
    "Move it together with the results. `zarrtrail gc RESULTS --delete` removes what they no longer need.\n"
)


def is_owned(pin: StoredArray) -> bool:
    """Whether a pin's files are read-only, and have names only in its pool and in linked results."""
    return bool(pin.layout.metadata.get("attributes") == _FORMAT)


def has_owned_metadata(pin: Path) -> bool:
    """As `is_owned`, without listing the chunks."""
    for name in (names.V3, ".zarray"):
        with suppress(ZarrtrailError, OSError):
            return read_json(pin / name).get("attributes") == _FORMAT
    return False


def readers_of_array(array: StoredArray, pool: Path) -> Readers:
    file = min(array.chunks, default=array.layout.document_name)
    return readers_of(Path(array.folder, file), beside=pool)


class Pool:
    """One folder of pins, which need not exist yet."""

    def __init__(self, folder: Path) -> None:
        self.folder = real(folder)
        self.dependents = Dependents(self.folder)
        self.marker = self.folder / names.POOL

    @contextmanager
    def held(self) -> Iterator[None]:
        """Share the pool's claim, which `gc` holds alone. No pin goes while a store comes to need it."""
        if not self.marker.exists():
            make_folder(self.folder)
            (self.folder / _WARNING).write_text(_WARNING_TEXT)
            self.marker.touch()
            for file in (self.folder / _WARNING, self.marker):
                file_permissions(self.folder).give_to(file)
        with lock.lease(self.marker):
            yield

    def pins(self) -> list[Path]:
        """The folders of all pins, including damaged and half-made ones."""
        found = self.folder.glob("*")
        return sorted(path for path in found if PIN_NAME.fullmatch(path.name) and path.is_dir())

    def has(self, digest: str) -> bool:
        return os.path.exists(self.folder / digest)

    def find(self, digest: str) -> StoredArray | None:
        """The pin of this name, listed but not read. None unless the pool owns its files."""
        with suppress(DataError, OSError):
            pin = open_array(self.folder / digest)
            if is_owned(pin) and not pin.has_links:
                return pin
        return None

    def intact(
        self, digest: str, identifier: Identifier, twin: StoredArray | None = None
    ) -> StoredArray | None:
        """As `find`, once the pin is proved to have its digest. `twin` is an array known to have it."""
        pin = self.find(digest)
        with suppress(DataError, OSError):
            if pin and ((twin and pin.same_files(twin)) or identifier.digest(pin) == digest):
                return pin
        return None

    def take(
        self,
        array: StoredArray,
        digest: str,
        identifier: Identifier,
        readers: Readers,
        *,
        linkable: Container[str],
        may_copy: bool,
    ) -> StoredArray | None:
        """Make the pin of an array that has just been hashed, or mend it. It is not yet durable.

        The `linkable` chunks become read-only, and get a second name. The others are copied, and without
        `may_copy` the pin is then not made. The caller holds the pool's claim.
        """
        partial = self._partial(array, digest)
        self.forget_attempt(array, digest)
        try:
            partial.mkdir(mode=stat.S_IRWXU)
            self._make_folders(array, partial)
            for key in array.chunks:
                linked = key in linkable and link_read_only(f"{array.folder}/{key}", f"{partial}/{key}")
                if not linked and not may_copy:
                    return None
                if not linked:
                    _copy_chunk(array, key, partial / key)
            _write_metadata(array, partial)
            (partial / ONLY_FULL_STORES).touch()
            built = open_array(partial)
            if not (built.same_files(array) or built.digest(identifier.workers) == digest):
                raise DataError(f"{array.folder} changed while it was being put into {self.folder}")
            self.set_readers(partial, readers)
            if self._put_in_place(built, digest, identifier):
                return replace(built, folder=str(self.folder / digest))
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        return self.intact(digest, identifier, twin=built)

    def _partial(self, array: StoredArray, digest: str) -> Path:
        """Where the pin is built. The name is the same after a crash, so that no second name is left over."""
        giver = hashlib.sha256(os.fsencode(array.folder)).hexdigest()[:16]
        return self.folder / f"{digest}.partial-{giver}"

    def forget_attempt(self, array: StoredArray, digest: str) -> None:
        """Remove the links that a killed `take` of this array has left."""
        shutil.rmtree(self._partial(array, digest), ignore_errors=True)

    @property
    def _folder_mode(self) -> int:
        """The mode of the folders inside a pin. Only the pin's top folder restricts its readers."""
        return Permissions.of(self.folder).mode | 0o755

    def _make_folders(self, array: StoredArray, target: Path) -> None:
        array.make_folders(str(target))
        mode = self._folder_mode
        for folder in array.chunk_folders:
            with suppress(PermissionError):  # another user's
                os.chmod(f"{target}/{folder}", mode)

    def _put_in_place(self, built: StoredArray, digest: str, identifier: Identifier) -> bool:
        """Give a new pin its name. Returns False if a pin of that name was there already."""
        target = self.folder / digest
        try:
            os.rename(built.folder, target)
            return True
        except OSError:
            if not target.exists():
                raise
            if not self.intact(digest, identifier):  # else another job has just made the same pin
                self._mend(target, built)
            return False

    def _mend(self, pin: Path, built: StoredArray) -> None:
        """Replace a pin's files one by one, so that at no moment a store that needs it finds it gone."""
        self._make_folders(built, pin)
        for key in built.chunks:
            os.replace(f"{built.folder}/{key}", pin / key)
        kept = {*built.chunks, built.layout.document_name, ONLY_FULL_STORES}
        for file in [path for path in pin.rglob("*") if not path.is_dir()]:
            if file.relative_to(pin).as_posix() not in kept:
                file.unlink()
        os.replace(f"{built.folder}/{built.layout.document_name}", pin / built.layout.document_name)

    def adopt(self, pin: StoredArray) -> None:
        """Mark a pin as owned. The caller has made its files read-only, and knows all their names."""
        staging = self.folder / f"{Path(pin.folder).name}.partial-{secrets.token_hex(8)}"
        staging.mkdir()
        try:
            _write_metadata(pin, staging)
            sync(staging / pin.layout.document_name)
            os.replace(staging / pin.layout.document_name, Path(pin.folder, pin.layout.document_name))
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def open_to(self, pin: StoredArray, readers: Readers) -> bool:
        """Let the readers of one more store read a pin. Returns False if that cannot be done."""
        present = readers_of_array(pin, self.folder)
        if present.include(readers):
            return True
        files = [f"{pin.folder}/{key}" for key in pin.chunks]
        closed = [file for file in files if Permissions.of(file).mode & _READ_ONLY != _READ_ONLY]
        if any(map(has_other_names, closed)):  # opening them would open another store
            return False
        with suppress(OSError):
            for file in closed:
                os.chmod(file, _READ_ONLY)
            self.set_readers(Path(pin.folder), present.joined(readers))
        return readers_of_array(pin, self.folder).include(readers)

    def set_readers(self, pin: Path, readers: Readers) -> None:
        readers.admit_to(pin, self._folder_mode)

    def keep_for_shallow_store(self, pins: Iterable[StoredArray], workers: Workers) -> None:
        """Make pins durable, also those of another job, and from now on leave their removal to `gc`."""
        paths = {os.fspath(self.folder)}
        for pin in pins:
            if ONLY_FULL_STORES in pin.strays:
                Path(pin.folder, ONLY_FULL_STORES).unlink(missing_ok=True)
            # A hard link is an entry of its folder, and a copy was flushed when it was made.
            paths.add(pin.folder)
            paths.update(f"{pin.folder}/{name}" for name in (*pin.chunk_folders, pin.layout.document_name))
        workers.wait_on(sync, sorted(paths))


def _write_metadata(array: StoredArray, folder: Path) -> None:
    document = folder / array.layout.document_name
    write_new(document, [serialize(array.layout.metadata | {"attributes": _FORMAT})], durable=False)
    with suppress(PermissionError):  # some mounts have no modes
        os.chmod(document, _READ_ONLY)


def _copy_chunk(array: StoredArray, key: str, target: Path) -> None:
    if not (array.is_on_disk and reflinks.clone(f"{array.folder}/{key}", target)):
        write_new(target, array.blocks(key), durable=False)
    sync(target)
    with suppress(PermissionError):
        os.chmod(target, _READ_ONLY)
