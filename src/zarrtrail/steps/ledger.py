"""What the jobs of a run tell each other, in a folder that may be deleted between runs.

A job on a cluster does not see the whole DAG, so the main process briefs each job and marks the readers.
"""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from zarrtrail.models.base import Model
from zarrtrail.models.errors import ZarrtrailError
from zarrtrail.models.outcome import Problem
from zarrtrail.steps.jobs import Job
from zarrtrail.steps.scopes import Scope
from zarrtrail.store import lock
from zarrtrail.store.documents import read_model, serialize
from zarrtrail.store.files import real

M = TypeVar("M", bound=Model)


class Briefing(Model):
    """What one job needs to know of the DAG. A place is a store, or a folder that holds stores."""

    schema_version: Literal[1] = 1
    places: tuple[str, ...] = ()  # those that it is marked as a reader of
    roots: tuple[str, ...] = ()  # the stores among them that may have no metadata yet
    crowded: tuple[str, ...] = ()  # those that many jobs of its rule read
    awaited: tuple[str, ...] = ()  # the places of the jobs whose flags it waits on
    produced: tuple[str, ...] = ()  # the places that an output names, lies in or holds
    declared: tuple[str, ...] = ()  # those that a job is declared to modify
    inner: tuple[str, ...] = ()  # the inputs and outputs of any job that lie inside the stores that it makes
    jobs: tuple[str, ...] = ()  # for the last job: the keys of all jobs
    doomed: tuple[str, ...] = ()  # for the last job: what the engine deletes afterwards
    unnamed: tuple[str, ...] = ()  # for the last job: the rules that ran, and have no store as an output
    problems: tuple[Problem, ...] = ()  # for the last job


def recall(model: type[M], path: Path) -> M | None:
    """A note that is missing or damaged counts as none."""
    with suppress(ZarrtrailError, FileNotFoundError):
        return read_model(model, path)
    return None


def key(*parts: object) -> str:
    return hashlib.sha256(ascii([str(part) for part in parts]).encode()).hexdigest()[:32]


def _write(path: Path, data: bytes = b"", mode: str = "wb") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(mode) as file:
        file.write(data)


def _names(folder: Path) -> list[str]:
    with suppress(FileNotFoundError):
        return os.listdir(folder)
    return []


class Company(NamedTuple):
    """The other jobs that have been at work on a scope at the same time as this one."""

    mark: Path

    @property
    def readers(self) -> bool:
        return self.mark.with_suffix(".r").exists()

    @property
    def writers(self) -> bool:
        return self.mark.with_suffix(".w").exists()

    def end(self) -> None:
        """Say that this job's step has ended, and only its history is still to be written."""
        _write(self.mark.with_suffix(".ended"))


class Run:
    """The marks of one call of the engine."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def set_undecided(self, undecided: bool) -> None:
        """While a run is undecided, any store may get another reader."""
        if undecided:
            _write(self.folder / "undecided")
        else:
            (self.folder / "undecided").unlink(missing_ok=True)

    def brief(self, job: Job, briefing: Briefing) -> None:
        _write(self.folder / "jobs" / job.key, serialize(briefing.to_dict()))
        for place in briefing.places:
            _write(self.folder / "readers" / key(place) / job.rule / job.key)

    def briefing(self, job: Job) -> Briefing:
        return recall(Briefing, self.folder / "jobs" / job.key) or Briefing()

    def unfinished(self) -> set[str]:
        """The keys of the jobs that were briefed, and have not called `remove_job`."""
        return set(_names(self.folder / "jobs"))

    def remove_job(self, job: Job) -> None:
        (self.folder / "jobs" / job.key).unlink(missing_ok=True)

    def remove_reader(self, job: Job, briefing: Briefing) -> list[Path]:
        """Returns the places that no other job of its rule has yet to read."""
        last = []
        for place in briefing.places:
            folder = self.folder / "readers" / key(place) / job.rule
            (folder / job.key).unlink(missing_ok=True)
            with suppress(OSError):  # only an empty folder goes
                folder.rmdir()
                last.append(Path(place))
        return last

    def mark(self, *what: object) -> bool:
        """Returns whether this is the first time in the run."""
        with suppress(FileExistsError):
            _write(self.folder / "marks" / key(*what), mode="xb")
            return True
        return False

    def is_news(self, problem: Problem) -> bool:
        """Whether no job of this run has logged a problem yet."""
        with suppress(OSError):
            return self.mark(problem.path, problem.message)
        return True

    def has_mark(self, *what: object) -> bool:
        return (self.folder / "marks" / key(*what)).exists()

    def is_newer(self, path: Path) -> bool:
        """Whether a path was written since the run started, by the file system's own clock."""
        with suppress(FileNotFoundError):
            return path.stat().st_mtime_ns >= (self.folder / "marks" / key("started")).stat().st_mtime_ns
        return False

    def seen(self, scope: Scope) -> str | None:
        """The scope's fingerprint, if a job has taken it and none has changed the store since."""
        with suppress(FileNotFoundError):
            return (self.folder / "seen" / key(scope.root) / key(scope.node)).read_text() or None
        return None

    def set_seen(self, scope: Scope, fingerprint: str) -> None:
        with suppress(FileNotFoundError):  # a writer has just cleared the folder
            _write(self.folder / "seen" / key(scope.root) / key(scope.node), fingerprint.encode())


