"""The process that holds a claim, and how another process tells whether it still lives."""

import hashlib
import os
import re
import secrets
import socket
from functools import cache
from pathlib import Path
from typing import NamedTuple


def _short(text: str) -> str:
    return hashlib.blake2b(os.fsencode(text), digest_size=6).hexdigest()


def _status(pid: int | str) -> list[str]:
    """The fields of /proc/PID/stat without the command's name: PID, state, and at 20 the start time."""
    text = Path(f"/proc/{pid}/stat").read_bytes().decode("latin-1")
    return [text.partition(" ")[0], *text.rpartition(")")[2].split()]


@cache
def _own_process(pid: int) -> tuple[str, str]:
    """What a PID is valid in (one boot of one kernel, one container), and when this process started."""
    try:
        status = _status("self")
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        if status[0] == str(pid):  # else this /proc is another container's
            return _short(socket.gethostname() + boot + os.readlink("/proc/self/ns/pid")), status[20]
    except OSError:
        pass
    return "", ""


class Holder(NamedTuple):
    """Who made a claim, and where. It is spelled as one file name, so that it is never half written."""

    version: str
    host: str
    pid: str
    space: str
    started: str
    inode: str  # of the folder that the claim was made in
    place: str  # a digest of that folder's path
    nonce: str

    @classmethod
    def new(cls, folder: Path) -> "Holder":
        host = re.sub("[^A-Za-z0-9.-]", "-", socket.gethostname())[:64]
        where = str(os.stat(folder).st_ino), _short(os.path.realpath(folder))
        return cls("1", host, str(os.getpid()), *_own_process(os.getpid()), *where, secrets.token_hex(6))

    @property
    def name(self) -> str:
        return "_".join(self)

    def sees_alive(self, name: str) -> bool | None:
        """Whether the holder of this name, met in the same folder, lives. None if that cannot be told."""
        if not re.fullmatch(r"1_[^_]*_[1-9][0-9]{0,8}(_[^_]*){5}", name):
            return None
        other = Holder(*name.split("_"))
        # Nodes may disagree on a folder's path or on its inode. If both differ, the claim was copied here.
        if other.inode != self.inode and other.place != self.place:
            return False
        if not self.space or other.space != self.space:
            return None
        try:
            os.kill(int(other.pid), 0)
        except ProcessLookupError:
            return False
        except PermissionError:  # another user's process
            pass
        try:
            status = _status(other.pid)
        except OSError:  # it has just ended, or /proc hides other users
            return None
        return status[1] != "Z" and status[20] == other.started
