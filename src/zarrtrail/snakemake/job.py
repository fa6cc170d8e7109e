"""One job: refill, snapshot, the user's step, record, decide, release."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from zarrtrail.commands.status import store_status
from zarrtrail.commands.verify import verify
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.outcome import Outcome, Problem
from zarrtrail.models.provenance import Step
from zarrtrail.provenance import history
from zarrtrail.provenance.writing import Recording, StepInput, read_input
from zarrtrail.shallow.normalize import Normalizer
from zarrtrail.shallow.options import Request
from zarrtrail.shallow.snapshots import without_identity
from zarrtrail.snakemake.facts import Execution, JobFacts, Output
from zarrtrail.snakemake.notes import JobProblems
from zarrtrail.snakemake.project import Project
from zarrtrail.snakemake.provenance import step_of
from zarrtrail.snakemake.reading import Reading
from zarrtrail.step.finishing import finish_in_place, finish_output
from zarrtrail.store.finder import enclosing_store, find_stores, is_node, is_shallow
from zarrtrail.store.tree import Tree
from zarrtrail.store.workers import Workers

logger = logging.getLogger(__name__)


class TrackedJob(ExitStack):
    """Holds the leases on the job's inputs. Only `prepare` may stop the job; no later fault of ours does."""

    def __init__(self, project: Project, job: JobFacts, threads: int, tracks_outputs: bool) -> None:
        super().__init__()
        self._project, self._ledger, self._job = project, project.ledger, job
        self._workers = Workers(max(1, threads))
        self._outputs = [output for output in job.outputs if output.directory and tracks_outputs]
        self._inputs: list[StepInput] = []
        self._step: Step | None = None
        self._fingerprints: dict[Path, str] = {}
        self._problems: list[Problem] = []
        self._tampered: list[Path] = []
        self._writers: list[Callable[[], bool]] = []

    @contextmanager
    def _guarded(self, path: Path | str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Snakemake would delete the step's output
            self._complain(path, f"zarrtrail failed in rule {self._job.rule}: {describe(error)}")

    def _complain(self, path: Path | str, message: str) -> None:
        logger.warning("%s: %s", os.path.relpath(path, self._ledger.workdir), message)
        self._problems.append(Problem(path=os.path.relpath(path, self._ledger.workdir), message=message))

    @property
    def _subject(self) -> Path:
        return self._ledger.resolve(self._job.outputs[0].path if self._job.outputs else ".")

    def prepare(self, execution: Callable[[], Execution]) -> None:
        self._reading = reading = Reading(self._project, self._job)
        reading.make_whole(self, self._workers.threads)
        for store in reading.stores:
            if not self._ledger.is_modified(store):
                with self._guarded(store):
                    self._fingerprints[store] = Tree(store).fingerprint()
        if not (self._outputs or reading.modified):
            return
        with self._guarded(self._subject):
            self._writers = [self.enter_context(self._ledger.writing(s, self._job)) for s in reading.modified]
            self._inputs = [self._snapshot(store) for store in reading.stores]
            self._step = step_of(self._job, execution(), reading.files, self._project)

    def _snapshot(self, store: Path) -> StepInput:
        try:
            return read_input(self._project.notes.snapshot(store, Identifier(self._workers)))
        except (ZarrtrailError, OSError) as error:
            return read_input(without_identity(store, describe(error)))

    def run(self, action: Callable[[], None]) -> None:
        started = history.now()
        action()
        times = {"started": started, "ended": max(started, history.now())}
        for store, fingerprint in self._fingerprints.items():
            with self._guarded(store):
                if Tree(store).fingerprint() != fingerprint and not self._ledger.is_modified(store):
                    self._report_tampering(store)
        if self._step:
            with self._guarded(self._subject):
                self._finish(self._step.model_copy(update=times))
        self.close()
        for store in self._reading.produced:
            with self._guarded(store):
                self._ledger.has_finished_reading(self._job, store)
                self._note(self._project.release(store, self._workers))
        with self._guarded(self._subject):
            tampered = tuple(os.path.relpath(store, self._ledger.workdir) for store in self._tampered)
            self._project.notes.set_problems(
                self._job.key, JobProblems(problems=tuple(self._problems), modified=tampered)
            )

    def _report_tampering(self, store: Path) -> None:
        rule = self._job.rule
        self._tampered.append(store)
        self._ledger.note_modified(store)
        self._complain(
            store,
            f"this input was modified while rule {rule} ran, and its history does not say so. If the rule "
            f"is meant to modify it, name it in the setting zarrtrail.steps.{rule}.in_place",
        )
        for other in filter(is_shallow, self._project.stores()):
            found = store_status(other)
            if any(Path(path).is_relative_to(store) for path in (*found.sources, *found.origins)):
                for problem in verify(other, deep=True, threads=self._workers.threads).stores[0].problems[:1]:
                    self._complain(
                        other, f"it cannot be restored since rule {rule} modified {store.name}: {problem}"
                    )

    def _finish(self, step: Step) -> None:
        identifier, embed = Identifier(self._workers), self._project.settings.embed_iscc
        # What a store gained while several jobs wrote to it cannot be told apart.
        known = all(item.snapshot.nodes for item in self._inputs) and all(alone() for alone in self._writers)
        recording = Recording(step, self._inputs, identifier, compare=known, embed_iscc=embed)
        for store in self._reading.modified:
            with self._guarded(store):
                finish_in_place(store, recording, f"rule {self._job.rule} modifies it in place")
                if enclosing_store(store) == store and not self._project.notes.produced(store):
                    self._project.notes.set_produced(store, self._job.rule, None)  # for the reports
        volatile = self._reading.produced
        normalizer = self._project.normalizer([item.snapshot for item in self._inputs], identifier, volatile)
        for output in self._outputs:
            # Under `shadow:` the output is still in the job's own folder.
            written = Path(output.path).absolute()
            for store in find_stores(written) if written.is_dir() else ():
                final = self._ledger.resolve(output.path) / store.relative_to(written)
                if is_node(store) and not store.is_symlink() and final not in self._reading.modified:
                    with self._guarded(final):
                        self._finish_output(store, final, output, recording, normalizer)

    def _finish_output(
        self, store: Path, final: Path, output: Output, recording: Recording, normalizer: Normalizer
    ) -> None:
        project = self._project
        project.notes.set_plan(final, None)
        project.notes.set_produced(final, self._job.rule, output.path)
        hold = self._ledger.has_readers(final)
        request = Request(final, output.stays_full or project.reason_to_keep(final, self._job.rule), hold)
        outcome, plan = finish_output(store, recording, normalizer, request)
        self._note(outcome)
        if hold:
            project.notes.set_plan(final, plan)
        if hold and outcome.nodes and store.resolve() == final:
            project.notes.snapshot(final, normalizer.identifier)  # for its readers; nothing is read again

    def _note(self, outcome: Outcome | None) -> None:
        """The store's own record carries this to the report, if it could be written."""
        if outcome and outcome.failed:
            self._complain(outcome.path, outcome.reason)
        elif outcome and outcome.attention:
            logger.warning(
                "%s stays full: %s", os.path.relpath(outcome.path, self._ledger.workdir), outcome.reason
            )
