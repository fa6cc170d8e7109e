"""What follows when a job has changed a store that was there before: a step in its history, or a problem."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from zarrtrail.forms.outcomes import own_outcome
from zarrtrail.identities.matching import Candidates, Finding, compare
from zarrtrail.models.errors import DataError
from zarrtrail.ngff.array import list_array
from zarrtrail.ngff.finder import is_node
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.multiscales import Node, read_node
from zarrtrail.provenance.statements import Statements
from zarrtrail.provenance.tallies import Tally
from zarrtrail.provenance.writing import Observed, Target
from zarrtrail.steps.examining import identify, is_ome_zarr, read_hierarchy, tallies_of
from zarrtrail.steps.scopes import scope_of
from zarrtrail.steps.visit import Visit, Watch

logger = logging.getLogger(__name__)


def after_change(visit: Visit, watch: Watch) -> None:
    """Record the step in a store that changed during the job, or else report the change."""
    project = visit.project
    presence = watch.presence
    root = watch.use.scope.root
    project.runs.forget_seen(root)
    may_be_its_work = watch.is_listed and not project.is_foreign(root)
    is_writer = watch.use.writes or (may_be_its_work and _left_only_empty_files(visit))
    if not is_writer and presence.met_writers:
        return
    visit.changed.add(root)
    if project.engine.keeping(root).is_stable(root):
        project.ledger.set_changed(root, visit.job, began_it=False)  # no further result is to rest on it
    was_alone = may_be_its_work and not presence.met_readers
    if is_writer or was_alone:
        if visit.job.describe:
            _record(visit, watch)
    else:
        said = f"this input was modified while {visit.job.title} ran, and its history does not say so"
        visit.keeper.problems.add(root, f"{said}{visit.job.how_to_declare}")


def _left_only_empty_files(visit: Visit) -> bool:
    """Whether all outputs are empty files, so that the job's real results must be in a store."""
    files = [output.written for output in visit.job.outputs]
    is_empty = (not file.exists() or (file.is_file() and not file.stat().st_size) for file in files)
    return not visit.job.reads_only and all(is_empty)


def _record(visit: Visit, watch: Watch) -> None:
    job = visit.job
    project = visit.project
    scope = watch.use.scope
    overlapped = watch.presence.met_writers
    if overlapped and project.run.mark("overlap", job.rule):
        logger.warning(
            "rule %s worked on %s at the same time as another job, so its step is not recorded on single "
            "images and labels. Name each job's part in the setting zarrtrail.steps.%s.scope",
            *(job.rule, project.workdir.shown(scope.path), job.rule),
        )
    group = scope_of(scope.path, scope.root)  # an output may turn out to be an array or a plain folder
    store = read_hierarchy(scope.root)
    observed = Observed()
    if group == scope and not (overlapped and project.roster.has_running_writers(scope.root)):
        with suppress(DataError):  # the step is then recorded without what it did
            observed = _observe(visit, watch, store, attributed=watch.is_identified and not overlapped)
    project.ledger.set_changed(scope.root, job, began_it=watch.was_blank)
    if observed.findings or is_ome_zarr(store):
        target = Target(
            group.path,
            root=scope.root,
            on_root=is_node(scope.root),
            other_jobs=partial(project.roster.running_scopes, scope.root),
        )
        visit.writer.write(target, observed)
        visit.is_in_a_history = True
    project.cache.set_nodes(scope, observed.findings)


def _observe(visit: Visit, watch: Watch, store: Hierarchy, *, attributed: bool) -> Observed:
    scope, identifier = watch.use.scope, visit.keeper.identifier
    nodes, identified = identify(store, scope.node, identifier)
    snapshots = [item.snapshot for item in visit.inputs]
    findings = compare(identified, scope.root.name, Candidates(snapshots)).findings
    attributed = attributed and not any(snapshot.problem for snapshot in snapshots)
    earlier = _untouched_tallies(watch.store, store, nodes) if attributed else {}
    tallies = tallies_of(store, [node for node in nodes if node.path not in earlier], identifier)
    keeps_outcome = attributed and _adds_only_labels(findings) and bool(own_outcome(scope.root))
    return Observed(findings, earlier | tallies, attributed, keeps_outcome)


def _adds_only_labels(findings: Sequence[Finding]) -> bool:
    return all(found.is_equal or (found.status == "new" and found.node.image) for found in findings)


def _untouched_tallies(before: Hierarchy, after: Hierarchy, nodes: Sequence[Node]) -> dict[str, Tally]:
    """The earlier tallies of the untouched nodes, so that `verify` still finds an earlier loss."""
    statements = Statements(before, [node.path for node in nodes])
    found = {}
    for node in nodes:
        statement = statements.last(node.path)
        tally = statements.tally(node.path)
        if statement and tally and not statements.silent_above(statement, node.path):
            with suppress(DataError):
                levels = (
                    (list_array(before.tree, path), list_array(after.tree, path)) for path in node.arrays
                )
                if all(old.same_files(new) for old, new in levels) and _same_levels(before, node):
                    found[node.path] = tally
    return found


def _same_levels(before: Hierarchy, node: Node) -> bool:
    return read_node(before, node.path, node.image).arrays == node.arrays
