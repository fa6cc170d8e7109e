"""The stores that `normalize` leaves as they are, without comparing pixels."""

from pathlib import Path

from zarrtrail.files.paths import real
from zarrtrail.forms.context import Context
from zarrtrail.forms.inputs import Inputs
from zarrtrail.forms.options import Request
from zarrtrail.forms.outcomes import full_outcome, link_outcome, pass_through, read_outcome
from zarrtrail.forms.sources import SourceError, is_unasked
from zarrtrail.forms.store import ShallowStore
from zarrtrail.models.errors import DataError, InputError, RefusedError
from zarrtrail.models.outcome import DROPPING_MODES, Outcome
from zarrtrail.ngff.attributes import is_shallow_image
from zarrtrail.ngff.discovery import discover
from zarrtrail.ngff.finder import enclosing_store
from zarrtrail.ngff.hierarchy import Hierarchy

OUT_OF_DATE = "it is shallow, but its sidecars are out of date; a real run will restore it and decide again"


def screen(path: Path, inputs: Inputs) -> Outcome | None:
    """The outcome of a store that must be left untouched, or None if it may be normalized."""
    root = real(path)
    if path.is_symlink():
        return link_outcome(path)
    other = pass_through(path)
    if other:
        return other
    overlap = inputs.overlapping(root)
    if overlap:
        relation = "is" if overlap == root else "overlaps"
        return full_outcome(root, f"it {relation} the input {overlap}, and inputs are never changed")
    outer = enclosing_store(root)
    if outer != root:
        return full_outcome(root, f"it is part of the store {outer}; normalize that instead", attention=True)
    return None


def _is_as_planned(shallow: ShallowStore) -> bool:
    """Whether this is the store that the sidecar was written for, perhaps moved, and not an edited copy."""
    store = shallow.hierarchy
    assert store.sidecar
    plan = store.sidecar.plan
    elsewhere = Path(plan.store)
    if elsewhere.name != store.root.name or (elsewhere != store.root and elsewhere.exists()):
        return False
    nodes = discover(store)
    on_disk = Hierarchy(store.tree, None)
    if [node.path for node in nodes] != list(plan.by_path) or store.dropped.keys() != plan.arrays.keys():
        return False
    kept = (node for node in nodes if node.arrays[0] not in store.dropped)
    return all(
        shallow.identifier.digest(shallow.array(node.arrays[0])) == plan.by_path[node.path].digest
        for node in kept
    ) and all(is_shallow_image(on_disk.attributes(group)) for group in store.hidden)


def outcome_if_still_shallow(store: ShallowStore, context: Context, request: Request) -> Outcome | None:
    """The outcome of a store that is shallow already. None if it must be restored and decided again."""
    sidecar = store.hierarchy.sidecar
    if not sidecar:
        raise RefusedError(
            f"{store.root} was made shallow by another program; restore it with --root NAME=PATH first"
        )
    try:
        outcome = read_outcome(store.root).model_copy(update={"path": str(store.root)})
    except (DataError, InputError):
        return None
    wanted = context.partner.contract if context.partner else None
    keeps_form = request.mode in DROPPING_MODES and wanted in (None, sidecar.contract)
    if not (keeps_form and _is_as_planned(store)):
        return None
    for path, found in store.sources(False).items():
        dropped = store.hierarchy.dropped[path]
        if isinstance(found, SourceError) and dropped.source_digest and not is_unasked(dropped.source):
            raise found
    return outcome
