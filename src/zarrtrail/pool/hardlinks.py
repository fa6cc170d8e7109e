"""Hard links between a result's chunks and a pin's. A file with two names is always read-only."""

import os
import stat

from zarrtrail.files.access import WRITABLE
from zarrtrail.files.paths import StrPath


def hard_link(source: StrPath, target: StrPath) -> None:
    os.link(source, target)
    if os.path.islink(target):  # BeeGFS can be set to do that
        os.unlink(target)
        raise OSError("this file system makes symbolic links in place of hard links")


def make_read_only(file: StrPath) -> None:
    mode = stat.S_IMODE(os.lstat(file).st_mode)
    if mode & WRITABLE:
        os.chmod(file, mode & ~WRITABLE)


def link_read_only(source: StrPath, target: StrPath) -> bool:
    """Make a file read-only, and give it a second name. Returns False if that fails; it is then as it was."""
    mode = stat.S_IMODE(os.lstat(source).st_mode)
    try:
        if mode & WRITABLE:
            os.chmod(source, mode & ~WRITABLE)
    except OSError:  # another user's file
        return False
    try:
        hard_link(source, target)
    except OSError:  # another file system or mount, or too many names
        if mode & WRITABLE:
            os.chmod(source, mode)
        return False
    return True


def has_other_names(file: StrPath) -> bool:
    return os.lstat(file).st_nlink > 1
