"""A store that a step reads: its identities, histories and tables as they were before the step."""

import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from zarrtrail.files.addresses import is_sealed
from zarrtrail.files.documents import Json
from zarrtrail.files.paths import as_path
from zarrtrail.models.snapshot import NodeSnapshot, StoreSnapshot
from zarrtrail.ngff.finder import is_node
from zarrtrail.ngff.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.ngff.parts import annotated, is_annotation, is_table, tables_in
from zarrtrail.provenance import history, references
from zarrtrail.provenance.ancestry import Ancestry, standing
from zarrtrail.provenance.declaration import declarations_in
from zarrtrail.provenance.folding import FullLists
from zarrtrail.provenance.reading import node_steps, with_ancestors, with_scopes_joined

_TYPED = 4  # the same ontology term on more references would double the size of a step


@dataclass(frozen=True, eq=False)
class StepInput:
    """A store as a step found it. `uri` is its remote address, if the step read a local copy."""

    snapshot: StoreSnapshot
    store: Hierarchy | None = None
    uri: str | None = None
    waiting: Mapping[str, list[list[Json]]] = field(default_factory=dict)  # steps that its documents lack
    top: str = "."  # the part of it that the step was given
    with_surroundings: bool = False  # if that is a label or table, it was also given what that belongs to
    is_given: Callable[[str], bool] = lambda path: True  # for each label and table below the top
    tables: Sequence[str] = ()
    etag: str | None = None  # of a remote one's root document, or of its zip
    has_pixels_read: bool = True  # a remote one is fetched only for a mode that drops pixels
    consulted: set[str] = field(default_factory=set)  # the nodes whose histories have been read

    @property
    def root(self) -> Path:
        return as_path(self.snapshot.path)

    @property
    def address(self) -> str:
        return self.uri or self.root.as_uri()

    def _at(self, path: str) -> Json:
        name = posixpath.normpath(f"{self.snapshot.name}/{path}")
        tagged = {history.ETAG: self.etag} if self.etag else {}
        return {"uri": history.node_uri(self.address, path), "name": name, **tagged}

    def reference(self, node: NodeSnapshot) -> Json:
        return self._at(node.path) | references.identified(node)

    @property
    def given_nodes(self) -> list[NodeSnapshot]:
        """The images that the step was given, or else the labels."""
        nodes = self.snapshot.nodes
        if is_annotation(self.top):
            return [node for node in nodes if node.path == self.top or self.with_surroundings]
        return self.snapshot.images or list(nodes)

    def references(self, nodes: Sequence[NodeSnapshot], most: int, lists: FullLists) -> list[Json]:
        """A reference to each node; or if there are over `most`, one to their group, with one digest."""
        if is_annotation(self.top):
            return self._annotation_references(nodes)
        if _TYPED < len(nodes) <= most:
            return [self._at(node.path) | {"id": node.identity.iscc} for node in nodes]
        if len(nodes) <= max(1, most):
            return [self.reference(node) for node in nodes] or [self._at(self.top)]
        top = common_group(nodes)
        paths = {node.path for node in nodes}
        top = top if "/" in top else "."  # a plate with one row is still the plate
        covered = (node for node in self.snapshot.nodes if node.path in paths or node.image in paths)
        checksum = lists.checksum(references.identities_of(covered, top))
        return [self._at(top) | {"checksum": checksum, history.IMAGES: len(nodes)}]

    def _annotation_references(self, nodes: Sequence[NodeSnapshot]) -> list[Json]:
        lacks_surroundings = self.with_surroundings and not self.snapshot.images
        around = [self._at(annotated(self.top))] if lacks_surroundings else []
        return [*around, *map(self.reference, nodes), *map(self._at, self.tables)]

    def steps(self, node: str) -> list[Json]:
        self.consulted.add(node)
        written = node_steps(self.store, node) if self.store else []
        return history.merged([written, *self.waiting[node]]) if node in self.waiting else written

    @property
    def declarations(self) -> list[Json]:
        """Which versions of the convention those of its histories follow that a result may repeat."""
        if not self.store:
            return []
        holders = sorted(self.consulted)
        return [found for holder in holders for found in declarations_in(self.store.attributes(holder))]

    def _wanted(self, taken: Sequence[NodeSnapshot], copied: Iterable[str]) -> Ancestry:
        if is_annotation(self.top):
            around = [annotated(self.top)] if self.with_surroundings else []
            return Ancestry(around, [self.top], self.is_given)
        is_all = len(taken) == len(self.given_nodes)
        return Ancestry([self.top] if is_all else [node.path for node in taken], copied, self.is_given)

    def _histories_on_the_way(
        self, wanted: Ancestry, *, is_taken_whole: bool, without: Collection[str]
    ) -> Iterator[list[Json]]:
        """The history of each wanted node, and of each group above one."""
        everything = (*(node.path for node in self.snapshot.nodes), *self.tables)
        # This comes first, as the root's steps may show that more nodes are wanted.
        on_root = wanted.behind(self.steps("."))
        parts = [path for path in everything if path in wanted]
        whole = {*parts, self.top} if is_taken_whole else set(parts)
        for holder in with_ancestors([*wanted.on_the_way, *parts]):
            if holder in without:
                continue
            steps = on_root if holder == "." else self.steps(holder)
            if holder not in whole:  # what such a group has inherited may be another well's
                steps = wanted.in_copy(steps)
            yield steps if holder == "." else [_bearing_on_holder(step, holder) for step in steps]

    def steps_behind(
        self, taken: Sequence[NodeSnapshot], copied: Collection[str] = (), *, keeps_layout: bool = False
    ) -> list[Json]:
        """The steps behind the nodes that a step took or `copied`, as its result repeats them.

        Jobs that worked on other parts of the store are left out, and so are replaced runs. If the result
        `keeps_layout`, the copied nodes bring their own histories, and each step bears on its wells alone.
        """
        wanted = self._wanted(taken, copied)
        histories = self._histories_on_the_way(
            wanted, is_taken_whole=len(taken) == len(self.given_nodes), without=copied if keeps_layout else ()
        )
        merged = history.merged_by_bearing(with_scopes_joined(list(histories)))
        repeated = [history.inherited(step, self.address) for step in standing(wanted.behind(merged))]
        return repeated if keeps_layout else [history.bearing_on(step, ["."]) for step in repeated]


