"""Counters of long work, and a thread on which a front end shows them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

LINE_SECONDS = 30.0

Unit = Literal["bytes", "files", "stores"]


@dataclass(eq=False)
class Task:
    description: str
    total: int
    unit: Unit
    done: int = 0


class Board:
    """The running tasks of one command or job."""

    def __init__(self) -> None:
        self.tasks: list[Task] = []
        self.finished = threading.Event()

    def worth_showing(self) -> list[Task]:
        return [task for task in list(self.tasks) if task.total > 1]


# Snakemake runs several local jobs in one process, and each counts its own bytes.
_board: ContextVar[Board] = ContextVar("board")


@contextmanager
def task(description: str, total: int, unit: Unit = "bytes") -> Iterator[Task]:
    started = Task(description, total, unit)
    board = _board.get(Board())
    board.tasks.append(started)
    try:
        yield started
    finally:
        board.tasks.remove(started)


def count_read(size: int) -> None:
    board = _board.get(None)
    if board:
        for current in board.tasks[-1:]:
            if current.unit == "bytes":
                current.done += size


@contextmanager
def watched_by(watch: Callable[[Board], None]) -> Iterator[None]:
    """Run `watch` on a thread, with the board of the work inside. It must return once that is finished."""
    board = Board()
    watcher = threading.Thread(target=watch, args=[board], daemon=True)
    watcher.start()
    token = _board.set(board)
    try:
        yield
    finally:
        _board.reset(token)
        board.finished.set()
        watcher.join()


def as_lines(write: Callable[[str], None]) -> AbstractContextManager[None]:
    def watch(board: Board) -> None:
        while not board.finished.wait(LINE_SECONDS):
            tasks = board.worth_showing()
            if tasks:
                write("; ".join(f"{t.description}: {min(100, 100 * t.done // t.total)}%" for t in tasks))

    return watched_by(watch)
