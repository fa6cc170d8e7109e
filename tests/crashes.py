"""Killing an operation, or filling the disk, at its nth write."""

import errno
import os

import pytest

WRITING_CALLS = ("write", "fsync", "rename", "replace", "mkdir", "link", "unlink", "rmdir")
DIED = 77


def interrupt_call(number, fault, patch=setattr):
    """Make the `number`th call that changes the disk meet a fault. Returns the count of calls so far."""
    calls = [0]

    def faulty(original, name):
        def call(*arguments, **keywords):
            calls[0] += 1
            if calls[0] == number:
                fault(name, original, arguments)
            return original(*arguments, **keywords)

        return call

    for name in WRITING_CALLS:
        patch(os, name, faulty(getattr(os, name), name))
    return calls


def die(name, original, arguments):
    if name == "write":
        original(arguments[0], arguments[1][: len(arguments[1]) // 2])
    os._exit(DIED)


def disk_is_full(name, original, arguments):
    if name not in ("unlink", "rmdir"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def killed_at(number, operation):
    """Whether the operation was still running at that call. No handler or cleanup runs, as with kill -9."""
    if not (child := os.fork()):
        try:
            interrupt_call(number, die)
            operation()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, DIED)
    return status == DIED


def full_disk_at(number, operation):
    with pytest.MonkeyPatch.context() as patches:
        calls = interrupt_call(number, disk_is_full, patches.setattr)
        try:
            operation()
        except OSError as error:
            assert error.errno == errno.ENOSPC
    return calls[0] >= number
