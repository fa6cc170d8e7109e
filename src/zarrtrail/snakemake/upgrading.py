"""What a run does about the stores and pins that an earlier release or a plain run has left."""

import logging
import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Literal

from zarrtrail.files.documents import write_note
from zarrtrail.forms.protecting import (
    adopt_pins,
    is_unprotected,
    protect,
    rests_on,
    unprotected_message,
)
from zarrtrail.models.base import Model
from zarrtrail.pool.census import take_census
from zarrtrail.pool.freeing import fit_readers
from zarrtrail.snakemake.workspace import Workspace
from zarrtrail.steps.keeper import Keeper
from zarrtrail.steps.marks import recall
from zarrtrail.steps.scopes import stores_in

logger = logging.getLogger(__name__)


class Survey(Model):
    """A note that a project's older stores were checked. It lists the unprotected ones, from `results`."""

    schema_version: Literal[3] = 3
    unprotected: tuple[str, ...] = ()


def _file(workspace: Workspace) -> Path:
    return workspace.ledger.folder / "survey.json"


def note_unprotected(workspace: Workspace, stores: Iterable[Path]) -> None:
    survey = Survey(unprotected=tuple(os.path.relpath(store, workspace.ledger.home) for store in stores))
    earlier = recall(Survey, _file(workspace))
    if earlier and earlier != survey:
        write_note(_file(workspace), survey)


def warn_of_unprotected(workspace: Workspace) -> None:
    """Name the unprotected stores, also in a run that has nothing to do."""
    survey = recall(Survey, _file(workspace)) or Survey()
    stores = (workspace.ledger.home / path for path in survey.unprotected)
    names = [workspace.workdir.shown(os.path.normpath(store)) for store in stores if is_unprotected(store)]
    if names:
        more = f" (and {len(names) - 1:,} more)" if names[1:] else ""
        logger.warning("%s%s: %s", names[0], more, unprotected_message(workspace.ledger.home))


def survey_once(workspace: Workspace, keeper: Keeper, places: Iterable[Path]) -> None:
    """Go through the outputs that are older than a project's notes, before its first job."""
    if recall(Survey, _file(workspace)):
        return
    ledger, ownership = workspace.ledger, keeper.project.engine.ownership
    found = set(chain([workspace.results], places, workspace.patterns.existing_outputs()))
    outermost = [path for path in found if found.isdisjoint(path.parents) and os.path.lexists(path)]
    for place in outermost:
        ledger.add_links(place)
    stores = [store for store in workspace.stores(map(str, outermost)) if store.is_dir()]
    for store in filter(ledger.held, stores):
        ledger.set_unsettled(store)
    if workspace.pool.marker.exists():
        known = [store for store in stores if ledger.written(store) or not keeper.project.is_foreign(store)]
        shared = [store for store in known if ownership.may_change_form(store) and _may_share(keeper, store)]
        adopt_pins(workspace.pool, shared, private=[store for store in known if store not in shared])
        with keeper.problems.guarded(workspace.pool.folder):
            fit_readers(workspace.pool, take_census(workspace.pool, set(stores)))
    unprotected = (os.path.relpath(store, ledger.home) for store in stores if is_unprotected(store))
    write_note(_file(workspace), Survey(unprotected=tuple(unprotected)))


def _may_share(keeper: Keeper, store: Path) -> bool:
    request = keeper.request(store)
    return not (request.mode == "full" and request.reason)


def protect_dependents(workspace: Workspace, keeper: Keeper, modified: set[Path]) -> None:
    """Copy into the pool what unprotected stores take from raw data that a job is about to modify."""
    for store in {*stores_in(workspace.workdir.path), *workspace.stores()}:
        if not store.is_symlink() and store.is_dir() and rests_on(store, modified):
            logger.warning("copying the pixels of %s into the pool", workspace.workdir.shown(store))
            protect(store, workspace.keeping, keeper.workers)
