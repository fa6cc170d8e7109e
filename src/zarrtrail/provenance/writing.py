"""Writing one step into a store's history."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from zarrtrail.identities.identifier import Identifier
from zarrtrail.identities.matching import Candidates, Finding, compare
from zarrtrail.models.errors import DataError, RefusedError
from zarrtrail.models.provenance import DataReference, Step
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.provenance import history, references, secrets
from zarrtrail.provenance.embedding import embed_codes, produced_nodes
from zarrtrail.provenance.history import slurm_job_id
from zarrtrail.shallow.sources import SourceError
from zarrtrail.shallow.store import ShallowStore
from zarrtrail.store import journal, names
from zarrtrail.store.documents import Json
from zarrtrail.store.edit import Edits
from zarrtrail.store.files import real
from zarrtrail.store.finder import enclosing_store, is_node, is_shallow
from zarrtrail.store.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.store.ngff import discover

logger = logging.getLogger(__name__)

Histories = dict[str, list[Json]]


@dataclass(frozen=True)
class StepInput:
    """A store as a step found it."""

    snapshot: StoreSnapshot
    histories: Histories = field(default_factory=dict)


def read_input(snapshot: StoreSnapshot) -> StepInput:
    """Add the histories, before the step can change them."""
    if not is_node(Path(snapshot.path)):
        return StepInput(snapshot)
    store = open_hierarchy(snapshot.path)
    paths = {".", *(node.path for node in snapshot.nodes)}
    return StepInput(
        snapshot, {path: history.steps_in(store.attributes(path), store.root / path) for path in paths}
    )


class Recording:
    """`compare` says that `inputs` are complete, so a node that equals none of them is the step's work."""

    def __init__(
        self,
        step: Step,
        inputs: Sequence[StepInput],
        identifier: Identifier,
        *,
        compare: bool = True,
        embed_iscc: bool = False,
    ) -> None:
        self._inputs, self._identifier, self._compare = inputs, identifier, compare
        self._embed_iscc = embed_iscc
        stores = [item.snapshot for item in inputs]
        self._candidates = Candidates(stores)
        self._histories = {id(item.snapshot): item.histories for item in inputs}
        identifier.learn(node for store in stores for node in store.nodes)
        self._step: Json = secrets.mask(step.to_dict())
        if job := slurm_job_id():
            self._step.setdefault("zarrtrail:slurm_job_id", job)
        if not step.ended:
            self._step[history.RECORDED] = history.now().isoformat()

    def append_to(self, path: Path, location: Path | None = None) -> list[str]:
        """Returns the nodes that got the step, not those that had it. `location` is the final path."""
        target = real(path)
        root = enclosing_store(target) or target
        for given in (path.absolute(), *path.absolute().parents):
            if given.is_symlink() and real(given).is_relative_to(root):
                raise RefusedError(
                    f"{given} is a link, and stores are never changed through one; name {target}"
                )
        node = target.relative_to(root).as_posix()
        with journal.changing(root):
            store = open_hierarchy(root)
            final = (location.parents[node.count("/")] if node != "." else location) if location else root
            edits = Edits(store.tree)
            findings = {f.node.path: f for f in self._findings(store, node)} if self._compare else {}
            entries = {node: self._root_entry(final, node, findings)}
            produced = produced_nodes(store.tree, findings.values())
            for finding in (finding for finding in produced if finding.node.path != node):
                entries[finding.node.path] = self._node_entry(final, finding, findings)
            embed_codes(edits, produced if self._embed_iscc else ())
            written = [
                changed for changed, entry in entries.items() if self._append(edits, store, changed, *entry)
            ]
            self._commit(store, edits)
        return written

    def _findings(self, store: Hierarchy, below: str) -> list[Finding]:
        if store.sidecar:
            self._identifier.learn(store.sidecar.plan.nodes)
        try:
            nodes = [
                node for node in discover(store) if below == "." or f"{node.path}/".startswith(f"{below}/")
            ]
            identified = ShallowStore(store, self._identifier).identify(nodes)
        except (DataError, SourceError) as error:
            logger.warning("%s. The step goes on the root alone, as what it changed is unknown.", error)
            return []
        return compare(identified, store.root.name, self._candidates).findings

    def _entry(self, inputs: list[DataReference], output: DataReference) -> Json:
        read = [*(reference.to_dict() for reference in inputs), *self._step.get("inputs", [])]
        return (
            self._step
            | ({"inputs": read} if read else {})
            | {"outputs": [output.to_dict(), *self._step.get("outputs", [])]}
        )

    def _root_entry(
        self, location: Path, node: str, findings: dict[str, Finding]
    ) -> tuple[Json, list[list[Json]]]:
        read = []
        for store in self._candidates.stores:
            identified = [references.input_reference(store, image) for image in store.images or store.nodes]
            read += identified or [references.input_reference(store)]
        own = findings[node].node if node in findings else None
        inherited = [item.histories.get(".", []) for item in self._inputs]
        return self._entry(read, references.output_reference(location, node, own)), inherited

    def _node_entry(
        self, location: Path, finding: Finding, by_path: dict[str, Finding]
    ) -> tuple[Json, list[list[Json]]]:
        """A node names the input nodes that it came from, so that a plate's history grows linearly."""
        image = by_path.get(finding.node.image or "")
        earlier = [f.counterpart for f in (image, finding) if f and f.counterpart]
        read = [references.input_reference(*found) for found in earlier]
        read = read or [
            references.input_reference(s, s.images[0] if len(s.images) == 1 else None)
            for s in self._candidates.stores
        ]
        was = finding.counterpart
        inherited = [self._histories[id(was.store)].get(was.node.path, [])] if was else []
        return self._entry(
            read, references.output_reference(location, finding.node.path, finding.node)
        ), inherited

    @staticmethod
    def _append(edits: Edits, store: Hierarchy, node: str, step: Json, inherited: list[list[Json]]) -> bool:
        attributes, where = edits.attributes(node), store.root / node
        own = history.steps_in(attributes, where)
        if len(history.merged([own, [step]])) == len(own):
            return False
        steps = history.merged([*inherited, own, [step]])
        edits.set_attributes(node, history.with_steps(attributes, steps, where))
        return True

    def _commit(self, store: Hierarchy, edits: Edits) -> None:
        if not edits.documents:
            return
        edits.consolidate()
        change = journal.Transaction(store.tree, self._identifier.workers)
        for path, data in edits.files().items():
            change.write(path, data)
        if not is_shallow(store.root):
            # They describe the store that this one was copied from, or this one before the step.
            for name in filter(store.tree.has_file, names.SIDECARS):
                change.remove(name)
        change.commit()
