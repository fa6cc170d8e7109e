"""The life of a step, for `run` and Snakemake alike: watch what it reads, run it, record it, normalize."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from uuid import UUID

from zarrtrail.biomero.partner import Biomero, check_contract
from zarrtrail.forms.inputs import Inputs
from zarrtrail.forms.normalize import Normalizer
from zarrtrail.forms.options import Examination, Normalized, Options, Request, SourcePolicy
from zarrtrail.forms.outcomes import failed_outcome, write_outcome
from zarrtrail.forms.restore import keeping_engine_times, restore_in_place
from zarrtrail.forms.sources import locate, relocator
from zarrtrail.identities.identifier import Identifier
from zarrtrail.identities.matching import Candidates, Finding, compare
from zarrtrail.models.errors import DataError, RefusedError, describe
from zarrtrail.models.outcome import Contract, Mode, Outcome, Problem
from zarrtrail.models.provenance import Step
from zarrtrail.models.shallow import Plan
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.provenance import history
from zarrtrail.provenance.inputs import StepInput
from zarrtrail.provenance.references import file_reference
from zarrtrail.provenance.writing import StepWriter
from zarrtrail.steps.inputs import identify, open_store, state_of
from zarrtrail.steps.scopes import Scope, place_of, root_of, stores_in
from zarrtrail.store import names
from zarrtrail.store.arguments import as_uuid
from zarrtrail.store.files import keeping_times, real
from zarrtrail.store.finder import is_node, is_shallow, is_zipped
from zarrtrail.store.hierarchy import Hierarchy
from zarrtrail.store.ngff import may_hold_images, store_kind
from zarrtrail.store.workers import Workers

logger = logging.getLogger(__name__)


def _held_inputs(plan: Plan, store: Path) -> Iterator[StoreSnapshot]:
    """The project may have moved since the plan was made."""
    current = relocator(plan, store)
    for item in plan.inputs:
        nodes = tuple(
            node.model_copy(update={"origin": node.origin and current(node.origin)}) for node in item.nodes
        )
        yield item.model_copy(update={"path": str(locate(item.path, plan.relative, store)), "nodes": nodes})


class Life:
    """One run of a step. Its front end fills in `step` and `inputs` before `run`.

    What comes after a step belongs under `guarded`, so that no failure of ours costs the step's output.
    """

    def __init__(
        self,
        threads: int | None,
        *,
        mode: Mode = "shallow",
        embed_iscc: bool = False,
        contract: Contract | None = None,
        image: str | None = None,
        task_id: UUID | str | None = None,
        where: str = "",
    ) -> None:
        check_contract(contract)
        self._partner = partial(Biomero, contract=contract, image=image, task_id=as_uuid(task_id))
        self.workers, self._options, self._where = Workers(threads), Options(mode, embed_iscc), where
        self.identifier = Identifier(self.workers)  # for afterwards: nothing read before a step is evidence
        self.step: Step | None = None
        self.inputs: list[StepInput] = []
        self.problems: list[Problem] = []
        self.recorded = False
        self._watched: dict[Scope, tuple[str, bool]] = {}
        self._times: dict[str, datetime] = {}

    @contextmanager
    def guarded(self, subject: Path | str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            logger.debug("bookkeeping for %s failed", subject, exc_info=True)
            self.complain(subject, f"zarrtrail failed{self._where}: {describe(error)}")

    def complain(self, subject: Path | str, message: str) -> None:
        self.problems.append(Problem(path=str(subject), message=message))

    def watch(
        self, scope: Scope, store: Hierarchy | None = None, *, state: str | None = None, flags: bool = True
    ) -> str:
        """Note a scope's state, unless it is known. Without `flags`, empty files do not count."""
        state = state or state_of(scope, store, without_flags=not flags)
        self._watched[scope] = state, flags
        return state

    def has_changed(self, scope: Scope) -> bool:
        """True also for a scope that was not watched."""
        before, flags = self._watched.get(scope, (None, True))
        return before is None or state_of(scope, without_flags=not flags) != before

    def run(self, action: Callable[[], None]) -> None:
        self.identifier.learn(node for item in self.inputs for node in item.snapshot.nodes)
        started = history.now()
        action()
        self._times = {"started": started, "ended": max(started, history.now())}

    def add_output(self, path: Path, uri: str | None = None) -> None:
        """Name an output in the step, unless it is a store, metadata or empty. `uri` is its final address."""
        if not self.step or path.name in names.METADATA or stores_in(path):
            return
        if path.is_dir() or (path.is_file() and path.stat().st_size):
            found = file_reference(path).model_copy(update={"uri": uri} if uri else {})
            self.step = self.step.model_copy(update={"outputs": (*self.step.outputs, found)})

    def normalizer(
        self,
        inputs: Sequence[StoreSnapshot],
        workflow: UUID,
        policy: SourcePolicy,
        pending: Mapping[Path, Plan] | None = None,
    ) -> Normalizer:
        given = Inputs(inputs, workflow)
        return Normalizer(
            given, replace(self._options, policy=policy), self.identifier, pending, self._partner(given)
        )

    @cached_property
    def writer(self) -> StepWriter:
        if not self.step:
            raise RefusedError("the step could not be described, so it is not recorded")
        step = self.step.model_copy(update=self._times)
        return StepWriter(step, self.inputs, self.workers, embed_iscc=self._options.embed_iscc)

    @property
    def _knows_inputs(self) -> bool:
        return not any(item.snapshot.problem for item in self.inputs)

    def _write(self, path: Path, store: Hierarchy, findings: list[Finding], **options: Any) -> None:
        """Zarr that is not OME-Zarr gets no history."""
        if findings or store_kind(store) == "plate" or may_hold_images(store.root):
            self.writer.write(path, findings, root=store.root, on_root=is_node(store.root), **options)
            self.recorded = True

    def record_change(
        self, scope: Scope, *, attributed: bool = True, identified: bool = True
    ) -> list[Finding]:
        """Record the step in a part of a store. Unless `attributed`, it goes on the scope's top alone."""
        store, findings = open_store(scope.root), None
        if identified:
            with suppress(DataError):  # the step is then recorded without what it did
                nodes = identify(store, scope.node, self.identifier)[1]
                candidates = Candidates([item.snapshot for item in self.inputs])
                findings = compare(nodes, scope.root.name, candidates).findings
        attributed = attributed and findings is not None and self._knows_inputs
        self._write(scope.path, store, findings or [], attributed=attributed)
        return findings or []

    def finish(
        self,
        path: Path,
        normalizer: Normalizer,
        request: Request,
        *,
        record: bool = True,
        uri: str | None = None,
        objection: Callable[[Examination], str | None] = lambda examination: None,
    ) -> tuple[Normalized, list[Finding]]:
        """Record the step in a store that it made, and normalize that. Never raises.

        The store is examined once for both. `objection` may give a reason to keep it full.
        """
        root, examination, is_ours = real(path), None, False
        findings: list[Finding] = []
        location = request.location or place_of(path)
        with self.guarded(location):
            is_ours = (is_node(root) or is_zipped(root)) and not (
                path.is_symlink() or normalizer.inputs.overlapping(root)
            )
            if is_ours and record and (outer := root_of(root) or root) != root:
                self.record_change(Scope(outer, root.relative_to(outer).as_posix()))
            elif is_ours and record:
                store = open_store(root)
                with suppress(DataError):  # `normalize` says what is wrong with it
                    examination = normalizer.examine(store, location.name)
                    findings = examination.comparison.findings
                attributed = bool(examination) and self._knows_inputs
                self._write(root, store, findings, location=location, uri=uri, attributed=attributed)
            reason = request.keep_full or (objection(examination) if examination else None)
            finished = normalizer.normalize(path, replace(request, keep_full=reason, examination=examination))
            if finished.outcome.failed:
                raise RefusedError(finished.outcome.reason)
            return finished, findings
        return Normalized(self._failed(root, location, is_ours)), []

    def drop_held(
        self,
        store: Path,
        plan: Plan,
        request: Request,
        normalizer: Callable[[list[StoreSnapshot]], Normalizer],
    ) -> Outcome:
        """Drop the pixels of a store that was full for a while, as its plan had it. All is proved again."""
        current = relocator(plan, store)
        request = replace(
            request, earlier={path: current(array.source) for path, array in plan.arrays.items()}
        )
        self.identifier.learn(plan.nodes)
        with keeping_engine_times(store, plan):
            return self.finish(store, normalizer(list(_held_inputs(plan, store))), request, record=False)[
                0
            ].outcome

    def _failed(self, root: Path, location: Path, is_ours: bool) -> Outcome:
        """Leave a store full, with the failure in its sidecar for a later report."""
        with suppress(Exception):
            if is_ours and is_shallow(root):
                restore_in_place(root, self.workers)
        outcome = failed_outcome(root, RefusedError(self.problems[-1].message))
        outcome = outcome.model_copy(update={"path": str(location)})
        if is_ours and root.is_dir() and not is_shallow(root):
            with suppress(OSError), keeping_times([root]):
                write_outcome(root, outcome)
        return outcome
