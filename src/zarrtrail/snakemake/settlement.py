"""The last rule: release what is left, and write the reports."""

import sys
from pathlib import Path

from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.outcome import Problem
from zarrtrail.models.sizes import format_saving
from zarrtrail.reports.writing import write_reports
from zarrtrail.snakemake.project import Project
from zarrtrail.store import journal
from zarrtrail.store.workers import Workers


def _settle(project: Project, store: Path, rule: str | None, workers: Workers) -> None:
    if not (rule or project.is_produced(store)):
        return
    if project.reason_to_keep(store, rule):
        project.fill(store, workers.threads)  # the setting may be newer than the store
    elif journal.has_leftovers(store):
        with journal.changing(store):
            pass  # taking the lock undoes an interrupted change
    project.release(store, workers, last=True)


def settle_and_report(
    project: Project, page: Path, summary: Path, batch: Path, log: Path, threads: int
) -> None:
    workers, stores = Workers(max(1, threads)), project.stores()
    problems = [
        Problem(path=str(project.ledger.resolve(problem.path)), message=problem.message)
        for job in project.notes.problems()
        for problem in job.problems
    ]
    for store, rule in stores.items():
        try:
            _settle(project, store, rule, workers)
        except (ZarrtrailError, OSError) as error:
            problems.append(Problem(path=str(store), message=describe(error)))
    totals = write_reports(
        list(stores),
        project.results,
        workers,
        page=page,
        summary=summary,
        batch=batch,
        image=project.settings.image,
        problems=problems,
    )
    shallow = sum(artifact.result == "normalized" for artifact in totals.artifacts)
    lines = [f"{problem.path}: {problem.message}" for problem in totals.problems]
    lines.append(
        f"{shallow} of {len(stores)} stores are shallow, which "
        f"{format_saving(totals.bytes_saved, totals.bytes_before)}. Report: {page}"
    )
    text = "".join(f"zarrtrail: {line}\n" for line in lines)
    log.write_text(text, errors="backslashreplace")
    sys.stderr.write(text)
