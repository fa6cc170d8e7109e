"""Claims: locks that are made of folders, and so hold across nodes. docs/locking.md explains them.

A claim is the folder `PATH/held/HOLDER`, or `PATH/held/shared/HOLDER`. It is built aside and renamed to
`held`, which fails while `held` has anything in it. Only a holder's own name or an empty folder is ever
removed, so whoever clears away a dead claim cannot harm the next one.
"""

import errno
import logging
import os
import random
import secrets
import shutil
import stat
import time
from contextlib import suppress
from pathlib import Path

from zarrtrail.files.holders import Holder
from zarrtrail.files.paths import real
from zarrtrail.models.errors import RefusedError

logger = logging.getLogger(__name__)

BEAT_SECONDS = 5.0
SILENCE_SECONDS = 120.0  # twice as long as NFS may show a folder's old time
_PATIENCE_SECONDS = 30.0
_GONE = (errno.ENOENT, errno.ESTALE)
_BUSY = (errno.EEXIST, errno.ENOTEMPTY, *_GONE)


class LostClaimError(RefusedError):
    """Another process took this one for dead, and has taken its claim over."""


class Claim:
    """One holder's claim on a path."""

    def __init__(self, path: Path, *, shared: bool = False) -> None:
        self.path = real(path.parent) / path.name
        self._shared = shared
        self._holder = Holder.new(self.path.parent)
        self._held = self.path / "held"
        self._inner = Path("shared" if shared else "", self._holder.name)
        self._token = self._held / self._inner
        self.confirmed = 0.0  # when `check` last succeeded
        # For each rival: its last beat, and for how long we have seen no other.
        self._silent: dict[str, tuple[int, float]] = {}

    @property
    def fenced(self) -> Path:
        """The folder that the claim lies in, by a path that leads nowhere once the claim is lost."""
        return self._token.joinpath(*[".."] * (len(self._inner.parts) + 2))

    def check(self) -> None:
        """Show others that the holder lives. Raises `LostClaimError` if that comes too late."""
        now = time.time()
        try:
            os.utime(self._token)
        except OSError as error:
            if error.errno not in _GONE:
                raise
            raise LostClaimError(
                f"this process has lost its claim {self.path}, because it stood still for minutes or the "
                "claim was deleted; run the command again"
            ) from None
        self.confirmed = now

    def acquire(self, *, wait: bool) -> bool:
        """Take the claim. Returns False if a living rival is in the way and we are not to `wait`."""
        pause = 0.002
        waited = 0.0
        watched = 0.0
        while not (self._shared and self._join()):
            rivals = self._living_rivals(watched) if os.path.lexists(self._held) else {}
            # NFS may report the failure of a rename that it has made.
            if self._holder.name in rivals or (not rivals and self._create()):
                break
            if not wait and not all(rivals.values()):
                return self._shared and self._join()
            # Only pauses count as silence, because a file server that stands still also holds up the beats.
            watched = pause * random.uniform(0.5, 1)
            time.sleep(watched)
            if waited <= _PATIENCE_SECONDS < waited + watched:
                logger.warning(
                    "waiting for %s, which is held by %s", self.path, min(rivals, default="others")
                )
            waited += watched
            pause = min(2 * pause, 0.5)
        self.check()
        return True

    def _join(self) -> bool:
        """Join the holders of a shared claim, if there are any."""
        try:
            os.mkdir(self._token)
        except OSError as error:
            if error.errno not in (*_BUSY, errno.ENOTDIR):
                raise
            return False
        return True

    def _create(self) -> bool:
        staged = self.path / self._holder.name
        try:
            self._make_folder()
            for folder in (*reversed(self._inner.parents), self._inner):
                os.mkdir(staged / folder)
            os.rename(staged, self._held)
            return True
        except OSError as error:
            _discard(staged)
            if error.errno in _BUSY and self.path.parent.is_dir():
                return False
            if error.filename2 and self._held.is_dir():  # CIFS calls a taken name a lack of permission
                return False
            raise

    def _make_folder(self) -> None:
        try:
            os.mkdir(self.path)
        except FileExistsError:
            if not stat.S_ISDIR(os.lstat(self.path).st_mode):
                with suppress(IsADirectoryError):
                    os.unlink(self.path)  # a plain file of this name is nobody's claim
                os.mkdir(self.path)

    def _living_rivals(self, watched: float) -> dict[str, bool]:
        """Clear dead holders away. Returns the others, and for each whether it seems silent."""
        rivals = {}
        for entry in _holders_in(self._held):
            alive = entry.is_dir(follow_symlinks=False) and self._holder.sees_alive(entry.name)
            silence, seems_silent = (0.0, False) if alive is not None else self._silence(entry, watched)
            if alive is False or silence > SILENCE_SECONDS:
                _discard(Path(entry), strict=True)
            else:
                rivals[entry.name] = seems_silent
        if not rivals:
            _remove_empty(self._held / "shared", self._held)
        return rivals

    def _silence(self, entry: os.DirEntry[str], watched: float) -> tuple[float, bool]:
        """How long we have seen no beat. The clocks of nodes differ, so a beat's age is only a hint."""
        try:
            beat = entry.stat().st_mtime_ns
        except OSError as error:
            if error.errno not in _GONE:
                raise
            return 0.0, True
        first = entry.name not in self._silent
        last, silence = self._silent.get(entry.name, (beat, -watched))
        silence = silence + watched if beat == last else 0.0
        self._silent[entry.name] = beat, silence
        return silence, (first or beat == last) and time.time() - beat / 1e9 > SILENCE_SECONDS

    def release(self) -> None:
        _discard(self._token)
        of_sharers = [self._held / "shared"] if self._shared else []
        if _remove_empty(*of_sharers, self._held, self.path):
            return
        # Remove what a process built before it died. The rename keeps a living one from using half of it.
        with suppress(OSError):
            for name in set(os.listdir(self.path)) - {"held"}:
                aside = self.path / secrets.token_hex(8)
                os.rename(self.path / name, aside)
                _discard(aside)
            os.rmdir(self.path)


def _holders_in(folder: Path) -> list[os.DirEntry[str]]:
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        if error.errno not in (*_GONE, errno.ENOTDIR):
            raise
        return []
    shared = [entry for entry in entries if entry.name == "shared" and entry.is_dir(follow_symlinks=False)]
    return [entry for entry in entries if entry not in shared] + (
        _holders_in(folder / "shared") if shared else []
    )


def _discard(path: Path, *, strict: bool = False) -> None:
    """Remove a holder's folder, or a file that a file manager has left among them."""
    try:
        try:
            os.rmdir(path)
        except NotADirectoryError:
            os.unlink(path)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
            shutil.rmtree(path, ignore_errors=True)
        elif strict and error.errno not in _GONE:
            raise


def _remove_empty(*folders: Path) -> bool:
    """Remove those of the folders that are empty. Returns whether the last is gone."""
    for folder in folders:
        try:
            os.rmdir(folder)
            gone = True
        except OSError as error:
            gone = error.errno in _GONE
    return gone


def is_held(path: Path) -> bool:
    """Whether somebody who may be alive holds `exclusive(path)`. It writes nothing."""
    observer = Holder.new(path.parent)
    return any(observer.sees_alive(entry.name) is not False for entry in _holders_in(path / "held"))
