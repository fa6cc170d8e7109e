"""Restoring: the one path by which dropped arrays come back."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from zarrtrail.forms.metadata import changed_tallies, restored_documents
from zarrtrail.forms.overwritten import refuse_if_overwritten
from zarrtrail.forms.private import linked_marker, shared_files
from zarrtrail.forms.staging import Staging, forget_unfinished
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import InputError, RefusedError
from zarrtrail.models.shallow import Plan
from zarrtrail.provenance.tallies import Level
from zarrtrail.store import journal, lock, names
from zarrtrail.store.array import open_array
from zarrtrail.store.copying import copy_tree, same_content
from zarrtrail.store.files import keeping_times
from zarrtrail.store.finder import is_node, is_shallow
from zarrtrail.store.hierarchy import open_hierarchy
from zarrtrail.store.names import join
from zarrtrail.store.ngff import discover
from zarrtrail.store.own_entry import read_own_entry, write_own_entry
from zarrtrail.store.tree import Tree
from zarrtrail.store.workers import Workers


def restore_arrays(shallow: ShallowStore, copy: Tree | None = None, *, link: bool = False) -> int:
    """Make a shallow store full, or else a private `copy` of it. The caller holds the claim.

    With `link`, chunks share read-only files with their pins. Returns the bytes that were copied.
    """
    tree = copy or shallow.hierarchy.tree
    staging = Staging(shallow, tree, link=link)
    try:
        forget_unfinished(tree.root)
        staging.build(durable=not copy)
        _put_in_place(shallow, staging, tree, durable=not copy, link=link)
    except Exception:  # a signal is no failure, and the next restore goes on from here
        journal.recover(tree.root)
        shutil.rmtree(tree.root / names.RESTORING, ignore_errors=True)
        raise
    return staging.copied


def _put_in_place(shallow: ShallowStore, staging: Staging, tree: Tree, *, durable: bool, link: bool) -> None:
    store = shallow.hierarchy
    assert store.sidecar
    change = journal.Transaction(tree, shallow.identifier.workers, durable=durable, stands_once_placed=True)
    lacking = {
        path for path, array in store.dropped.items() if not array.source_digest and staging.is_lacking(path)
    }
    if link and shared_files(tree.root / names.RESTORING):
        digests = {path: array.digest for path, array in store.dropped.items() if not array.values}
        change.write(names.LINKED, linked_marker(tree.root, digests))
    for folder in sorted(store.folders - lacking):
        if tree.has_folder(folder):  # an empty one
            change.remove(folder)
        change.move(staging.place_of(folder), folder)
    for stray in store.sidecar.strays:
        kept = join(names.STRAYS, stray)
        if tree.has_file(kept) and not tree.has_file(stray):
            change.move(kept, stray)

    def rebuilt(array: str) -> Level | None:
        if array in lacking:
            return None
        built = open_array(tree.locate(staging.place_of(array)))
        return Level(built.size, shallow.identifier.digest(built))

    tallies = changed_tallies(store, rebuilt, shallow.identifier)
    for path, data in restored_documents(store, tree, lacking, tallies).items():
        change.write(path, data)
    write_own_entry(change, tree, read_own_entry(tree)._replace(outcome=None))
    for name in filter(tree.has_file, names.SIDECARS):
        change.remove(name)
    change.remove(names.RESTORING)
    change.commit()


def restore_copy(shallow: ShallowStore, destination: Path, *, link: bool = False) -> int:
    """Write a full copy of a store, which appears complete or not at all. Returns the bytes copied."""
    store = shallow.hierarchy
    refuse_if_overwritten(store.root, shallow.identifier.workers)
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
        copied = restore_arrays(shallow, Tree(partial), link=link) if store.sidecar else 0
        journal.refuse_if_interrupted(store.root)
        if Tree(store.root).fingerprint() != store.tree.fingerprint():
            raise RefusedError(f"{store.root} changed while it was being copied; run the command again")
        claim.check()
        if not destination.exists():
            os.rename(partial, destination)
        elif not same_content(Tree(partial), Tree(destination)):
            raise InputError(f"{destination} exists already, with other contents; choose a new path")
    return copied


def restore_in_place(root: Path, workers: Workers, *, link: bool = False) -> None:
    """Make a store full, if zarrtrail made it shallow. An interrupted change is undone first."""
    if is_shallow(root) or journal.has_leftovers(root):
        with keeping_times([root]), journal.changing(root):
            store = open_hierarchy(root) if is_node(root) else None
            if store and store.sidecar:
                with keeping_engine_times(root, store.sidecar.plan):
                    restore_arrays(ShallowStore(store, Identifier(workers)), link=link)
            elif store and is_shallow(root):
                discover(store)  # refuses a shallow image that no sidecar of ours describes


def keeping_node_times(root: Path, nodes: Iterable[str]) -> AbstractContextManager[None]:
    """Keep the times of these nodes, their documents and the groups above them, which a rule may name."""
    groups = {Path(), *(group for node in map(Path, nodes) for group in (node, *node.parents))}
    return keeping_times(root / group / name for group in groups for name in (".", *names.METADATA))


def keeping_engine_times(root: Path, plan: Plan) -> AbstractContextManager[None]:
    """As `keeping_node_times`, while a plan's arrays are dropped or restored."""
    return keeping_node_times(root, (node.path for node in plan.nodes if node.arrays))
