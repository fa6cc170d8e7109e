"""Normalizing one store: discover, identify, decide, prove, apply."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from zarrtrail.biomero.projection import Projection, choose_contract, manifest_of, project
from zarrtrail.identities.matching import Comparison, compare
from zarrtrail.models.errors import DataError
from zarrtrail.models.outcome import Decision, Outcome, Result
from zarrtrail.models.shallow import Plan
from zarrtrail.models.snapshot import Profile
from zarrtrail.provenance import history
from zarrtrail.provenance.embedding import embed_codes, produced_nodes
from zarrtrail.shallow.apply import Drop
from zarrtrail.shallow.conclude import Reporter, conclude, data_size
from zarrtrail.shallow.options import Context, Normalized, Request
from zarrtrail.shallow.pins import Pool
from zarrtrail.shallow.plan import Planner
from zarrtrail.shallow.proof import Doubt, Proven, Prover
from zarrtrail.shallow.screening import refuse_links
from zarrtrail.shallow.store import ShallowStore
from zarrtrail.store import journal
from zarrtrail.store.edit import Edits
from zarrtrail.store.finder import is_pool
from zarrtrail.store.hierarchy import Hierarchy
from zarrtrail.store.ngff import Node, discover, store_profile
from zarrtrail.store.tree import Tree


class Attempt:
    """On a full store whose lock is held. `run` is the whole sequence."""

    def __init__(self, shared: Context, root: Path, request: Request, locks: ExitStack) -> None:
        self._inputs, self._options, self._shared = shared.inputs, shared.options, shared
        self._workers = shared.identifier.workers
        self._request, self._locks, self._location = request, locks, request.location or root
        self._store = Hierarchy(Tree(root), None)
        self._started, self._clock = history.now(), time.monotonic()
        self._timings: dict[str, float] = {}
        self._comparison = Comparison([], None)
        self._profile: Profile | None = None

    def run(self) -> Normalized:
        try:
            nodes = discover(self._store)
            self._profile = store_profile(nodes)
            self._decide(nodes)
            if reason := self._request.keep_full or self._comparison.objection:
                return self._keep_full(reason, self._comparison.attention and not self._request.keep_full)
            refuse_links(self._store.tree)
            return self._apply(*self._plan(nodes))
        except (Doubt, DataError) as doubt:
            journal.recover(self._store.root)
            self._store = Hierarchy(Tree(self._store.root), None)
            return self._keep_full(str(doubt), attention=True)

    def _lap(self, name: str) -> None:
        now = time.monotonic()
        self._timings[name], self._clock = round(now - self._clock, 6), now

    def _decide(self, nodes: list[Node]) -> None:
        candidates = self._inputs.candidates_for(self._store.root)
        identified = ShallowStore(self._store, self._shared.identifier).identify(nodes)
        self._comparison = compare(identified, self._location.name, candidates, self._shared.homes.origin)
        self._lap("identity")

    def _plan(self, nodes: list[Node]) -> tuple[Plan, list[Proven]]:
        options, pool = self._options, self._options.policy.pool
        prover = Prover(self._store.root, self._shared.identifier, options.policy)
        planner = Planner(
            self._store,
            self._shared.homes,
            prover,
            self._workers,
            options.trust_snapshot,
            self._request.earlier,
        )
        proven = planner.prove(nodes, self._comparison)
        sources = {array.omitted.source.store for arrays in proven for array in arrays if array.theirs}
        pools = {Path(store) for store in sources if is_pool(Path(store))}
        pools |= {pool.folder} if pool and any(map(prover.needs_pin, sources)) else set()
        if not options.dry_run:
            for folder in pools:
                self._locks.enter_context(Pool(folder).held())
            proven = planner.pin(proven)
            for folder in pools:
                Pool(folder).note_dependent(self._location)
        self._lap("proof")
        plan = planner.plan(self._comparison, proven, self._location, self._inputs.workflow_id)
        return plan, [array for arrays in proven for array in arrays]

    def _project(self, plan: Plan) -> Projection | None:
        inputs, wanted = self._inputs, self._options.contract
        projection = None
        if self._profile and (contract := choose_contract(self._profile, wanted)):
            manifest = inputs.manifest or manifest_of(inputs.workflow_id, plan.inputs, inputs.roots)
            among = inputs.canonical(plan.inputs) if inputs.manifest else manifest.inputs
            projection = project(plan, self._location.name, contract, self._profile, manifest, among)
        if not projection and (wanted or inputs.manifest):
            raise Doubt(
                f"its pixels are unchanged, but BIOMERO's contract {wanted or 2} cannot describe it: that "
                "takes one whole image or plate with the paths and format of its input, in NGFF 0.4 or "
                "(contract 2) NGFF 0.5"
            )
        return projection

    def _apply(self, plan: Plan, proven: list[Proven]) -> Normalized:
        tree, projection = self._store.tree, self._project(plan)
        trusted = any(array.theirs is None for array in proven)
        images = sum(node.status == "unchanged" for node in plan.nodes)
        labels = sum(node.status == "inherited" for node in plan.nodes)
        edits = self._edits()
        self._add_check(
            edits, history.check_step(self._location, self._started, images, labels, trusted=trusted)
        )
        reason = f"the pixels of {'its image' if images == 1 else f'all {images} images'} are unchanged"
        if self._request.hold:
            waiting = self._outcome("kept-full", "eligible", f"{reason}, but later jobs had yet to read them")
            return Normalized(conclude(tree, edits, waiting, self._workers), plan)
        outcome = self._outcome(
            "normalized",
            "eligible",
            reason
            + ("; the source was not checked, but taken on trust (--trust-snapshot)" if trusted else ""),
            trusted=trusted,
            contract=projection.contract if projection else None,
            sources=tuple(sorted({p.omitted.source.store for p in proven})),
        )
        drop = Drop(tree, edits, plan, proven, projection)
        reporter, dry_run = self._reporter(projection), self._options.dry_run
        return Normalized(
            conclude(tree, edits, outcome, self._workers, drop=drop, reporter=reporter, dry_run=dry_run), plan
        )

    def _keep_full(self, reason: str, attention: bool) -> Normalized:
        inputs, projection = self._inputs, None
        if self._profile and (contract := choose_contract(self._profile, self._options.contract)):
            manifest = inputs.manifest or manifest_of(
                inputs.workflow_id, self._comparison.inputs, inputs.roots
            )
            projection = Projection(contract, self._profile, manifest)
        outcome = self._outcome("kept-full", "keep-full", reason, attention=attention)
        reporter, dry_run = self._reporter(projection), self._options.dry_run
        return Normalized(
            conclude(
                self._store.tree, self._edits(), outcome, self._workers, reporter=reporter, dry_run=dry_run
            )
        )

    def _edits(self) -> Edits:
        edits = Edits(self._store.tree)
        if self._options.embed_iscc:
            embed_codes(edits, produced_nodes(self._store.tree, self._comparison.findings))
        return edits

    def _add_check(self, edits: Edits, check: dict[str, Any]) -> None:
        root, attributes = self._store.root, edits.attributes(".")
        steps = history.steps_in(attributes, root)
        last = steps[-1] if steps and history.is_check(steps[-1]) else None
        if not (last and (self._request.earlier or last.get("outputs") == check["outputs"])):
            edits.set_attributes(".", history.with_steps(attributes, [*steps, check], root))

    def _outcome(self, result: Result, decision: Decision, reason: str, **details: Any) -> Outcome:
        size = data_size(self._store.tree)
        return Outcome(
            path=str(self._location),
            result=result,
            decision=decision,
            reason=reason,
            bytes_before=size,
            bytes_after=size,
            nodes={finding.node.path: finding.status for finding in self._comparison.findings},
            inputs=tuple(store.path for store in self._comparison.inputs),
            slurm_job_id=self._shared.helper.slurm_job_id,
            **details,
        )

    def _reporter(self, projection: Projection | None) -> Reporter | None:
        if not projection:
            return None
        return lambda outcome: projection.report(
            self._location.name, outcome, self._shared.helper, self._timings
        )
