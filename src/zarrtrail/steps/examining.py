"""Examining the scope of a job: its files, and the identities and tallies of its images and labels."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from zarrtrail.files import names
from zarrtrail.files.addresses import is_sealed, sealed_version
from zarrtrail.files.digests import fingerprint
from zarrtrail.files.paths import StrPath
from zarrtrail.forms.snapshots import snapshot_store, without_identity
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, UnsupportedError
from zarrtrail.models.provenance import Step
from zarrtrail.models.snapshot import NodeSnapshot, StoreSnapshot
from zarrtrail.ngff.discovery import discover, may_hold_images, node_above, store_kind, store_profile
from zarrtrail.ngff.finder import is_node, is_shallow
from zarrtrail.ngff.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.ngff.multiscales import Node, read_node
from zarrtrail.ngff.tree import Tree
from zarrtrail.provenance.describing import data_reference
from zarrtrail.provenance.step_input import StepInput, read_input
from zarrtrail.provenance.tallies import Tally, tally_of
from zarrtrail.steps.scopes import Scope

_BOOKKEEPING = (".snakemake_timestamp", ".zarrtrail", ".biomero")


def read_hierarchy(root: Path) -> Hierarchy:
    """A store's hierarchy, even if it has no root document yet or a job is writing its history."""
    return open_hierarchy(root) if is_shallow(root) or is_sealed(root) else Hierarchy(Tree(root), None)


def state_of(scope: Scope, store: Hierarchy | None = None, *, without_flags: bool = False) -> str:
    """A fingerprint of a scope's files. Writing, adding or removing one changes it, and linking does not.

    With `without_flags`, empty files do not count.
    """
    if is_sealed(scope.root):
        return sealed_version(scope.root)
    return fingerprint(
        (path, info._replace(inode=0, ctime=0))
        for path, info in (store.tree if store else Tree(scope.root)).files(scope.node)
        if (info.size or not without_flags) and not names.split(path)[1].startswith(_BOOKKEEPING)
    )


def identify(store: Hierarchy, node: str, identifier: Identifier) -> tuple[list[Node], list[NodeSnapshot]]:
    """The images and labels of one scope. Labels come with the image that they belong to."""
    nodes = discover(store, node)
    image = node_above(store, node) if "/labels/" in f"/{node}/" else None
    if image:
        nodes.insert(0, read_node(store, image))
    identifier.learn(store.sidecar.plan.nodes if store.sidecar else ())
    return nodes, ShallowStore(store, identifier).identify(nodes)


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


def tallies_of(store: Hierarchy, nodes: Sequence[Node], identifier: Identifier) -> dict[str, Tally]:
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


def read_inputs(
    step: Step, inputs: StrPath | Iterable[StrPath], identifier: Identifier
) -> tuple[Step, list[StepInput]]:
    """The step with the inputs that are not stores, and the snapshots of those that are."""
    stores = []
    others = []
    for given in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        path = Path(given)
        if not is_image_store(path):
            others.append(data_reference(given))
            continue
        try:
            stores.append(read_input(snapshot_store(path, identifier)))
        except UnsupportedError as error:
            stores.append(read_input(without_identity(path, str(error))))
    return step.model_copy(update={"inputs": (*others, *step.inputs)}), stores


def is_image_store(path: Path) -> bool:
    return is_sealed(path) or (is_node(path) and may_hold_images(path))
