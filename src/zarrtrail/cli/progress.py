"""Progress on standard error: a bar on a terminal, and occasional plain lines in a log."""

import sys
from contextlib import AbstractContextManager

from zarrtrail.files import progress

QUIET_SECONDS = 1.0


def _draw_bars(board: progress.Board) -> None:
    # No bar is drawn while nothing is counted, so the command of `run` has the terminal to itself.
    while not board.finished.wait(QUIET_SECONDS):
        if board.worth_showing():
            _draw_until_idle(board)


def _draw_until_idle(board: progress.Board) -> None:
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
        while (tasks := board.worth_showing()) and not board.finished.is_set():
            for ended in bars.keys() - set(tasks):
                display.remove_task(bars.pop(ended))
            for task in tasks:
                if task not in bars:
                    bars[task] = display.add_task(task.description, total=task.total)
                display.update(bars[task], completed=min(task.done, task.total))
            board.finished.wait(0.05)


def showing_progress() -> AbstractContextManager[None]:
    if sys.stderr.isatty():
        return progress.watched_by(_draw_bars)
    return progress.as_lines(lambda line: print("zarrtrail:", line, file=sys.stderr, flush=True))
