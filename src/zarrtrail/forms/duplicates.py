"""Finding equal images and labels among stores that no step connects, and choosing a source for each."""

import json
from collections import Counter
from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from zarrtrail.files import progress
from zarrtrail.forms.sources import sources_of
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.identities.matching import Candidate
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.outcome import Mode, Problem
from zarrtrail.models.provenance import STEPS
from zarrtrail.models.snapshot import NodeSnapshot, StoreSnapshot
from zarrtrail.ngff.array import list_array
from zarrtrail.ngff.discovery import discover, store_kind, store_profile
from zarrtrail.ngff.finder import enclosing_store, is_shallow
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.ngff.multiscales import Node


@dataclass(eq=False)
class Member:
    """A full store of the folder. Only those of its nodes that may have a twin are `identified`."""

    root: Path
    nodes: list[Node]
    geometry: list[Hashable]  # for each node, what is known without reading a pixel
    age: tuple[int, int, int]  # the smaller, the likelier that it is an original
    is_stable: bool  # it is only ever a source, and is never linked to
    identified: dict[str, NodeSnapshot] = field(default_factory=dict)
    sizes: dict[str, list[int]] = field(default_factory=dict)  # of each level of a node
    inodes: dict[str, int] = field(default_factory=dict)  # of each node's first chunk
    described: StoreSnapshot | None = None

    @cached_property
    def images(self) -> list[str]:
        return [node.path for node in self.nodes if node.role == "image"]

    def candidate(self, path: str) -> Candidate:
        assert self.described
        return Candidate(self.described, self.identified[path])


Duplicates = dict[Member, dict[str, tuple[Member, str]]]  # a store's node -> its source


def _survey(root: Path, is_stable: bool) -> Member:
    store = open_hierarchy(root)
    nodes = discover(store)
    steps = store.attributes(".").get(STEPS)
    layouts = (store.layout(node.arrays[0]) for node in nodes)
    geometry: list[Hashable] = [
        (
            node.role,
            layout.shape,
            layout.dtype.name,
            node.axes.names,
            json.dumps(node.transformations, sort_keys=True),
        )
        for node, layout in zip(nodes, layouts, strict=True)
    ]
    age = len(steps) if isinstance(steps, list) else 0, len(nodes), root.stat().st_mtime_ns
    return Member(root, nodes, geometry, age, is_stable)


def _identify(member: Member, nodes: list[Node], identifier: Identifier) -> None:
    store = open_hierarchy(member.root)
    found = ShallowStore(store, identifier).identify(nodes)
    identifier.learn(found)  # so that a plain copy is hashed, and not decoded
    for node, snapshot in zip(nodes, found, strict=True):
        levels = [list_array(store.tree, path) for path in node.arrays]
        member.identified[node.path] = snapshot
        member.sizes[node.path] = [level.size for level in levels]
        member.inodes[node.path] = levels[0].chunks[min(levels[0].chunks)].inode if levels[0].chunks else 0
    member.described = StoreSnapshot(
        path=str(member.root),
        name=member.root.name,
        kind=store_kind(store),
        profile=store_profile(member.nodes),
        nodes=tuple(found),
    )


def sources_among(stores: Sequence[Path]) -> set[Path]:
    """The stores that shallow ones among these refer to."""
    sources = {source for root in filter(is_shallow, stores) for source in sources_of(root)}
    return {enclosing_store(source) or source for source in sources}


def gather(
    stores: Sequence[Path], stable: Container[Path], identifier: Identifier, problems: list[Problem]
) -> list[Member]:
    """The full stores, likely originals first. One that cannot be read is added to `problems`."""
    members = []
    for root in stores:
        try:
            if is_shallow(root):
                open_hierarchy(root)
            else:
                members.append(_survey(root, root in stable))
        except (ZarrtrailError, OSError) as error:
            problems.append(Problem(path=str(root), message=describe(error)))
    holders = Counter(geometry for member in members for geometry in set(member.geometry))
    changeable = {geometry for member in members if not member.is_stable for geometry in member.geometry}
    with progress.task("Comparing", len(members), "stores") as task:
        for member in members:
            pairs = zip(member.nodes, member.geometry, strict=True)
            nodes = [node for node, geometry in pairs if holders[geometry] > 1 and geometry in changeable]
            try:
                if nodes:
                    _identify(member, nodes, identifier)
            except (ZarrtrailError, OSError) as error:
                problems.append(Problem(path=str(member.root), message=describe(error)))
            task.done += 1
    return sorted(members, key=lambda member: (not member.is_stable, member.age, member.root))


def find_duplicates(members: Sequence[Member], mode: Mode) -> Duplicates:
    """The nodes that a mode would drop or link. A store that is a source stays full."""

    def key(node: NodeSnapshot) -> Hashable:
        return (node.identity.key(), node.digest) if mode == "linked" else node.identity.key()

    holders = Counter(found for member in members for found in set(map(key, member.identified.values())))
    sources: dict[Hashable, tuple[Member, str]] = {}
    duplicates: Duplicates = {}
    if mode == "full":
        return duplicates
    if mode == "linked":
        members = [member for member in members if not member.is_stable]
    for member in members:
        keys = {path: key(node) for path, node in member.identified.items()}
        equal = {path: sources[found] for path, found in keys.items() if found in sources}
        own_images = [path for path in member.images if path not in equal]
        if mode == "shallow":
            gives_up = bool(member.images) and not own_images
        else:
            gives_up = mode == "linked" or not any(holders[keys.get(path)] > 1 for path in own_images)
        if equal and gives_up and not member.is_stable:
            duplicates[member] = equal
        if member not in duplicates or mode == "linked":
            for path, found in keys.items():
                sources.setdefault(found, (member, path))
    return duplicates


def saving(member: Member, path: str, source: Member, source_path: str) -> int:
    """About what giving up one node frees: its levels that the source has too, unless they share files."""
    levels = member.sizes[path][: len(source.sizes[source_path])]
    return sum(levels) if member.inodes[path] != source.inodes[source_path] else 0
