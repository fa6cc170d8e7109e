"""Makes every advisory lock succeed at once, as on a file system whose locks hold on one node only.

With this folder on PYTHONPATH, it does so in every Python process: `PYTHONPATH=$PWD/tests/nolocks pytest`.
"""

import fcntl

_LOCKING = {getattr(fcntl, name, None) for name in ("F_SETLK", "F_SETLKW", "F_OFD_SETLK", "F_OFD_SETLKW")}
_control = fcntl.fcntl


def _granted(*arguments):
    return None


def _without_locks(file, command, argument=0):
    return argument if command in _LOCKING else _control(file, command, argument)


fcntl.flock = fcntl.lockf = _granted
fcntl.fcntl = _without_locks
