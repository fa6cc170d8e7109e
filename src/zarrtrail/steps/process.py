"""A command as a child process: it gets our signals, and does not outlive us."""

import logging
import os
import select
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

logger = logging.getLogger(__name__)

GRACE_SECONDS = 30

_ENDING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_HANDLED = (*_ENDING, signal.SIGUSR1, signal.SIGUSR2, signal.SIGTSTP)

# Reads a process group's number, and kills the group if the pipe closes before a second line.
_WATCHDOG = 'read group && { read dismissed || kill -s KILL -- "-$group"; }'


class _Stopped(BaseException):
    """Told to stop before the command had started."""


class Supervisor:
    """Runs one command. A signal ends the preparations or reaches the command, but spares clean-ups."""

    def __init__(self) -> None:
        self._group: int | None = None
        self._preparing = True
        self._undelivered: list[int] = []
        self._ended_by = 0
        self._exit = 0

    @property
    def status(self) -> int:
        """The exit status, as a shell reports it. It is never 0 for a command that was told to stop."""
        status = self._exit or -self._ended_by
        return 128 - status if status < 0 else status

    @contextmanager
    def watching(self) -> Iterator[ExitStack]:
        """Handle signals. Closing what this yields gives them their earlier handlers back."""
        with ExitStack() as handlers, suppress(_Stopped):
            for number in _HANDLED if threading.current_thread() is threading.main_thread() else ():
                if signal.getsignal(number) != signal.SIG_IGN:
                    handlers.callback(signal.signal, number, signal.signal(number, self._handle))
            yield handlers

    def _handle(self, number: int, _frame: object = None) -> None:
        if number in _ENDING:
            self._ended_by = self._ended_by or number
            if self._preparing:
                self._preparing = False
                raise _Stopped
        if not (self._group or self._preparing):
            self._undelivered.append(number)
        elif number == signal.SIGTSTP:
            self._send(signal.SIGSTOP)
            signal.raise_signal(signal.SIGSTOP)
            self._send(signal.SIGCONT)
        else:
            self._send(number)

    def _send(self, number: int) -> None:
        if self._group:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._group, number)

    def execute(self, command: Sequence[str]) -> None:
        self._preparing = False
        # The command's processes inherit the writing end, so the pipe ends when the last of them does.
        reading, writing = os.pipe()
        os.set_inheritable(writing, True)
        with open(reading, "rb") as all_ended, open(writing, "wb") as inherited, _watchdog() as orders:
            try:
                child = subprocess.Popen(
                    command,
                    # So that a signal reaches a shell's children too, and Ctrl-C reaches them only once.
                    start_new_session=True,
                    close_fds=False,
                    # The child names itself, so that there is no moment at which it runs unwatched.
                    preexec_fn=lambda: _tell(orders, str(os.getpid())),
                )
            except OSError as error:
                logger.error("cannot run %s: %s", command[0], error.strerror)
                self._exit = 127 if isinstance(error, FileNotFoundError) else 126
                return
            inherited.close()
            self._group = child.pid
            for number in self._undelivered:
                self._handle(number)
            self._exit = child.wait()
            if self._ended_by:
                # A shell dies at once, while its children may still be saving their work.
                select.select([all_ended], [], [], GRACE_SECONDS)
                self._send(signal.SIGKILL)
            self._group = None


def _tell(watchdog: int, line: str) -> None:
    with suppress(BrokenPipeError):  # a scheduler signals every process of a job, the watchdog too
        os.write(watchdog, f"{line}\n".encode())


@contextmanager
def _watchdog() -> Iterator[int]:
    """Start a process that kills the command if we are killed, as that would race with a rerun."""
    with subprocess.Popen(
        ["/bin/sh", "-c", f"trap '' TERM INT HUP QUIT USR1 USR2; {_WATCHDOG}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watchdog:
        assert watchdog.stdin
        yield watchdog.stdin.fileno()
        _tell(watchdog.stdin.fileno(), "dismissed")
