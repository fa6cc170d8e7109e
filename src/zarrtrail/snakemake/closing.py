"""The last rule: give each store its form, and write the reports."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from zarrtrail.models.outcome import Problem, Summary
from zarrtrail.models.sizes import format_advice, format_saving
from zarrtrail.reports.writing import write_reports
from zarrtrail.snakemake.project import Project
from zarrtrail.steps.jobs import RULE, as_noted, job_notes, read_jobs


def _unnamed(project: Project, stores: list[Path]) -> Iterator[Problem]:
    """The stores that appeared during this run, though no job named them."""
    new = [store for store in stores if project.run.is_newer(store)]
    if new and (rules := project.briefing.unnamed):
        which = project.ledger.shown(new[0]) + (f" and {len(new) - 1} more" if new[1:] else "")
        yield Problem(
            path=RULE + " or ".join(rules),
            message=f"{which} was written without being named, so it is not tracked. Name the store in the "
            "output or params of the rule that writes it",
        )


def _forget_old_jobs(project: Project) -> None:
    """Those whose outputs are gone, and that are no part of this run."""
    home, current = project.notes.home, set(project.briefing.jobs)
    for file, note in job_notes(home) if current else ():
        if file.name not in current and not any((home / output).exists() for output in note.outputs):
            file.unlink(missing_ok=True)


def _report(project: Project, stores: list[Path], **files: Path) -> Summary:
    steps, noted = read_jobs(project.notes.home)
    return write_reports(
        stores,
        project.workspace.results,
        project.life.workers,
        page=files["page"],
        summary=files["summary"],
        batch=files.get("batch"),
        image=project.settings.image,
        problems=[*project.briefing.problems, *project.life.problems, *noted],
        steps=steps,
        doomed=map(Path, project.briefing.doomed),
    )


def _closing_lines(totals: Summary, page: Path) -> list[str]:
    if not (stores := totals.artifacts):
        return [f"no job has written an OME-Zarr store that its input, output or params name. Report: {page}"]
    shallow = sum(store.result == "normalized" for store in stores)
    linked = sum(store.result != "normalized" and store.bytes_linked > 0 for store in stores)
    forms = f"{shallow} of {len(stores)} stores are shallow" + (f" and {linked} linked" if linked else "")
    problems = f" with {len(totals.problems)} problem(s)" if totals.problems else ""
    saving = (
        f"{forms}, which {format_saving(totals.bytes_saved, totals.bytes_before)}. Report{problems}: {page}"
    )
    return [*format_advice(totals.could_save, "the setting `mode: {}`"), saving]


def report_failure(project: Project) -> None:
    """Write the page of a run in which a job failed. No store is changed."""
    page, summary = (project.notes.home / "zarrtrail" / name for name in ("report.html", "summary.json"))
    with project.life.guarded(page):
        _report(project, project.workspace.stores(project.briefing.produced), page=page, summary=summary)
    lines = [problem.message for problem in project.life.problems]
    shown = f"the report shows how far this run got: {project.ledger.shown(page)}"
    sys.stderr.writelines(f"zarrtrail: {line}\n" for line in lines or [shown])


def close_run(project: Project, targets: Sequence[Path], files: dict[str, Path], log: Path) -> None:
    """`targets` are the files that the run was asked for. Their stores are the first to be made full."""
    stores = project.workspace.stores(project.briefing.produced)
    ours = {store for store in stores if project.notes.written(store) or project.is_produced(store)}
    project.life.problems += _unnamed(project, [store for store in stores if store not in ours])
    named, around = set(targets), {folder for target in targets for folder in target.parents}
    others = {store for store in ours if store not in around and named.isdisjoint((store, *store.parents))}
    project.close([*sorted(ours - others), *sorted(others)])
    _forget_old_jobs(project)
    totals = _report(project, stores, **files)
    # The run's output has each problem once, while the page and the rule's log have them all.
    lines = {
        f"{problem.path}: {problem.message}": project.run.is_news(
            as_noted(problem, project.workspace.results)
        )
        for problem in totals.problems
    } | dict.fromkeys(_closing_lines(totals, files["page"]), True)
    log.write_text("".join(f"zarrtrail: {line}\n" for line in lines), errors="backslashreplace")
    sys.stderr.writelines(f"zarrtrail: {line}\n" for line, is_news in lines.items() if is_news)
