"""The entries that one run of a step leaves in one store: on its scopes' tops, its parts and the root."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from zarrtrail.files.documents import Json
from zarrtrail.identities.matching import Candidate, Finding
from zarrtrail.models.snapshot import NodeSnapshot
from zarrtrail.ngff.parts import annotated, is_annotation, is_table
from zarrtrail.provenance import effects, history, references
from zarrtrail.provenance.folding import FullLists, at_most, with_files_folded
from zarrtrail.provenance.reading import with_ancestors
from zarrtrail.provenance.step_input import StepInput
from zarrtrail.provenance.tallies import Tally

LISTED_IMAGES = 8
LISTED_FILES = 32
_LISTED_IF_BRIEF = 2
# Of the 4 kB that a job may add to a plate's root, the rest is for the convention's registration.
_ROOT_BYTES = 3400


def with_stores(
    step: Json, inputs: Iterable[Json], outputs: list[Json], lists: FullLists, files: int = LISTED_FILES
) -> Json:
    """The step with the stores that it read and wrote before its other inputs and outputs."""
    listed = {
        "inputs": list({found.get("uri") or found["id"]: found for found in inputs}.values()),
        "outputs": outputs,
    }
    both = {
        key: [*stores, *with_files_folded(step.get(key, []), files, lists)] for key, stores in listed.items()
    }
    return {key: value for key, value in (step | both).items() if key not in both or value}


@dataclass(frozen=True)
class Entries:
    """The entries of one step in one or more scopes of a store.

    `findings` are the nodes at or below the `tops`. Unless `attributed`, the step may not be their cause.
    """

    step: Json
    inputs: Sequence[StepInput]
    address: str
    tops: Sequence[str]
    findings: Sequence[Finding]
    attributed: bool
    tables: Sequence[str]  # those that the step wrote
    tallies: Mapping[str, Tally]  # of all images, labels and tables
    lists: FullLists
    made_anew: frozenset[str] = frozenset()  # the parts that owe nothing to what was at their paths
    uncertain: frozenset[str] = frozenset()  # the nodes of which the step says nothing but their identity

    @property
    def top(self) -> str:
        return self.tops[0]

    @cached_property
    def _tops(self) -> set[str]:
        return set(self.tops)

    def _is_in_scope(self, path: str) -> bool:
        return not self._tops.isdisjoint(with_ancestors([path]))

    @cached_property
    def by_path(self) -> dict[str, Finding]:
        return {finding.node.path: finding for finding in self.findings}

    @cached_property
    def _in_scope(self) -> list[Finding]:
        return [finding for path, finding in self.by_path.items() if self._is_in_scope(path)]

    @cached_property
    def _judged(self) -> list[Finding]:
        return [finding for finding in self._in_scope if finding.node.path not in self.uncertain]

    @cached_property
    def made(self) -> list[Finding]:
        return [f for f in self._judged if self.attributed and f.status in ("new", "changed")]

    @cached_property
    def identities(self) -> dict[str, str]:
        return references.identities_of((finding.node for finding in self.findings), self.top)

    @cached_property
    def chunks(self) -> dict[str, str]:
        """The tallies, by path from the top."""
        in_scope = filter(self._is_in_scope, self.tallies)
        return {references.relative(node, self.top): str(self.tallies[node]) for node in in_scope}

    @cached_property
    def _scenes(self) -> set[str]:
        files = self.step.get("inputs", [])
        return {code for file in files for code in file.get("zarrtrail:scenes", [file.get("id")])}

    @cached_property
    def _by_snapshot(self) -> dict[int, StepInput]:
        return {id(item.snapshot): item for item in self.inputs}

    def input_of(self, candidate: Candidate) -> StepInput:
        return self._by_snapshot[id(candidate.store)]

    @cached_property
    def _counterparts(self) -> dict[int, set[str]]:
        """For each input by the `id` of its snapshot, the nodes that a node of the result comes from."""
        found: dict[int, set[str]] = {key: set() for key in self._by_snapshot}
        for was in (finding.counterpart for finding in self.findings if finding.counterpart):
            found.setdefault(id(was.store), set()).add(was.node.path)
        return found

    def has_layout_of(self, item: StepInput) -> bool:
        """Whether the images that come from an input lie at the paths that they had there."""
        copied = self.copied(item)
        sources = (self.by_path[path].counterpart if path in self.by_path else None for path in copied)
        return bool(copied) and all(was and was.store is item.snapshot for was in sources)

    def copied(self, item: StepInput) -> set[str]:
        return self._counterparts[id(item.snapshot)]

    @cached_property
    def _knows_each_images_source(self) -> bool:
        images = (finding for finding in self.findings if finding.node.identity.role == "image")
        return self.attributed and all(finding.counterpart for finding in images)

    def taken(self, item: StepInput) -> list[NodeSnapshot]:
        """The nodes of an input that the result came from; all that were given where that is not known."""
        given = item.given_nodes
        if item.address == self.address:
            given = [node for node in given if node.path not in self.made_anew]
        if is_annotation(item.top) or not self._knows_each_images_source:
            return given
        return [node for node in given if node.path in self.copied(item)] or given

    def _read(self, item: StepInput, most: int) -> list[Json]:
        found = item.references(self.taken(item), most, self.lists)
        if item.address != self.address:
            return found
        return [reference for reference in found if reference["uri"] not in self._own_work]

    @cached_property
    def _own_work(self) -> set[str]:
        return {history.node_uri(self.address, path) for path in self.made_anew}

    @cached_property
    def _removed(self) -> list[NodeSnapshot]:
        return [node for node in effects.removed_nodes(self.findings) if self._is_in_scope(node.path)]

    def _output(self, path: str) -> Json:
        place = {"path": path, "uri": history.node_uri(self.address, path)}
        if path in self.by_path:
            return place | references.identified(self.by_path[path].node)
        return place | ({"name": "table"} if is_table(path) else {})

    def _written_tables(self, holder: str, most: int) -> list[Json]:
        tables = [path for path in self.tables if path != holder]
        if len(tables) <= most:
            return list(map(self._output, tables))
        checksum = self.lists.checksum({path: str(self.tallies.get(path, "")) for path in tables})
        counted = {"name": f"{len(tables)} tables", history.COUNT: len(tables), "checksum": checksum}
        return [{"uri": self.address, **counted}]

    def _effects(self, findings: Sequence[Finding], removed: Sequence[NodeSnapshot] = ()) -> Json:
        if not (self.attributed and (findings or self.tables)):
            return {}
        found = [(finding.node, effects.effect_of(finding, self._scenes)) for finding in findings]
        return {
            history.EFFECTS: effects.count_effects([*found, *((n, "removed") for n in removed)]).to_dict()
        }

    def _summary(self, holder: Json, *, brief: bool) -> Json:
        most = 0 if brief else LISTED_IMAGES
        most_files = _LISTED_IF_BRIEF if brief else LISTED_FILES
        read = [reference for item in self.inputs for reference in self._read(item, most)]
        made = [finding.node.path for finding in self.made if finding.node.path != holder["path"]]
        written = [self._output(path) for path in made] if len(made) <= most else []
        written += self._written_tables(holder["path"], most_files)
        scope = {history.SCOPE: list(self.tops) if self.tops[1:] else self.top} if self.top != "." else {}
        entry = with_stores(self.step, read, [holder, *written], self.lists, most_files)
        return entry | scope | self._effects(self._judged, self._removed)

    def for_top(self, *, is_plate: bool, can_list_apart: bool) -> Json:
        """The entry on the scope's top. It has the identity of every node below, or else their digest.

        The list behind a digest stays in the entry too, unless the store can hold it in a file of its own.
        """
        holder = self._output(self.top)
        images = sum(finding.node.identity.role == "image" for finding in self._in_scope)
        holds_others = bool({*self.identities, *self.chunks} - {"."} or self._removed)
        with_lists = holder | ({history.IDENTITIES: self.identities} if holds_others else {})
        with_lists |= {history.CHUNKS: self.chunks} if self.chunks else {}
        if images <= LISTED_IMAGES:
            entry = self._summary(with_lists, brief=False)
            if not is_plate or _fits(entry):
                return entry
        holder = holder if holds_others and can_list_apart else with_lists
        if holds_others:
            holder |= {"checksum": references.digest(self.identities), history.IMAGES: images}
        return self._fitted(holder) if is_plate else self._summary(holder, brief=False)

    def for_root(self) -> Json:
        """The short entry of a step that worked on parts. It claims no identity for the root."""
        return self._fitted({"path": ".", "uri": self.address})

    def _fitted(self, holder: Json) -> Json:
        entry = self._summary(holder, brief=False)
        return entry if _fits(entry) else self._summary(holder, brief=True)

    def _as_whole(self, items: Iterable[StepInput]) -> list[Json]:
        found = [reference for item in items for reference in self._read(item, 1)]
        return at_most(found, LISTED_IMAGES, "inputs", self.lists)

    @cached_property
    def _all_inputs(self) -> list[Json]:
        return self._as_whole(self.inputs)

    @cached_property
    def _inputs_of_every_node(self) -> list[Json]:
        """The inputs that no one image of the result comes from, such as a mask or a flat field."""
        return self._as_whole(item for item in self.inputs if not self.copied(item))

    def _read_for(self, image: str | None, path: str) -> list[Json]:
        """The inputs of one part. They leave out the other images, so a plate's history grows linearly."""
        findings = (self.by_path.get(image or ""), self.by_path.get(path))
        earlier = [finding.counterpart for finding in findings if finding and finding.counterpart]
        if not earlier:
            return self._all_inputs
        return [*(self.input_of(was).reference(was.node) for was in earlier), *self._inputs_of_every_node]

    def _for_part(self, image: str | None, path: str) -> Json:
        tallied = {history.CHUNKS: {".": str(self.tallies[path])}} if path in self.tallies else {}
        return with_stores(self.step, self._read_for(image, path), [self._output(path) | tallied], self.lists)

    def for_node(self, finding: Finding) -> Json:
        """The entry on one image or label."""
        return self._for_part(finding.node.image, finding.node.path) | self._effects([finding])

    def for_table(self, path: str) -> Json:
        return self._for_part(annotated(path), path)


def _fits(entry: Json) -> bool:
    return len(json.dumps({"attributes": {"steps": [entry]}}, indent=2)) <= _ROOT_BYTES
