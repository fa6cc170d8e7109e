"""Restoring: the one path by which dropped arrays come back."""

import shutil
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from zarrtrail.files import journal, names
from zarrtrail.files.durable import keeping_times
from zarrtrail.files.names import join
from zarrtrail.files.own_entry import read_own_entry, write_own_entry
from zarrtrail.files.workers import Workers
from zarrtrail.forms.metadata import changed_tallies, restored_documents
from zarrtrail.forms.private import linked_marker, shared_files
from zarrtrail.forms.rebuilding import Rebuilding, forget_unfinished
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.shallow import Plan
from zarrtrail.ngff.array import open_array
from zarrtrail.ngff.discovery import discover
from zarrtrail.ngff.finder import is_node, is_shallow
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.ngff.tree import Tree
from zarrtrail.provenance.tallies import Level


def restore_arrays(shallow: ShallowStore, copy: Tree | None = None, *, link: bool = False) -> int:
    """Make a shallow store full, or else a private `copy` of it. The caller holds the claim.

    With `link`, chunks share read-only files with their pins. Returns the bytes that were copied.
    """
    tree = copy or shallow.hierarchy.tree
    rebuilding = Rebuilding(shallow, tree, link=link)
    try:
        forget_unfinished(tree.root)
        rebuilding.build(durable=not copy)
        _put_in_place(shallow, rebuilding, tree, durable=not copy, link=link)
    except Exception:  # a signal is no failure, and the next restore goes on from here
        journal.recover(tree.root)
        shutil.rmtree(tree.root / names.RESTORING, ignore_errors=True)
        raise
    return rebuilding.copied


def _put_in_place(
    shallow: ShallowStore, rebuilding: Rebuilding, tree: Tree, *, durable: bool, link: bool
) -> None:
    store = shallow.hierarchy
    assert store.sidecar
    change = journal.Transaction(tree, shallow.identifier.workers, durable=durable, stands_once_placed=True)
    lacking = {
        path
        for path, array in store.dropped.items()
        if not array.source_digest and rebuilding.is_lacking(path)
    }
    if link and shared_files(tree.root / names.RESTORING):
        digests = {path: array.digest for path, array in store.dropped.items() if not array.values}
        change.write(names.LINKED, linked_marker(tree.root, digests))
    for folder in sorted(store.folders - lacking):
        if tree.has_folder(folder):  # an empty one
            change.remove(folder)
        change.move(rebuilding.place_of(folder), folder)
    for stray in store.sidecar.strays:
        kept = join(names.STRAYS, stray)
        if tree.has_file(kept) and not tree.has_file(stray):
            change.move(kept, stray)

    def rebuilt(array: str) -> Level | None:
        if array in lacking:
            return None
        built = open_array(tree.locate(rebuilding.place_of(array)))
        return Level(built.size, shallow.identifier.digest(built))

    tallies = changed_tallies(store, rebuilt, shallow.identifier)
    for path, data in restored_documents(store, tree, lacking, tallies).items():
        change.write(path, data)
    write_own_entry(change, tree, read_own_entry(tree)._replace(outcome=None))
    for name in filter(tree.has_file, names.SIDECARS):
        change.remove(name)
    change.remove(names.RESTORING)
    change.commit()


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
