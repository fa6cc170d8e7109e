"""Making chunks share their files, and giving a store private files again."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from zarrtrail.forms import reflinks
from zarrtrail.forms.twins import WRITABLE, Chunk, Twin
from zarrtrail.store import journal, names
from zarrtrail.store.documents import serialize
from zarrtrail.store.files import StrPath, keeping_times, sync, write_atomic
from zarrtrail.store.finder import enclosing_store
from zarrtrail.store.tree import FileInfo
from zarrtrail.store.workers import Workers

_BATCH = 256  # the files that `unshare` copies before it flushes and renames them


def hard_link(source: StrPath, target: StrPath) -> None:
    os.link(source, target)
    if os.path.islink(target):  # BeeGFS can be set to do that
        os.unlink(target)
        raise OSError("this file system makes symbolic links in place of hard links")


def _protect(chunk: Chunk) -> bool:
    """Make a chunk read-only if that is allowed. Returns whether it is read-only now."""
    allowed = chunk.allows_hard_link()
    if allowed and (mode := os.lstat(chunk.path).st_mode) & WRITABLE:
        os.chmod(chunk.path, stat.S_IMODE(mode) & ~WRITABLE)
    return allowed


def link_new(source: Chunk, target: str, *, try_reflink: bool, protected: bool = True) -> bool:
    """Create `target` as a reflink, or else a hard link, `protected` by being read-only, if possible."""
    with suppress(OSError):  # another file system, another user's file, or too many links
        if try_reflink and reflinks.clone(source.path, target):
            return True
        if not protected or _protect(source):
            hard_link(source.path, target)
            return True
    return False


def mark_linked(root: Path) -> None:
    """Say that a store's chunks may be read-only by our doing, before the first of them is."""
    if not (root / names.LINKED).exists():
        (root / names.WORK).mkdir(exist_ok=True)
        write_atomic(root / names.LINKED, serialize({"schema": 1}), staging=root / names.WORK)


def link_twins(root: Path, twins: Sequence[Twin], *, try_reflink: bool, replace: bool) -> int:
    """Make each chunk share its twin's file, and return the bytes that are shared.

    Without `replace`, only the kernel's own sharing of blocks is used. With it, a link is made beside the
    store and renamed over the chunk, so a crash leaves one of two equal files. The caller holds the claim.
    """
    staged = os.fspath(root / names.WORK / secrets.token_hex(8))

    def link(chunk: Chunk, source: Chunk) -> bool:
        if chunk.info.same_content(source.info) and os.path.samefile(chunk.path, source.path):
            return True
        if try_reflink and reflinks.share_blocks(source.path, chunk.path, chunk.info.size):
            return True
        if not (replace and link_new(source, staged, try_reflink=try_reflink)):
            return False
        try:
            if try_reflink:
                sync(staged)
            if is_proven := source.is_untouched() and chunk.is_untouched():
                os.replace(staged, chunk.path)
            return is_proven
        finally:
            Path(staged).unlink(missing_ok=True)

    (root / names.WORK).mkdir(exist_ok=True)
    shared = 0
    for twin in twins:
        with suppress(OSError):  # the chunk stays the copy that it is
            shared += twin.chunk.info.size * link(*twin)
    return shared


def protect(chunks: Iterable[Chunk]) -> None:
    """Make a result's chunks read-only, so that later results may link to them."""
    for chunk in chunks:
        with suppress(OSError):
            _protect(chunk)


def _files(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """A store's regular files without our own, while other jobs may add and remove theirs."""
    for parent, children, files in os.walk(folder):
        children[:] = [name for name in children if not name.startswith(".zarrtrail")]
        for path in (os.path.join(parent, name) for name in files if not name.startswith(".zarrtrail")):
            with suppress(FileNotFoundError):
                if stat.S_ISREG((status := os.lstat(path)).st_mode):
                    yield path, status


def shared_files(folder: Path) -> dict[str, os.stat_result]:
    """The files that `unshare` would copy."""
    return {path: status for path, status in _files(folder) if status.st_nlink > 1}


def is_linked(root: Path) -> bool:
    """Whether zarrtrail has linked this store's chunks, or other results' chunks to those of this one."""
    if (root / names.LINKED).exists():
        return True
    is_result = (root / names.OUTCOME).exists() and not (root / names.SHALLOW).exists()
    return is_result and any(s.st_nlink > 1 and not s.st_mode & WRITABLE for _, s in _files(root))


def unlink_store(root: Path, workers: Workers) -> None:
    """Make a linked store an ordinary one."""
    unshare(root, workers)
    for name in (names.OUTCOME, names.BIOMERO_REPORT, names.LINKED):
        (root / name).unlink(missing_ok=True)


def unshare(folder: Path, workers: Workers) -> None:
    """Give a store, or one scope of it, its own writable copy of each hard-linked file.

    A step can then write there without reaching a pin or another store.
    """
    root = enclosing_store(folder) or folder
    protected = (root / names.LINKED).exists() or (root / names.OUTCOME).exists()

    def is_locked(status: os.stat_result) -> bool:
        return protected and not status.st_mode & stat.S_IWUSR

    if not any(status.st_nlink > 1 or is_locked(status) for _, status in _files(folder)):
        return
    with keeping_times({root, folder}), journal.changing(root):
        shared = list(shared_files(folder).items())
        for start in range(0, len(shared), _BATCH):
            _replace_by_copies(root / names.WORK, shared[start : start + _BATCH], workers)
        for path, status in _files(folder):
            if status.st_nlink == 1 and is_locked(status):
                with suppress(FileNotFoundError):
                    os.chmod(path, stat.S_IMODE(status.st_mode) | stat.S_IWUSR)


def _replace_by_copies(work: Path, files: list[tuple[str, os.stat_result]], workers: Workers) -> None:
    work.mkdir(exist_ok=True)
    copies = {path: work / secrets.token_hex(8) for path, _ in files}

    def copy(path: str) -> None:
        with suppress(FileNotFoundError):  # another job has removed it
            shutil.copy2(path, copies[path])
            sync(copies[path])

    workers.wait_on(copy, list(copies))
    for path, status in files:
        with suppress(FileNotFoundError):
            # If another job has replaced the file meanwhile, its version counts.
            if FileInfo.of(os.lstat(path))[:3:2] == FileInfo.of(status)[:3:2]:
                os.replace(copies[path], path)
        copies[path].unlink(missing_ok=True)
