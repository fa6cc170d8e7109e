"""Reflinks: files that share their blocks until one is written. XFS, btrfs, ZFS and NFS 4.2 have them."""

import fcntl
import os
import struct
import sys
import tempfile
from contextlib import suppress

from zarrtrail.files.paths import StrPath

# Linux's requests, from linux/fs.h and linux/fiemap.h.
_CLONE, _DEDUPE, _EXTENTS = 0x40049409, 0xC0189436, 0xC020660B
_SHARED_EXTENT = 0x2000


def _ask(descriptor: int, request: int, argument: bytes | int) -> bytes | None:
    """The kernel's answer, or None if it refuses."""
    with suppress(OSError):
        if sys.platform == "linux":
            answer = fcntl.ioctl(descriptor, request, argument)
            return answer if isinstance(answer, bytes) else b""
    return None


def can_clone(file: StrPath, folder: StrPath) -> bool:
    """Whether `clone` works from a file into a folder. It tries that, with a file that has no name."""
    with suppress(OSError), open(file, "rb", buffering=0) as old, tempfile.TemporaryFile(dir=folder) as new:
        return _ask(new.fileno(), _CLONE, old.fileno()) is not None
    return False


def clone(source: StrPath, target: StrPath) -> bool:
    """Create `target` as a reflink, if that is possible."""
    with open(source, "rb", buffering=0) as old, open(target, "xb", buffering=0) as new:
        cloned = _ask(new.fileno(), _CLONE, old.fileno()) is not None
    if not cloned:
        os.unlink(target)
    return cloned


def share_blocks(source: StrPath, target: StrPath, size: int) -> bool:
    """Make two existing files share their blocks. The kernel compares the bytes, and changes no time."""
    with open(source, "rb", buffering=0) as old, open(target, "rb", buffering=0) as new:
        done = 0
        while done < size:
            request = struct.pack("=QQH6xqQ16x", done, size - done, 1, new.fileno(), done)
            answer = _ask(old.fileno(), _DEDUPE, request)
            shared, status = struct.unpack_from("=Qi", answer, 40) if answer else (0, 0)
            if status or not shared:
                return False
            done += shared
    return True


def is_reflinked(file: StrPath) -> bool:
    """Whether another file shares this one's first blocks."""
    with open(file, "rb", buffering=0) as opened:
        answer = _ask(opened.fileno(), _EXTENTS, struct.pack("=QQ8xI60x", 0, 2**63 - 1, 1))
    return bool(answer and struct.unpack_from("=I", answer, 72)[0] & _SHARED_EXTENT)
