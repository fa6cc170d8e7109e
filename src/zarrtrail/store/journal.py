"""All-or-nothing changes to a store. docs/safety.md gives the order of writes."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from zarrtrail.models.base import InnerPath, Model
from zarrtrail.models.errors import RefusedError
from zarrtrail.store import limits, lock, names
from zarrtrail.store.documents import as_bytes, as_text, check_size, read_model, serialize
from zarrtrail.store.files import real, sync, write_atomic, write_new
from zarrtrail.store.tree import Tree
from zarrtrail.store.workers import Workers


class Move(Model):
    """A rename. One that replaces a file carries the old text and the new checksum, to be undone."""

    source: InnerPath
    target: InnerPath
    old: str | None = None
    new: str | None = None


class Journal(Model):
    schema_version: Literal[1] = 1
    moves: tuple[Move, ...]


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _undo(root: Path, move: Move) -> None:
    source, target = root / move.source, root / move.target
    if not all(real(path.parent).is_relative_to(real(root)) for path in (source, target)):
        raise RefusedError(f"{root / names.JOURNAL} names a path outside the store: {move.target}")
    if os.path.lexists(source) or not os.path.lexists(target):
        return
    if move.old is None:
        os.rename(target, source)
        sync(source.parent)
    elif (found := target.read_bytes()) != as_bytes(move.old):
        if _checksum(found) != move.new:
            raise RefusedError(
                f"{target} was edited after an interrupted change, so undoing that change would lose the "
                f"edit. Move the file away and put its old text back from {root / names.JOURNAL}"
            )
        write_atomic(target, as_bytes(move.old), staging=root / names.WORK)


def recover(root: Path) -> None:
    """Undo a change that was not committed, and clear away what any change left."""
    work, journal = root / names.WORK, root / names.JOURNAL
    if work.is_symlink():
        work.unlink()
    if not work.exists():
        return
    if journal.exists():
        for move in reversed(read_model(Journal, journal).moves):
            _undo(root, move)
        journal.unlink()
        sync(work)
    _delete(work)
    _prune_strays(root)


def _prune_strays(root: Path) -> None:
    for folder, _, _ in os.walk(root / names.STRAYS, topdown=False):
        if not os.listdir(folder):
            os.rmdir(folder)


def has_leftovers(root: Path) -> bool:
    """Whether a change is under way or was cut short. `changing` clears that up."""
    return (root / names.WORK).exists() or (root / names.LOCK).exists()


def refuse_if_interrupted(root: Path) -> None:
    """For readers, which take no lock because they may not write."""
    if (root / names.JOURNAL).exists():
        raise RefusedError(
            f"{root} is being changed by zarrtrail, or that was interrupted. Wait, or run that command again"
        )


@contextmanager
def changing(root: Path) -> Iterator[None]:
    """Hold the store's lock. An unfinished change is undone before, and after a failure."""
    try:
        with lock.exclusive(root / names.LOCK):
            recover(root)
            try:
                yield
            finally:
                recover(root)
    except PermissionError as error:
        if not any(str(path).startswith(f"{root}/.zarrtrail") for path in (error.filename, error.filename2)):
            raise
        raise RefusedError(f"{root} is write-protected, or a folder in it is; try chmod -R u+w") from None


class Transaction:
    """Changes that take effect in the order given, all or none. Use it inside `changing`.

    In a private copy, which is thrown away after any failure, they need not be `durable`.
    """

    def __init__(self, tree: Tree, workers: Workers, *, durable: bool = True) -> None:
        self._tree, self._root, self._workers, self._durable = tree, tree.root, workers, durable
        self._moves: list[Move] = []
        self._staged: dict[str, bytes] = {}
        self._count = 0

    def scratch(self) -> str:
        """An unused path in the work folder."""
        self._count += 1
        return f"{names.WORK}/{self._count}"

    def move(self, source: str, target: str) -> None:
        self._moves.append(Move(source=source, target=target))

    def remove(self, path: str) -> str:
        """Returns where the path lies until the commit."""
        self.move(path, parked := self.scratch())
        return parked

    def write(self, path: str, data: bytes) -> None:
        limit = limits.SIDECAR_BYTES if path in names.SIDECARS else limits.METADATA_BYTES
        check_size(len(data), f"the new {self._tree.locate(path)}", limit)
        if self._tree.is_linked(names.split(path)[0]):
            raise RefusedError(f"{self._tree.locate(path)} lies behind a link, so it is another store's")
        self._staged[staged := self.scratch()] = data
        if not self._tree.has_file(path):
            self.move(staged, path)
        elif path in names.SIDECARS:
            self.remove(path)
            self.move(staged, path)
        else:
            old = as_text(self._tree.read(path))
            self._moves.append(Move(source=staged, target=path, old=old, new=_checksum(data)))

    def commit(self, last_check: Callable[[], None] | None = None) -> None:
        """`last_check` runs when every change is in place and can still be undone."""
        if not self._moves:
            return
        locate, work = self._tree.locate, self._root / names.WORK
        work.mkdir(exist_ok=True)
        staged = list(self._staged.items())
        self._workers.wait_on(
            lambda item: write_new(locate(item[0]), [item[1]], durable=self._durable), staged
        )
        if self._durable:
            self._rename_under_journal(last_check)
        else:
            self._rename()
        self._workers.wait_on(_delete, list(os.scandir(work)))
        work.rmdir()
        _prune_strays(self._root)

    def _rename(self) -> set[str]:
        """Returns the folders that changed."""
        locate, folders = self._tree.locate, {names.WORK, "."}
        for move in self._moves:
            if (parent := names.split(move.target)[0]) not in folders:
                os.makedirs(locate(parent), exist_ok=True)
            folders |= {parent, names.split(move.source)[0]}
            os.replace(locate(move.source), locate(move.target))
        return folders

    def _rename_under_journal(self, last_check: Callable[[], None] | None) -> None:
        journal = serialize(Journal(moves=tuple(self._moves)).to_dict())
        check_size(len(journal), self._root / names.JOURNAL, limits.SIDECAR_BYTES)
        write_atomic(self._root / names.JOURNAL, journal)
        sync(self._root)
        changed = map(self._tree.locate, sorted(self._rename()))
        if last_check:
            last_check()
        self._workers.wait_on(sync, list(filter(os.path.isdir, changed)))
        (self._root / names.JOURNAL).unlink()
        sync(self._root / names.WORK)


def _delete(path: Path | os.DirEntry[str]) -> None:
    if path.is_symlink() or not path.is_dir():
        os.unlink(path)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:  # a copy of write-protected raw data has write-protected folders
        for folder, _, _ in os.walk(path):
            os.chmod(folder, 0o700)
        shutil.rmtree(path)