class Ledger:
    """All runs in one working directory, of which several may be alive."""

    def __init__(self, workdir: Path, folder: str) -> None:
        self.workdir = real(workdir)
        self.folder = self.workdir / folder
        self._alive = ExitStack()
        self._own: Run | None = None

    def resolve(self, path: str) -> Path:
        return real(self.workdir / path)

    def shown(self, path: Path | str) -> str:
        return os.path.relpath(path, self.workdir) if os.path.isabs(path) else str(path)

    def file(self, kind: str, path: Path) -> Path:
        """Where something of this kind is kept about a path. It stays the same when the project moves."""
        (self.folder / kind).mkdir(parents=True, exist_ok=True)
        return self.folder / kind / key(os.path.relpath(path, self.workdir))

    def lease(
        self, kind: str, path: Path, *, alone: bool = False, wait: bool = True
    ) -> AbstractContextManager[bool]:
        return lock.lease(self.file(f"leases/{kind}", path), alone=alone, wait=wait)

    def _runs(self) -> list[Run]:
        return [Run(self.folder / "runs" / name) for name in _names(self.folder / "runs")]

    def start_run(self) -> Run:
        """Also clears away the runs that have ended."""
        for run in self._runs():
            with self.lease("runs", run.folder, alone=True, wait=False) as ended:
                if ended:
                    shutil.rmtree(run.folder, ignore_errors=True)
                    self.file("leases/runs", run.folder).unlink(missing_ok=True)
        run = Run(self.folder / "runs" / secrets.token_hex(8))
        self._alive.enter_context(self.lease("runs", run.folder))
        run.mark("started")
        self._own = run
        return run

    def end_run(self) -> None:
        self._alive.close()

    def run_of(self, job: Job) -> Run:
        """A job that nobody has briefed cannot know a store's readers, so its run stays undecided."""
        for run in [self._own] if self._own else self._runs():
            if (run.folder / "jobs" / job.key).exists():
                return run
        run = Run(self.folder / "runs" / "unknown")
        run.set_undecided(True)
        return run

    def has_readers(self, store: Path, *, certain: bool = False) -> bool:
        """Whether a job has yet to read or write a store. Unless `certain`, also whether one may be added."""
        places = [key(place) for place in (store, *store.parents)]
        return any(
            (not certain and (run.folder / "undecided").exists())
            or any(_names(run.folder / "readers" / p) for p in places)
            for run in self._runs()
        )

    def unmark(self, *what: object) -> None:
        for run in self._runs():
            (run.folder / "marks" / key(*what)).unlink(missing_ok=True)

    def forget_seen(self, root: Path) -> None:
        for run in self._runs():
            shutil.rmtree(run.folder / "seen" / key(root), ignore_errors=True)

    def _at_work(self, root: Path) -> Iterator[tuple[Path, Scope]]:
        """The mark of each job that is at work on a store, and its scope."""
        for folder in (run.folder / "working" / key(root) for run in self._runs()):
            for mark in (folder / name for name in _names(folder) if "." not in name):
                with suppress(FileNotFoundError):
                    # A mark that is still empty is taken to cover the whole store.
                    yield mark, Scope(root, os.fsdecode(mark.read_bytes()) or ".")

    def has_writers(self, root: Path) -> bool:
        """Whether a step that may write to this store is running."""
        return any(
            mark.name[0] == "w" and not mark.with_suffix(".ended").exists() for mark, _ in self._at_work(root)
        )

    @contextmanager
    def working(self, run: Run, job: Job, scope: Scope, *, writes: bool) -> Iterator[Company]:
        """Mark a job as at work, and tell it and the jobs whose scopes overlap of each other."""
        kind = "w" if writes else "r"
        own = run.folder / "working" / key(scope.root) / f"{kind}{job.key}{secrets.token_hex(4)}"
        _write(own, os.fsencode(scope.node))
        try:
            for mark, theirs in self._at_work(scope.root):
                if job.key not in mark.name and (scope.holds(theirs) or theirs.holds(scope)):
                    _write(mark.with_suffix(f".{kind}"))
                    _write(own.with_suffix(f".{mark.name[0]}"))
            yield Company(own)
        finally:
            for suffix in ("", ".r", ".w", ".ended"):
                own.with_suffix(suffix).unlink(missing_ok=True)
