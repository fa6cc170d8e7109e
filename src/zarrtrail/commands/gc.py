"""`gc`: pins that no store needs any more."""

import secrets
import shutil
from pathlib import Path

from zarrtrail.forms.garbage import Census, stores_and_pools, take_census
from zarrtrail.forms.pins import Pool, bytes_held
from zarrtrail.models.errors import RefusedError, ZarrtrailError, describe
from zarrtrail.models.shallow import PoolNote
from zarrtrail.models.status import Garbage
from zarrtrail.store import names
from zarrtrail.store.arguments import existing_folder
from zarrtrail.store.documents import read_model
from zarrtrail.store.files import StrPath
from zarrtrail.store.finder import is_pool
from zarrtrail.store.workers import Workers


def _census(pool: Pool, results: Path) -> Census:
    try:
        folders = {results}
        if pool.folder.match(names.DEFAULT_POOL):  # its stores lie around it, even if only the pool was named
            folders = {min(results, pool.folder.parents[1], key=lambda folder: len(folder.parts))}
        elif results == pool.folder:
            notes = (read_model(PoolNote, file) for file in pool.dependents.notes())
            folders |= {place.parent for note in notes for place in pool.dependents.places(note)}
        found = {path for folder in folders for path in stores_and_pools(folder) if not is_pool(path)}
        return take_census(pool, found, Workers(1))
    except (ZarrtrailError, OSError) as error:
        raise RefusedError(f"cannot tell which pins are needed: {describe(error)}") from None


def _clear(pool: Pool, pins: list[Path], census: Census) -> None:
    # Stores that came by copy are entered first, so that they may be moved from now on.
    for note in census.untracked:
        pool.dependents.add_note(note)
    for pin in pins:
        # Half a pin under its own name would be taken for a changed source.
        shutil.rmtree(pin.rename(pin.with_name(f"{pin.name[:64]}.deleted-{secrets.token_hex(4)}")))
    for note in census.spent_notes:
        note.unlink()


def gc(results: StrPath, *, delete: bool = False) -> Garbage:
    """List the pins under a results folder that no store needs; with `delete`, remove them."""
    folder = existing_folder(results)
    unneeded, doubts, size = list[Path](), list[str](), 0
    for pool in [
        Pool(path) for path in stores_and_pools(folder) if is_pool(path) and path.is_relative_to(folder)
    ]:
        with pool.held(alone=True):
            census = _census(pool, folder)
            pins = [pin for pin in pool.pins() if pin.name.partition(".damaged-")[0] not in census.needed]
            size += bytes_held(pins)
            unneeded += pins
            doubts += census.doubts
            if delete:
                _clear(pool, pins, census)
    return Garbage(tuple(unneeded), size, delete, tuple(doubts))
