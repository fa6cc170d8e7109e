"""`gc`: pins that no store needs any more."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from zarrtrail.models.errors import RefusedError, ZarrtrailError, describe
from zarrtrail.models.status import Garbage
from zarrtrail.shallow.pins import Pool, bytes_held
from zarrtrail.store import names
from zarrtrail.store.arguments import existing_folder
from zarrtrail.store.documents import read_json
from zarrtrail.store.files import StrPath
from zarrtrail.store.finder import is_pool
from zarrtrail.store.hierarchy import read_sidecar


def _search(results: Path) -> Iterator[Path]:
    """Pools, and folders with a shallow record. Unlike other commands, it looks into hidden folders too."""
    seen = set()
    for folder, children, files in os.walk(results, onerror=_raise, followlinks=True):
        found = names.POOL in files or names.SHALLOW in files or names.WORK in children
        repeated = (identity := os.path.realpath(folder)) in seen
        seen.add(identity)
        if found and not repeated:
            yield Path(identity)
        if found or repeated or ".zarray" in files:
            children.clear()


def _raise(error: OSError) -> None:
    raise error


def _needed_by(store: Path) -> set[str]:
    if (store / names.JOURNAL).exists():
        raise RefusedError(f"a change to {store} was interrupted; run that command again")
    record = read_sidecar(store)
    # By name alone: a pin is kept even for a store that has lost its way to this pool.
    return {array.source.path for array in record.plan.arrays.values()} if record else set()


def gc(results: StrPath, *, delete: bool = False) -> Garbage:
    """List the pins under a results folder that no shallow store refers to; with `delete`, remove them."""
    folder = existing_folder(results)
    unreferenced: list[Path] = []
    size = 0
    for pool in [Pool(found) for found in _search(folder) if is_pool(found) and found.is_relative_to(folder)]:
        with pool.held(alone=True):
            try:
                stores = {found for found in _search(folder) if not is_pool(found)}
                stores |= {Path(read_json(note)["store"]) for note in pool.dependent_notes()}
                needed = {name for store in stores for name in _needed_by(store)}
            except (ZarrtrailError, OSError, KeyError) as error:
                raise RefusedError(f"cannot tell which pins are needed: {describe(error)}") from None
            pins = [pin for pin in pool.pins() if pin.name not in needed]
            size += bytes_held(pins)
            unreferenced += pins
            for pin in pins if delete else ():
                # Half a pin under its own name would be taken for a changed source.
                shutil.rmtree(pin.rename(pin.with_name(f"{pin.name}.deleted")))
    return Garbage(tuple(unreferenced), size, delete)
