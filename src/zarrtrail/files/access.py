"""Who may read a file. What zarrtrail writes takes its permissions from the store, never from the umask."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files import names
from zarrtrail.files.paths import StrPath

WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


class Permissions(NamedTuple):
    """The mode and the owners of a file or folder."""

    mode: int
    user: int
    group: int

    @classmethod
    def of(cls, path: StrPath) -> "Permissions":
        status = os.stat(path)
        return cls(stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid)

    def give_to(self, path: StrPath) -> None:
        """Set them, as far as this user and this file system allow."""
        present = Permissions.of(path)
        if (present.user, present.group) != (self.user, self.group):
            with suppress(OSError):
                os.chown(path, self.user if os.geteuid() == 0 else -1, self.group)
        if present.mode != self.mode:
            with suppress(OSError):
                os.chmod(path, self.mode)


def folder_permissions(store: Path) -> Permissions:
    """The permissions of a new folder in a store."""
    root = Permissions.of(store)
    return root._replace(mode=root.mode | stat.S_IRWXU)


def file_permissions(store: Path) -> Permissions:
    """The permissions of a new file in a store: those of its root's metadata."""
    for name in names.NODE_FILES:
        with suppress(FileNotFoundError):
            document = Permissions.of(store / name)
            return document._replace(mode=document.mode | stat.S_IWUSR)
    return permissions_in(store)


def permissions_in(folder: Path) -> Permissions:
    """The permissions of a new file in a folder that is no store."""
    around = folder_permissions(folder)
    return around._replace(mode=around.mode & 0o666)


def make_like_store(folder: Path, store: Path) -> None:
    """Give a new folder, and the files in it that have no other name, the permissions of a store."""
    for_folders = folder_permissions(store)
    for_files = file_permissions(store)
    for parent, _, files in os.walk(folder):
        for_folders.give_to(parent)
        for name in files:
            if os.lstat(f"{parent}/{name}").st_nlink == 1:
                for_files.give_to(f"{parent}/{name}")


def make_folder(folder: Path) -> None:
    """Create a folder and those above it, each as open as the folder that it is made in."""
    if folder.is_dir():
        return
    make_folder(folder.parent)
    with suppress(FileExistsError):
        folder.mkdir()
        around = Permissions.of(folder.parent)
        # In a folder such as /tmp, which everyone may write to, nobody else is meant to change ours.
        mode = around.mode & ~0o1022 if around.mode & stat.S_ISVTX else around.mode
        own = Permissions.of(folder)
        Permissions(mode | stat.S_IRWXU, own.user, around.group).give_to(folder)


def is_write_protected(store: Path) -> bool:
    """Whether a store's folder is closed to changes. The mode counts too, because root may write anywhere."""
    return not (os.access(store, os.W_OK) and store.stat().st_mode & WRITABLE)


class Readers(NamedTuple):
    """Who can read a file: its owner, perhaps one group, and perhaps everyone."""

    user: int
    group: int | None
    everyone: bool

    def include(self, others: "Readers") -> bool:
        """Whether everyone in `others` is also among these readers."""
        if self.everyone or others.everyone:
            return self.everyone
        if others.group is not None:
            return self.group == others.group
        return self.user == others.user or self.group is not None

    def joined(self, others: "Readers") -> "Readers":
        group = others.group if self.group is None else self.group
        return Readers(self.user, group, self.everyone or others.everyone)

    def shared_with(self, others: "Readers") -> "Readers":
        """Those who are among both."""
        if self.everyone or others.everyone:
            return others if self.everyone else self
        return Readers(self.user, self.group if self.group == others.group else None, False)

    def admit_to(self, path: StrPath, most: int) -> None:
        """Give a path the mode `most`, without the permissions of those who are not among these."""
        mode = most
        if not self.everyone:
            mode &= ~stat.S_IRWXO
            if self.group is None:
                mode &= ~stat.S_IRWXG
        group = Permissions.of(path).group if self.group is None else self.group
        Permissions(mode & ~stat.S_IRWXG, self.user, group).give_to(path)
        if self.everyone or Permissions.of(path).group == group:
            Permissions(mode, self.user, group).give_to(path)


def readers_of(file: Path, beside: Path) -> Readers:
    """Who can read a file, of those who can reach the place `beside`. Every folder on the way counts."""
    own = Permissions.of(file)
    readers = Readers(own.user, None, everyone=True)
    shared_way = {beside, *beside.parents}
    for path in (file, *file.parents):
        if path in shared_way:
            break
        found = own if path is file else Permissions.of(path)
        needed = stat.S_IROTH if path is file else stat.S_IXOTH
        if not found.mode & needed:
            group = found.group if found.mode & (needed << 3) else None
            readers = readers.shared_with(Readers(own.user, group, everyone=False))
    return readers
