"""Work that runs beside a user's step, and must take nothing from it."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from zarrtrail.files.limits import MIB
from zarrtrail.files.memory import memory_left
from zarrtrail.files.workers import StoppedError, Workers

BUFFER = 128 * MIB  # for decoded pixels, and as much again for the chunks that are being decoded
_LEFT_FOR_THE_STEP = 512 * MIB  # more than a step takes between two looks
_SECONDS_BETWEEN_LOOKS = 0.2
# Not the lowest priority, because a thread that waits with the interpreter's lock holds up all others.
_NICENESS = 10


def can_work_gently(memory_limit: int | None) -> bool:
    """Whether the job has the memory for it. Only on Linux does a thread have a priority of its own."""
    with suppress(OSError):
        return sys.platform == "linux" and memory_left(memory_limit) >= _LEFT_FOR_THE_STEP + 2 * BUFFER
    return False


class GentleWorkers(Workers):
    """Workers with a small buffer. They stop for good once `stop` is set, or memory gets short."""

    def __init__(self, threads: int, memory_limit: int | None, stop: threading.Event) -> None:
        super().__init__(threads, memory_limit)
        self._budget = min(self._budget, BUFFER)
        self._memory_limit = memory_limit
        self._stop = stop
        self._next_look = 0.0

    def stop_if_asked(self) -> None:
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
            if memory_left(self._memory_limit) < _LEFT_FOR_THE_STEP:
                self._stop.set()
        if self._stop.is_set():
            raise StoppedError


@contextmanager
def working_gently(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """Run `work` at low priority during this block. The event that it gets is set when the block ends.

    Its errors are dropped, so the caller must finish the work afterwards, and meets them again then.
    """
    stop = threading.Event()

    def run() -> None:
        with suppress(Exception):
            os.nice(_NICENESS)  # the threads that this one starts inherit it
            work(stop)

    thread = threading.Thread(target=run, name="zarrtrail-gentle", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
