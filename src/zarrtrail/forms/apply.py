"""Carrying out a plan: the only code that drops a store's arrays."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from zarrtrail.files import journal, names
from zarrtrail.files.access import WRITABLE
from zarrtrail.files.own_entry import write_own_entry
from zarrtrail.files.urls import is_remote
from zarrtrail.forms.changes import Changes, changes_for, outcome_of
from zarrtrail.forms.cloning import clone_equal_chunks, has_reflinks
from zarrtrail.forms.context import Context, ProvenPlan, Stopwatch
from zarrtrail.forms.obstacles import first_symbolic_link
from zarrtrail.forms.options import Normalized
from zarrtrail.forms.private import mark_linked
from zarrtrail.forms.proof import Doubt, Proven, on_pin
from zarrtrail.forms.sharing import Shared, own_chunks, share
from zarrtrail.models.errors import DataError, ZarrtrailError
from zarrtrail.models.shallow import HeldPlan
from zarrtrail.ngff.array import StoredArray, list_array, open_array
from zarrtrail.ngff.finder import is_linked
from zarrtrail.ngff.tree import Tree
from zarrtrail.pool.pins import Pool, readers_of_array


def apply(plan: ProvenPlan, context: Context, watch: Stopwatch) -> Normalized:
    """Bring a store as far as its request's goal. The caller holds the store's claim."""
    goal = plan.request.goal
    try:
        reflinks = has_reflinks(plan.store.tree)
        if reflinks and plan.request.mode == "linked":
            plan = replace(plan, sharing=None)  # reflinks save as much, and leave the files writable
        sharing_blocks = _share_blocks(plan, context) if reflinks and not plan.request.earlier else 0
        shared = Shared() if goal == "in use" else _share_files(plan, context)
        if goal == "shared":
            sources = [
                (array.theirs, array.dropped.source_digest or "") for array in plan.proven if array.theirs
            ]
            evidence = context.identifier.evidence([*shared.hashed, *sources])
            return Normalized(outcome_of(plan, shared.size), evidence=evidence)
        with ExitStack() as claims:
            if plan.is_dropping:
                plan = _with_pins(plan, context, claims)
            changes = changes_for(plan, context, watch, max(sharing_blocks, shared.size))
            _commit(plan, changes, context)
    except (Doubt, DataError):
        journal.recover(plan.store.root)
        raise
    return Normalized(changes.outcome, _held(plan) if goal == "in use" else None)


def _held(plan: ProvenPlan) -> HeldPlan | None:
    """What is left to do when a store comes to rest, if anything."""
    folder = plan.request.keeping.pool
    if plan.sharing is None or not folder:
        return None
    findings = plan.examination.comparison.findings
    pool_has_some = any(finding.node.digest and Pool(folder).has(finding.node.digest) for finding in findings)
    if plan.drops or plan.unchanged_sizes or plan.sharing.near or pool_has_some:
        return HeldPlan(drops=plan.drops, sharing=plan.sharing)
    return None


def _staying(plan: ProvenPlan) -> list[str]:
    leaving = plan.drops.arrays if plan.drops and plan.is_dropping else {}
    return [path for node in plan.examination.nodes for path in node.arrays if path not in leaving]


def _share_blocks(plan: ProvenPlan, context: Context) -> int:
    """Reflink equal chunks to their inputs. Returns the shared bytes of the arrays that stay."""
    tree = plan.store.tree
    if plan.attention or first_symbolic_link(tree):
        return 0
    sources = []
    for finding in plan.examination.comparison.findings:
        if not finding.counterpart:
            continue
        trace = context.origins.trace(finding.counterpart)
        places = (*trace.on_disk, *(array.source for array in trace.planned))
        for place in (place for place in places if not is_remote(place.store)):
            with suppress(ZarrtrailError, OSError):
                sources.append(open_array(Path(place.store, place.path)))
    sources = [array for array in sources if array.is_on_disk]
    workers = context.identifier.workers
    giving = [array.ours for array in plan.proven if plan.is_dropping and array.kept_by == "own"]
    clone_equal_chunks(tree, giving, sources, workers)
    return clone_equal_chunks(tree, [list_array(tree, path) for path in _staying(plan)], sources, workers)


def _share_files(plan: ProvenPlan, context: Context) -> Shared:
    request = plan.request
    if plan.sharing is None or not request.keeping.pool:
        return Shared()
    offers = {*plan.sharing.offers, *request.wanted}
    if not plan.is_dropping:
        offers.update(array.dropped.digest for array in plan.proven)
    paths = [path for path in _staying(plan) if not request.named_by_a_rule(path)]
    pool = Pool(request.keeping.pool)
    if not (offers or pool.marker.exists()):
        return Shared()
    tree = Tree(plan.store.root)  # sharing blocks may have replaced files
    return share(tree, paths, pool, context.identifier, offers=offers, near=plan.sharing.near)


def _with_pins(plan: ProvenPlan, context: Context, claims: ExitStack) -> ProvenPlan:
    """The plan with a durable pin for each array that has no stable source. `claims` gets the pool's."""
    folder, identifier = plan.request.keeping.pool, context.identifier
    needing = [array for array in plan.proven if array.kept_by in ("pin", "own")]
    if not (needing and folder and plan.drops):
        return plan
    pool = Pool(folder)
    claims.enter_context(pool.held())
    pinned = {array.dropped.path: _pinned(array, plan.store.root, pool, context) for array in needing}
    for array in pinned.values():
        assert array.theirs
        if not pool.open_to(array.theirs, readers_of_array(array.ours, pool.folder)):
            raise Doubt(f"not all who can read it could read its pixels in {array.theirs.folder}")
    pool.keep_for_shallow_store(
        (array.theirs for array in pinned.values() if array.theirs), identifier.workers
    )
    relative = {str(pool.folder): os.path.relpath(pool.folder, plan.location)}
    drops = plan.drops.with_arrays({path: array.dropped for path, array in pinned.items()}, relative)
    proven = tuple(pinned.get(array.dropped.path, array) for array in plan.proven)
    return replace(plan, proven=proven, drops=drops)


