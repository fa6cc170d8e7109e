"""Carrying out a plan: the only code that removes or links a store's pixels."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from zarrtrail.forms import links
from zarrtrail.forms.changes import Changes, changes_for
from zarrtrail.forms.context import Context, ProvenPlan, Stopwatch
from zarrtrail.forms.options import Normalized
from zarrtrail.forms.pins import Pool
from zarrtrail.forms.proof import Doubt, Proven
from zarrtrail.forms.twins import chunks_of
from zarrtrail.models.errors import DataError, describe
from zarrtrail.models.snapshot import Place
from zarrtrail.store import journal, names
from zarrtrail.store.array import StoredArray, open_array
from zarrtrail.store.finder import is_pool


def apply(plan: ProvenPlan, context: Context, watch: Stopwatch) -> Normalized:
    """Pin, link, and then change the store in one transaction. The caller holds the store's claim."""
    try:
        with ExitStack() as leases:
            plan, pools = _pinned(plan, context, leases)
            changes = changes_for(plan, context, watch, _link(plan, context))
            _commit(plan, changes, pools, context)
    except (Doubt, DataError):
        journal.recover(plan.store.root)
        raise
    return Normalized(changes.outcome, plan.drops)


def _pinned(plan: ProvenPlan, context: Context, leases: ExitStack) -> tuple[ProvenPlan, list[Pool]]:
    """The plan with pins in place of the sources that may vanish, and the pools that it then uses."""
    folder, identifier = context.options.policy.pool, context.identifier
    used = {Path(store) for store in {array.dropped.source.store for array in plan.proven if array.theirs}}
    pools = {path: Pool(path) for path in used if is_pool(path)}
    wanted = folder and any(array.durability in ("volatile", "unknown") for array in plan.proven)
    if folder and wanted:
        pools.setdefault(folder, Pool(folder))
    for path in sorted(pools):
        leases.enter_context(pools[path].held())
    if not (folder and wanted and plan.drops):
        return plan, list(pools.values())
    pool, unpinnable = pools[folder], set()

    def pin(array: Proven) -> Proven:
        dropped, ours, theirs, durability = array
        store, digest = dropped.source.store, dropped.source_digest
        if durability not in ("volatile", "unknown") or store in unpinnable or not (theirs and digest):
            return array
        try:
            pinned = pool.pin(theirs, digest, identifier)
        except OSError as error:
            if durability == "volatile":
                raise Doubt(
                    f"its source {store} may be deleted, and cannot be pinned in {pool.folder}, "
                    f"which must be on the same file system ({describe(error)})"
                ) from None
            unpinnable.add(store)
            return array
        return Proven(
            dropped.model_copy(update={"source": Place(store=str(pool.folder), path=digest)}), ours, pinned
        )

    proven = identifier.workers.map(pin, plan.proven, sum(array.ours.size for array in plan.proven))
    pool.flush(
        (p.theirs for p in proven if p.theirs and p.dropped.source.store == str(pool.folder)),
        identifier.workers,
    )
    relative = {str(pool.folder): os.path.relpath(pool.folder, plan.location)}
    drops = plan.drops.with_arrays({array.dropped.path: array.dropped for array in proven}, relative)
    return replace(plan, proven=tuple(proven), drops=drops), list(pools.values())


def _link(plan: ProvenPlan, context: Context) -> int:
    """Returns the bytes that the store now shares."""
    root, is_linked = plan.store.root, plan.mode == "linked" and bool(plan.staying)
    if is_linked:
        links.mark_linked(root)
    shared = (
        links.link_twins(root, plan.twins, try_reflink=plan.reflinks, replace=is_linked) if plan.twins else 0
    )
    if is_linked and not plan.reflinks:
        links.protect(chunk for array in plan.staying for chunk in chunks_of(array, is_ours=True))
        _offer_to_siblings(plan, context)
    return shared


def _offer_to_siblings(plan: ProvenPlan, context: Context) -> None:
    """Pin the copies of inputs that could not be linked to, so that other results of those can link here."""
    nodes, comparison = plan.examination
    equal = {
        path
        for node, found in zip(nodes, comparison.findings, strict=True)
        if found.is_equal
        for path in node.arrays
    }
    folders = set(map(plan.store.tree.locate, equal))
    linked = {
        twin.chunk.path for twin in plan.twins if not twin.source.path.startswith(f"{plan.store.root}/")
    }
    copies = [
        array
        for array in plan.staying
        if array.folder in folders
        and linked.isdisjoint(chunk.path for chunk in chunks_of(array, is_ours=True))
    ]
    if copies and (folder := context.options.policy.pool):
        with suppress(DataError, OSError), (pool := Pool(folder)).held():
            for array in copies:
                if not (folder / (digest := array.digest(context.identifier.workers))).exists():
                    pool.pin(open_array(array.folder), digest, context.identifier)


def _commit(plan: ProvenPlan, changes: Changes, pools: list[Pool], context: Context) -> None:
    """Sidecars come first and arrays go last, so no reader ever sees an array without its chunks."""
    tree, policy = plan.store.tree, context.options.policy
    transaction = journal.Transaction(tree, context.identifier.workers)
    for name in names.SIDECARS:
        if tree.has_file(name) and name not in changes.files:
            transaction.remove(name)
    for path, data in changes.files.items():
        transaction.write(path, data)
    if not changes.leaving:
        transaction.commit()
        return
    check = stage_removals(plan, changes, transaction)

    def last_check() -> None:
        # Two stores that each took the other as their source meet here: at least one finds it gone.
        context.identifier.workers.map(check, plan.proven, sum(array.dropped.size for array in plan.proven))
        for pool in (pool for pool in pools if str(pool.folder) in changes.outcome.sources):
            pool.dependents.add_note(
                tree.root / names.PINS, link=not policy.is_published_by_copy(plan.location)
            )
        if policy.pool:
            Pool(policy.pool).add_reference(plan.location, changes.outcome.sources)

    transaction.commit(last_check)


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
        found = open_array(Path(folder))
        unchanged = found.same_files(proven) and not (complete and found.strays)
    except DataError:
        unchanged = False
    if not unchanged:
        raise Doubt(f"{proven.folder} changed while it was being checked; run the command again")
