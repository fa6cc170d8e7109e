"""Restoring the stores that Snakemake is about to read while it plans, as after an edit of the rules."""

import fnmatch
from pathlib import Path

from zarrtrail.ngff.finder import is_shallow
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.snakemake.workspace import Workspace
from zarrtrail.steps.keeper import Keeper
from zarrtrail.steps.opening import bring_into_use


def stores_to_restore(workspace: Workspace) -> list[Path]:
    if not workspace.patterns.may_plan_with_stores:
        return []
    shallow = [
        store for store in workspace.noted_stores if is_shallow(store) and workspace.made_earlier(store)
    ]
    return [
        store
        for store in shallow
        if workspace.patterns.planning_reader(store) or _lacks_an_input(workspace, store)
    ]


def _lacks_an_input(workspace: Workspace, root: Path) -> bool:
    """Whether a rule's input is an array, a label or a document that a store has dropped."""
    tails = workspace.patterns.tails_in(root, outputs=False)
    if not tails:
        return False
    store = open_hierarchy(root)
    dropped = [path.split("/") for path in (*store.folders, *store.dropped, *store.absent)]
    return any(
        len(parts) == len(tail) and all(map(fnmatch.fnmatchcase, parts, tail))
        for tail in (tail.split("/") for tail in tails)
        for parts in dropped
    )


def restore_for_planning(keeper: Keeper, stores: list[Path]) -> None:
    for store in stores:
        with keeper.problems.guarded(store), keeper.project.workdir.lease("using", store):
            bring_into_use(
                keeper.project, store, keeper.workers, private=keeper.request(store).mode == "full"
            )
