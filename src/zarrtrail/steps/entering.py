"""The way into a step: every store that the job names is brought into use, and its scopes are snapshotted."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files import names
from zarrtrail.files.addresses import is_sealed
from zarrtrail.forms.private import make_private
from zarrtrail.models.errors import RefusedError, ZarrtrailError, describe
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.ngff.finder import is_linked, is_node
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.parts import tables_in
from zarrtrail.provenance import history
from zarrtrail.provenance.earlier import Earlier
from zarrtrail.provenance.step_input import StepInput, read_input, tables_of_input
from zarrtrail.provenance.steps import RecordedStep
from zarrtrail.provenance.waiting import waiting_histories
from zarrtrail.steps.deferring import Deferred
from zarrtrail.steps.examining import is_small, read_hierarchy, state_of
from zarrtrail.steps.identifying import Identifying, one_job_hashing
from zarrtrail.steps.job import Use
from zarrtrail.steps.opening import bring_into_use
from zarrtrail.steps.roster import ONLY_NAMES, READS, WRITES, Presence
from zarrtrail.steps.runs import Seen
from zarrtrail.steps.scopes import Scope
from zarrtrail.steps.visit import Visit, Watch

logger = logging.getLogger(__name__)


def announce(visit: Visit, marks: ExitStack) -> None:
    """Tell other jobs where this one is at work, until `marks` is closed. Its uses come first."""
    job, roster = visit.job, visit.project.roster
    for use in job.uses:
        visit.presences.append(
            marks.enter_context(roster.at_work(job, use.scope, WRITES if use.writes else READS))
        )
    for place in {*job.stores, *job.folders} - {use.scope.root for use in job.uses}:
        visit.presences.append(marks.enter_context(roster.at_work(job, Scope(place), ONLY_NAMES)))


def open_stores(visit: Visit, leases: ExitStack) -> None:
    """Bring into use each store that the job names. Raises if the job cannot start safely."""
    job, project = visit.job, visit.project
    for store in sorted(job.stores):
        if store.is_dir() and not project.is_foreign(store):
            hold_in_use(visit, store, leases)
    for folder in sorted(job.folders):
        # The marks of the jobs that name a folder keep its stores in use, so once in a run is enough.
        done = ("opened folder", folder, job.rule)
        if not project.run.has_mark(*done):
            for store in project.engine.stores_in(folder):
                if store.is_dir() and not project.is_foreign(store):
                    _open(visit, store)
            project.run.mark(*done)


def hold_in_use(visit: Visit, store: Path, leases: ExitStack) -> None:
    """Bring a store into use. No other job lets it come to rest until `leases` is closed."""
    if store not in visit.in_use:
        leases.enter_context(visit.project.workdir.lease("using", store))
        visit.in_use.add(store)
    _open(visit, store)


def _open(visit: Visit, store: Path) -> None:
    job, keeper = visit.job, visit.keeper
    uses = [use for use in job.uses if use.scope.root == store]
    links_will_do = (
        job.reads_only and not any(use.writes for use in uses) and keeper.request(store).mode != "full"
    )
    try:
        bring_into_use(visit.project, store, keeper.workers, private=not links_will_do)
    except (ZarrtrailError, OSError) as error:
        is_remade = any(use.makes for use in uses) or visit.project.ledger.is_maker(job, store)
        if not is_remade:
            raise RefusedError(f"{store} must be full for this step, but: {describe(error)}") from None
        if is_linked(store):
            make_private(store, keeper.workers)
        logger.warning(
            "%s. If %s writes to %s, it must replace all of it.", describe(error), job.title, store
        )


def watch_scopes(visit: Visit) -> None:
    """Note the files of each scope, and add its identities and histories to the step's inputs."""
    for use, presence in zip(visit.job.uses, visit.presences, strict=False):
        with visit.keeper.problems.guarded(use.scope.root):
            visit.watches.append(_watch(visit, use, presence))
    with visit.keeper.problems.guarded(visit.subject):
        visit.implied = _implied_inputs(visit)
        visit.inputs.extend(visit.implied)


def finish_identifying(visit: Visit) -> None:
    """Give the deferred inputs their identities, now that the step has ended."""
    for item, deferred in visit.deferred.items():
        with visit.keeper.problems.guarded(item.root):
            snapshot = deferred.finish().model_copy(update={"name": item.snapshot.name})
            identified = replace(item, snapshot=snapshot)
            visit.inputs[visit.inputs.index(item)] = identified
            visit.watches = [
                replace(watch, item=identified) if watch.item is item else watch for watch in visit.watches
            ]
    visit.deferred.clear()
    visit.keeper.identifier.learn(node for item in visit.inputs for node in item.snapshot.nodes)


def identify_implied_inputs(visit: Visit) -> None:
    """Identify the implied inputs after all, so that a new store is not credited with what it has copied."""
    for item in visit.implied:
        use = Use(Scope(item.root))
        store = read_hierarchy(item.root)
        snapshot = _snapshot(visit, store, use.scope)
        visit.inputs[visit.inputs.index(item)] = _as_input(use, store, snapshot, None, lazy=True)
        visit.keeper.identifier.learn(snapshot.nodes)


def _implied_inputs(visit: Visit) -> list[StepInput]:
    """The stores that only a glob or a flag points to. Their histories count, but they are not identified."""
    job = visit.job
    stores = sorted({*job.globbed_stores, *job.awaited_stores})
    items = [_as_input(Use(Scope(store)), read_hierarchy(store), None, None, lazy=True) for store in stores]
    # A flag stands for what its maker wrote, and not for what that job read.
    steps = (
        step for item in items for step in map(RecordedStep, item.steps(".")) if history.is_own(step.raw)
    )
    only_read = {location for step in steps for location in step.inputs if location not in step.outputs}
    return [item for item in items if item.root in job.globbed_stores or str(item.root) not in only_read]


