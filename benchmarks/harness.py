"""Running and timing whole commands."""

import compileall
import os
import resource
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

T = TypeVar("T")
Command = Sequence[object]

HERE = Path(__file__).resolve().parent
ZARRTRAIL = (sys.executable, "-m", "zarrtrail")

_REPEATS = 5
_RELEASE = "be3fced"
NO_RELEASE = "Not measured: the history of this checkout lacks release 0.2.0."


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
    name: str = ""  # work with a name is also timed with the earlier build


def require(condition: object, what: str) -> None:
    if not condition:
        raise BenchmarkError(f"it is not true that {what}")


def script(name: str) -> Command:
    return sys.executable, HERE / f"{name}.py"


def remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def with_build(source: Path, command: Command) -> Command:
    """The command, with zarrtrail imported from another `src` folder."""
    return "env", f"PYTHONPATH={source}", *command


def peak_memory(command: Command) -> tuple[float, Run]:
    """In MiB, and the run with the command's own output."""
    done = run([*script("peak_memory"), *command])
    *output, kib = done.output.splitlines()
    return int(kib) / 1024, done._replace(output="\n".join(output))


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


def earlier_build(revision: str, folder: Path) -> Path:
    """Unpack a git revision, and return its `src` folder."""
    run(["git", "-C", HERE.parent, "archive", "--output", folder / "build.tar", "--end-of-options", revision])
    run(["tar", "-C", folder, "-xf", folder / "build.tar"])
    compileall.compile_dir(folder / "src", quiet=1)
    found = run(with_build(folder / "src", [sys.executable, "-c", "import zarrtrail; print(zarrtrail)"]))
    require(str(folder) in found.output, f"the build of {revision} is the one that is imported")
    return folder / "src"


def released_build(folder: Path) -> Path | None:
    """The `src` folder of release 0.2.0, which some targets are measured against. It needs git's history."""
    folder.mkdir()
    try:
        return earlier_build(_RELEASE, folder)
    except BenchmarkError:
        return None


def _median(runs: list[Run]) -> Run:
    seconds, cpu_seconds, outputs = zip(*runs, strict=True)
    return Run(statistics.median(seconds), statistics.median(cpu_seconds), outputs[-1])


@dataclass(frozen=True)
class Bench:
    """What a case is given. `folder` is its own, and is removed after it."""

    folder: Path
    quick: bool
    patience: float  # seconds, after which a command is not repeated
    reference: Path | None  # the programs of the reference's environment
    earlier: Path | None  # the `src` folder of the build to compare with
    compared: list[tuple[str, Run, Run]] = field(default_factory=list)  # a name, this build, the earlier one

    def scale(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def set_up(self, command: Command) -> None:
        """Run a command whose result both builds must be able to read."""
        run(with_build(self.earlier, command) if self.earlier else command)

    def time(self, *works: Work) -> list[Run]:
        """Each work's median. They take turns, so that a slow spell of the machine hits them all."""
        ours: list[list[Run]] = [[] for _ in works]
        theirs: list[list[Run]] = [[] for _ in works]
        for _ in range(self.scale(_REPEATS, 1)):
            for work, done, before in zip(works, ours, theirs, strict=True):
                if not done or sum(each.seconds for each in done) < self.patience:
                    done.append(self._run(work))
                    if self.earlier and work.name:
                        before.append(
                            self._run(work._replace(command=with_build(self.earlier, work.command)))
                        )
        for work, done, before in zip(works, ours, theirs, strict=True):
            if before:
                self.compared.append((work.name, _median(done), _median(before)))
        return list(map(_median, ours))

    def _run(self, work: Work) -> Run:
        work.prepare()
        if not self.quick:
            os.sync()  # or a command's fsync pays for the data that was prepared for it
        done = run(work.command)
        work.check()
        return done
