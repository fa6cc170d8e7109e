"""Normalizing one store: discover, identify, decide, prove, apply."""

import os
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID, uuid5

from zarrtrail.domain import history
from zarrtrail.domain.biomero.projection import (
    OWN_IMAGE,
    Contract,
    Helper,
    Projection,
    choose_contract,
    manifest_of,
    project,
)
from zarrtrail.domain.decision import Comparison, compare
from zarrtrail.domain.embedding import embed_codes, produced_nodes
from zarrtrail.domain.homes import Homes
from zarrtrail.domain.identity.identifier import Identifier
from zarrtrail.domain.inputs import Inputs
from zarrtrail.domain.pins import Pool
from zarrtrail.domain.planning import Planner
from zarrtrail.domain.proof import Doubt, Proven, Prover, SourcePolicy
from zarrtrail.operations.conclude import Reporter, conclude, data_size
from zarrtrail.operations.drop import Drop
from zarrtrail.operations.screening import already_shallow, full_outcome, refuse_links, screen
from zarrtrail.records.errors import DataError, ZarrtrailError, describe
from zarrtrail.records.outcome import Outcome
from zarrtrail.records.shallow import Plan
from zarrtrail.records.snapshot import Place, Profile
from zarrtrail.store import journal
from zarrtrail.store.edit import Edits
from zarrtrail.store.files import real
from zarrtrail.store.finder import is_pool, is_shallow
from zarrtrail.store.hierarchy import Hierarchy
from zarrtrail.store.ngff import Node, discover, store_profile
from zarrtrail.store.tree import Tree


def slurm_job_id() -> str | None:
    found = os.environ.get("SLURM_JOB_ID", "")
    return found if found.isascii() and found.isdecimal() and not found.startswith("0") else None


@dataclass(frozen=True)
class Options:
    contract: Contract | None = None
    image: str | None = None
    task_id: UUID | None = None
    embed_iscc: bool = False
    trust_snapshot: bool = False
    dry_run: bool = False
    policy: SourcePolicy = field(default_factory=SourcePolicy)


@dataclass(frozen=True)
class Request:
    """What an engine knows about one store."""

    location: Path | None = None  # where it will be moved once the step has ended
    keep_full: str | None = None  # the reason, if a setting says so
    hold: bool = False  # decide and pin, but leave the pixels for later readers
    earlier: Mapping[str, Place] = field(default_factory=dict)  # the sources of a held plan


class Normalized(NamedTuple):
    outcome: Outcome
    plan: Plan | None = None


class Normalizer:
    def __init__(
        self,
        inputs: Inputs,
        options: Options,
        identifier: Identifier,
        pending: Mapping[Path, Plan] | None = None,
    ) -> None:
        self.inputs, self.options, self.identifier = inputs, options, identifier
        self.homes = Homes(pending, inputs.roots)
        job = slurm_job_id()
        task = options.task_id or (uuid5(inputs.workflow_id, job) if job else None)
        self.helper = Helper(options.image or OWN_IMAGE, task, job)
        identifier.learn(node for store in inputs.stores for node in store.nodes)

    def normalize(self, path: Path, request: Request | None = None) -> Normalized:
        """Raises only for a shallow store. Any other that fails stays full, and its outcome says why."""
        root = real(path)
        try:
            if untouched := screen(path, self.inputs):
                return Normalized(untouched)
            with ExitStack() as locks:
                if self.options.dry_run:
                    journal.refuse_if_interrupted(root)
                else:
                    locks.enter_context(journal.changing(root))
                if is_shallow(root) and (
                    standing := already_shallow(
                        root,
                        self.options.contract,
                        self.inputs.roots,
                        self.identifier,
                        dry_run=self.options.dry_run,
                    )
                ):
                    return Normalized(standing)
                return _Pass(self, root, request or Request(), locks).run()
        except (ZarrtrailError, OSError) as error:
            if is_shallow(root):
                raise
            return Normalized(full_outcome(root, describe(error), attention=True, failed=True))


class _Pass:
    """One attempt on one full store, whose lock is held."""

    def __init__(self, shared: Normalizer, root: Path, request: Request, locks: ExitStack) -> None:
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
        identified = self._shared.identifier.identify(self._store, nodes)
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

    def _outcome(self, result: Any, decision: Any, reason: str, **details: Any) -> Outcome:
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
