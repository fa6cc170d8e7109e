"""What the jobs of a run tell each other, in a folder that may be deleted between runs.

A job on a cluster does not see the whole DAG, so the main process briefs each job, and marks who has yet to
use which store. A place is a store, or a folder that holds stores.
"""

import hashlib
import os
import secrets
import shutil
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import Literal, Protocol, TypeVar

from zarrtrail.models.base import Model
from zarrtrail.models.errors import ZarrtrailError
from zarrtrail.models.evidence import Evidence
from zarrtrail.models.outcome import Problem
from zarrtrail.steps.scopes import Scope
from zarrtrail.store import lock
from zarrtrail.store.documents import read_model, serialize
from zarrtrail.store.files import real

M = TypeVar("M", bound=Model)


class NamedJob(Protocol):
    """A rule with its wildcards filled in. Its key is the same in every process and run."""

    @property
    def rule(self) -> str: ...

    @property
    def key(self) -> str: ...


class Briefing(Model):
    """What one job needs to know of the DAG."""

    schema_version: Literal[2] = 2
    places: tuple[str, ...] = ()  # those that it names, and that are in use until it has ended
    kept_full: tuple[str, ...] = ()  # those that stay full until it has ended, as the last job downstream
    places_of_makers: dict[str, tuple[str, ...]] = {}  # noqa: RUF012 (an input -> the places of the job that made it)
    roots: tuple[str, ...] = ()  # the stores among its places that may have no metadata yet
    jobs_of_its_rule: dict[str, int] = {}  # noqa: RUF012 (how many name a place, where that is several)
    own_inputs: tuple[str, ...] = ()  # its inputs in such a store that no other job of its rule has
    made: tuple[str, ...] = ()  # the places near its own that an output is or holds
    edited: tuple[str, ...] = ()  # those that an output lies in, or that a job is declared to modify
    around_outputs: tuple[str, ...] = ()  # those of its own that an output lies in
    is_complete: bool = False  # its params were known when it was briefed


class Closing(Model):
    """What the last job of a run needs to know."""

    schema_version: Literal[1] = 1
    made: tuple[str, ...] = ()
    edited: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()  # the files that the run was asked for
    jobs: tuple[str, ...] = ()  # the keys of all jobs
    deleted_afterwards: tuple[str, ...] = ()  # what the engine deletes afterwards
    rules_without_stores: tuple[str, ...] = ()  # the rules that ran, and have no store as an output
    problems: tuple[Problem, ...] = ()


class Demands(Model):
    """What the engine needs of one place outside any job."""

    schema_version: Literal[1] = 1
    reason: str | None = None  # why the stores there must stay full
    inner: tuple[str, ...] = ()  # the inputs and outputs that lie inside those stores


def recall(model: type[M], path: Path) -> M | None:
    """A note that is missing or damaged counts as none."""
    with suppress(ZarrtrailError, FileNotFoundError):
        return read_model(model, path)
    return None


def key(*parts: object) -> str:
    return hashlib.sha256(ascii([str(part) for part in parts]).encode()).hexdigest()[:32]


def write_mark(path: Path, data: bytes = b"", mode: str = "wb") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(mode) as file:
        file.write(data)


def names_in(folder: Path) -> list[str]:
    with suppress(FileNotFoundError):
        return os.listdir(folder)
    return []


