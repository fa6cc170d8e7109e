"""One pool of threads for a command, shared between many arrays or the chunks of one."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from typing import TypeVar

from zarrtrail.files import limits
from zarrtrail.files.memory import memory_budget
from zarrtrail.models.errors import InputError

T = TypeVar("T")
U = TypeVar("U")

# Below this, threads spend more time passing the interpreter lock around than they save.
_WORTH_A_THREAD = 128 * 1024
_WAITING_THREADS = 8


def granted_cpus() -> int:
    """The CPUs that this job was given, which on a cluster are fewer than the node's."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    return max(1, min(usable, int(granted))) if granted.isdecimal() else usable


class StoppedError(Exception):
    """Work was asked to stop. It is no fault of the data, and can be taken up again."""


class Workers:
    """A pool of threads. Work that a worker hands out runs in that worker, so nesting cannot deadlock."""

    def __init__(self, threads: int | None = None, memory_limit: int | None = None) -> None:
        if threads is not None and threads < 1:
            raise InputError("threads must be at least 1")
        self.threads = threads or granted_cpus()
        self._budget = memory_budget(memory_limit)
        self._local = local = threading.local()
        self._pool = ThreadPoolExecutor(self.threads, "zarrtrail", lambda: setattr(local, "busy", True))

    @property
    def can_share(self) -> bool:
        """Whether the calling thread can hand work to others. A worker cannot."""
        return self.threads > 1 and not hasattr(self._local, "busy")

    @property
    def memory(self) -> int:
        """The bytes of decoded pixels that the calling thread may hold."""
        return self._budget if self.can_share else self._budget // self.threads

    def stop_if_asked(self) -> None:
        """Long work calls this between its parts. Only `GentleWorkers` raise `StoppedError`."""

    def start(self, work: Callable[[T], U], items: Iterable[T]) -> Callable[[], list[U]]:
        """Begin the work. The returned function waits for it; on a failure, none is left running."""
        listed = list(items)
        if not self.can_share:
            done = [work(item) for item in listed]
            return lambda: done
        return self._start(self._pool, self.threads, work, listed)

    def wait_on(self, work: Callable[[T], object], items: Sequence[T]) -> None:
        """Run work that waits for the disk and needs no CPU, such as flushing, on threads of its own."""
        if not self.can_share or len(items) < 2:
            self.map(work, items)
            return
        with ThreadPoolExecutor(_WAITING_THREADS, "zarrtrail") as pool:
            self._start(pool, _WAITING_THREADS, work, items)()

    @staticmethod
    def _start(
        pool: ThreadPoolExecutor, threads: int, work: Callable[[T], U], listed: Sequence[T]
    ) -> Callable[[], list[U]]:
        results: dict[int, U] = {}
        pending = list(enumerate(listed))[::-1]

        def drain() -> None:
            try:
                while numbered := _pop(pending):
                    index, item = numbered
                    results[index] = work(item)
            finally:
                pending.clear()

        # The context says whose progress the threads count.
        futures = [pool.submit(copy_context().run, drain) for _ in range(min(threads, len(listed)))]

        def finish() -> list[U]:
            try:
                wait(futures)
            finally:
                pending.clear()
                wait(futures)
            for future in futures:
                future.result()
            return [results[index] for index in range(len(listed))]

        return finish

    def map(self, work: Callable[[T], U], items: Sequence[T], total_bytes: int | None = None) -> list[U]:
        """The result of the work on each item. Small work is done by the calling thread."""
        small = total_bytes is not None and total_bytes < _WORTH_A_THREAD * len(items)
        return [work(item) for item in items] if small or len(items) < 2 else self.start(work, items)()

    def spread(self, work: Callable[[T], U], items: Sequence[T], sizes: Sequence[int]) -> list[U]:
        """Like `map`, but an item too large for one thread's share gets all threads to itself."""
        share = max(8 * limits.MIB, min(sum(sizes) // (2 * self.threads), self._budget // self.threads))
        small = [index for index, size in enumerate(sizes) if size <= share]
        results = self.map(lambda index: work(items[index]), small, sum(sizes[index] for index in small))
        done = dict(zip(small, results, strict=True))
        return [done[index] if index in done else work(item) for index, item in enumerate(items)]


def _pop(pending: list[T]) -> T | None:
    try:
        return pending.pop()
    except IndexError:
        return None