def _earlier(visit: Visit, scope: Scope, store: Hierarchy) -> Earlier:
    attempt = visit.project.logbook.failed_attempt(visit.attempts_in(scope))
    return Earlier(store, scope.node, attempt.leftovers if attempt else {})


def _holds_nodes(store: Hierarchy, node: str) -> bool:
    return any(not names.METADATA.isdisjoint(folder.files) for _, folder in store.tree.walk(node))


def _watch(visit: Visit, use: Use, presence: Presence) -> Watch:
    scope, project = use.scope, visit.project
    store = read_hierarchy(scope.root)
    was_blank = use.writes and not _holds_nodes(store, ".")
    if use.writes and scope.node == ".":
        makes_store = use.makes or was_blank or project.ledger.is_maker(visit.job, scope.root)
        if makes_store or not is_node(scope.root):
            state = state_of(scope, store.tree, without_flags=True)
            return Watch(
                use,
                presence,
                store,
                state,
                makes_store=makes_store,
                was_blank=was_blank,
                earlier=_earlier(visit, scope, store),
            )

    is_foreign = not use.writes and project.is_foreign(scope.root)
    look_at = _look_at_for_the_rule if use.is_crowded else _look_at
    look = look_at(visit, use, presence, store, is_foreign=is_foreign)
    is_own_and_identified = look.snapshot is not None and look.is_listed and not is_foreign
    if look.snapshot and is_own_and_identified:
        visit.keeper.identifier.remember(look.snapshot.nodes)
    item = _as_input(use, store, look.snapshot, look.tables, lazy=is_foreign or not look.is_listed)
    item = replace(item, etag=visit.etags.get(use.uri)) if use.uri else item
    visit.inputs.append(item)
    if look.deferred:
        visit.deferred[item] = look.deferred
    may_get_the_step = is_own_and_identified and not is_sealed(scope.root)
    return Watch(
        use,
        presence,
        store,
        look.state,
        counts_empty_files=is_foreign,
        was_blank=was_blank,
        is_listed=look.is_listed,
        earlier=_earlier(visit, scope, store) if may_get_the_step else None,
        item=item,
    )


class _Look(NamedTuple):
    state: str  # the fingerprint of the scope's files
    snapshot: StoreSnapshot | None
    is_listed: bool = True  # by this job, and not by an earlier one of its rule
    tables: Sequence[str] | None = None  # if they are known
    deferred: Deferred | None = None  # if it is identified while the step runs


def _look_at(visit: Visit, use: Use, presence: Presence, store: Hierarchy, *, is_foreign: bool) -> _Look:
    """List and identify a scope. The step does not wait for the identity of large raw data."""
    scope = use.scope
    state = state_of(scope, store.tree, without_flags=not is_foreign)
    if use.writes and presence.met_writers:
        # The files are changing, and that change could not be told from this job's.
        return _Look(state, None)
    if is_small(scope, store.tree):
        return _Look(state, _snapshot(visit, store, scope))
    if is_foreign:
        deferred = Deferred(visit.job, visit.project, visit.keeper.workers, store, scope)
        if deferred.prepare():
            return _Look(state, None, tables=tables_in(store, scope.node), deferred=deferred)
    with one_job_hashing(visit.project, scope):
        return _Look(state, _snapshot(visit, store, scope))


def _look_at_for_the_rule(
    visit: Visit, use: Use, presence: Presence, store: Hierarchy, *, is_foreign: bool
) -> _Look:
    """List and identify a scope that many jobs only read. The first of them does that for all."""
    scope, run = use.scope, visit.project.run
    seen = _seen_by_another_job(visit, scope)
    if seen:
        return seen
    with one_job_hashing(visit.project, scope):
        seen = _seen_by_another_job(visit, scope)
        if seen:
            return seen
        state = state_of(scope, store.tree, without_flags=not is_foreign)
        snapshot = _snapshot(visit, store, scope)
        tables = tables_of_input(store, snapshot, scope.node)
        if not (snapshot.problem or presence.met_writers):
            run.set_seen(scope, Seen(state, tables))
        return _Look(state, snapshot, tables=tables)


def _seen_by_another_job(visit: Visit, scope: Scope) -> _Look | None:
    seen = visit.project.run.seen(scope)
    known = visit.project.cache.identities(scope) if seen else None
    return _Look(seen.fingerprint, known, is_listed=False, tables=seen.tables) if seen and known else None


def _as_input(
    use: Use, store: Hierarchy, snapshot: StoreSnapshot | None, tables: Sequence[str] | None, *, lazy: bool
) -> StepInput:
    root = use.scope.root
    snapshot = snapshot or StoreSnapshot(path=str(root), name=root.name)
    item = StepInput(
        snapshot.model_copy(update={"name": use.name or root.name}),
        store,
        use.uri,
        waiting_histories(root, with_parts=use.scope.node == "."),
        use.scope.node,
        use.with_surroundings,
        use.is_given,
    )
    return read_input(item, lazy=lazy, tables=tables)


def _snapshot(visit: Visit, store: Hierarchy, scope: Scope) -> StoreSnapshot:
    return Identifying(visit.job, visit.project, visit.keeper.workers, store, scope).snapshot()