def _bearing_on_holder(step: Json, holder: str) -> Json:
    return step if history.is_own(step) else history.bearing_on(step, [holder])


def references_to(items: Iterable[StepInput], most: int, lists: FullLists) -> list[Json]:
    """The references to all that a step was given of some stores."""
    return [found for item in items for found in item.references(item.given_nodes, most, lists)]


def common_group(nodes: Sequence[NodeSnapshot]) -> str:
    return posixpath.commonpath([node.path for node in nodes]) or "."


def tables_of_input(store: Hierarchy, snapshot: StoreSnapshot, top: str) -> list[str]:
    """The tables in the part of a store that a step is given. Without images, a store is not searched."""
    return tables_in(store, top) if snapshot.nodes or is_table(top) else []


def read_input(item: StepInput, *, lazy: bool = False, tables: Sequence[str] | None = None) -> StepInput:
    """Add its store to an input, and its tables, which are looked for unless they are given.

    Be `lazy` only if the step cannot change the input's histories.
    """
    if not (item.store or is_node(item.root) or (is_sealed(item.root) and not item.snapshot.problem)):
        return item
    store = item.store or open_hierarchy(item.root)
    if tables is None:
        tables = tables_of_input(store, item.snapshot, item.top)
    found = replace(item, store=store, tables=tables)
    parts = (item.top, *found.tables, *(node.path for node in item.snapshot.nodes))
    # The hierarchy keeps what it has read.
    for node in with_ancestors([item.top] if lazy else parts):
        found.steps(node)
    return found
