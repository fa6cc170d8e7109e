"""The last rule: drop what is left, keep each image in a store that opens, and write the reports."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from zarrtrail.models.outcome import Problem, Summary
from zarrtrail.models.sizes import format_advice, format_saving
from zarrtrail.reports.writing import write_reports
from zarrtrail.shallow.election import make_one_full
from zarrtrail.shallow.outcomes import chunk_files, full_outcome, write_outcome
from zarrtrail.snakemake.facts import JobFacts, Reports
from zarrtrail.snakemake.ledger import Run
from zarrtrail.snakemake.notes import Written
from zarrtrail.snakemake.project import DROPPING, Project, Workspace, lies_in
from zarrtrail.step.jobs import RULE, job_notes, read_jobs
from zarrtrail.store import journal, names
from zarrtrail.store.files import keeping_times
from zarrtrail.store.finder import is_node, is_shallow
from zarrtrail.store.tree import Tree

_NO_STORES = (
    "no job has written an OME-Zarr store. A rule must name its stores in its input, output or params"
)


def _bring_to_its_form(project: Project, store: Path, note: Written | None) -> None:
    request = project.request(store, note.rule if note else None)
    if request.keep_full or request.mode not in DROPPING or journal.has_leftovers(store):
        project.restore(store)  # the setting may be newer than the store
    project.drop(store, last=True)
    if (
        note
        and note.modifier
        and is_node(store)
        and not (is_shallow(store) or (store / names.OUTCOME).exists())
    ):
        with keeping_times([store]):
            outcome = full_outcome(store, f"rule {note.modifier} modifies it in place")
            write_outcome(store, outcome.model_copy(update={"chunk_files": chunk_files(Tree(store))}))


def _unnamed(project: Project, stores: list[Path]) -> Iterator[Problem]:
    """The stores that appeared during this run, though no job named them."""
    new = [store for store in stores if project.run.is_newer(store) and not project.is_produced(store)]
    if new and (rules := project.briefing.unnamed):
        which = project.workspace.shown(new[0]) + (f" and {len(new) - 1} more" if new[1:] else "")
        yield Problem(
            path=RULE + " or ".join(rules),
            message=f"{which} was written without being named, so it is not tracked. Name the store in the "
            "output or params of the rule that writes it",
        )


def _forget_old_jobs(project: Project) -> None:
    """Those whose outputs are gone, and are no part of this run."""
    home, current = project.workspace.home, set(project.briefing.jobs)
    for file, note in job_notes(home) if current else ():
        if file.name not in current and not any((home / output).exists() for output in note.outputs):
            file.unlink(missing_ok=True)


def _report(
    project: Project, stores: Sequence[Path], reports: Reports, problems: Sequence[Problem]
) -> Summary:
    steps, noted = read_jobs(project.workspace.home)
    return write_reports(
        stores,
        project.workspace.results,
        project.life.workers,
        page=reports.page,
        summary=reports.summary,
        batch=reports.batch,
        image=project.settings.image,
        problems=[*problems, *noted],
        steps=steps,
        doomed=map(Path, project.briefing.doomed),
        refresh="snakemake --cores 1 --forcerun zarrtrail_report",
    )


def report_failure(workspace: Workspace, run: Run, job: JobFacts, reports: Reports) -> None:
    """Write the page of a run in which a job failed. No store is changed."""
    project = Project(workspace, run, job, 1)
    with project.life.guarded(reports.page):
        _report(
            project,
            list(workspace.stores(map(Path, project.briefing.produced))),
            reports,
            project.briefing.problems,
        )
        sys.stderr.write(
            f"zarrtrail: the report shows how far this run got: {workspace.shown(reports.page)}\n"
        )
    for problem in project.life.problems:
        sys.stderr.write(f"zarrtrail: {problem.message}\n")


def close_run(project: Project, targets: Sequence[Path], reports: Reports, log: Path) -> None:
    """`targets` are the files that the run was asked for."""
    life, briefing = project.life, project.briefing
    stores = project.workspace.stores(map(Path, briefing.produced))
    ours = [store for store, note in stores.items() if note or project.is_produced(store)]
    life.problems += [
        *briefing.problems,
        *_unnamed(project, [store for store in stores if not stores[store]]),
    ]
    for store in (
        store for store in ours if store.is_dir() and not project.ledger.has_readers(store, certain=True)
    ):
        with life.guarded(store):
            _bring_to_its_form(project, store, stores[store])
    with life.guarded(project.workspace.results):
        wanted = {place for target in targets for place in (target, *target.parents)}
        ours.sort(key=lambda store: store not in wanted and not lies_in(store, targets))
        make_one_full(ours, life.workers, vanishing=lambda origin: lies_in(origin, briefing.doomed))
        _forget_old_jobs(project)
    totals = _report(project, list(stores), reports, life.problems)
    shallow = sum(artifact.result == "normalized" for artifact in totals.artifacts)
    lines = [f"{problem.path}: {problem.message}" for problem in totals.problems]
    # A rule is named once in a run's output.
    said = {
        line
        for line, p in zip(lines, totals.problems, strict=True)
        if p.path.startswith(RULE) and project.run.has_mark(p.path, p.message)
    }
    lines += format_advice(totals.could_save, "the setting `mode: {}`")
    linked = sum(
        artifact.bytes_linked > 0 and artifact.result != "normalized" for artifact in totals.artifacts
    )
    saving = f"{shallow} of {len(stores)} stores are shallow{f' and {linked} linked' * bool(linked)}, which "
    saving += format_saving(totals.bytes_saved, totals.bytes_before)
    lines.append(f"{saving if stores else _NO_STORES}. Report: {reports.page}")
    log.write_text("".join(f"zarrtrail: {line}\n" for line in lines), errors="backslashreplace")
    sys.stderr.writelines(f"zarrtrail: {line}\n" for line in lines if line not in said)
