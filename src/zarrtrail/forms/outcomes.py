"""The outcome of a store: reading it, writing it, and bringing it up to date."""

import os
from contextlib import suppress
from pathlib import Path

from zarrtrail.files import journal, names
from zarrtrail.files.addresses import is_sealed, sealed_kind
from zarrtrail.files.documents import read_json, validate
from zarrtrail.files.durable import keeping_times
from zarrtrail.files.own_entry import LISTED, OwnEntry, read_own_entry, write_own_entry
from zarrtrail.files.paths import real
from zarrtrail.files.urls import is_remote
from zarrtrail.files.workers import Workers
from zarrtrail.forms.store import ShallowStore
from zarrtrail.forms.unprotected import has_foreign_links
from zarrtrail.models.errors import DataError, ZarrtrailError, describe
from zarrtrail.models.outcome import Outcome
from zarrtrail.ngff.discovery import may_hold_images
from zarrtrail.ngff.finder import awaits_its_root, is_node, is_shallow
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.tree import Tree
from zarrtrail.provenance.reading import node_steps
from zarrtrail.provenance.steps import RecordedStep


def with_outcome(tree: Tree, outcome: Outcome) -> OwnEntry:
    """A store's own entry with this outcome in it."""
    stored = outcome.to_dict() | {"schema": 3, "unchanged": outcome.unchanged}
    return read_own_entry(tree)._replace(outcome=stored)


def write_outcome(root: Path, outcome: Outcome, workers: Workers) -> None:
    with keeping_times([root]), journal.changing(root):
        tree = Tree(root)
        change = journal.Transaction(tree, workers)
        write_own_entry(change, tree, with_outcome(tree, outcome))
        change.commit()


def read_outcome(root: Path) -> Outcome:
    """A store's outcome, with the format number that it has in a summary."""
    stored = read_json(root / names.OUTCOME)
    stored.pop(LISTED, None)
    return validate(Outcome, stored, root / names.OUTCOME).model_copy(update={"schema_version": 1})


def own_outcome(root: Path) -> Outcome | None:
    """A store's outcome, unless it has none that can be read, or has one that came with a copy."""
    try:
        noted = read_outcome(root)
    except (ZarrtrailError, OSError):
        return None
    return noted if is_shallow(root) or not _is_another_stores(noted, root) else None


def data_size(tree: Tree) -> int:
    """A store's size without its sidecars, which may be an earlier step's."""
    sidecars = (*names.SIDECARS, names.OUTCOME, names.IDENTITIES, names.LINKED)
    return tree.size() - sum(tree.folder(".").files[name].size for name in sidecars if tree.has_file(name))


def chunk_files(tree: Tree) -> int:
    return sum(bool(names.CHUNK.fullmatch(name)) for _, folder in tree.walk() for name in folder.files)


def size_on_disk(path: Path) -> int:
    if is_remote(path):
        return Tree(path).size()
    if not path.is_dir():
        return path.stat().st_size
    files = (os.path.join(folder, name) for folder, _, found in os.walk(path) for name in found)
    return sum(os.lstat(file).st_size for file in files if os.path.lexists(file))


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


def failed_outcome(root: Path, error: BaseException) -> Outcome:
    outcome = full_outcome(root, describe(error), attention=True, failed=True)
    return outcome.as_shallow() if is_shallow(root) else outcome


def link_outcome(link: Path) -> Outcome:
    return full_outcome(real(link.parent) / link.name, f"it is a link to {real(link)}, which is left alone")


def pass_through(path: Path) -> Outcome | None:
    """The outcome of anything but an OME-Zarr folder."""
    root = real(path)
    if is_sealed(root):
        return full_outcome(root, f"it is {sealed_kind(root)}, which is never modified")
    if awaits_its_root(root):
        return full_outcome(root, "it has no root group, so it is left as it is")
    if not (is_node(root) and may_hold_images(root)):
        return full_outcome(root, f"{path} is not an OME-Zarr folder", skipped=True)
    return None


def _as_it_stands(store: ShallowStore) -> Outcome:
    root = store.root
    tree = store.hierarchy.tree
    shallow = is_shallow(store.root)
    noted = read_outcome(root) if tree.has_file(names.OUTCOME) else None
    if shallow and not noted:
        return full_outcome(root, "it is shallow, and its size before is not recorded").as_shallow()
    # A step that copies a store copies its sidecars too.
    if not noted or (not shallow and _is_another_stores(noted, root)):
        return full_outcome(root, _why_no_outcome(store.hierarchy))
    size = tree.size() if shallow else data_size(tree)
    needs = store.needs()
    now = {
        "path": str(root),
        "bytes_after": size,
        "bytes_before": max(0, size + noted.bytes_before - noted.bytes_after),
        "sources": tuple(sorted({need.source for need in needs})),
        "unprotected": tuple(sorted({need.source for need in needs if need.unprotected})),
    }
    return noted.model_copy(update=now)


def _why_no_outcome(store: Hierarchy) -> str:
    with suppress(DataError):
        steps = [step for step in map(RecordedStep, node_steps(store, ".")) if not step.is_check]
        if steps and steps[-1].works_in_place:
            return f"the step {steps[-1].title} modifies it in place"
    return "it has not been checked, or has been restored since"


def _is_another_stores(noted: Outcome, root: Path) -> bool:
    """Whether a full store's outcome came with a copy. A renamed one has left its old place empty."""
    is_copy = Path(noted.path).name != root.name and (os.path.exists(noted.path) or not noted.chunk_files)
    return is_copy or noted.result == "normalized"


def standing_outcome(path: Path, store: ShallowStore | None = None) -> Outcome:
    """A store's outcome as its sidecars and the disk give it now. Nothing is hashed or changed.

    `store` saves opening and listing it again.
    """
    try:
        other = pass_through(path)
        if other:
            return other
        outcome = _as_it_stands(store or ShallowStore.for_listing(path))
        if has_foreign_links(real(path)):
            return outcome.model_copy(update={"unprotected": (*outcome.unprotected, outcome.path)})
        return outcome
    except (ZarrtrailError, OSError) as error:
        return failed_outcome(real(path), error)


def has_own_sidecars(outcome: Outcome) -> bool:
    """Whether `normalize` has left its sidecars in this store. Others may have come with a copy."""
    return bool(outcome.nodes) and not outcome.failed


def shown(path: str, folder: Path | None) -> str:
    """A path, relative to the folder that is reported on if it lies there."""
    inside = folder is not None and folder in Path(path).parents
    return Path(path).relative_to(folder).as_posix() if inside and folder else path
