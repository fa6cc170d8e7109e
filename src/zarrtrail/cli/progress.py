"""Progress on standard error: a bar on a terminal, and occasional plain lines in a log."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from zarrtrail.store import progress

QUIET_SECONDS = 1.0
LINE_SECONDS = 30.0


def _tasks() -> list[progress.Task]:
    return [task for task in list(progress.active) if task.total > 1]


def _write_lines(finished: threading.Event) -> None:
    while not finished.wait(LINE_SECONDS):
        if parts := [f"{task.description}: {min(100, 100 * task.done // task.total)}%" for task in _tasks()]:
            print("zarrtrail:", "; ".join(parts), file=sys.stderr, flush=True)


def _draw_bars(finished: threading.Event) -> None:
    # No bar is drawn while nothing is counted, so the command of `run` has the terminal to itself.
    while not finished.wait(QUIET_SECONDS):
        if _tasks():
            _draw_until_idle(finished)


def _draw_until_idle(finished: threading.Event) -> None:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    bars: dict[progress.Task, TaskID] = {}
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        while (tasks := _tasks()) and not finished.is_set():
            for ended in bars.keys() - set(tasks):
                display.remove_task(bars.pop(ended))
            for task in tasks:
                if task not in bars:
                    bars[task] = display.add_task(task.description, total=task.total)
                display.update(bars[task], completed=min(task.done, task.total))
            finished.wait(0.05)


@contextmanager
def showing_progress() -> Iterator[None]:
    finished = threading.Event()
    watcher = threading.Thread(
        target=_draw_bars if sys.stderr.isatty() else _write_lines, args=[finished], daemon=True
    )
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
