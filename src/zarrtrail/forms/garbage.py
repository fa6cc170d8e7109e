"""Which pins of a pool can be shown to be unneeded."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from zarrtrail.forms.dependents import tracks_its_store
from zarrtrail.forms.pins import PIN_NAME, Pool
from zarrtrail.forms.store import ShallowStore, lost_sidecar
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import RefusedError
from zarrtrail.models.shallow import PoolNote
from zarrtrail.store import names
from zarrtrail.store.documents import read_model
from zarrtrail.store.finder import is_node, is_shallow_zip
from zarrtrail.store.hierarchy import open_hierarchy
from zarrtrail.store.workers import Workers

_ZIPS = (".zip", ".ozx")


def stores_and_pools(folder: Path) -> Iterator[Path]:
    """The stores and pools below a folder, hidden or linked ones too. It fails where it cannot look."""
    seen, in_a_store = set(), set()
    for path, children, files in os.walk(folder, onerror=_unless_gone, followlinks=True):
        repeated = (identity := os.path.realpath(path)) in seen
        seen.add(identity)
        is_pool = names.POOL in files
        is_ours = names.SHALLOW in files or names.PINS in files or names.WORK in children
        is_inside, is_zarr = os.path.dirname(path) in in_a_store, not names.METADATA.isdisjoint(files)
        if is_inside or is_zarr:
            in_a_store.add(path)
        if not repeated and (is_pool or is_ours or (is_zarr and not is_inside)):
            yield Path(identity)
        if not (repeated or is_inside):
            yield from filter(
                is_shallow_zip, (Path(identity, name) for name in files if name.lower().endswith(_ZIPS))
            )
        skipped = filter(PIN_NAME.fullmatch, children) if is_pool else ()
        children[:] = (
            []
            if is_ours or repeated or ".zarray" in files
            else sorted({*children} - {*skipped, "lost+found"})
        )


def _unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


@dataclass
class Census:
    """What is known about the users of one pool."""

    needed: set[str] = field(default_factory=set)
    doubts: list[str] = field(default_factory=list)
    spent_notes: list[Path] = field(default_factory=list)
    untracked: list[Path] = field(default_factory=list)  # stores' notes that the pool has no link to


def take_census(pool: Pool, searched: set[Path], workers: Workers) -> Census:
    """`searched` are the stores that were found near the pool. The pool's notes lead to the others."""
    notes = {file: read_model(PoolNote, file) for file in pool.dependents.notes()}
    places = {file: set(filter(is_node, pool.dependents.places(note))) for file, note in notes.items()}
    census, pins, found_near = Census(), {pin.name for pin in pool.pins()}, set[str]()
    linked = {file.stat().st_ino for file in notes if tracks_its_store(file)}
    for root in {*searched, *(place for found in places.values() for place in found)}:
        store = open_hierarchy(root)
        own = read_model(PoolNote, root / names.PINS) if (root / names.PINS).exists() else None
        if not (store.sidecar or own) and (problem := lost_sidecar(store)):
            raise RefusedError(problem)
        census.needed |= ShallowStore(store, Identifier(workers)).pins() | set(own.pins if own else ())
        if store.sidecar and root.is_dir() and not (own or store.tree.has_file(names.README)):
            found_near.add(store.sidecar.plan.store)
        elif own and root in searched and not pins.isdisjoint(own.pins):
            found_near.add(own.token)
            census.untracked += [] if (root / names.PINS).stat().st_ino in linked else [root / names.PINS]
    for file, note in notes.items():
        if tracks_its_store(file):
            is_spent = file.stat().st_nlink == 1
            census.needed |= set(() if is_spent else note.pins)
            census.spent_notes += [file] * is_spent
        elif not note.token:  # format 1 names no pins, and a newer store in its place says nothing of its own
            if note.store not in found_near:
                census.needed |= pins
                census.doubts.append(_doubt(note, file))
        elif note.token in found_near:
            census.spent_notes.append(file)
        else:
            census.needed |= set(note.pins)
            if not any(_token(place) == note.token for place in places[file]) and not pins.isdisjoint(
                note.pins
            ):
                census.doubts.append(_doubt(note, file))
    return census


def _token(store: Path) -> str | None:
    return read_model(PoolNote, store / names.PINS).token if (store / names.PINS).exists() else None


def _doubt(note: PoolNote, file: Path) -> str:
    return (
        f"{note.store} may have been moved or deleted, so the pins that it could need are kept. "
        f"If no shallow copy of it is left anywhere, run: rm {shlex.quote(str(file))}"
    )
