"""Bringing a store into use: full, private and writable, as it would be without zarrtrail."""

import logging
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from zarrtrail.files import journal
from zarrtrail.files.access import is_write_protected
from zarrtrail.files.durable import keeping_times
from zarrtrail.files.workers import Workers
from zarrtrail.forms.overwritten import refuse_if_overwritten
from zarrtrail.forms.private import copy_shared_files, make_private
from zarrtrail.forms.rebuilding import Rebuilding
from zarrtrail.forms.restore import restore_in_place
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import ZarrtrailError
from zarrtrail.models.shallow import HeldPlan
from zarrtrail.ngff.finder import is_linked, is_shallow
from zarrtrail.ngff.hierarchy import open_hierarchy, read_sidecar
from zarrtrail.steps.project import Project

logger = logging.getLogger(__name__)


def _needs_opening(store: Path, *, private: bool) -> bool:
    """Whether a store must be restored or copied. A full, write-protected one is handed over as it is."""
    return is_shallow(store) or (private and is_linked(store) and not is_write_protected(store))


def bring_into_use(project: Project, store: Path, workers: Workers, *, private: bool = True) -> None:
    """Make a store full, and note what it is to become again. Unless `private`, read-only links will do."""
    journal.undo_interrupted(store)
    if not _needs_opening(store, private=private):
        return
    refuse_if_overwritten(store, workers)
    workdir = project.workdir
    if project.run.mark("opened", store):
        what = "restoring %s" if is_shallow(store) else "giving %s files of its own"
        logger.warning(what, workdir.shown(store))
    with keeping_times([store]):
        # What fails here is tried again below, which says why it cannot be done.
        with workdir.lease("opening", store), suppress(ZarrtrailError, OSError):
            _do_a_share_of_the_work(project, store, workers, private=private)
        with workdir.lease("opening", store, alone=True):
            if _needs_opening(store, private=private):
                _finish(project, store, workers, private=private)


def _do_a_share_of_the_work(project: Project, store: Path, workers: Workers, *, private: bool) -> None:
    """Copy those portions of a store that no other waiting job is copying."""

    def turns(portion: str) -> AbstractContextManager[bool]:
        return project.workdir.lease("portions", store / portion, alone=True, wait=False)

    if is_shallow(store):
        shallow = ShallowStore(open_hierarchy(store), Identifier(workers))
        if shallow.hierarchy.sidecar:
            Rebuilding(shallow, shallow.hierarchy.tree, link=not private).build(turns)
    elif _needs_opening(store, private=private):
        copy_shared_files(store, workers, turns)


def _finish(project: Project, store: Path, workers: Workers, *, private: bool) -> None:
    sidecar = read_sidecar(store)
    if sidecar:
        project.ledger.set_held(store, HeldPlan(drops=sidecar.plan))
    project.ledger.set_unsettled(store)
    project.runs.forget_evidence(store)
    restore_in_place(store, workers, link=not private)
    if private and is_linked(store):
        make_private(store, workers)
    project.runs.forget_seen(store)
