"""The plan for one store: what may be dropped or linked, and from where. Making one writes nothing."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from zarrtrail.files import names, progress
from zarrtrail.files.urls import is_remote
from zarrtrail.forms.context import Context, ProvenPlan
from zarrtrail.forms.obstacles import refuse_unfit_files
from zarrtrail.forms.options import Examination, Request
from zarrtrail.forms.proof import Doubt, Leads, Proven, Prover
from zarrtrail.identities.matching import Candidate, Finding, node_in_words
from zarrtrail.models.errors import DataError, ZarrtrailError
from zarrtrail.models.outcome import DROPPING_MODES, Mode
from zarrtrail.models.shallow import Plan, PlannedNode, Sharing
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.ngff.array import StoredArray, list_array
from zarrtrail.ngff.discovery import store_profile
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.multiscales import Node
from zarrtrail.provenance.tallies import size_of


class Planner:
    """Makes the plan for one store, from its examination and from what is asked for it."""

    def __init__(
        self, context: Context, store: Hierarchy, examination: Examination, request: Request
    ) -> None:
        self._context = context
        self._store = store
        self._examination = examination
        self._request = request
        self._pairs = list(zip(examination.nodes, examination.comparison.findings, strict=True))
        self._equal = [(node, finding) for node, finding in self._pairs if finding.is_equal]
        self._location = request.location or store.root
        self._prover = Prover(store.root, context.identifier, request.keeping)

    def plan(self) -> ProvenPlan:
        """The store's next form. Raises `Doubt` if it could be smaller, but must stay as it is."""
        request, comparison = self._request, self._examination.comparison
        if request.mode == "full":
            full = self.keep_full(request.reason or "the mode is full")
            return full if request.reason else replace(full, could_save=self._could_save())
        if request.mode == "linked":
            return self._linked(request.reason or "the mode is linked, so equal chunks share their files")
        if self._may_drop(request.mode):
            named_by_a_rule = next(filter(None, map(request.named_by_a_rule, self._folders_to_drop())), None)
            if named_by_a_rule:
                return self._linked(f"a rule names {named_by_a_rule}, which would be dropped")
            dropping = self._dropping()
            if dropping:
                return dropping
        full = self.keep_full(comparison.objection or "none of its arrays can go", comparison.attention)
        return replace(full, sharing=Sharing(), could_save=self._could_save())

    def keep_full(self, reason: str, attention: bool = False) -> ProvenPlan:
        return self._plan(reason, None, attention=attention)

    def _plan(self, reason: str, drops: Plan | None, **details: Any) -> ProvenPlan:
        sizes = {finding.node.content_key: self._sizes[node.path] for node, finding in self._equal}
        plan = ProvenPlan(
            self._store,
            self._request,
            self._examination,
            reason,
            drops=drops,
            unchanged_sizes=sizes,
            **details,
        )
        partner = self._context.partner
        if not (partner and (partner.is_wanted or self._request.mode in DROPPING_MODES)):
            return plan
        profile = store_profile(self._examination.nodes)
        contribution = partner.contribute(self._location.name, profile, self._inputs, drops)
        return replace(plan, contribution=contribution)

    def _may_drop(self, mode: Mode) -> bool:
        return bool(self._equal) if mode == "smallest" else not self._examination.comparison.objection

    def _folders_to_drop(self) -> list[str]:
        return [path for node, _ in self._equal for path in ([node.path] if node.image else node.arrays)]

    @cached_property
    def _sizes(self) -> dict[str, int]:
        """The size of each node that equals an input's. It is 0 if its files cannot be listed."""
        sizes = dict.fromkeys((node.path for node, _ in self._equal), 0)
        for node, _ in self._equal:
            with suppress(DataError):
                sizes[node.path] = size_of(self._store, node)
        return sizes

    def _could_save(self) -> dict[Mode, int]:
        """What the modes that save more would take out of this store, estimated from the identities."""
        equal = sum(self._sizes.values())
        same_bytes = sum(
            self._sizes[node.path]
            for node, finding in self._equal
            if finding.counterpart and finding.node.digest == finding.counterpart.node.digest
        )
        saved: dict[Mode, int] = {
            "shallow": equal if self._may_drop("shallow") else 0,
            "linked": same_bytes,
            "smallest": equal,
        }
        return {mode: size for mode, size in saved.items() if size and mode != self._request.mode}

    def _linked(self, reason: str) -> ProvenPlan:
        """The plan of a store that stays full, and offers its unchanged arrays for others to link to."""
        tree, identifier = self._store.tree, self._context.identifier
        offered = [
            node for node, finding in self._pairs if finding.is_equal or not self._request.knows_later_jobs
        ]
        offers = {identifier.digest(list_array(tree, path)) for node in offered for path in node.arrays}
        near: dict[str, str] = {}
        for node, finding in self._pairs:
            if finding.counterpart and not finding.is_equal:
                near |= self._near_arrays(node, finding.counterpart)
        if offers or near:
            refuse_unfit_files(tree)
        return replace(self.keep_full(reason), sharing=Sharing(offers=tuple(sorted(offers)), near=near))

    def _near_arrays(self, node: Node, changed_from: Candidate) -> dict[str, str]:
        """For each level of a changed node, the digest of the input's level if they have an equal chunk."""
        near = {}
        for path, place in zip(node.arrays, self._context.origins.trace(changed_from).on_disk, strict=False):
            with suppress(ZarrtrailError, OSError):
                theirs = self._prover.array_at(place)
                if self._have_a_chunk_in_common(list_array(self._store.tree, path), theirs):
                    near[path] = theirs.digest(self._context.identifier.workers)
        return near

    def _have_a_chunk_in_common(self, ours: StoredArray, theirs: StoredArray) -> bool:
        common = ours.chunks.keys() & theirs.chunks.keys()
        same_size = [key for key in common if ours.chunks[key].size == theirs.chunks[key].size]
        if not same_size:
            return False
        for array in (ours, theirs):
            array.digest(self._context.identifier.workers)
        return any(ours.chunk_digests[key] == theirs.chunk_digests[key] for key in same_size)

    def _dropping(self) -> ProvenPlan | None:
        refuse_unfit_files(self._store.tree)
        sizes = [self._sizes.get(node.path, 0) for node, _ in self._pairs]
        with progress.task(f"Checking the sources of {self._store.root.name}", sum(sizes)):
            found = self._context.identifier.workers.spread(self._prove_node, self._pairs, sizes)
        proven = [[] if isinstance(arrays, Doubt) else arrays for arrays in found]
        doubt = next((arrays for arrays in found if isinstance(arrays, Doubt)), None)
        if doubt and not (self._request.mode == "smallest" and any(proven)):
            raise doubt
        if not any(proven):
            return None
        drops = self._drops(proven)
        every_array = tuple(array for arrays in proven for array in arrays)
        reason = _reason_to_drop(drops, doubt)
        return self._plan(reason, drops, attention=bool(doubt), proven=every_array, sharing=Sharing())

    def _prove_node(self, pair: tuple[Node, Finding]) -> list[Proven] | Doubt:
        """The arrays that may go: at least level 0 of an image, and all or none of a label."""
        node, finding = pair
        if not (finding.counterpart and finding.is_equal):
            return []
        if node.image and not self._holds_only_arrays(node):
            return []
        proven = []
        for level in range(len(node.arrays)):
            try:
                proven.append(self._prove_array(node, level, finding.counterpart))
            except (Doubt, DataError) as doubt:
                if node.role == "label":
                    return []
                if level == 0:
                    return Doubt(f"{node_in_words(finding.node)} equals its input, but {doubt}")
        if finding.node.digest not in (None, proven[0].dropped.digest):
            return Doubt(
                f"{node_in_words(finding.node)} changed while it was being checked; run the command again"
            )
        return proven

    def _prove_array(self, node: Node, level: int, match: Candidate) -> Proven:
        origins, origin = self._context.origins, match.node.origin
        path = node.arrays[level]
        ours = list_array(self._store.tree, path)
        dimensions = len(ours.layout.shape)
        walk = node.axes.walk if len(node.axes.walk) == dimensions else tuple(range(dimensions))
        if self._context.options.trust_snapshot and origin and not origins.can_reach(origin):
            return self._prover.trust(path, ours, walk, origin)
        trace = origins.trace(match)
        earlier = [self._request.earlier[path]] if path in self._request.earlier else []
        same_level_first = [*trace.on_disk[level : level + 1], *trace.on_disk]
        return self._prover.prove(
            path, ours, walk, Leads(same_level_first, [*earlier, *trace.planned], trace.problem)
        )

    def _holds_only_arrays(self, label: Node) -> bool:
        tree = self._store.tree
        return all(
            not tree.array_document(folder)
            and tree.folder(folder).files.keys() <= names.METADATA
            and not any(name.startswith(".zarrtrail") for name in tree.folder(folder).folders)
            for folder in tree.nodes(label.path)
            if folder not in label.arrays
        )

    @cached_property
    def _inputs(self) -> list[StoreSnapshot]:
        return [self._matched_part(store) for store in self._examination.comparison.inputs]

    def _matched_part(self, store: StoreSnapshot) -> StoreSnapshot:
        """The images of an input that the result came from, with their labels and their origins.

        It means the same once the input is gone, and one well's result does not list the whole plate.
        """
        matches = (finding.counterpart for _, finding in self._pairs if finding.counterpart)
        used = {match.node.path for match in matches if match.store is store}
        nodes = []
        for node in store.nodes:
            if node.path in used or node.image in used:
                origin = self._context.origins.origin(Candidate(store, node))
                nodes.append(node.model_copy(update={"origin": origin, "fingerprint": None}))
        is_whole = len(nodes) == len(store.nodes)
        return store.model_copy(update={"nodes": tuple(nodes), "kind": store.kind if is_whole else "other"})

    def _drops(self, proven: list[list[Proven]]) -> Plan:
        nodes = []
        for (_, finding), arrays in zip(self._pairs, proven, strict=True):
            match = finding.counterpart
            origin = self._context.origins.origin(match) if arrays and match else None
            known = dict(finding.node) | {"fingerprint": None, "origin": origin, "status": finding.status}
            nodes.append(PlannedNode(**known, arrays=tuple(array.dropped for array in arrays)))
        places = [array.source for node in nodes for array in node.arrays]
        places += [node.origin for store in self._inputs for node in store.nodes if node.origin]
        stores = {place.store for place in places if place.root is None and not is_remote(place.store)}
        stores |= {store.path for store in self._inputs if os.path.isabs(store.path)}
        return Plan(
            store=str(self._location),
            workflow_id=self._context.inputs.workflow_id,
            inputs=tuple(self._inputs),
            nodes=tuple(nodes),
            relative={store: os.path.relpath(store, self._location) for store in sorted(stores)},
        )


def _reason_to_drop(plan: Plan, doubt: Doubt | None) -> str:
    images = [node for node in plan.nodes if node.identity.role == "image"]
    dropped = sum(bool(node.arrays) for node in images)
    if images and dropped == len(images):
        return f"the pixels of {'its image' if dropped == 1 else f'all {dropped} images'} are unchanged"
    labels = sum(bool(node.arrays) for node in plan.nodes) - dropped
    partly = f"the pixels of {dropped} of {len(images)} image(s) and of {labels} label(s) are unchanged"
    return f"{partly}; {doubt}" if doubt else partly
