"""Which store was made from which, and where the pixels of each lie."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from zarrtrail.reports.facts import StoreFacts
from zarrtrail.reports.holdings import Holding


@dataclass(eq=False)
class Vertex:
    """A store of the report, or something outside it: an input, an intermediate or the pin of one."""

    location: str
    kind: str  # shallow, full, skipped, input, absent or pin
    step: str = ""
    store: int | None = None
    parents: list["Vertex"] = field(default_factory=list)  # for a pin, the store that it was made from
    holders: list["Vertex"] = field(default_factory=list)  # where its images are
    label_holders: list["Vertex"] = field(default_factory=list)
    depth: int = 0


def _outside_kind(location: str) -> str:
    # Unlike Path.exists, this also answers for a name that is too long or may not be looked at.
    return "absent" if posixpath.isabs(location) and not posixpath.exists(location) else "input"


class _Graph:
    def __init__(self, stores: Sequence[StoreFacts]) -> None:
        kinds = {"normalized": "shallow", "kept-full": "full", "skipped": "skipped"}
        self.vertices = [
            Vertex(facts.outcome.path, kinds[facts.outcome.result], facts.step if facts.makers else "", index)
            for index, facts in enumerate(stores)
        ]
        self._at: dict[str, Vertex] = {}
        for vertex, facts in zip(self.vertices, stores, strict=True):
            # Steps name the place that a store had when they ran.
            self._at |= {step.outputs[0]: vertex for step in facts.makers if step.outputs}
        for vertex, facts in zip(self.vertices, stores, strict=True):
            self._at |= {str(facts.root): vertex, vertex.location: vertex}
        steps = dict.fromkeys(step for facts in stores for step in facts.history if not step.is_check)
        self._made_by = {location: step for step in steps for location in step.outputs}
        self._unexplored: list[Vertex] = []
        self._pins: dict[tuple[str, str], Vertex] = {}

    def find(self, locations: Sequence[str], but: Vertex | None = None) -> list[Vertex]:
        for location in locations:
            if location not in self._at:
                self._at[location] = vertex = Vertex(location, _outside_kind(location))
                self.vertices.append(vertex)
                self._unexplored.append(vertex)
        return [v for v in dict.fromkeys(self._at[location] for location in locations) if v is not but]

    def connect(self, vertex: Vertex, facts: StoreFacts) -> None:
        read = [location for step in facts.makers for location in step.inputs]
        vertex.parents = self.find(read or facts.outcome.inputs, vertex)
        for holding in facts.holdings:
            (vertex.holders if holding.role == "image" else vertex.label_holders).append(
                self._holder(holding)
            )

    def _holder(self, holding: Holding) -> Vertex:
        if holding.pinned_from is None:
            return self.find([holding.source])[0]
        if (key := (holding.source, holding.pinned_from)) not in self._pins:
            self._pins[key] = Vertex(holding.pinned_from, "pin", parents=self.find([holding.pinned_from]))
            self.vertices.append(self._pins[key])
        return self._pins[key]

    def explore(self) -> None:
        """Histories also tell of intermediates that have been deleted."""
        while self._unexplored:
            vertex = self._unexplored.pop()
            if step := self._made_by.get(vertex.location):
                vertex.step, vertex.parents = step.title, self.find(step.inputs, vertex)


def _in_order(vertices: list[Vertex]) -> list[Vertex]:
    while True:
        try:
            return list(TopologicalSorter({v: v.parents for v in vertices}).static_order())
        except CycleError as error:  # a path was written twice
            parent, child = error.args[1][:2]
            child.parents = [other for other in child.parents if other is not parent]


def trace(stores: Sequence[StoreFacts]) -> list[Vertex]:
    """A vertex for each store in the given order, then those outside the report."""
    graph = _Graph(stores)
    for vertex, facts in zip(graph.vertices[:], stores, strict=True):
        graph.connect(vertex, facts)
    graph.explore()
    for vertex in _in_order(graph.vertices):
        onward = 0 if vertex.kind == "pin" else 1
        vertex.depth = max((parent.depth + onward for parent in vertex.parents), default=0)
    return graph.vertices
