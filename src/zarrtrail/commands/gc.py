"""`gc`: pins that no store needs any more."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from zarrtrail.arguments import existing_folder
from zarrtrail.files import names
from zarrtrail.files.documents import read_model
from zarrtrail.files.paths import StrPath, as_paths, is_in_any, real
from zarrtrail.models.errors import RefusedError, ZarrtrailError, describe
from zarrtrail.models.shallow import PoolNote
from zarrtrail.models.status import Garbage
from zarrtrail.ngff.finder import is_pool
from zarrtrail.pool.census import Census, pools_in, stores_and_pools, take_census
from zarrtrail.pool.freeing import fit_readers, held_alone, refresh_notes, remove_pin
from zarrtrail.pool.pins import Pool
from zarrtrail.pool.space import bytes_held, wholly_linked
from zarrtrail.provenance.logbook import Logbooks
from zarrtrail.provenance.results import results_in


def _census(pool: Pool, results: Path, gone: list[Path]) -> Census:
    try:
        folders = {results}
        if pool.folder.match(names.DEFAULT_POOL):  # its stores lie around it, even if only the pool was named
            folders = {min(results, pool.folder.parents[1], key=lambda folder: len(folder.parts))}
        elif results == pool.folder:
            notes = (read_model(PoolNote, file) for file in pool.dependents.notes())
            folders |= {place.parent for note in notes for place in pool.dependents.places(note)}
        found = {path for folder in folders for path in stores_and_pools(folder) if not is_pool(path)}
        return take_census(pool, found, gone)
    except (ZarrtrailError, OSError) as error:
        raise RefusedError(f"cannot tell which pins are needed: {describe(error)}") from None


def _unneeded(pool: Pool, census: Census) -> list[Path]:
    """The pins that no shallow store needs. One that a full store shares takes no space, and stays."""
    pins = [pin for pin in pool.pins() if not census.is_needed(pin)]
    shared = {pin for pin in wholly_linked(pins) if pool.find(pin.name) and "." not in pin.name}
    return [pin for pin in pins if pin not in shared]


def _doubt(store: str, results: Path) -> str:
    command = shlex.join(["zarrtrail", "gc", str(results), "--delete", "--forget", store])
    return (
        f"{store} may have been moved or deleted, so the pins that it could need are kept. "
        f"If no shallow copy of it is left anywhere, run: {command}"
    )


def _clear(pool: Pool, results: Path, gone: list[Path]) -> None:
    with held_alone(pool, lambda: _unneeded(pool, _census(pool, results, gone))) as is_held:
        if not is_held:
            return
        census = _census(pool, results, gone)
        for pin in _unneeded(pool, census):
            remove_pin(pin)
        refresh_notes(pool, census)
        fit_readers(pool, census)


def _forget_plain_results(folder: Path, gone: list[Path]) -> None:
    """Stop expecting the plain results that are gone from these places. Their steps stay in the logbook."""
    places = list(map(real, gone))
    for path, noted in results_in(folder, Logbooks()).noted.items():
        if not path.exists() and is_in_any(path, places):
            noted.logbook.forget(path)


def gc(results: StrPath, *, delete: bool = False, forget: StrPath | Iterable[StrPath] = ()) -> Garbage:
    """List the pins under a results folder that no store needs; with `delete`, remove them.

    `forget` names stores that `gc` cannot find, and of which no shallow copy is left. It also names
    deleted plain results, or folders of them, which `verify` is no longer to miss.
    """
    folder = existing_folder(results)
    gone = as_paths(forget)
    if delete and gone:
        _forget_plain_results(folder, gone)
    pools = pools_in(folder)
    unneeded = list[Path]()
    doubts = list[str]()
    size = 0
    for pool in pools:
        census = _census(pool, folder, gone)
        pins = _unneeded(pool, census)
        doubts += [_doubt(store, folder) for store in dict.fromkeys(census.doubtful)]
        size += bytes_held(pins)
        if delete:
            _clear(pool, folder, gone)
        unneeded += [pin for pin in pins if not (delete and pin.exists())]
    return Garbage(tuple(unneeded), size, delete, tuple(doubts))