class Run:
    """The marks of one call of the engine."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def set_undecided(self, undecided: bool) -> None:
        """While a run is undecided, any store may get another job."""
        if undecided:
            write_mark(self.folder / "undecided")
        else:
            (self.folder / "undecided").unlink(missing_ok=True)

    def _marks_of(self, job: NamedJob, briefing: Briefing) -> dict[Path, Path]:
        """Each mark that a waiting job has, with its place."""
        kinds = (("users", briefing.places), ("downstream", briefing.kept_full))
        return {
            self.folder / kind / key(place) / job.rule / job.key: Path(place)
            for kind, places in kinds
            for place in places
        }

    def brief(self, job: NamedJob, briefing: Briefing) -> None:
        write_mark(self.folder / "jobs" / job.key, serialize(briefing.to_dict()))
        for mark in self._marks_of(job, briefing):
            write_mark(mark)

    def briefing(self, job: NamedJob) -> Briefing:
        return recall(Briefing, self.folder / "jobs" / job.key) or Briefing()

    def unfinished(self) -> set[str]:
        """The keys of the jobs that were briefed, and have not been dismissed."""
        return set(names_in(self.folder / "jobs"))

    def dismiss(self, job: NamedJob) -> list[Path]:
        """Remove a job's briefing and marks. Returns the places for which no job of its rule is left."""
        freed = []
        for mark, place in self._marks_of(job, self.briefing(job)).items():
            mark.unlink(missing_ok=True)
            with suppress(OSError):  # only an empty folder goes
                mark.parent.rmdir()
                freed.append(place)
        (self.folder / "jobs" / job.key).unlink(missing_ok=True)
        return freed

    def set_closing(self, closing: Closing) -> None:
        write_mark(self.folder / "closing", serialize(closing.to_dict()))

    def closing(self) -> Closing | None:
        return recall(Closing, self.folder / "closing")

    def set_demands(self, place: Path, demands: Demands) -> None:
        file = self.folder / "demands" / key(place)
        write_mark(file.with_suffix(".new"), serialize(demands.to_dict()))
        file.with_suffix(".new").replace(file)

    def demands_on(self, store: Path) -> list[Demands]:
        files = (self.folder / "demands" / key(place) for place in (store, *store.parents))
        return [demands for demands in (recall(Demands, file) for file in files) if demands]

    def set_evidence(self, store: Path, evidence: Evidence) -> None:
        write_mark(self.folder / "evidence" / key(store), serialize(evidence.to_dict()))

    def evidence(self, store: Path) -> Evidence | None:
        """What was read when a store became shared in this run, unless it has been in use since."""
        return recall(Evidence, self.folder / "evidence" / key(store))

    def mark(self, *what: object) -> bool:
        """Returns whether this is the first time in the run."""
        with suppress(FileExistsError):
            write_mark(self.folder / "marks" / key(*what), mode="xb")
            return True
        return False

    def has_mark(self, *what: object) -> bool:
        return (self.folder / "marks" / key(*what)).exists()

    def is_news(self, problem: Problem) -> bool:
        """Whether no job of this run has logged a problem yet."""
        with suppress(OSError):
            return self.mark(problem.path, problem.message)
        return True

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
            write_mark(self.folder / "seen" / key(scope.root) / key(scope.node), fingerprint.encode())


class Ledger:
    """All runs in one working directory, of which several may be alive."""

    def __init__(self, workdir: Path, folder: Path | str) -> None:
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

    def runs(self) -> list[Run]:
        return [Run(self.folder / "runs" / name) for name in names_in(self.folder / "runs")]

    def start_run(self) -> Run:
        """Also clears away the runs that have ended."""
        for run in self.runs():
            with self.lease("runs", run.folder, alone=True, wait=False) as has_ended:
                if has_ended:
                    shutil.rmtree(run.folder, ignore_errors=True)
        run = Run(self.folder / "runs" / secrets.token_hex(8))
        self._alive.enter_context(self.lease("runs", run.folder))
        run.mark("started")
        self._own = run
        return run

    def end_run(self, *, jobs_are_left: bool = False) -> None:
        """`jobs_are_left` says that jobs were submitted and may still run, so that their marks must stay."""
        if self._own and not jobs_are_left:
            shutil.rmtree(self._own.folder, ignore_errors=True)
        self._alive.close()

    def run_of(self, job: NamedJob, *, is_last: bool = False) -> Run:
        """The run that briefed a job. A job without a briefing gets a run in which no store comes to rest."""
        for run in [self._own] if self._own else self.runs():
            # The last job has the same key in all runs, and must not take one whose other jobs are at work.
            if (run.folder / "jobs" / job.key).exists() and (not is_last or run.closing()):
                return run
        run = Run(self.folder / "runs" / "unknown")
        run.set_undecided(True)
        return run

    def _has_marks(self, kind: str, store: Path) -> bool:
        places = [key(place) for place in (store, *store.parents)]
        return any(names_in(run.folder / kind / place) for run in self.runs() for place in places)

    def has_users(self, store: Path, *, certain: bool = False) -> bool:
        """Whether a job that names a store is left. Unless `certain`, also whether one may be added."""
        may_be_added = not certain and any((run.folder / "undecided").exists() for run in self.runs())
        return may_be_added or self._has_marks("users", store)

    def has_jobs_downstream(self, store: Path) -> bool:
        return self._has_marks("downstream", store)

    def forget_evidence(self, store: Path) -> None:
        for run in self.runs():
            (run.folder / "evidence" / key(store)).unlink(missing_ok=True)

    def forget_seen(self, root: Path) -> None:
        for run in self.runs():
            shutil.rmtree(run.folder / "seen" / key(root), ignore_errors=True)