def _pinned(array: Proven, root: Path, pool: Pool, context: Context) -> Proven:
    """The array on a pin: the one that the plan has found, or else one made of its own chunks."""
    identifier, digest = context.identifier, array.dropped.digest
    pin = pool.find(array.dropped.source.path) if array.theirs else None
    if array.theirs and pin and pin.same_files(array.theirs):
        return array._replace(theirs=pin)
    ours = open_array(array.ours.folder)  # sharing blocks may have replaced files
    if not (ours.same_files(array.ours) or identifier.digest(ours) == digest):
        raise Doubt(f"{ours.folder} changed while it was being checked; run the command again")
    pool.forget_attempt(ours, digest)
    pin = pool.intact(digest, identifier, twin=ours)
    if not pin:
        mark_linked(root)
        readers = readers_of_array(ours, pool.folder)
        pin = pool.take(ours, digest, identifier, readers, linkable=own_chunks(ours), may_copy=True)
    if not pin:
        raise Doubt(f"{pool.folder / digest} does not hold what was put there")
    return on_pin(array.dropped, ours, pin)._replace(was_compared=array.was_compared)


def _commit(plan: ProvenPlan, changes: Changes, context: Context) -> None:
    """Write the changes in one transaction.

    Sidecars come first and arrays go last, so no reader ever sees an array without its chunks.
    """
    tree, keeping = plan.store.tree, plan.request.keeping
    transaction = journal.Transaction(tree, context.identifier.workers)
    for name in names.SIDECARS:
        if tree.has_file(name) and name not in changes.files:
            transaction.remove(name)
    write_own_entry(transaction, tree, changes.entry)
    for path, data in changes.files.items():
        transaction.write(path, data)
    if not changes.leaving:
        transaction.commit()
        return
    check = stage_removals(plan, changes, transaction)
    if is_linked(tree.root) and not _keeps_shared_files(plan):
        transaction.remove(names.LINKED)

    def last_check() -> None:
        # Two stores that each took the other as their stable source meet here: at least one finds it gone.
        context.identifier.workers.map(check, plan.proven, sum(array.dropped.size for array in plan.proven))
        if keeping.pool and names.PINS in changes.files:
            is_copied = keeping.is_published_by_copy(plan.location)
            Pool(keeping.pool).dependents.add_note(tree.root / names.PINS, link=not is_copied)

    transaction.commit(last_check)
    if not plan.contribution.contract:  # BIOMERO refuses a dropped label whose folder exists
        _leave_empty_labels(plan)


def _leave_empty_labels(plan: ProvenPlan) -> None:
    """Leave an empty folder for each dropped label, so that a listing of `labels` still shows it."""
    assert plan.drops
    for node in plan.drops.nodes:
        if node.image and node.arrays:
            with suppress(OSError):  # no restore needs it
                (plan.store.root / node.path).mkdir()


def _keeps_shared_files(plan: ProvenPlan) -> bool:
    """Whether a file that stays in the store is shared or read-only."""
    tree = plan.store.tree
    leaving = {f"{array.ours.folder}/{key}" for array in plan.proven for key in array.ours.chunks}
    files = (tree.locate(path) for path, _ in tree.files() if not path.startswith(".zarrtrail"))
    staying = (os.lstat(file) for file in files if file not in leaving)
    return any(status.st_nlink > 1 or not status.st_mode & WRITABLE for status in staying)


def stage_removals(
    plan: ProvenPlan, changes: Changes, transaction: journal.Transaction
) -> Callable[[Proven], None]:
    """Add the removals to a transaction. Returns the check for each array once they are in place."""
    for stray in changes.strays:
        transaction.move(stray, names.join(names.STRAYS, stray))
    parked: dict[str, str] = {}
    for folder, arrays in changes.leaving.items():
        aside = transaction.remove(folder)
        parked |= {path: plan.store.tree.locate(aside + path[len(folder) :]) for path in arrays}

    def check(proven: Proven) -> None:
        _require_unchanged(proven.ours, parked[proven.dropped.path], complete=True)
        if proven.theirs:
            _require_unchanged(proven.theirs, proven.theirs.folder, complete=False)

    return check


def _require_unchanged(proven: StoredArray, folder: str, *, complete: bool) -> None:
    try:
        found = open_array(folder)
        unchanged = found.same_files(proven) and not (complete and found.strays)
    except DataError:
        unchanged = False
    if not unchanged:
        raise Doubt(f"{proven.folder} changed while it was being checked; run the command again")
