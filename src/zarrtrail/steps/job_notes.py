"""The notes in the ledger that the report reads too: those on jobs, and on the stores that they wrote."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from zarrtrail.files.documents import Json, read_json, read_model
from zarrtrail.files.names import LOGBOOK
from zarrtrail.files.paths import real
from zarrtrail.models.base import Model
from zarrtrail.models.errors import ZarrtrailError
from zarrtrail.models.outcome import Problem
from zarrtrail.older import format1
from zarrtrail.provenance.history import time_of
from zarrtrail.provenance.logbook import Logbook

LEDGER = "zarrtrail/ledger"
RULE = "rule "  # starts the path of a problem that is a rule's, not a store's


class Written(Model):
    """A store that a rule made, or only changed."""

    schema_version: Literal[1, 2] = 2
    path: str
    rule: str  # the one that made it, or else the first to change it
    maker: str | None = None  # the key of the job that made it
    is_begun: bool = False  # several jobs made it, part by part
    is_temporary: bool = False
    stays_private: str | None = None  # why it must keep files of its own


class FailedJob(Model):
    """A job whose last run failed or was stopped."""

    rule: str
    sample: str = ""  # its wildcards
    logs: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()

    def with_paths(self, convert: Callable[[str], str]) -> Self:
        paths = {"logs": self.logs, "inputs": self.inputs, "outputs": self.outputs}
        return self.model_copy(update={key: tuple(map(convert, found)) for key, found in paths.items()})

    def as_problem(self) -> Problem:
        which = f"the job for {self.sample}" if self.sample else "its job"
        log = f"Its log is {' and '.join(self.logs)}" if self.logs else "Snakemake's log says why"
        return Problem(
            path=RULE + self.rule, message=f"{which} failed or was stopped, so results are missing. {log}"
        )


class JobNote(Model):
    """The last run of one job. Paths are relative to the results folder."""

    schema_version: Literal[1, 2] = 2
    outputs: tuple[str, ...]
    failure: FailedJob | None = None
    step: dict[str, Any] | None = None  # in release 0.2.0, that of a job that read stores and wrote none
    problems: tuple[Problem, ...] = ()


def read_written(file: Path) -> Written | None:
    with suppress(ZarrtrailError, FileNotFoundError):  # missing, damaged, or just replaced
        return Written.from_dict(format1.upgraded_store_note(read_json(file)))
    return None


def written_stores(results: Path) -> list[Path]:
    """The stores that jobs have made or changed, wherever they lie. They may be gone by now."""
    notes = map(read_written, (results / LEDGER).glob("stores/[0-9a-f]*"))
    return [real(results / note.path) for note in notes if note]


def job_notes(results: Path) -> Iterator[tuple[Path, JobNote]]:
    for file in sorted((results / LEDGER).glob("jobs/[0-9a-f]*")):
        with suppress(ZarrtrailError, FileNotFoundError):  # damaged, or just replaced
            yield file, read_model(JobNote, file)


def as_noted(problem: Problem, results: Path) -> Problem:
    """A problem with an absolute path, as a job knows it."""
    is_rule = problem.path.startswith(RULE)
    return problem if is_rule else Problem(path=str(real(results / problem.path)), message=problem.message)


def _steps_of_plain_results(logbook: Logbook) -> list[Json]:
    pages = map(logbook.page, dict.fromkeys(note.page for note in logbook.notes() if note.page))
    steps = (page.step for page in pages if page and page.step and not page.is_in_a_store)
    return sorted(steps, key=time_of)


def _is_made_up_for(file: Path, note: JobNote, results: Path) -> bool:
    """Whether all outputs of a failed job have appeared since, as they do if someone makes them by hand."""
    with suppress(OSError):
        times = [(results / output).stat().st_ctime_ns for output in note.outputs]
        return bool(times) and min(times) > file.stat().st_mtime_ns
    return False


def failed_jobs(results: Path) -> list[FailedJob]:
    """The jobs that have failed and not succeeded since, with absolute paths."""
    failures = (
        note.failure
        for file, note in job_notes(results)
        if note.failure and not _is_made_up_for(file, note, results)
    )
    found = (job.with_paths(lambda path: str(real(results / path))) for job in failures)
    return sorted(found, key=lambda job: (job.rule, job.sample))


def read_jobs(results: Path) -> tuple[list[Json], list[Problem]]:
    """The steps that no store holds, and the problems, of the jobs that wrote to this results folder."""
    notes = [note for _, note in job_notes(results)]
    problems = dict.fromkeys(problem for note in notes for problem in note.problems)
    steps = [
        *(note.step for note in notes if note.step),
        *_steps_of_plain_results(Logbook(results / LOGBOOK)),
    ]
    return steps, [as_noted(problem, results) for problem in problems]
