"""The entries that one run of a step leaves in one store: on its scope's top, its nodes and the root."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from zarrtrail.files.documents import Json
from zarrtrail.identities.matching import Candidate, Finding
from zarrtrail.models.snapshot import NodeSnapshot
from zarrtrail.provenance import effects, history, references
from zarrtrail.provenance.references import folded_files, lies_in
from zarrtrail.provenance.step_input import StepInput
from zarrtrail.provenance.tallies import Tally

LISTED_IMAGES = 8
LISTED_FILES = 32
# Of the 4 kB that a job may add to a plate's root, the rest is for the convention's registration.
_ROOT_BYTES = 3400


def with_stores(step: Json, inputs: list[Json], outputs: list[Json], files: int = LISTED_FILES) -> Json:
    """The step with the stores that it read and wrote before its other inputs and outputs."""
    listed = {"inputs": inputs, "outputs": outputs}
    both = {key: [*stores, *folded_files(step.get(key, []), files)] for key, stores in listed.items()}
    return step | {key: found for key, found in both.items() if found}


@dataclass(frozen=True)
class Entries:
    """The entries of one step in one store.

    `findings` are the nodes at or below `top`. Unless `attributed`, the step may not be their cause.
    """

    step: Json
    inputs: Sequence[StepInput]
    address: str
    top: str
    findings: Sequence[Finding]
    attributed: bool
    tables: Sequence[str]
    tallies: Mapping[str, Tally]  # by node

    @cached_property
    def by_path(self) -> dict[str, Finding]:
        return {finding.node.path: finding for finding in self.findings}

    @cached_property
    def _in_scope(self) -> list[Finding]:
        return [finding for finding in self.findings if lies_in(finding.node.path, self.top)]

    @cached_property
    def made(self) -> list[Finding]:
        return [f for f in self._in_scope if self.attributed and f.status in ("new", "changed")]

    @cached_property
    def identities(self) -> dict[str, str]:
        return references.identities_of((finding.node for finding in self.findings), self.top)

    @cached_property
    def chunks(self) -> dict[str, str]:
        """The tallies, by path from the top."""
        in_scope = (node for node in self.tallies if lies_in(node, self.top))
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

    def taken(self, item: StepInput) -> list[NodeSnapshot]:
        """The images of an input that the result came from; all of them where that is not known."""
        images = [finding for finding in self.findings if finding.node.identity.role == "image"]
        sources = [finding.counterpart for finding in images if finding.counterpart]
        paths = {found.node.path for found in sources if found.store is item.snapshot}
        listed = item.snapshot.images or list(item.snapshot.nodes)
        is_known = self.attributed and paths and len(sources) == len(images)
        return [image for image in listed if image.path in paths] if is_known else listed

    @cached_property
    def _removed(self) -> list[NodeSnapshot]:
        return list(effects.removed_nodes(self.findings, self.top))

    def _output(self, path: str) -> Json:
        finding = self.by_path.get(path)
        place = {"path": path, "uri": history.node_uri(self.address, path)}
        return place | (references.identified(finding.node) if finding else {})

    def _effects(self, findings: Sequence[Finding], removed: Sequence[NodeSnapshot] = ()) -> Json:
        if not (self.attributed and findings):
            return {}
        found = [(finding.node, effects.effect_of(finding, self._scenes)) for finding in findings]
        return {
            history.EFFECTS: effects.count_effects([*found, *((n, "removed") for n in removed)]).to_dict()
        }

    def _summary(self, holder: Json, *, brief: bool) -> Json:
        most = 0 if brief else LISTED_IMAGES
        read = [reference for item in self.inputs for reference in item.references(self.taken(item), most)]
        made = [finding.node.path for finding in self.made if finding.node.path != holder["path"]]
        written = [self._output(path) for path in made] if len(made) <= most else []
        tables = self.tables[: 2 if brief else LISTED_FILES]
        written += [self._output(path) | {"name": "table"} for path in tables]
        scope = {history.SCOPE: self.top} if self.top != "." else {}
        entry = with_stores(self.step, read, [holder, *written], 2 if brief else LISTED_FILES)
        return entry | scope | self._effects(self._in_scope, self._removed)

    def for_top(self, *, is_plate: bool, can_list_apart: bool) -> Json:
        """The entry on the scope's top, with the identity of every node below, or their one digest."""
        holder = self._output(self.top)
        images = sum(finding.node.identity.role == "image" for finding in self._in_scope)
        holds_others = self.identities.keys() - {"."} or self._removed
        listed = {history.IDENTITIES: self.identities} if holds_others else {}
        tallied = {history.CHUNKS: self.chunks} if self.chunks else {}
        if images <= LISTED_IMAGES:
            entry = self._summary(holder | listed | tallied, brief=False)
            if not is_plate or _fits(entry):
                return entry
        if listed:
            holder |= {"checksum": references.digest(self.identities), history.IMAGES: images}
        if not (listed and can_list_apart):
            holder |= listed | tallied
        return self._fitted(holder) if is_plate else self._summary(holder, brief=False)

    def for_root(self) -> Json:
        """The short entry of a step that worked on a part. It claims no identity for the root."""
        return self._fitted({"path": ".", "uri": self.address})

    def _fitted(self, holder: Json) -> Json:
        entry = self._summary(holder, brief=False)
        return entry if _fits(entry) else self._summary(holder, brief=True)

    @cached_property
    def _whole_inputs(self) -> list[Json]:
        return [found for item in self.inputs for found in item.references(item.snapshot.images, 1)]

    def for_node(self, finding: Finding) -> Json:
        """The entry on one node. It names only that node's inputs, so a plate's history grows linearly."""
        image = self.by_path.get(finding.node.image or "")
        earlier = [f.counterpart for f in (image, finding) if f and f.counterpart]
        read = [self.input_of(found).reference(found.node) for found in earlier] or self._whole_inputs
        path = finding.node.path
        tallied = {history.CHUNKS: {".": str(self.tallies[path])}} if path in self.tallies else {}
        return with_stores(self.step, read, [self._output(path) | tallied]) | self._effects([finding])


def _fits(entry: Json) -> bool:
    return len(json.dumps({"attributes": {"steps": [entry]}}, indent=2)) <= _ROOT_BYTES
