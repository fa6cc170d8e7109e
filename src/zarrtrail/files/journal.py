"""All-or-nothing changes to a store. docs/safety.md gives the order of writes."""

import errno
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from zarrtrail.files import limits, lock, names
from zarrtrail.files.access import Permissions, file_permissions, make_folder
from zarrtrail.files.addresses import volume_of
from zarrtrail.files.claims import Claim, is_held
from zarrtrail.files.documents import as_text, check_size, read_model, serialize
from zarrtrail.files.durable import keeping_times, sync, write_atomic, write_new
from zarrtrail.files.file_tree import FileTree
from zarrtrail.files.paths import real
from zarrtrail.files.recovery import Journal, Move, checksum, complete, undo
from zarrtrail.files.workers import Workers
from zarrtrail.models.errors import RefusedError, UnsupportedError

_COMMIT_SECONDS = 20.0
_LITTER = {".DS_Store", "._.DS_Store", "Thumbs.db", "desktop.ini"}


class EditedError(RefusedError):
    """A document is no longer the one that a change was made from. Nothing was replaced."""


def _claim_on(root: Path) -> Claim | None:
    claims = {claim.path.parent: claim for claim in lock.own_claims() if claim.path.name == names.LOCK}
    return (claims.get(root) or claims.get(real(root))) if claims else None


@contextmanager
def _fenced(claim: Claim) -> Iterator[Path]:
    """The store's root, by a path that fails once the claim is lost."""
    try:
        claim.check()
        yield claim.fenced
    except OSError as error:
        claim.check()
        error.filename = error.filename and os.path.normpath(error.filename)
        raise


def recover(root: Path) -> None:
    """Undo or complete an interrupted change, and clear away what it left. Only the claim's holder can."""
    claim = _claim_on(root)
    if not claim:
        return
    with _fenced(claim) as fenced:
        work = fenced / names.WORK
        if os.path.lexists(work):
            journal = fenced / names.JOURNAL
            if not work.is_symlink() and journal.exists():
                change = read_model(Journal, root / names.JOURNAL)
                if not (change.stands_once_placed and complete(root, fenced, change.moves)):
                    for move in reversed(change.moves):
                        undo(root, fenced, move)
                journal.unlink()
                sync(work)
            _delete(work)
        _prune_strays(fenced)


def _prune_strays(root: Path) -> None:
    """Remove the empty folders of strays, and a file manager's litter unless a restore may need it."""
    strays = root / names.STRAYS
    if strays.is_dir() and not strays.is_symlink():
        litter = set() if (root / names.SHALLOW).exists() else _LITTER
        for folder, _, files in os.walk(strays, topdown=False):
            with suppress(OSError):  # it is not empty
                for name in litter.intersection(files):
                    os.unlink(f"{folder}/{name}")
                os.rmdir(folder)


def holds_strays(tree: FileTree) -> bool:
    """Whether a full store's folder of strays holds more than a file manager's litter."""
    return any({*folder.files, *folder.others} - _LITTER for _, folder in tree.walk(names.STRAYS))


def has_leftovers(root: Path) -> bool:
    """Whether a change is under way or was cut short. `changing` clears that up."""
    return (root / names.WORK).exists() or (root / names.LOCK).exists()


def refuse_if_interrupted(root: Path) -> None:
    """Refuse a store with an uncommitted change, after waiting a little if a living job is making it."""
    deadline = time.monotonic() + _COMMIT_SECONDS
    while (root / names.JOURNAL).exists():
        waiting = time.monotonic() < deadline and not _claim_on(root) and is_held(root / names.LOCK)
        if not waiting and (root / names.JOURNAL).exists():
            raise RefusedError(
                f"{root} is being changed by zarrtrail, or that was interrupted. "
                "Wait, or run that command again"
            )
        time.sleep(0.01)


@contextmanager
def changing(root: Path) -> Iterator[None]:
    """Hold the store's claim, unless the caller does. An unfinished change is undone, before and after."""
    kind = volume_of(root).kind
    if kind:
        raise UnsupportedError(f"{root} is {kind}, which zarrtrail never changes; copy it with restore -o")
    if _claim_on(root):
        yield
        return
    try:
        with lock.exclusive(root / names.LOCK):
            recover(root)
            try:
                yield
            finally:
                recover(root)
    except PermissionError as error:
        own = (f"{root}/.zarrtrail", f"{real(root)}/.zarrtrail")
        if not any(str(path).startswith(own) for path in (error.filename, error.filename2)):
            raise
        raise RefusedError(f"{root} is write-protected, or a folder in it is; try chmod -R u+w") from None


def undo_interrupted(root: Path) -> None:
    """Wait for a change that is going on in a store, or undo one that was interrupted."""
    if has_leftovers(root):
        with keeping_times([root]), changing(root):
            pass


