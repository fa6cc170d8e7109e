"""Python's collector of cycles. A plate's metadata is a million small objects, and has no cycle to find."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

SELDOM = 500_000  # new objects between two scans; with the usual 700, scanning takes a third of the time

_changing = threading.Lock()
_usual = gc.get_threshold()
_at_work = 0


def _count(change: int) -> None:
    global _at_work, _usual
    with _changing:
        if not _at_work:
            _usual = gc.get_threshold()
        _at_work += change
        gc.set_threshold(*((SELDOM,) if _at_work and _usual[0] else _usual))


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """For our work in another program's process. Several threads may be inside at once."""
    _count(1)
    try:
        yield
    finally:
        _count(-1)


@contextmanager
def collecting_as_usual() -> Iterator[None]:
    """For the user's own code, which is called from inside `collecting_seldom`."""
    _count(-1)
    try:
        yield
    finally:
        _count(1)
