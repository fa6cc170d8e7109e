"""The end of a run: each store gets its final form."""

from collections.abc import Callable, Sequence
from pathlib import Path

from zarrtrail.files import journal
from zarrtrail.forms.election import Election
from zarrtrail.models.outcome import DROPPING_MODES
from zarrtrail.ngff.finder import is_linked, is_shallow
from zarrtrail.pool.freeing import free_pins_of_full_stores
from zarrtrail.pool.pins import Pool
from zarrtrail.steps.keeper import Keeper
from zarrtrail.steps.opening import bring_into_use


def end_run(keeper: Keeper, stores: Sequence[Path], pool: Pool, vanishing: Callable[[Path], bool]) -> None:
    """Give each store its final form. If one must be made full, those early in `stores` are preferred.

    `vanishing` says that the engine is about to delete a store.
    """
    project = keeper.project
    project.roster.clear()
    unused = [store for store in stores if store.is_dir() and not project.runs.has_users(store, certain=True)]
    for store in unused:
        keeper.write_waiting_steps(store)
    ours = list(filter(project.engine.ownership.may_change_form, unused))
    for store in ours:
        with keeper.problems.guarded(store):
            follow_settings(keeper, store)
    # Inputs go first, so that they give the pool what other stores are to rest on.
    for store in sorted(project.ledger.all_unsettled(), key=lambda store: not project.ledger.wanted(store)):
        keeper.settle(store, at_end=True)

    election = Election(stores, keeper.workers, vanishing)
    for store in filter(is_shallow, ours):
        with keeper.problems.guarded(store):
            if keeper.request(store).mode in DROPPING_MODES:
                with project.workdir.lease("using", store, alone=True, wait=False) as is_unused:
                    if is_unused:
                        election.make_full_if_needed(store)
    with keeper.problems.guarded(pool.folder):
        free_pins_of_full_stores(pool)


def follow_settings(keeper: Keeper, store: Path) -> None:
    """Undo a form that is no longer allowed, as after a change of the settings, or that a crash cut short."""
    project = keeper.project
    if not (is_shallow(store) or is_linked(store) or journal.has_leftovers(store)):
        return
    note = project.ledger.written(store)
    is_asked = project.engine.wish(store, note.rule if note else None).is_asked
    mode = keeper.request(store).mode
    journal.undo_interrupted(store)
    if is_asked and mode not in DROPPING_MODES:
        with project.workdir.lease("using", store):
            bring_into_use(project, store, keeper.workers, private=mode == "full")
