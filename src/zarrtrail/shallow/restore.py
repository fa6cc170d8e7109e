"""The one path by which omitted pixels come back."""

import logging
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import InputError, RefusedError
from zarrtrail.models.shallow import DroppedArray
from zarrtrail.shallow.sources import Locator, Source, SourceError
from zarrtrail.shallow.store import ShallowStore
from zarrtrail.store import journal, lock, names, progress
from zarrtrail.store.array import open_array
from zarrtrail.store.attributes import ngff_in, reveal_image, with_attributes, without_levels
from zarrtrail.store.copying import copy_tree, same_content, sync_tree
from zarrtrail.store.documents import parse, serialize
from zarrtrail.store.edit import Edits
from zarrtrail.store.files import write_new
from zarrtrail.store.finder import is_shallow
from zarrtrail.store.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.store.names import join, split
from zarrtrail.store.ngff import discover
from zarrtrail.store.recode import rewrite
from zarrtrail.store.tree import Tree
from zarrtrail.store.workers import Workers

logger = logging.getLogger(__name__)


def _build_array(
    store: Hierarchy, omitted: DroppedArray, target: str, locator: Locator, identifier: Identifier
) -> None:
    """Write an array's chunks beside its metadata, and check what was written."""
    workers, layout = identifier.workers, store.layout(omitted.path)

    def build(source: Source) -> bool:
        array, claim = source
        if claim.source_digest == claim.digest:
            # A plain copy is checked as it is made, so the source is read once.
            same_layout = array.layout.canonical == layout.canonical and array.size == claim.source_size
            built = same_layout and array.copy_chunks(target, workers) == claim.digest
        elif not locator.holds(source):
            built = False
        elif identifier.digest(array) == claim.digest:
            built = open_array(array.folder).copy_chunks(target, workers) == claim.digest
        else:
            rewrite(array, target, layout, workers)
            values = claim.values
            built = bool(values and identifier.values(open_array(target), values.walk) == values.code)
        if not built:
            _clear_chunks(target)
        return built

    locator.find(omitted, build)


def _clear_chunks(folder: str) -> None:
    for entry in list(os.scandir(folder)):
        if entry.name not in names.METADATA:
            shutil.rmtree(entry) if entry.is_dir() else os.unlink(entry)


def _refuse_if_incomplete(store: Hierarchy) -> None:
    """The record goes with the restore, so it must first be shown to make every image whole."""
    for obstacle in store.obstacles():
        raise RefusedError(obstacle)
    discover(store)
    if lost := [image for image in store.hidden if "multiscales" not in ngff_in(store.attributes(image))]:
        raise RefusedError(f"{store.root / names.SHALLOW} lacks the multiscales of the image {lost[0]}")


def restore_arrays(
    store: Hierarchy, locator: Locator, identifier: Identifier, copy: Tree | None = None
) -> None:
    """Make a shallow store full, or else a private `copy` of it. The caller holds the lock."""
    assert store.sidecar
    tree, workers = copy or store.tree, identifier.workers
    _refuse_if_incomplete(store)
    change = journal.Transaction(tree, workers, durable=not copy)
    folders = sorted(store.folders)
    staged = {folder: change.scratch() for folder in folders}

    def staged_at(path: str) -> str:
        top = path
        while top not in staged:
            top = split(top)[0]
        return tree.locate(staged[top] + path[len(top) :])

    for path, data in store.absent.items():
        os.makedirs(os.path.dirname(staged_at(path)), exist_ok=True)
        write_new(staged_at(path), [data], durable=False)
    lower_levels = {array.path for node in store.sidecar.plan.nodes for array in node.arrays[1:]}
    lacking: set[str] = set()

    def build(omitted: DroppedArray) -> None:
        try:
            _build_array(store, omitted, staged_at(omitted.path), locator, identifier)
        except SourceError:
            if omitted.source_digest or omitted.path not in lower_levels:
                raise
            logger.warning(
                "%s is left out: its source was taken on trust, and lacks this pyramid level",
                store.root / omitted.path,
            )
            shutil.rmtree(staged_at(omitted.path))
            lacking.add(omitted.path)

    arrays = list(store.dropped.values())
    with progress.task(f"Restoring {store.root.name}", sum(array.size for array in arrays)):
        workers.spread(build, arrays, [array.size for array in arrays])
    if not copy:
        sync_tree(tree.root / names.WORK, workers)
    for folder in (folder for folder in folders if folder not in lacking):
        if tree.has_folder(folder):  # an empty one
            change.remove(folder)
        change.move(staged[folder], folder)
    for stray in store.sidecar.strays:
        if tree.has_file(kept := join(names.STRAYS, stray)) and not tree.has_file(stray):
            change.move(kept, stray)
    _restore_metadata(store, tree, lacking, change)
    change.commit()


def _restore_metadata(store: Hierarchy, tree: Tree, lacking: set[str], change: journal.Transaction) -> None:
    assert store.sidecar
    edits = Edits(tree)
    for image, taken in store.hidden.items():
        edits.set_attributes(image, reveal_image(edits.attributes(image), taken))
    returning = {
        path: parse(data, path) for path, data in store.absent.items() if split(path)[0] not in lacking
    }
    for node in store.sidecar.plan.nodes:
        if gone := {os.path.relpath(array.path, node.path) for array in node.arrays if array.path in lacking}:
            if node.path in store.hidden:
                edits.set_attributes(node.path, without_levels(edits.attributes(node.path), gone))
            else:
                path = store.attributes_path(node.path)
                kept = without_levels(store.attributes(node.path), gone)
                returning[path] = with_attributes(path, returning[path], kept)
                change.write(path, serialize(returning[path]))
    edits.consolidate(returning=returning, deviations=store.sidecar.consolidated)
    for path, data in edits.files().items():
        change.write(path, data)
    for name in filter(tree.has_file, names.SIDECARS):
        change.remove(name)


def restore_copy(shallow: ShallowStore, destination: Path) -> None:
    """Write a full copy of a store. The destination appears whole, or not at all."""
    store, locator, identifier = shallow.hierarchy, shallow.locator, shallow.identifier
    partial = destination.with_name(f".{destination.name}.zarrtrail-partial")
    destination.parent.mkdir(parents=True, exist_ok=True)
    alone = lock.exclusive(destination.with_name(f".{destination.name}{names.LOCK}"))
    with lock.if_possible(alone), ExitStack() as cleanup:
        shutil.rmtree(partial, ignore_errors=True)
        cleanup.callback(shutil.rmtree, partial, ignore_errors=True)
        copy_tree(store.tree, partial, identifier.workers)
        if store.sidecar:
            restore_arrays(store, locator, identifier, Tree(partial))
        journal.refuse_if_interrupted(store.root)
        if Tree(store.root).fingerprint() != store.tree.fingerprint():
            raise RefusedError(f"{store.root} changed while it was being copied; run the command again")
        if not destination.exists():
            os.rename(partial, destination)
        elif not same_content(Tree(partial), Tree(destination)):
            raise InputError(f"{destination} exists already, with other contents; choose a new path")


def restore_in_place(root: Path, workers: Workers) -> None:
    """Make a store full, if zarrtrail made it shallow. An interrupted change is undone first."""
    if is_shallow(root) or journal.has_leftovers(root):
        with journal.changing(root):
            store, identifier = open_hierarchy(root), Identifier(workers)
            if store.sidecar:
                restore_arrays(store, Locator(store, identifier), identifier)
            else:
                discover(store)  # refuses a shallow image that no sidecar of ours describes
