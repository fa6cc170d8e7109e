"""What `normalize` settles without comparing pixels."""

import os
from pathlib import Path

from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, InputError, RefusedError
from zarrtrail.models.outcome import Outcome
from zarrtrail.shallow.inputs import Inputs
from zarrtrail.shallow.options import Context
from zarrtrail.shallow.proof import Doubt
from zarrtrail.shallow.restore import restore_arrays
from zarrtrail.shallow.sources import Locator
from zarrtrail.store import names
from zarrtrail.store.array import list_array
from zarrtrail.store.attributes import is_shallow_image
from zarrtrail.store.documents import read_model
from zarrtrail.store.files import real
from zarrtrail.store.finder import enclosing_store, is_node, is_zipped
from zarrtrail.store.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.store.ngff import discover, may_hold_images
from zarrtrail.store.tree import Tree


def size_on_disk(path: Path) -> int:
    if not path.is_dir():
        return path.stat().st_size
    return sum(
        os.lstat(os.path.join(folder, name)).st_size for folder, _, files in os.walk(path) for name in files
    )


def full_outcome(
    path: Path, reason: str, *, skipped: bool = False, attention: bool = False, failed: bool = False
) -> Outcome:
    size = 0 if path.is_symlink() else size_on_disk(path)
    return Outcome(
        path=str(path),
        result="skipped" if skipped else "kept-full",
        decision="skip-passthrough" if skipped else "keep-full",
        reason=reason,
        bytes_before=size,
        bytes_after=size,
        attention=attention,
        failed=failed,
    )


def pass_through(path: Path) -> Outcome | None:
    """The outcome of anything but an OME-Zarr folder."""
    root = real(path)
    if is_zipped(root):
        return full_outcome(root, "it is a zipped store, which is never modified")
    if not (is_node(root) and may_hold_images(root)):
        return full_outcome(root, f"{path} is not an OME-Zarr folder", skipped=True)
    return None


def screen(path: Path, inputs: Inputs) -> Outcome | None:
    """The outcome of a store in which nothing may be written, not even a lock."""
    root = real(path)
    if path.is_symlink():
        return full_outcome(real(path.parent) / path.name, f"it is a link to {root}, which is left alone")
    if other := pass_through(path):
        return other
    if overlap := inputs.overlapping(root):
        relation = "is" if overlap == root else "overlaps"
        return full_outcome(root, f"it {relation} the input {overlap}, and inputs are never changed")
    if (outer := enclosing_store(root)) != root:
        return full_outcome(root, f"it is part of the store {outer}; normalize that instead", attention=True)
    return None


def refuse_links(tree: Tree) -> None:
    for parent, folder in tree.walk():
        if folder.links:
            link = names.join(parent, min(folder.links))
            raise Doubt(
                f"its pixels are unchanged, but {link} is a symbolic link; have the step write real files"
            )
    if tree.has_folder(names.STRAYS):
        raise Doubt(f"it holds {names.STRAYS} from another store; move those files away")


def _is_as_recorded(store: Hierarchy, identifier: Identifier) -> bool:
    """Whether this is the store that the record was written for, perhaps moved, and not an edited copy."""
    assert store.sidecar
    plan = store.sidecar.plan
    elsewhere = Path(plan.store)
    if elsewhere.name != store.root.name or (elsewhere != store.root and elsewhere.exists()):
        return False
    nodes = discover(store)
    if [node.path for node in nodes] != list(plan.by_path) or store.dropped.keys() != plan.arrays.keys():
        return False
    kept = [node for node in nodes if node.arrays[0] not in store.dropped]
    return all(
        identifier.digest(list_array(store.tree, node.arrays[0])) == plan.by_path[node.path].digest
        for node in kept
    ) and all(is_shallow_image(Hierarchy(store.tree, None).attributes(image)) for image in store.hidden)


def already_shallow(root: Path, context: Context) -> Outcome | None:
    """The standing outcome. If the records are a copy's or out of date, the store is refilled instead."""
    options, roots, identifier = context.options, context.inputs.roots, context.identifier
    if not (root / names.SHALLOW).exists():
        raise RefusedError(f"{root} was made shallow by BIOMERO; restore it with --root NAME=PATH first")
    store = open_hierarchy(root)
    assert store.sidecar
    try:
        outcome = read_model(Outcome, root / names.OUTCOME).model_copy(update={"path": str(root)})
    except (DataError, InputError):
        outcome = None
    if outcome and options.contract in (None, store.sidecar.contract) and _is_as_recorded(store, identifier):
        locator = Locator(store, identifier, roots=roots)
        for omitted in store.dropped.values():
            if omitted.source_digest:
                locator.find(omitted, locator.looks_intact)
        return outcome
    if options.dry_run:
        reason = "it is shallow, but its records are out of date; a real run will refill it and decide again"
        return full_outcome(root, reason, attention=True).model_copy(
            update={"result": "normalized", "decision": "eligible"}
        )
    restore_arrays(store, Locator(store, identifier, roots=roots), identifier)
    return None
