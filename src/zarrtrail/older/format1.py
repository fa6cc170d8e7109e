"""Reading format 1, which release 0.1.0 wrote."""

from collections.abc import Iterable
from pathlib import Path

from zarrtrail.files.documents import Json, as_bytes, parse, read_json, validate
from zarrtrail.files.file_tree import FileTree
from zarrtrail.files.own_entry import read_own_entry
from zarrtrail.models.errors import DataError
from zarrtrail.models.shallow import HeldPlan, Plan, PoolNote, ShallowSidecar


def _is_json_object(text: str) -> bool:
    try:
        parse(as_bytes(text), "the document")
    except DataError:
        return False
    return True


def upgraded_sidecar(sidecar: ShallowSidecar, path: Path) -> ShallowSidecar:
    """A sidecar in format 2 or later.

    Format 1 hides exactly the dropped images, and took documents without checking that they are JSON.
    """
    if sidecar.schema_version > 1:
        return sidecar
    if sidecar.plan.dropped_images != sidecar.hidden.keys():
        raise DataError(f"{path} is not a valid ShallowSidecar: {ShallowSidecar.WRONGLY_HIDDEN}")
    broken = {text for text in set(sidecar.documents.values()) if not _is_json_object(text)}
    unreadable = tuple(name for name, text in sidecar.documents.items() if text in broken)
    return sidecar.model_copy(update={"schema_version": 2, "unreadable": unreadable})


def upgraded_pool_note(note: PoolNote, pins: Iterable[str]) -> PoolNote:
    """A pool's note with its pins and its token. `pins` are all that the pool has.

    A note of format 1 names no pin, so its store may need any. The store is known by its path alone.
    """
    if note.token:
        return note
    return note.model_copy(update={"pins": tuple(pins), "token": note.store})


def token_of(root: Path, sidecar: ShallowSidecar) -> str | None:
    """The token of a store of format 1 that needs pins. None for any other store.

    Such a store holds no note on its pins, and its outcome has no mode.
    """
    outcome = read_own_entry(FileTree(root)).outcome
    is_format_1 = outcome is not None and not outcome.get("mode")
    has_pins = any(array.is_pinned for array in sidecar.plan.arrays.values())
    return sidecar.plan.store if is_format_1 and has_pins else None


def read_held_plan(path: Path) -> HeldPlan:
    """A held plan. Format 1 stored the arrays to drop, and nothing around them."""
    stored = read_json(path)
    if "nodes" in stored:
        return HeldPlan(drops=validate(Plan, stored, path))
    return validate(HeldPlan, stored, path)


def upgraded_store_note(stored: Json) -> Json:
    """The ledger's note on a store, without a key that is no longer kept."""
    return {key: value for key, value in stored.items() if key != "modifier"}
