"""The runs of an engine, and their marks on which jobs have yet to use which store.

A run is one call of the engine. Its folder is removed when it ends.
"""

import json
import secrets
import shutil
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files.documents import serialize
from zarrtrail.models.evidence import Evidence
from zarrtrail.models.outcome import Problem
from zarrtrail.steps.briefing import Briefing, Closing, Demands
from zarrtrail.steps.job import NamedJob
from zarrtrail.steps.marks import key, names_in, recall, write_mark
from zarrtrail.steps.scopes import Scope
from zarrtrail.steps.workdir import Workdir


class Seen(NamedTuple):
    """What the first job to list a scope has found there."""

    fingerprint: str
    tables: Sequence[str]


class Run:
    """The briefings and marks of one run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def set_undecided(self, undecided: bool) -> None:
        """Say whether the DAG may still change. While it may, any store may get another job."""
        if undecided:
            write_mark(self.folder / "undecided")
        else:
            (self.folder / "undecided").unlink(missing_ok=True)

    def _marks_of(self, job: NamedJob, briefing: Briefing) -> dict[Path, Path]:
        """Each mark that a waiting job has, with its place."""
        kinds = (("users", briefing.places), ("downstream", briefing.upstream_places))
        marks = {}
        for kind, places in kinds:
            for place in places:
                folder = self.folder / kind / key(place)
                if place in briefing.jobs_of_its_rule:  # the last of them removes the rule's own folder
                    folder /= job.rule
                marks[folder / job.key] = Path(place)
        return marks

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
        done_for_rule = []
        for mark, place in self._marks_of(job, self.briefing(job)).items():
            mark.unlink(missing_ok=True)
            with suppress(OSError):  # only an empty folder goes
                mark.parent.rmdir()
                done_for_rule.append(place)
        (self.folder / "jobs" / job.key).unlink(missing_ok=True)
        return done_for_rule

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
        """Note that something has happened. Returns whether that is the first time in this run."""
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

    def seen(self, scope: Scope) -> Seen | None:
        """What a job has found in a scope, if none has changed the store since."""
        with suppress(FileNotFoundError, json.JSONDecodeError):  # not seen, or just being noted
            return Seen(*json.loads((self.folder / "seen" / key(scope.root) / key(scope.node)).read_bytes()))
        return None

    def set_seen(self, scope: Scope, seen: Seen) -> None:
        with suppress(FileNotFoundError):  # a writer has just cleared the folder
            write_mark(self.folder / "seen" / key(scope.root) / key(scope.node), json.dumps(seen).encode())


class Runs:
    """All runs in one working directory, of which several may be going on."""

    def __init__(self, workdir: Workdir) -> None:
        self._workdir = workdir
        self._folder = workdir.folder / "runs"
        self._alive = ExitStack()
        self._own: Run | None = None

    def all(self) -> list[Run]:
        return [Run(self._folder / name) for name in names_in(self._folder)]

    def start(self) -> Run:
        """Start a run, and clear away those that have ended."""
        for run in self.all():
            with self._workdir.lease("runs", run.folder, alone=True, wait=False) as has_ended:
                if has_ended:
                    shutil.rmtree(run.folder, ignore_errors=True)
        run = Run(self._folder / secrets.token_hex(8))
        self._alive.enter_context(self._workdir.lease("runs", run.folder))
        run.mark("started")
        self._own = run
        return run

    def end(self, *, jobs_are_left: bool = False) -> None:
        """End this process's run. If `jobs_are_left` on a cluster, their marks stay."""
        if self._own and not jobs_are_left:
            shutil.rmtree(self._own.folder, ignore_errors=True)
        self._alive.close()

    def of(self, job: NamedJob, *, is_closing: bool = False) -> Run:
        """The run that briefed a job. A job without a briefing gets a run in which no store comes to rest."""
        for run in [self._own] if self._own else self.all():
            # The closing job has one key in all runs, and must not take one whose other jobs are at work.
            if (run.folder / "jobs" / job.key).exists() and (not is_closing or run.closing()):
                return run
        run = Run(self._folder / "unknown")
        run.set_undecided(True)
        return run

    def _has_marks(self, kind: str, store: Path) -> bool:
        places = [key(place) for place in (store, *store.parents)]
        return any(names_in(run.folder / kind / place) for run in self.all() for place in places)

    def has_users(self, store: Path, *, certain: bool = False) -> bool:
        """Whether a job that names a store is left. Unless `certain`, also whether one may be added."""
        may_be_added = not certain and any((run.folder / "undecided").exists() for run in self.all())
        return may_be_added or self._has_marks("users", store)

    def has_jobs_downstream(self, store: Path) -> bool:
        return self._has_marks("downstream", store)

    def forget_evidence(self, store: Path) -> None:
        for run in self.all():
            (run.folder / "evidence" / key(store)).unlink(missing_ok=True)

    def forget_seen(self, store: Path) -> None:
        for run in self.all():
            shutil.rmtree(run.folder / "seen" / key(store), ignore_errors=True)
