"""Giving a linked store private, writable files again."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files import journal, names
from zarrtrail.files.access import WRITABLE, Permissions, file_permissions
from zarrtrail.files.documents import read_model, serialize
from zarrtrail.files.durable import keeping_times, sync, write_atomic
from zarrtrail.files.volumes import FileInfo
from zarrtrail.files.workers import Workers
from zarrtrail.forms.portions import Turns, alone, in_portions, require_room
from zarrtrail.models.errors import ZarrtrailError
from zarrtrail.models.shallow import LinkedMarker
from zarrtrail.ngff.finder import is_linked
from zarrtrail.pool import reflinks


class _File(NamedTuple):
    path: Path
    status: os.stat_result


def linked_arrays(root: Path) -> dict[str, str]:
    """The digest that each array of a linked store had when it was linked."""
    with suppress(ZarrtrailError, OSError):  # no pixel depends on it
        return read_model(LinkedMarker, root / names.LINKED).arrays
    return {}


def linked_marker(root: Path, arrays: Mapping[str, str]) -> bytes:
    """A store's marker, with the digests of these arrays added."""
    return serialize(LinkedMarker(arrays=linked_arrays(root) | dict(arrays)).to_dict())


def mark_linked(root: Path, arrays: Mapping[str, str] | None = None) -> None:
    """Write the marker of a linked store, before a chunk is shared. With `arrays`, it is written anew."""
    if arrays is not None or not is_linked(root):
        (root / names.WORK).mkdir(exist_ok=True)
        write_atomic(root / names.LINKED, linked_marker(root, arrays or {}), staging=root / names.WORK)
        file_permissions(root).give_to(root / names.LINKED)


def _files(root: Path) -> Iterator[_File]:
    """A store's regular files without our own, in the same order for every job."""
    for parent, children, files in os.walk(root):
        children[:] = sorted(name for name in children if not name.startswith(".zarrtrail"))
        for name in sorted(name for name in files if not name.startswith(".zarrtrail")):
            with suppress(FileNotFoundError):
                status = os.lstat(f"{parent}/{name}")
                if stat.S_ISREG(status.st_mode):
                    yield _File(Path(parent, name), status)


def shared_files(root: Path) -> dict[Path, os.stat_result]:
    """The files of a store that have other names too."""
    return {path: status for path, status in _files(root) if status.st_nlink > 1}


def copy_shared_files(root: Path, workers: Workers, turns: Turns = alone) -> None:
    """Replace each file that has other names by a copy. Several jobs may do that at once, by `turns`."""
    files = list(_files(root))
    shared = [file for file in files if file.status.st_nlink > 1]
    if not shared:
        return
    if not reflinks.can_clone(shared[0].path, root):
        require_room(root, sum(file.status.st_size for file in shared))
    staging = root / names.RESTORING
    staging.mkdir(exist_ok=True)
    writable = file_permissions(root).mode & WRITABLE
    for number, portion in enumerate(in_portions(files, lambda file: file.status.st_size)):
        if any(file.status.st_nlink > 1 for file in portion):
            with turns(f"copy {number}") as is_our_turn:
                if is_our_turn:
                    _replace_by_copies([file.path for file in portion], staging, writable, workers)


def _replace_by_copies(paths: list[Path], staging: Path, writable: int, workers: Workers) -> None:
    def replace(path: Path) -> None:
        before = os.lstat(path)
        if before.st_nlink == 1:
            return
        copy = staging / secrets.token_hex(8)
        try:
            if not reflinks.clone(path, copy):
                shutil.copyfile(path, copy)
            os.utime(copy, ns=(before.st_atime_ns, before.st_mtime_ns))
            shared = Permissions.of(path)
            shared._replace(mode=shared.mode | writable).give_to(copy)
            sync(copy)
            # If a program has replaced the file meanwhile, its version counts.
            if FileInfo.of(os.lstat(path)).same_content(FileInfo.of(before)):
                os.replace(copy, path)
        finally:
            copy.unlink(missing_ok=True)

    with keeping_times({path.parent for path in paths}):
        workers.wait_on(replace, paths)


def make_private(root: Path, workers: Workers) -> None:
    """Give a store its own copy of each shared file, and make writable what zarrtrail has made read-only."""
    was_linked = is_linked(root)
    if not (was_linked or shared_files(root)):
        return
    with keeping_times([root]), journal.changing(root):
        try:
            copy_shared_files(root, workers)
        finally:
            shutil.rmtree(root / names.RESTORING, ignore_errors=True)
        if was_linked:
            _make_writable(root)
        (root / names.LINKED).unlink(missing_ok=True)


def _make_writable(root: Path) -> None:
    writable = file_permissions(root).mode & WRITABLE
    for path, status in _files(root):
        if not status.st_mode & stat.S_IWUSR:
            with suppress(PermissionError):  # another user's
                os.chmod(path, stat.S_IMODE(status.st_mode) | writable)
