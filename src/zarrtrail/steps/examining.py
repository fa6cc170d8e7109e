"""Examining the scope of a job: its files, and the identities and tallies of its images and labels."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from zarrtrail.files import names
from zarrtrail.files.addresses import is_sealed, sealed_version
from zarrtrail.files.digests import fingerprint
from zarrtrail.files.volumes import FileInfo
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, ZarrtrailError
from zarrtrail.models.snapshot import NodeSnapshot, StoreSnapshot
from zarrtrail.ngff.array import list_array
from zarrtrail.ngff.discovery import (
    discover,
    may_hold_images,
    node_above,
    only_decodable,
    store_kind,
    store_profile,
    unlisted_labels,
)
from zarrtrail.ngff.finder import is_shallow
from zarrtrail.ngff.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.ngff.multiscales import Node, read_node
from zarrtrail.ngff.parts import is_table, tables_in
from zarrtrail.ngff.tree import Tree
from zarrtrail.provenance.earlier import Fate, Writes
from zarrtrail.provenance.references import lies_in
from zarrtrail.provenance.statements import Statements
from zarrtrail.provenance.tables import table_tally
from zarrtrail.provenance.tallies import Tally, tally_of
from zarrtrail.steps.scopes import Scope

SMALL = 256 * 1024  # stored bytes


def read_hierarchy(root: Path, tree: Tree | None = None) -> Hierarchy:
    """A store's hierarchy, even if it has no root document yet or a job is writing its history.

    `tree` saves listing the store again.
    """
    return (
        open_hierarchy(root) if is_shallow(root) or is_sealed(root) else Hierarchy(tree or Tree(root), None)
    )


def state_of(scope: Scope, tree: Tree, *, without_flags: bool = False) -> str:
    """A fingerprint of a scope's files. Writing, adding or removing one changes it, and linking does not.

    With `without_flags`, empty files do not count.
    """
    if is_sealed(scope.root):
        return sealed_version(scope.root)
    return fingerprint(
        (path, FileInfo(info.size, info.mtime, inode=0, ctime=0))
        for path, info in tree.files(scope.node)
        if (info.size or not without_flags) and not names.split(path)[1].startswith(names.BOOKKEEPING)
    )


def is_small(scope: Scope, tree: Tree) -> bool:
    """Whether hashing a scope again costs less than what would save that, such as a claim or a note."""
    return not is_sealed(scope.root) and sum(info.size for _, info in tree.files(scope.node)) < SMALL


def nodes_in(store: Hierarchy, node: str) -> list[Node]:
    """The images and listed labels of one scope. Labels come with the image that they belong to."""
    nodes = only_decodable(store, discover(store, node))
    image = node_above(store, node) if "/labels/" in f"/{node}/" else None
    if image:
        nodes.insert(0, read_node(store, image))
    return nodes


def identify(store: Hierarchy, node: str, identifier: Identifier) -> tuple[list[Node], list[NodeSnapshot]]:
    """The images and labels of one scope, listed or not, and their identities."""
    nodes = nodes_in(store, node)
    identifier.learn(store.sidecar.plan.nodes if store.sidecar else ())
    unlisted = identify_unlisted(store, nodes, identifier, node)
    identified = ShallowStore(store, identifier).identify(nodes)
    return [*nodes, *(label for label, _ in unlisted)], [*identified, *(found for _, found in unlisted)]


def identify_unlisted(
    store: Hierarchy, nodes: Sequence[Node], identifier: Identifier, top: str = "."
) -> list[tuple[Node, NodeSnapshot]]:
    """The labels that their images do not list. One that cannot be read may be half written."""
    found = []
    for label in unlisted_labels(store, nodes):
        with suppress(ZarrtrailError, OSError):
            if lies_in(label.path, top):
                found.append((label, ShallowStore(store, identifier).identify([label])[0]))
    return found


def snapshot_scope(store: Hierarchy, node: str, identifier: Identifier) -> StoreSnapshot:
    nodes, identified = identify(store, node, identifier)
    return StoreSnapshot(
        path=str(store.root),
        name=store.root.name,
        kind=store_kind(store),
        profile=store_profile(nodes),
        nodes=tuple(identified),
        sources=tuple(sorted({need.source for need in ShallowStore(store, identifier).needs()})),
    )


def _tallies_of(store: Hierarchy, nodes: Sequence[Node], identifier: Identifier) -> dict[str, Tally]:
    """The tally of each node whose files can be listed. It reads the levels that have not been read yet."""

    def tally(node: Node) -> Tally | None:
        with suppress(DataError):
            return tally_of(store, node, identifier)
        return None

    sizes = [store.layout(node.arrays[0]).nbytes for node in nodes]
    tallies = zip(nodes, identifier.workers.spread(tally, nodes, sizes), strict=True)
    return {node.path: found for node, found in tallies if found}


def is_ome_zarr(store: Hierarchy) -> bool:
    """Whether a store gets a history. Other Zarr, such as a table, does not."""
    return store_kind(store) == "plate" or may_hold_images(store.root)


def table_tallies(store: Hierarchy, tables: Iterable[str]) -> dict[str, Tally]:
    """The tally of each table that can be read."""
    found = {}
    for table in tables:
        with suppress(DataError, OSError):
            found[table] = table_tally(store.tree, table)
    return found


def _untouched_tallies(writes: Writes, after: Hierarchy, nodes: Sequence[Node]) -> dict[str, Tally]:
    """The earlier tallies of the untouched parts, so that `verify` still finds an earlier loss or edit."""
    before = writes.earlier.store
    untouched = [path for path, fate in writes.fates.items() if fate is Fate.UNTOUCHED]
    statements = Statements(before, untouched)
    by_path = {node.path: node for node in nodes}
    found = {}
    for path in untouched:
        statement = statements.last(path)
        tally = statements.tally(path)
        if statement and tally and not statements.silent_above(statement, path):
            with suppress(DataError, OSError):
                if _has_same_levels(before, after, by_path[path]) if path in by_path else is_table(path):
                    found[path] = tally
    return found


def _has_same_levels(before: Hierarchy, after: Hierarchy, node: Node) -> bool:
    levels = ((list_array(before.tree, path), list_array(after.tree, path)) for path in node.arrays)
    has_same_files = all(old.same_files(new) for old, new in levels)
    return has_same_files and read_node(before, node.path, node.image).arrays == node.arrays


def tallies_after(
    store: Hierarchy, top: str, nodes: Sequence[Node], identifier: Identifier, writes: Writes | None = None
) -> dict[str, Tally]:
    """The tally of each image, label and table of a scope, after a step."""
    earlier = _untouched_tallies(writes, store, nodes) if writes else {}
    of_nodes = _tallies_of(store, [node for node in nodes if node.path not in earlier], identifier)
    return (
        earlier
        | of_nodes
        | table_tallies(store, (path for path in tables_in(store, top) if path not in earlier))
    )
