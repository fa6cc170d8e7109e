"""Counters of long work, for a front end to show."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal


@dataclass(eq=False)
class Task:
    description: str
    total: int
    unit: Literal["bytes", "stores"]
    done: int = 0


active: list[Task] = []


@contextmanager
def task(description: str, total: int, unit: Literal["bytes", "stores"] = "bytes") -> Iterator[Task]:
    started = Task(description, total, unit)
    active.append(started)
    try:
        yield started
    finally:
        active.remove(started)


def count_read(size: int) -> None:
    for current in active[-1:]:
        if current.unit == "bytes":
            current.done += size
