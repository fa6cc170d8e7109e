"""What follows when a job has changed a store that was there before: a step in its history, or a problem."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from zarrtrail.forms.outcomes import own_outcome
from zarrtrail.identities.matching import Finding, compare_in_place
from zarrtrail.models.errors import DataError
from zarrtrail.ngff.finder import is_node
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.provenance.observed import Observed, Target
from zarrtrail.steps.examining import (
    identify,
    is_ome_zarr,
    read_hierarchy,
    tallies_after,
)
from zarrtrail.steps.scopes import Scope, scope_of
from zarrtrail.steps.visit import Visit, Watch

logger = logging.getLogger(__name__)


def is_its_work(visit: Visit, watch: Watch) -> bool:
    """Whether a scope that changed during the job is to get its step. If that is unclear, it is a problem."""
    project = visit.project
    presence = watch.presence
    root = watch.use.scope.root
    project.runs.forget_seen(root)
    may_be_its_work = watch.is_listed and not project.is_foreign(root)
    is_writer = watch.use.writes or (may_be_its_work and _left_only_empty_files(visit))
    if not is_writer and presence.met_writers:
        return False
    visit.changed.add(root)
    if project.engine.keeping(root).is_stable(root):
        project.ledger.set_changed(root, visit.job, began_it=False)  # no further result is to rest on it
    was_alone = may_be_its_work and not presence.met_readers
    if not (is_writer or was_alone):
        said = f"this input was modified while {visit.job.title} ran, and its history does not say so"
        visit.keeper.problems.add(root, f"{said}{visit.job.how_to_declare}")
    return is_writer or was_alone


def _left_only_empty_files(visit: Visit) -> bool:
    """Whether all outputs are empty files, so that the job's real results must be in a store."""
    files = [output.written for output in visit.job.outputs]
    is_empty = (not file.exists() or (file.is_file() and not file.stat().st_size) for file in files)
    return not visit.job.reads_only and all(is_empty)


def record_edits(visit: Visit, root: Path, watches: Sequence[Watch]) -> None:
    """Record the step once in a store, for all the scopes that the job has changed there."""
    project = visit.project
    # While another job was writing there, the listing may have been made too early.
    is_listing_current = len(watches) == 1 and not watches[0].presence.met_writers
    store = read_hierarchy(root, watches[0].reusable_listing if is_listing_current else None)
    scopes = {observed.top: observed for observed in (_observe(visit, watch, store) for watch in watches)}
    project.ledger.set_changed(root, visit.job, began_it=any(watch.was_blank for watch in watches))
    if any(observed.findings for observed in scopes.values()) or is_ome_zarr(store):
        target = Target(
            root,
            on_root=is_node(root),
            other_jobs=partial(project.roster.running_scopes, root),
            also_edited=visit.edited,
        )
        visit.writer.write(target, list(scopes.values()))
        visit.is_in_a_history = True
    for top, observed in scopes.items():
        project.cache.set_nodes(Scope(root, top), observed.findings)
        if observed.attributed:
            project.known_codes.add(finding.node for finding in observed.findings)


def _warn_of_overlap(visit: Visit, scope: Scope) -> None:
    rule = visit.job.rule
    if visit.project.run.mark("overlap", rule):
        logger.warning(
            "rule %s worked on %s at the same time as another job, so its step is not recorded on single "
            "images and labels. Name each job's part in the setting zarrtrail.steps.%s.scope",
            *(rule, visit.project.workdir.shown(scope.path), rule),
        )


def _observe(visit: Visit, watch: Watch, store: Hierarchy) -> Observed:
    scope = watch.use.scope
    overlapped = watch.presence.met_writers
    if overlapped:
        _warn_of_overlap(visit, scope)
    group = scope_of(scope.path, scope.root)  # an output may turn out to be an array or a plain folder
    if group == scope and not (overlapped and visit.project.roster.has_running_writers(scope.root)):
        with suppress(DataError):  # the step is then recorded without what it did
            return _compare(visit, watch, store)
    return Observed(group.node, makes_store=False)


def _compare(visit: Visit, watch: Watch, store: Hierarchy) -> Observed:
    """Compare a scope with itself as it was. One that had no root yet was not identified then."""
    scope, identifier = watch.use.scope, visit.keeper.identifier
    nodes, identified = identify(store, scope.node, identifier)
    before = watch.item.snapshot if watch.item else None
    findings = (
        compare_in_place(identified, before) if before else [Finding(node, "new") for node in identified]
    )
    is_known = watch.writes is not None and not (before and before.problem)
    attributed = is_known and not watch.presence.met_writers
    tallies = tallies_after(store, scope.node, nodes, identifier, watch.writes if attributed else None)
    keeps_outcome = attributed and _adds_only_labels(findings) and bool(own_outcome(scope.root))
    observed = Observed(
        scope.node, findings, tallies, attributed, keeps_outcome, watch.writes, makes_store=not before
    )
    written = watch.writes.written if watch.writes else set()
    return observed.with_uncertain(written & store.undecodable.keys())


def _adds_only_labels(findings: Sequence[Finding]) -> bool:
    return all(found.is_equal or (found.status == "new" and found.node.image) for found in findings)