class Transaction:
    """Changes that take effect in the order given, all or none. Use it inside `changing`.

    In a private copy, which is thrown away after any failure, they need not be `durable`. A change that
    `stands_once_placed` is completed after a crash, not undone, if readers could already see all of it.
    """

    def __init__(
        self, tree: FileTree, workers: Workers, *, durable: bool = True, stands_once_placed: bool = False
    ) -> None:
        self._stands = stands_once_placed
        self._tree = tree
        self._root = tree.root
        self._workers = workers
        self._durable = durable
        self._moves: list[Move] = []
        self._staged: dict[str, bytes] = {}
        self._replaced: dict[str, Permissions] = {}
        self._prefix = f"{names.WORK}/{secrets.token_hex(4)}"
        self._count = 0

    def scratch(self) -> str:
        """A path in the work folder that no other change uses, not even one that has lost its claim."""
        self._count += 1
        return f"{self._prefix}-{self._count}"

    def move(self, source: str, target: str) -> None:
        self._moves.append(Move(source=source, target=target))

    def remove(self, path: str) -> str:
        """Remove a file or folder. Returns where it lies until the commit."""
        parked = self.scratch()
        self.move(path, parked)
        return parked

    def write(self, path: str, data: bytes) -> None:
        is_ours = path.startswith((".zarrtrail-", ".biomero-")) or path == names.README
        limit = limits.SIDECAR_BYTES if is_ours else limits.METADATA_BYTES
        check_size(len(data), f"the new {self._tree.locate(path)}", limit)
        if self._tree.is_behind_link(names.split(path)[0]):
            raise RefusedError(f"{self._tree.locate(path)} lies behind a link, so it is another store's")
        staged = self.scratch()
        self._staged[staged] = data
        if not self._tree.has_file(path):
            self.move(staged, path)
        elif is_ours:
            self.remove(path)
            self.move(staged, path)
        else:
            self._replaced[staged] = Permissions.of(self._tree.locate(path))
            old = as_text(self._tree.read(path))
            self._moves.append(Move(source=staged, target=path, old=old, new=checksum(data)))

    def commit(self, last_check: Callable[[], None] | None = None) -> None:
        """Make the changes. `last_check` runs when all are in place and can still be undone."""
        if not self._moves:
            return
        claim = _claim_on(self._root)
        if not claim and self._durable:
            raise RuntimeError(f"{self._root} is being changed outside `changing`")
        with _fenced(claim) if claim else nullcontext(self._root) as root:
            work = root / names.WORK
            work.mkdir(exist_ok=True)
            self._stage(root)
            if not self._durable:
                self._rename(root)
            elif len(self._moves) == 1 and self._staged and not last_check:
                self._rename_one(root)
            else:
                self._rename_under_journal(root, last_check)
            self._clear(work)
            _prune_strays(root)

    def _clear(self, work: Path) -> None:
        try:
            work.rmdir()
        except OSError:  # it holds what was removed
            self._workers.wait_on(_delete, list(os.scandir(work)))
            _delete(work)

    def _stage(self, root: Path) -> None:
        """Write the new files into the work folder. One that replaces a document gets its permissions."""
        usual = file_permissions(self._root)

        def write(path: str) -> None:
            write_new(f"{root}/{path}", [self._staged[path]], durable=self._durable)
            self._replaced.get(path, usual).give_to(f"{root}/{path}")

        self._workers.wait_on(write, list(self._staged))

    def _refuse_if_edited(self) -> None:
        """Another program may have edited a document while its replacement was being written."""
        for move in self._moves:
            document = Path(self._tree.locate(move.target))
            if move.old is not None and as_text(document.read_bytes()) != move.old:
                raise EditedError(f"{document} was edited meanwhile; run the command again")

    def _rename(self, root: Path) -> set[str]:
        """Make the moves, and return the folders that changed."""
        folders = {names.WORK, "."}
        for move in self._moves:
            parent = names.split(move.target)[0]
            if parent not in folders:
                make_folder(Path(self._tree.locate(parent)))  # from `root`, it would remake a lost claim
            folders |= {parent, names.split(move.source)[0]}
            os.replace(f"{root}/{move.source}", f"{root}/{move.target}")
        return folders

    def _rename_one(self, root: Path) -> None:
        """Put one new file in place. That is all or nothing by itself, and needs no journal."""
        self._refuse_if_edited()
        lock.check_own_claims()
        for folder in self._rename(root) - {names.WORK}:
            sync(self._tree.locate(folder))

    def _rename_under_journal(self, root: Path, last_check: Callable[[], None] | None) -> None:
        journal = serialize(Journal(moves=tuple(self._moves), stands_once_placed=self._stands).to_dict())
        check_size(len(journal), self._root / names.JOURNAL, limits.SIDECAR_BYTES)
        write_atomic(root / names.JOURNAL, journal)
        sync(root)
        self._refuse_if_edited()
        changed = map(self._tree.locate, sorted(self._rename(root)))
        if last_check:
            last_check()
        self._workers.wait_on(sync, list(filter(os.path.isdir, changed)))
        lock.check_own_claims()  # such as the one that keeps `gc` away from our pins
        (root / names.JOURNAL).unlink()
        sync(root / names.WORK)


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
    except OSError as error:
        # NFS keeps a deleted file that is still open under another name. The next change clears it away.
        if error.errno not in (errno.EBUSY, errno.ENOTEMPTY):
            raise


def commit_keeping_times(change: Transaction, tree: FileTree, documents: Mapping[str, bytes]) -> None:
    """Write documents as the last part of a change. To an engine, a newer path is a changed input."""
    for path, data in documents.items():
        change.write(path, data)
    written = [tree.root / path for path in documents]
    with keeping_times([*written, *(path.parent for path in written)]):
        change.commit()
