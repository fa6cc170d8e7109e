"""What follows when a job has changed a store that was there before it: a step, or else a report."""

import logging
from pathlib import Path

from zarrtrail.snakemake.project import Project
from zarrtrail.steps.preparing import Watch
from zarrtrail.steps.scopes import scope_of

logger = logging.getLogger(__name__)


def _report_victims(project: Project, watch: Watch, *, changed_pixels: bool) -> None:
    """The job had no private files, so it may have written to what other stores need."""
    rule, store = project.job.rule, watch.scope.root
    if shared := watch.written_through():
        project.life.complain(
            store,
            f"rule {rule} overwrote {project.ledger.shown(shared)}, which is a hard link. Its other "
            "names have changed too, and may lie in raw data, a pin or a linked result; `find -samefile` "
            f"lists them. Name this store in the setting zarrtrail.steps.{rule}.in_place",
        )
    for other, problem in project.harmed_by(
        store, project.workspace.stores() if shared or changed_pixels else ()
    ):
        project.life.complain(
            other,
            f"it cannot be restored since rule {rule} modified {store.name}: {problem}. Name that store in "
            f"the setting zarrtrail.steps.{rule}.in_place, and rerun this result",
        )


def _report(project: Project, store: Path) -> None:
    rule = project.job.rule
    project.run.mark("modified", store)
    project.life.complain(
        store,
        f"this input was modified while rule {rule} ran, and its history does not say so. If the rule "
        f"is meant to modify it, name it in the setting zarrtrail.steps.{rule}.in_place",
    )


def _record(project: Project, watch: Watch) -> bool:
    """Returns whether the step changed an image or label that was there before."""
    scope, rule, overlapped = watch.scope, project.job.rule, watch.company.writers
    if overlapped and project.run.mark("overlap", rule):
        logger.warning(
            "rule %s worked on %s at the same time as another job, so its step is not recorded on single "
            "images and labels. Name each job's part in the setting zarrtrail.steps.%s.scope",
            *(rule, project.ledger.shown(scope.path), rule),
        )
    group = scope_of(scope.path, scope.root)  # an output may turn out to be an array or a plain folder
    at_rest = group == scope and not (overlapped and project.ledger.has_writers(scope.root))
    findings = project.life.record_change(
        group, attributed=watch.identified and not overlapped, identified=at_rest
    )
    project.notes.set_written(scope.root, project.job, made=False)
    project.notes.set_nodes(scope, findings)
    return any(finding.status == "changed" for finding in findings)


def after_change(project: Project, watch: Watch, *, recorded: bool) -> None:
    """A job that was not expected to write gets the step only if no other job can have done it."""
    root, company = watch.scope.root, watch.company
    project.ledger.forget_seen(root)
    if not watch.may_write and company.writers:
        return
    if not (watch.may_write or (watch.listed and not company.readers and project.is_produced(root))):
        _report(project, root)
        _report_victims(project, watch, changed_pixels=True)
    else:
        changed_pixels = _record(project, watch) if recorded else True
        if not watch.may_write:
            _report_victims(project, watch, changed_pixels=changed_pixels)
