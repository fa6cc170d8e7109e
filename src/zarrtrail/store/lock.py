"""Kernel locks, which end with the process that holds them."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from zarrtrail.models.errors import RefusedError

_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


class NoLocksError(RefusedError):
    """The file system cannot lock."""


def _acquire(path: Path, mode: int) -> int:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        fcntl.flock(descriptor, mode)
    except BaseException as error:
        os.close(descriptor)
        if isinstance(error, OSError) and error.errno in _UNSUPPORTED:
            path.unlink(missing_ok=True)
            raise NoLocksError(
                f"the file system of {path.parent} does not support locks, so two jobs could change it at "
                "once. Ask for a mount with flock enabled"
            ) from None
        raise
    return descriptor


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Wait for the lock, and leave no file behind."""
    while True:
        descriptor = _acquire(path, fcntl.LOCK_EX)
        # The holder that we waited for has removed the file that we locked.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                break
        os.close(descriptor)
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)


@contextmanager
def lease(path: Path, *, alone: bool = False, wait: bool = True) -> Iterator[bool]:
    """Hold a lock that others may share, or hold it `alone`. Yields whether it was granted."""
    try:
        descriptor = _acquire(
            path, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | (0 if wait else fcntl.LOCK_NB)
        )
    except BlockingIOError:
        descriptor = None
    try:
        yield descriptor is not None
    finally:
        if descriptor is not None:
            os.close(descriptor)


@contextmanager
def if_possible(lock: AbstractContextManager[object]) -> Iterator[None]:
    """For work that must go on where the file system has no locks."""
    with ExitStack() as held:
        with suppress(NoLocksError):
            held.enter_context(lock)
        yield
