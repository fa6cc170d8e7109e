"""Running and timing whole commands."""

import os
import resource
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

T = TypeVar("T")
Command = Sequence[object]

HERE = Path(__file__).resolve().parent
ZARRTRAIL = (sys.executable, "-m", "zarrtrail")

_REPEATS = 5
_PATIENCE = 40  # seconds, after which a command is not repeated


class BenchmarkError(Exception):
    """A command failed or did not do its work, so its time would mean nothing."""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    output: str


class Work(NamedTuple):
    """A command to time. What comes before and after it is not timed."""

    command: Command
    prepare: Callable[[], object] = lambda: None
    check: Callable[[], object] = lambda: None


def require(condition: object, what: str) -> None:
    if not condition:
        raise BenchmarkError(f"it is not true that {what}")


def script(name: str) -> Command:
    return sys.executable, HERE / f"{name}.py"


def remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(command: Command) -> Run:
    words = list(map(str, command))
    cpu, start = _cpu_seconds(), time.perf_counter()
    done = subprocess.run(words, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        raise BenchmarkError(f"{shlex.join(words)[:300]} failed:\n{done.stderr[-3000:]}")
    return Run(seconds, _cpu_seconds() - cpu, done.stdout)


@dataclass(frozen=True)
class Bench:
    """What a case is given. `folder` is its own, and is removed after it."""

    folder: Path
    quick: bool
    reference: Path | None  # the programs of the reference's environment

    def scale(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def time(self, *works: Work) -> list[Run]:
        """Each work's median. They take turns, so that a slow spell of the machine hits them all."""
        runs: list[list[Run]] = [[] for _ in works]
        for _ in range(self.scale(_REPEATS, 1)):
            for work, done in zip(works, runs, strict=True):
                if sum(earlier.seconds for earlier in done) < _PATIENCE:
                    done.append(self._run(work))
        return [
            sorted(done)[len(done) // 2]._replace(seconds=statistics.median(each.seconds for each in done))
            for done in runs
        ]

    def _run(self, work: Work) -> Run:
        work.prepare()
        if not self.quick:
            os.sync()  # or a command's fsync pays for the data that was prepared for it
        done = run(work.command)
        work.check()
        return done
