"""Giving a pipeline's stores their form, and letting them come to rest when their jobs are done."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from uuid import UUID

from zarrtrail.biomero.partner import Biomero
from zarrtrail.files import journal
from zarrtrail.files.access import is_write_protected
from zarrtrail.files.durable import keeping_times
from zarrtrail.files.workers import Workers
from zarrtrail.forms.inputs import Inputs
from zarrtrail.forms.normalize import Normalizer
from zarrtrail.forms.options import Goal, Normalized, Options, Request
from zarrtrail.forms.outcomes import failed_outcome, write_outcome
from zarrtrail.forms.restore import keeping_engine_times, restore_in_place
from zarrtrail.forms.sharing import share_store
from zarrtrail.forms.sources import locate, relocator
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import RefusedError
from zarrtrail.models.outcome import Outcome
from zarrtrail.models.shallow import HeldPlan, Plan
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.ngff.finder import is_node, is_shallow
from zarrtrail.pool.freeing import free_pins_of_full_stores
from zarrtrail.pool.pins import Pool
from zarrtrail.provenance.waiting import has_waiting_steps, write_waiting_steps
from zarrtrail.steps.problems import Problems
from zarrtrail.steps.project import Project
from zarrtrail.steps.scopes import Scope

logger = logging.getLogger(__name__)


class Keeper:
    """The stores of a project, as one job looks after them."""

    def __init__(self, project: Project, workers: Workers, problems: Problems) -> None:
        self.project = project
        self.workers = workers
        self.problems = problems
        # It is for after the step, as nothing that was read before is evidence.
        self.identifier = Identifier(workers, project.known_codes)

    def request(self, store: Path) -> Request:
        """What is asked for a store now."""
        engine, ledger = self.project.engine, self.project.ledger
        note = ledger.written(store)
        wish = engine.wish(store, note.rule if note else None)
        mode, reason = wish.mode, wish.reason
        if note and note.stays_private:
            mode, reason = "full", note.stays_private
        if mode != "full" and store.is_dir() and is_write_protected(store):
            mode, reason = "full", "its folder is write-protected"
        # A write through such a link would reach the pool, and a dropped chunk would read as zeros.
        linker = ledger.linker(store) if mode != "full" else None
        if linker:
            mode = "full"
            reason = f"a symbolic link in {self.project.workdir.shown(linker)} leads into it"
        return Request(
            mode,
            engine.keeping(store),
            reason,
            location=store,
            wanted=ledger.wanted(store),
            knows_later_jobs=wish.knows_later_jobs,
            named_by_a_rule=engine.named_by_a_rule(store),
        )

    def normalizer(self, inputs: Sequence[StoreSnapshot], workflow: UUID | None = None) -> Normalizer:
        recording = self.project.recording
        given = Inputs(inputs, workflow or recording.workflow)
        partner = Biomero(
            given, contract=recording.contract, image=recording.image, task_id=recording.task_id
        )
        held = {Path(item.path): self.project.ledger.held(Path(item.path)) for item in inputs}
        plans = {store: plan.drops for store, plan in held.items() if plan and plan.drops}
        return Normalizer(given, Options(embed_iscc=recording.embed_iscc), self.identifier, plans, partner)

    def normalize(self, store: Path, normalizer: Normalizer, request: Request) -> Normalized:
        """Give a store the form that is asked for. Raises if that fails."""
        normalized = normalizer.normalize(store, request)
        outcome = normalized.outcome
        if outcome.failed:
            raise RefusedError(outcome.reason)
        is_news = outcome.attention and self.project.run.mark(outcome.path, outcome.reason, "warned")
        if is_news:
            logger.warning("%s stays full: %s", self.project.workdir.shown(outcome.path), outcome.reason)
        return normalized

    def leave_full(self, store: Path, location: Path) -> Outcome:
        """After a failure of ours, make sure that a store is full, and note the failure for the report."""
        with suppress(Exception):
            if is_shallow(store):
                restore_in_place(store, self.workers)
        outcome = failed_outcome(store, RefusedError(self.problems[-1].message))
        outcome = outcome.model_copy(update={"path": str(location)})
        with suppress(Exception):
            if store.is_dir() and not is_shallow(store):
                write_outcome(store, outcome, self.workers)
        return outcome

    def write_waiting_steps(self, store: Path) -> None:
        """Write the steps that wait in a store, unless a running job names it."""
        roster = self.project.roster
        if has_waiting_steps(store) and not roster.running_scopes(store):
            with self.problems.guarded(store), keeping_times([store]), journal.changing(store):
                # Asked again under the claim, for which a job that starts now waits.
                if has_waiting_steps(store) and not roster.running_scopes(store):
                    write_waiting_steps(store, self.workers)
                    self.project.runs.forget_seen(store)

    def settle(self, store: Path, *, at_end: bool = False, may_stop_at_shared: bool = True) -> None:
        """Bring a store as far towards its rest as the jobs that are left allow.

        `at_end` says that this run has no job left. Without `may_stop_at_shared`, the store goes all the
        way or stays in use.
        """
        ledger = self.project.ledger
        runs = self.project.runs
        workdir = self.project.workdir
        if not ledger.is_unsettled(store) or runs.has_users(store, certain=at_end):
            return
        with self.problems.guarded(store), workdir.lease("using", store, alone=True, wait=False) as is_unused:
            if not (is_unused and ledger.is_unsettled(store)):
                return
            if (
                is_node(store)
                and not is_shallow(store)
                and self.project.engine.ownership.may_change_form(store)
            ):
                is_done = self._bring_towards_rest(
                    store, at_end=at_end, may_stop_at_shared=may_stop_at_shared
                )
            else:
                is_done = at_end  # under `shadow:` it may be on its way here
            if is_done:
                ledger.set_settled(store)
            if is_done and not is_node(store):
                ledger.set_held(store, None)

    def _bring_towards_rest(self, store: Path, *, at_end: bool, may_stop_at_shared: bool) -> bool:
        """Share or drop the arrays of a full store, as far as is allowed. Returns whether it is at rest."""
        request = self.request(store)
        held = self.project.ledger.held(store) or HeldPlan()
        if request.mode == "full" and request.reason and not at_end:
            return False  # the reason may be a link in a temporary output
        goal = self._goal(store, held, at_end=at_end)
        if goal == "shared" and not may_stop_at_shared:
            return False
        if not held.drops:
            if request.mode != "full":
                share_store(store, request, held.sharing, self.identifier)
            self.project.runs.forget_seen(store)
            return True
        is_shared_already = goal == "shared" and self.project.run.evidence(store)
        if not is_shared_already:
            self._apply_held_plan(store, held.drops, request, goal)
        return goal == "at rest"

    def _goal(self, store: Path, held: HeldPlan, *, at_end: bool) -> Goal:
        """How far a store that no job names any more may go now."""
        ledger = self.project.ledger
        if self.project.runs.has_jobs_downstream(store):
            return "shared"
        if at_end:
            return "at rest"
        note = ledger.written(store)
        if note and note.is_temporary:
            return "shared"
        # A copy that was encoded anew waits until its input has pinned its array, and then uses that pin.
        arrays = held.drops.arrays.values() if held.drops else ()
        inputs = {Path(array.source.store) for array in arrays if array.values}
        return "shared" if any(map(ledger.wanted, inputs)) else "at rest"

    def _apply_held_plan(self, store: Path, plan: Plan, request: Request, goal: Goal) -> None:
        """Carry out a held plan. The store is examined again, because jobs may have changed it."""
        project = self.project
        current = relocator(plan, store)
        earlier = {
            path: array.model_copy(update={"source": current(array.source)})
            for path, array in plan.arrays.items()
        }
        known = project.cache.identities(Scope(store))
        evidence = project.run.evidence(store)
        self.identifier.learn(plan.nodes)
        self.identifier.remember(known.nodes if known else ())
        if evidence:
            self.identifier.accept(evidence)
        normalizer = self.normalizer(list(_held_inputs(plan, store)), plan.workflow_id)
        with keeping_engine_times(store, plan):
            normalized = self.normalize(store, normalizer, replace(request, goal=goal, earlier=earlier))
        project.runs.forget_seen(store)
        if goal == "shared":
            if normalized.evidence:
                project.run.set_evidence(store, normalized.evidence)
            return
        project.ledger.set_held(store, None)
        if request.keeping.pool:
            free_pins_of_full_stores(Pool(request.keeping.pool), {array.digest for array in earlier.values()})


def _held_inputs(plan: Plan, store: Path) -> Iterator[StoreSnapshot]:
    """The inputs in a held plan, where they are now. The project may have moved since it was made."""
    current = relocator(plan, store)
    for item in plan.inputs:
        nodes = tuple(
            node.model_copy(update={"origin": node.origin and current(node.origin)}) for node in item.nodes
        )
        yield item.model_copy(update={"path": str(locate(item.path, plan.relative, store)), "nodes": nodes})
