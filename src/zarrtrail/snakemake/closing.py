"""The closing job: give each store its form, and write the reports."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from zarrtrail.files.paths import is_in_any
from zarrtrail.models.advice import format_advice
from zarrtrail.models.outcome import Problem, Summary
from zarrtrail.models.sizes import format_saving
from zarrtrail.ngff.finder import is_linked
from zarrtrail.provenance.logbook import Logbook
from zarrtrail.provenance.plain_files import is_image_store
from zarrtrail.provenance.zipped import history_file
from zarrtrail.reports.subject import Subject
from zarrtrail.reports.writing import write_reports
from zarrtrail.snakemake.upgrading import note_unprotected
from zarrtrail.snakemake.workspace import Workspace
from zarrtrail.steps.briefing import Closing
from zarrtrail.steps.ending import end_run
from zarrtrail.steps.job_notes import RULE, as_noted, failed_jobs, job_notes, read_jobs
from zarrtrail.steps.keeper import Keeper
from zarrtrail.steps.runs import Run


def _unnamed(keeper: Keeper, closing: Closing, stores: list[Path]) -> Iterator[Problem]:
    """The stores that appeared during this run, though no job named them."""
    project = keeper.project
    unknown = (store for store in stores if project.is_foreign(store) and not project.ledger.written(store))
    new = [store for store in unknown if project.run.is_newer(store) and is_image_store(store)]
    if new and closing.rules_without_stores:
        which = project.workdir.shown(new[0]) + (f" and {len(new) - 1} more" if new[1:] else "")
        yield Problem(
            path=RULE + " or ".join(closing.rules_without_stores),
            message=f"{which} was written without being named, so it is not tracked. Name the store in the "
            "output or params of the rule that writes it",
        )


def _forget_old_jobs(home: Path, closing: Closing) -> None:
    """Remove the notes of the jobs whose outputs are gone, and that are no part of this run."""
    current = set(closing.jobs)
    if not current:
        return
    for file, note in job_notes(home):
        if file.name not in current and not any((home / output).exists() for output in note.outputs):
            file.unlink(missing_ok=True)


def _remove_histories_of_temporary_zips(workspace: Workspace) -> None:
    """Remove the history file of each `temp()` zip that Snakemake has deleted. Its results hold its steps."""
    for store in workspace.ledger.all_written():
        note = None if store.exists() else workspace.ledger.written(store)
        if note and note.is_temporary:
            history_file(store).unlink(missing_ok=True)


def _note_results_that_jobs_deleted(logbook: Logbook, run: Run) -> None:
    """Take the plain results for temporary that this run has both written and deleted."""
    for note in logbook.notes():
        path = logbook.path_of(note)
        if not (note.is_temporary or os.path.lexists(path)) and run.is_newer(logbook.note_file(path)):
            logbook.set_note(note.model_copy(update={"is_temporary": True}))


def _stores(workspace: Workspace, closing: Closing) -> list[Path]:
    return workspace.stores([*closing.made, *closing.edited])


def _report(
    workspace: Workspace,
    keeper: Keeper,
    closing: Closing,
    stores: list[Path],
    files: dict[str, Path],
    *,
    reads_pixels: bool = True,
) -> Summary:
    steps, noted = read_jobs(workspace.ledger.home)
    problems = [*closing.problems, *keeper.problems, *noted]
    totals = write_reports(
        Subject(stores, workspace.results, problems, steps, failed_jobs(workspace.ledger.home)),
        keeper.workers,
        page=files["page"],
        summary=files["summary"],
        batch=files.get("batch"),
        image=workspace.settings.image,
        home=workspace.ledger.home,
        reads_pixels=reads_pixels,
    )
    note_unprotected(
        workspace, (workspace.results / found.path for found in totals.artifacts if found.unprotected)
    )
    return totals


def _last_line(totals: Summary, workspace: Workspace, page: Path) -> str:
    results, settings = workspace.results, workspace.settings
    stores = totals.artifacts
    if not stores:
        return f"no job has written an OME-Zarr store that its input, output or params name. Report: {page}"
    shallow = sum(store.result == "normalized" for store in stores)
    linked = sum(store.result != "normalized" and is_linked(results / store.path) for store in stores)
    saving = format_saving(totals.bytes_saved, totals.bytes_before)
    if shallow or linked:
        forms = f"{shallow} of {len(stores)} stores are shallow" + (f" and {linked} linked" if linked else "")
        sentences = [f"{forms}, which {saving}"]
    else:
        forms = "1 store is full" if len(stores) == 1 else f"{len(stores)} stores are full"
        sentences = [f"{forms}, and sharing blocks {saving}" if totals.bytes_linked else forms]
    advice = format_advice(totals, "`mode: {}`", "`stable`")
    if advice:
        sentences.append(f"The setting {advice}")
        if settings.mode in totals.could_save:
            sentences.append("A new mode applies to a result when it is made again, as with --forceall")
        if settings.stable and totals.stable_could_save:
            sentences.append(
                "A store behind a symbolic link is stable only if the link leads into a `stable` folder"
            )
    elif all(store.mode in (None, "full") for store in stores):
        sentences.append("No other mode would save space")
    problems = f" with {len(totals.problems)} problem(s)" if totals.problems else ""
    return ". ".join([*sentences, f"Report{problems}: {page}"])


def report_failure(workspace: Workspace, keeper: Keeper, closing: Closing, *, is_login_node: bool) -> None:
    """Write the page of a run in which a job failed. No store changes its form."""
    page, summary = (workspace.ledger.home / "zarrtrail" / name for name in ("report.html", "summary.json"))
    with keeper.problems.guarded(page):
        stores = _stores(workspace, closing)
        keeper.project.roster.clear()
        _remove_histories_of_temporary_zips(workspace)
        for store in stores:
            keeper.write_waiting_steps(store)
        _report(
            workspace,
            keeper,
            closing,
            stores,
            {"page": page, "summary": summary},
            reads_pixels=not is_login_node,
        )
    lines = [problem.message for problem in keeper.problems]
    shown = f"the report shows how far this run got: {workspace.workdir.shown(page)}"
    sys.stderr.writelines(f"zarrtrail: {line}\n" for line in lines or [shown])


def close_run(
    workspace: Workspace, keeper: Keeper, closing: Closing, files: dict[str, Path], log: Path
) -> None:
    stores = _stores(workspace, closing)
    keeper.problems += _unnamed(keeper, closing, stores)
    # The stores that the run was asked for are the first to be made full.
    targets = set(map(Path, closing.targets))
    around = {folder for target in targets for folder in target.parents}
    in_order = sorted(
        stores, key=lambda store: store not in around and targets.isdisjoint((store, *store.parents))
    )
    end_run(
        keeper, in_order, workspace.pool, vanishing=lambda store: is_in_any(store, closing.deleted_afterwards)
    )
    _forget_old_jobs(workspace.ledger.home, closing)
    with keeper.problems.guarded(workspace.logbook.folder):
        _note_results_that_jobs_deleted(workspace.logbook, keeper.project.run)
    _remove_histories_of_temporary_zips(workspace)
    totals = _report(workspace, keeper, closing, stores, files)

    # The run's output has each problem once, while the page and the rule's log have them all.
    lines = {}
    for problem in totals.problems:
        lines[f"{problem.path}: {problem.message}"] = keeper.project.run.is_news(
            as_noted(problem, workspace.results)
        )
    lines[_last_line(totals, workspace, files["page"])] = True
    log.write_text("".join(f"zarrtrail: {line}\n" for line in lines), errors="backslashreplace")
    sys.stderr.writelines(f"zarrtrail: {line}\n" for line, is_news in lines.items() if is_news)
