"""Durable writes."""

import errno
import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from zarrtrail.files.paths import StrPath


def write_new(path: StrPath, blocks: Iterable[bytes], *, durable: bool = True, mode: int = 0o666) -> None:
    """Create a file. It must not exist, so nothing is ever written through a link."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        for block in blocks:
            rest = memoryview(block)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        if durable:
            os.fsync(descriptor)
    except OSError as error:
        error.filename = error.filename or os.fspath(path)
        raise
    finally:
        os.close(descriptor)


def sync(path: StrPath) -> None:
    """Flush a file, or a folder's entries."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some CIFS and FUSE mounts cannot flush a folder.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP) or not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise
    finally:
        os.close(descriptor)


def write_atomic(
    path: Path, data: bytes, *, staging: Path | None = None, mode: int = 0o666, durable: bool = True
) -> None:
    """Replace a file so that a crash leaves the old or the new one. Unless `durable`, a power cut may not."""
    temporary = (staging or path.parent) / f".zarrtrail-{secrets.token_hex(8)}.tmp"
    try:
        write_new(temporary, [data], mode=mode, durable=durable)
        os.replace(temporary, path)
    except BaseException as error:
        temporary.unlink(missing_ok=True)
        if isinstance(error, OSError):
            error.filename = os.fspath(path)
        raise
    if durable:
        sync(path.parent)


@contextmanager
def keeping_times(paths: Iterable[Path]) -> Iterator[None]:
    """Put the times of these paths back afterwards, as an engine takes a newer path for a changed input."""
    before = {path: path.stat() for path in paths if path.exists()}
    try:
        yield
    finally:
        for path, status in before.items():
            with suppress(OSError):  # gone, or another user's
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
