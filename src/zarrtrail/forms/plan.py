"""The plan for one store: what may be dropped or linked, and from where. Making one writes nothing."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from zarrtrail.forms.context import Context, ProvenPlan
from zarrtrail.forms.options import Examination, Request
from zarrtrail.forms.proof import Doubt, Proven, Prover
from zarrtrail.forms.reflinks import has_reflinks
from zarrtrail.forms.twins import find_twins
from zarrtrail.identities.matching import Candidate, Finding, named
from zarrtrail.models.errors import DataError
from zarrtrail.models.outcome import Mode
from zarrtrail.models.shallow import Plan, PlannedNode
from zarrtrail.models.snapshot import Place, StoreSnapshot
from zarrtrail.store import names, progress
from zarrtrail.store.array import list_array
from zarrtrail.store.hierarchy import Hierarchy
from zarrtrail.store.journal import holds_strays
from zarrtrail.store.ngff import Node, store_profile
from zarrtrail.store.tree import Tree


class Planner:
    def __init__(
        self, context: Context, store: Hierarchy, examination: Examination, request: Request
    ) -> None:
        self._context, self._origins, self._workers = context, context.origins, context.identifier.workers
        self._store, self._examination, self._request = store, examination, request
        self._pairs = list(zip(examination.nodes, examination.comparison.findings, strict=True))
        self._mode, self._location = request.mode or context.options.mode, request.location or store.root
        self._prover = Prover(store.root, context.identifier, context.options.policy)
        self._inputs = [self._matched_part(item) for item in examination.comparison.inputs]

    def plan(self) -> ProvenPlan:
        comparison = self._examination.comparison
        if self._request.keep_full or self._mode == "full":
            return self.keep_full(self._request.keep_full or "the mode is full")
        if self._mode == "linked":
            _refuse_links(self._store.tree)
            return self._with_twins(self.keep_full("the mode is linked, so equal chunks share their files"))
        if not comparison.objection or (self._mode == "smallest" and any(f.is_equal for _, f in self._pairs)):
            _refuse_links(self._store.tree)
            sizes = [(finding.node.size or 0) * finding.is_equal for _, finding in self._pairs]
            with progress.task(f"Checking the sources of {self._store.root.name}", sum(sizes)):
                found = self._workers.spread(lambda pair: self._prove_node(*pair), self._pairs, sizes)
            proven = [[] if isinstance(arrays, Doubt) else arrays for arrays in found]
            doubt = next((arrays for arrays in found if isinstance(arrays, Doubt)), None)
            if doubt and not (self._mode == "smallest" and any(proven)):
                raise doubt
            if any(proven):
                return self._with_twins(self._dropping(proven, doubt))
        full = self.keep_full(comparison.objection or "", comparison.attention)
        return self._with_twins(
            replace(full, could_save=self._could_save() if self._mode == "shallow" else {})
        )

    def keep_full(self, reason: str, attention: bool = False) -> ProvenPlan:
        return self._plan(reason, None, attention=attention)

    def _plan(self, reason: str, drops: Plan | None, **details: Any) -> ProvenPlan:
        plan = ProvenPlan(
            self._store, self._request, self._examination, self._mode, reason, drops=drops, **details
        )
        if not (partner := self._context.partner):
            return plan
        profile = store_profile(self._examination.nodes)
        return replace(
            plan, contribution=partner.contribute(self._location.name, profile, self._inputs, drops)
        )

    def _prove_node(self, node: Node, finding: Finding) -> list[Proven] | Doubt:
        """The arrays that may go: at least level 0 of an image, and all or none of a label."""
        if not (finding.counterpart and finding.is_equal) or (
            node.image and not self._holds_only_arrays(node)
        ):
            return []
        proven = []
        for level in range(len(node.arrays)):
            try:
                proven.append(self._prove_array(node, level, finding.counterpart))
            except (Doubt, DataError) as doubt:
                if node.role == "label":
                    return []
                if level == 0:
                    return Doubt(f"{named(finding.node)} equals its input, but {doubt}")
        if finding.node.digest not in (None, proven[0].dropped.digest):
            return Doubt(f"{named(finding.node)} changed while it was being checked; run the command again")
        return proven

    def _prove_array(self, node: Node, level: int, match: Candidate) -> Proven:
        path, origin = node.arrays[level], match.node.origin
        ours = list_array(self._store.tree, path)
        dimensions = len(ours.layout.shape)
        walk = node.axes.walk if len(node.axes.walk) == dimensions else tuple(range(dimensions))
        if self._context.options.trust_snapshot and origin and not self._origins.can_reach(origin):
            return self._prover.trust(path, ours, walk, origin)
        return self._prover.prove(path, ours, walk, self._places(path, level, match))

    def _places(self, path: str, level: int, match: Candidate) -> Iterator[Place]:
        if earlier := self._request.earlier.get(path):
            yield earlier
        trace = self._origins.trace(match)
        if trace.problem and not earlier:
            raise Doubt(f"its source cannot be checked: {trace.problem}")
        yield from (*trace.sources[level : level + 1], *trace.sources)

    def _holds_only_arrays(self, label: Node) -> bool:
        tree = self._store.tree
        return all(
            not tree.array_document(folder)
            and tree.folder(folder).files.keys() <= names.METADATA
            and not any(name.startswith(".zarrtrail") for name in tree.folder(folder).folders)
            for folder in tree.nodes(label.path)
            if folder not in label.arrays
        )

    def _matched_part(self, store: StoreSnapshot) -> StoreSnapshot:
        """The images of an input that the result came from, with their labels and their origins.

        It means the same once the input is gone, and one well's result does not list the whole plate.
        """
        used = {
            f.counterpart.node.path for _, f in self._pairs if f.counterpart and f.counterpart.store is store
        }
        nodes = tuple(
            node.model_copy(
                update={"origin": self._origins.origin(Candidate(store, node)), "fingerprint": None}
            )
            for node in store.nodes
            if node.path in used or node.image in used
        )
        is_whole = len(nodes) == len(store.nodes)
        return store.model_copy(update={"nodes": nodes, "kind": store.kind if is_whole else "other"})

    def _dropping(self, proven: list[list[Proven]], doubt: Doubt | None) -> ProvenPlan:
        nodes = []
        for (_, finding), arrays in zip(self._pairs, proven, strict=True):
            origin = self._origins.origin(finding.counterpart) if arrays and finding.counterpart else None
            known = dict(finding.node) | {"fingerprint": None, "origin": origin, "status": finding.status}
            nodes.append(PlannedNode(**known, arrays=tuple(array.dropped for array in arrays)))
        places = [array.source for node in nodes for array in node.arrays]
        places += [node.origin for store in self._inputs for node in store.nodes if node.origin]
        stores = {place.store for place in places if place.root is None}
        stores |= {store.path for store in self._inputs if os.path.isabs(store.path)}
        drops = Plan(
            store=str(self._location),
            workflow_id=self._context.inputs.workflow_id,
            inputs=tuple(self._inputs),
            nodes=tuple(nodes),
            relative={store: os.path.relpath(store, self._location) for store in sorted(stores)},
        )
        flat = tuple(array for arrays in proven for array in arrays)
        return self._plan(_reason_to_drop(drops, doubt), drops, attention=bool(doubt), proven=flat)

    def _with_twins(self, plan: ProvenPlan) -> ProvenPlan:
        """Add the chunks to link. Outside the mode `linked` they get reflinks alone, which nobody notices."""
        tree, policy = self._store.tree, self._context.options.policy
        reflinks = has_reflinks(tree.locate(tree.metadata_files(".")[0]))
        if self._mode != "linked" and (plan.attention or not reflinks or _first_link(tree)):
            return plan
        leaving, is_produced = plan.drops.arrays if plan.drops else {}, cache(policy.is_produced)
        staying, sources = [], {}
        for node, finding in self._pairs:
            own = [list_array(tree, path) for path in node.arrays if path not in leaving]
            places = (
                [*self._origins.trace(finding.counterpart).sources] if own and finding.counterpart else []
            )
            if policy.pool and finding.is_equal:  # where an earlier result has left its chunks
                places += [Place(store=str(policy.pool), path=array.digest(self._workers)) for array in own]
            staying += own
            for place in places:
                with suppress(Doubt, DataError, OSError):
                    sources[self._prover.source(place.store, place.path)] = is_produced(Path(place.store))
        twins = find_twins(staying, list(sources.items()), self._workers, reflinks=reflinks)
        return replace(plan, staying=tuple(staying), twins=tuple(twins), reflinks=reflinks)

    def _could_save(self) -> dict[Mode, int]:
        """An estimate from the identities: the arrays of the nodes that equal their inputs."""
        saved: dict[Mode, int] = {"smallest": 0, "linked": 0}
        is_produced = cache(self._context.options.policy.is_produced)
        for node, finding in self._pairs:
            if finding.is_equal and (match := finding.counterpart):
                size = sum(list_array(self._store.tree, path).size for path in node.arrays)
                saved["smallest"] += size
                saved["linked"] += size * (
                    finding.node.digest == match.node.digest and is_produced(Path(match.store.path))
                )
        return {mode: size for mode, size in saved.items() if size}


def _reason_to_drop(plan: Plan, doubt: Doubt | None) -> str:
    images = [node for node in plan.nodes if node.identity.role == "image"]
    dropped = sum(bool(node.arrays) for node in images)
    if images and dropped == len(images):
        return f"the pixels of {'its image' if dropped == 1 else f'all {dropped} images'} are unchanged"
    labels = sum(bool(node.arrays) for node in plan.nodes) - dropped
    partly = f"the pixels of {dropped} of {len(images)} image(s) and of {labels} label(s) are unchanged"
    return f"{partly}; {doubt}" if doubt else partly


def _first_link(tree: Tree) -> str | None:
    return next(
        (names.join(parent, min(folder.links)) for parent, folder in tree.walk() if folder.links), None
    )


def _refuse_links(tree: Tree) -> None:
    if link := _first_link(tree):
        raise Doubt(f"it could be smaller, but {link} is a symbolic link; have the step write real files")
    if holds_strays(tree):
        raise Doubt(f"it holds {names.STRAYS} from another store; move those files away")
