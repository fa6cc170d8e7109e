"""Many requests at once, because each spends its time waiting for a server."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import islice
from typing import Self, TypeVar

from zarrtrail.files.limits import MIB

T = TypeVar("T")
U = TypeVar("U")

_AT_ONCE = 32
_HELD_BYTES = 64 * MIB
_BATCH = 2048


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_AT_ONCE, "zarrtrail-request")


os.register_at_fork(after_in_child=_threads.cache_clear)


def ask_all(request: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """The answer to each request, in order. A request must not call this itself."""
    pending = iter(items)
    while batch := list(islice(pending, _BATCH)):
        yield from _threads().map(request, batch)


class ReadAhead:
    """Fetches small files before they are asked for. `files` gives their paths and sizes, in that order."""

    def __init__(self, fetch: Callable[[str, int], bytes], files: Iterable[tuple[str, int]]) -> None:
        self._fetch = fetch
        self._pending = deque(dict(files).items())
        self._paths = {path for path, _ in self._pending}
        self._started: dict[str, tuple[int, Future[bytes]]] = {}
        self._lock = threading.Lock()

    def covers(self, path: str) -> bool:
        return path in self._paths

    def _start_more(self) -> None:
        held = sum(size for size, _ in self._started.values())
        while self._pending and len(self._started) < 2 * _AT_ONCE and held < _HELD_BYTES:
            path, size = self._pending.popleft()
            if path in self._paths:  # else it has been read meanwhile
                self._started[path] = size, _threads().submit(self._fetch, path, size)
                held += size

    def take(self, path: str) -> bytes | None:
        """A file's bytes, once. None if it has not been fetched ahead."""
        with self._lock:
            self._start_more()
            started = self._started.pop(path, None)
            self._paths.discard(path)
            if not started and self._started:  # the reader has gone another way, so make room
                self._started.pop(next(iter(self._started)))[1].cancel()
        return started[1].result() if started else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._pending.clear()
            for _size, future in self._started.values():
                future.cancel()
            self._started.clear()
