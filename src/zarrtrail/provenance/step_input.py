"""A store that a step reads: its identities, histories and tables as they were before the step."""

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from zarrtrail.files.addresses import is_sealed
from zarrtrail.files.documents import Json
from zarrtrail.models.snapshot import NodeSnapshot, StoreSnapshot
from zarrtrail.ngff.finder import is_node
from zarrtrail.ngff.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.provenance import history, references
from zarrtrail.provenance.reading import node_steps, with_ancestors
from zarrtrail.provenance.tables import Table, find_tables

_TYPED = 4  # the same ontology term on more references would double the size of a step


@dataclass(frozen=True)
class StepInput:
    """A store as a step found it. `uri` is its remote address, if the step read a local copy."""

    snapshot: StoreSnapshot
    store: Hierarchy | None = None
    uri: str | None = None
    waiting: Mapping[str, list[list[Json]]] = field(default_factory=dict)  # steps that its documents lack

    @property
    def address(self) -> str:
        return self.uri or Path(self.snapshot.path).as_uri()

    def _at(self, path: str) -> Json:
        name = posixpath.normpath(f"{self.snapshot.name}/{path}")
        return {"uri": history.node_uri(self.address, path), "name": name}

    def reference(self, node: NodeSnapshot) -> Json:
        return self._at(node.path) | references.identified(node)

    def references(self, nodes: Sequence[NodeSnapshot], most: int) -> list[Json]:
        """A reference to each node; or if there are over `most`, one to their group, with one digest."""
        if _TYPED < len(nodes) <= most:
            return [self._at(node.path) | {"id": node.identity.iscc} for node in nodes]
        if len(nodes) <= max(1, most):
            return [self.reference(node) for node in nodes] or [self._at(".")]
        top = common_group(nodes)
        paths = {node.path for node in nodes}
        top = top if "/" in top else "."  # a plate with one row is still the plate
        covered = (node for node in self.snapshot.nodes if node.path in paths or node.image in paths)
        checksum = references.digest(references.identities_of(covered, top))
        return [self._at(top) | {"checksum": checksum, history.IMAGES: len(nodes)}]

    def steps(self, node: str) -> list[Json]:
        written = node_steps(self.store, node) if self.store else []
        return history.merged([written, *self.waiting[node]]) if node in self.waiting else written

    def tables(self, nodes: Iterable[str]) -> Mapping[str, Table]:
        return find_tables(self.store.tree, nodes) if self.store else {}

    def steps_behind(self, taken: Sequence[NodeSnapshot], *, below_root: bool) -> list[list[Json]]:
        """The histories of the root and of the groups down to the images that a step took.

        Jobs that worked on other parts of the store are left out.
        """
        paths = {node.path for node in taken}
        on_the_way = set(with_ancestors(paths))

        def matters(scope: object) -> bool:
            if not (taken and isinstance(scope, str)):
                return True
            return scope in on_the_way or not paths.isdisjoint(with_ancestors([scope]))

        groups = with_ancestors([common_group(taken)] if taken and below_root else [])
        return [[step for step in self.steps(g) if matters(step.get(history.SCOPE))] for g in groups]


def common_group(nodes: Sequence[NodeSnapshot]) -> str:
    return posixpath.commonpath([node.path for node in nodes]) or "."


def read_input(snapshot: StoreSnapshot, *, store: Hierarchy | None = None, lazy: bool = False) -> StepInput:
    """Add the histories and tables to a snapshot. Be `lazy` only if the step cannot change them."""
    path = Path(snapshot.path)
    if not (store or is_node(path) or (is_sealed(path) and not snapshot.problem)):
        return StepInput(snapshot)
    found = StepInput(snapshot, store or open_hierarchy(path))
    nodes = with_ancestors(() if lazy else (node.path for node in snapshot.nodes))
    # The hierarchy keeps what it has read.
    for node in nodes:
        found.steps(node)
    found.tables(() if lazy else nodes)
    return found
