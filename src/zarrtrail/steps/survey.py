"""Finding the dependents and links that no job of ours has noted, such as those of an earlier release."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from zarrtrail.forms.pins import Pool
from zarrtrail.forms.sources import Source
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.steps.notes import Notes
from zarrtrail.steps.scopes import root_of, stores_in
from zarrtrail.store import names
from zarrtrail.store.finder import is_pool, is_shallow
from zarrtrail.store.hierarchy import open_hierarchy
from zarrtrail.store.workers import Workers

logger = logging.getLogger(__name__)


def _pin_again(root: Path, pool: Pool) -> None:
    """A store whose pins were deleted falls back on its origins, which a rerun may delete in turn."""
    store = ShallowStore(open_hierarchy(root), Identifier(Workers(1)))
    lost = [
        dropped
        for path, source in store.sources(False).items()
        if (dropped := store.hierarchy.dropped[path]).is_pinned
        and isinstance(source, Source)
        and not is_pool(source.way[-1])
    ]
    if lost:
        with pool.held():
            arrays = [store.locator.find(dropped).array for dropped in lost]
            pool.flush(
                [pool.pin(a, store.identifier.digest(a), store.identifier) for a in arrays], Workers(1)
            )
            if (root / names.PINS).exists():
                pool.dependents.add_note(root / names.PINS)


def register_dependents(notes: Notes, folder: Path, *, every: bool = False) -> None:
    """Enter a folder's shallow stores in the pool. Those that a job made are in it already."""
    for store in filter(is_shallow, stores_in(folder)):
        try:
            if every or not notes.written(store):
                notes.pool.register(store)
                _pin_again(store, notes.pool)
        except (ZarrtrailError, OSError) as error:
            logger.warning("%s is not protected from changes to its source: %s", store, describe(error))


def survey(notes: Notes, outputs: Iterable[Path]) -> None:
    """Once for each project, go through the outputs that are older than its notes."""
    if (done := notes.folder / "surveyed").exists():
        return
    found = set(outputs)
    for place in (path for path in found if found.isdisjoint(path.parents) and os.path.lexists(path)):
        notes.add_links(place)
        register_dependents(notes, root_of(place) or place, every=True)
    done.parent.mkdir(parents=True, exist_ok=True)
    done.touch()
