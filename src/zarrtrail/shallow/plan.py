"""From the decision to a plan: which arrays go, and where each one's data is."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

from zarrtrail.identities.matching import Candidate, Comparison, Finding
from zarrtrail.models.errors import DataError
from zarrtrail.models.shallow import Plan, PlannedNode
from zarrtrail.models.snapshot import Place, StoreSnapshot
from zarrtrail.shallow.origins import Homes
from zarrtrail.shallow.proof import Doubt, Proven, Prover
from zarrtrail.store import names, progress
from zarrtrail.store.array import list_array
from zarrtrail.store.hierarchy import Hierarchy
from zarrtrail.store.ngff import Node
from zarrtrail.store.workers import Workers


@dataclass(frozen=True)
class Planner:
    store: Hierarchy
    homes: Homes
    prover: Prover
    workers: Workers
    trust: bool = False
    earlier: Mapping[str, Place] = field(default_factory=dict)  # sources that an earlier plan found

    def _places(self, path: str, level: int, match: Candidate) -> Iterator[Place]:
        if path in self.earlier:
            yield self.earlier[path]
        home = self.homes.of(match)
        if home.problem and path not in self.earlier:
            raise Doubt(f"its source cannot be checked: {home.problem}")
        yield from (*home.arrays[level : level + 1], *home.arrays)

    def _prove_array(self, node: Node, level: int, match: Candidate) -> Proven:
        path = node.arrays[level]
        ours = list_array(self.store.tree, path)
        dimensions = len(ours.layout.shape)
        walk = node.axes.walk if len(node.axes.walk) == dimensions else tuple(range(dimensions))
        origin = match.node.origin
        if self.trust and origin and origin.root and not self.homes.can_reach(origin):
            return self.prover.trust(path, ours, walk, origin)
        return self.prover.prove(path, ours, walk, self._places(path, level, match))

    def _holds_only_arrays(self, label: Node) -> bool:
        tree = self.store.tree
        folders = (folder for folder in tree.nodes(label.path) if folder not in label.arrays)
        return all(
            not tree.array_document(folder)
            and tree.folder(folder).files.keys() <= names.METADATA
            and not any(name.startswith(".zarrtrail") for name in tree.folder(folder).folders)
            for folder in folders
        )

    def _prove_node(self, node: Node, finding: Finding) -> list[Proven]:
        """An image must lose its level 0 and may keep others. A label goes whole or not at all."""
        match = finding.counterpart
        if not match or finding.status not in ("unchanged", "inherited"):
            return []
        if node.role == "label" and not self._holds_only_arrays(node):
            return []
        proven = []
        for level in range(len(node.arrays)):
            try:
                proven.append(self._prove_array(node, level, match))
            except (Doubt, DataError) as doubt:
                if node.role == "label":
                    return []
                if level == 0:
                    where = "the image" if node.path == "." else f"image {node.path}"
                    raise Doubt(f"{where} equals its input, but {doubt}") from None
        return proven

    def prove(self, nodes: list[Node], comparison: Comparison) -> list[list[Proven]]:
        """For each node, the arrays that may go."""
        pairs = list(zip(nodes, comparison.findings, strict=True))
        sizes = [(f.node.size or 0) if f.status in ("unchanged", "inherited") else 0 for _, f in pairs]
        with progress.task(f"Checking the sources of {self.store.root.name}", sum(sizes)):
            return self.workers.spread(lambda pair: self._prove_node(*pair), pairs, sizes)

    def pin(self, proven: list[list[Proven]]) -> list[list[Proven]]:
        if not any(self.prover.needs_pin(p.omitted.source.store) for arrays in proven for p in arrays):
            return proven
        return self.workers.map(lambda arrays: [self.prover.pin(array) for array in arrays], proven)

    def resolved(self, store: StoreSnapshot) -> StoreSnapshot:
        """An input with each node's origin spelled out, so that it means the same once the input is gone."""
        update = [
            {"origin": self.homes.origin(Candidate(store, n)), "fingerprint": None} for n in store.nodes
        ]
        nodes = tuple(node.model_copy(update=new) for node, new in zip(store.nodes, update, strict=True))
        return store.model_copy(update={"nodes": nodes})

    def plan(
        self, comparison: Comparison, proven: list[list[Proven]], location: Path, workflow: UUID
    ) -> Plan:
        inputs = {id(store): self.resolved(store) for store in comparison.inputs}
        origins = {key: {node.path: node.origin for node in store.nodes} for key, store in inputs.items()}
        nodes = []
        for finding, arrays in zip(comparison.findings, proven, strict=True):
            match = finding.counterpart if arrays else None
            origin = origins[id(match.store)][match.node.path] if match else None
            known = dict(finding.node) | {"fingerprint": None, "origin": origin}
            nodes.append(PlannedNode(**known, status=finding.status, arrays=tuple(p.omitted for p in arrays)))
        places = [array.source for node in nodes for array in node.arrays]
        places += [origin for by_path in origins.values() for origin in by_path.values() if origin]
        stores = {place.store for place in places if place.root is None}
        stores |= {store.path for store in inputs.values() if os.path.isabs(store.path)}
        return Plan(
            store=str(location),
            workflow_id=workflow,
            inputs=tuple(inputs.values()),
            nodes=tuple(nodes),
            relative={store: os.path.relpath(store, location) for store in sorted(stores)},
        )
