"""Restoring: the one path by which dropped arrays come back."""

import glob
import logging
import os
import secrets
import shutil
from collections.abc import Container, Iterable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from zarrtrail.forms.building import ArrayBuilder
from zarrtrail.forms.metadata import restored_documents
from zarrtrail.forms.sources import SourceError
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import InputError, RefusedError
from zarrtrail.models.shallow import DroppedArray, Plan
from zarrtrail.models.sizes import format_size
from zarrtrail.store import journal, lock, names, progress
from zarrtrail.store.copying import copy_tree, same_content, sync_tree
from zarrtrail.store.documents import serialize
from zarrtrail.store.files import keeping_times, write_new
from zarrtrail.store.finder import is_shallow
from zarrtrail.store.hierarchy import open_hierarchy
from zarrtrail.store.names import join, split
from zarrtrail.store.ngff import discover
from zarrtrail.store.tree import Tree
from zarrtrail.store.workers import Workers

logger = logging.getLogger(__name__)


def restore_arrays(
    shallow: ShallowStore, copy: Tree | None = None, *, link: bool = False, orphaned_pins: Container[str] = ()
) -> None:
    """Make a shallow store full, or else a private `copy` of it. The caller holds the claim."""
    store, workers = shallow.hierarchy, shallow.identifier.workers
    assert store.sidecar
    # The sidecar goes with the restore, so it must first be shown to make every image full.
    for obstacle in (*store.obstacles(), *shallow.misplaced()):
        raise RefusedError(obstacle)
    discover(store)
    tree, plan = copy or store.tree, store.sidecar.plan
    change = journal.Transaction(tree, workers, durable=not copy, stands_once_placed=True)
    staged = {folder: change.scratch() for folder in sorted(store.folders)}

    def staged_at(path: str) -> str:
        top = path
        while top not in staged:
            top = split(top)[0]
        return tree.locate(staged[top] + path[len(top) :])

    for path, data in store.absent.items():
        os.makedirs(os.path.dirname(staged_at(path)), exist_ok=True)
        write_new(staged_at(path), [data], durable=False)
    builder, lacking = ArrayBuilder(shallow, link, orphaned_pins), set[str]()

    def build(dropped: DroppedArray) -> None:
        try:
            builder.build(dropped, staged_at(dropped.path))
        except SourceError:
            if dropped.source_digest or dropped.path == plan.by_array[dropped.path].arrays[0].path:
                raise
            cause = "its source was taken on trust, and lacks this pyramid level"
            logger.warning("%s is left out: %s", store.root / dropped.path, cause)
            shutil.rmtree(staged_at(dropped.path))
            lacking.add(dropped.path)

    arrays = list(store.dropped.values())
    with progress.task(f"Restoring {store.root.name}", sum(array.size for array in arrays)):
        workers.spread(build, arrays, [array.size for array in arrays])
    if not copy:
        sync_tree(tree.root / names.WORK, workers)
    if link and not tree.has_file(names.LINKED):
        change.write(names.LINKED, serialize({"schema": 1}))
    for folder in (folder for folder in staged if folder not in lacking):
        if tree.has_folder(folder):  # an empty one
            change.remove(folder)
        change.move(staged[folder], folder)
    for stray in store.sidecar.strays:
        if tree.has_file(kept := join(names.STRAYS, stray)) and not tree.has_file(stray):
            change.move(kept, stray)
    for path, data in restored_documents(store, tree, lacking).items():
        change.write(path, data)
    for name in filter(tree.has_file, names.SIDECARS):
        change.remove(name)
    change.commit()
    if link and builder.copied:
        logger.warning(
            "%s: %s could not be linked, and was copied. A link needs a source with the same bytes on "
            "this file system, and without reflinks one that is read-only or this pipeline's result",
            store.root,
            format_size(sum(builder.copied)),
        )


def restore_copy(shallow: ShallowStore, destination: Path, *, link: bool = False) -> None:
    """Write a full copy of a store. The destination appears complete, or not at all."""
    store = shallow.hierarchy
    prefix = f".{destination.name}.zarrtrail-partial"
    partial = destination.with_name(f"{prefix}-{secrets.token_hex(4)}")
    destination.parent.mkdir(parents=True, exist_ok=True)
    with (
        lock.exclusive(destination.with_name(f".{destination.name}{names.LOCK}")) as claim,
        ExitStack() as cleanup,
    ):
        for left in destination.parent.glob(f"{glob.escape(prefix)}*"):
            shutil.rmtree(left, ignore_errors=True)
        cleanup.callback(shutil.rmtree, partial, ignore_errors=True)
        copy_tree(store.tree, partial, shallow.identifier.workers)
        (partial / names.LINKED).unlink(missing_ok=True)
        if store.sidecar:
            restore_arrays(shallow, Tree(partial), link=link)
        journal.refuse_if_interrupted(store.root)
        if Tree(store.root).fingerprint() != store.tree.fingerprint():
            raise RefusedError(f"{store.root} changed while it was being copied; run the command again")
        claim.check()
        if not destination.exists():
            os.rename(partial, destination)
        elif not same_content(Tree(partial), Tree(destination)):
            raise InputError(f"{destination} exists already, with other contents; choose a new path")


def restore_in_place(root: Path, workers: Workers) -> None:
    """Make a store full, if zarrtrail made it shallow. An interrupted change is undone first."""
    if is_shallow(root) or journal.has_leftovers(root):
        with journal.changing(root):
            if (store := open_hierarchy(root)).sidecar:
                restore_arrays(ShallowStore(store, Identifier(workers)))
            else:
                discover(store)  # refuses a shallow image that no sidecar of ours describes


def keeping_node_times(root: Path, nodes: Iterable[str]) -> AbstractContextManager[None]:
    """Keep the times of these nodes, their documents and the groups above them, which a rule may name."""
    groups = {Path(), *(group for node in map(Path, nodes) for group in (node, *node.parents))}
    return keeping_times(root / group / name for group in groups for name in (".", *names.METADATA))


def keeping_engine_times(root: Path, plan: Plan | None) -> AbstractContextManager[None]:
    """As `keeping_node_times`, while a plan's arrays are dropped or restored."""
    return keeping_node_times(root, (node.path for node in plan.nodes if node.arrays) if plan else ())
