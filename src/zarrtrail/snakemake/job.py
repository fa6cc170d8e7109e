"""One job of a user's rule: prepare its stores, run it, record it, and drop what is no longer read."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from zarrtrail.commands.status import status
from zarrtrail.commands.verify import verify
from zarrtrail.models.outcome import Outcome
from zarrtrail.models.provenance import DataReference
from zarrtrail.shallow.normalize import Normalizer
from zarrtrail.shallow.options import Examination
from zarrtrail.snakemake.describing import step_of
from zarrtrail.snakemake.facts import Execution, File, JobFacts
from zarrtrail.snakemake.notes import remote_uri
from zarrtrail.snakemake.preparing import Preparation, Watch
from zarrtrail.snakemake.project import DROPPING, Project, Workspace, lies_in
from zarrtrail.snakemake.scoping import remote_of
from zarrtrail.step.holding import names_dropped
from zarrtrail.step.jobs import RULE
from zarrtrail.step.life import plain_output
from zarrtrail.step.scopes import Scope, place_of, scope_of, stores_in

logger = logging.getLogger(__name__)


class TrackedJob:
    """Only `prepare` may stop the job. One that is not `recorded` still gets full and private stores.

    Its leases and marks end with `held`, at the latest.
    """

    def __init__(
        self, workspace: Workspace, job: JobFacts, threads: int, held: ExitStack, *, recorded: bool
    ) -> None:
        self._workspace, self._job, self._recorded, self._subject = workspace, job, recorded, RULE + job.rule
        self._project = project = Project(workspace, workspace.ledger.run_of(job), job, threads)
        self._life, self._notes = project.life, workspace.notes
        self._leases, self._marks = held.enter_context(ExitStack()), held.enter_context(ExitStack())
        self._watches: list[Watch] = []

    def prepare(self, execution: Callable[[], Execution]) -> None:
        life = self._life
        self._before = before = Preparation(self._project, self._job, life, self._leases, self._marks)
        for scope, company in before.make_safe().items():
            with life.guarded(scope.root):
                self._watches.append(before.watch(scope, company))
        self._execution = execution
        if life.inputs or before.scoping.names_output:  # else its files are hashed only if a store appears
            self._describe()

    def _describe(self) -> None:
        life, job, workspace = self._life, self._job, self._workspace
        if self._recorded and not life.step:
            with life.guarded(self._subject):
                settings, files = workspace.settings.step(job.rule), self._before.scoping.files
                life.step = step_of(
                    job, self._execution(), settings, files, self._notes, workspace.ledger.workdir
                )

    def run(self, action: Callable[[], None]) -> None:
        life, project, job = self._life, self._project, self._job
        try:
            life.run(action)
        finally:
            with life.guarded(
                self._subject
            ):  # also after a failure, so that the next attempt knows its store
                for root in (watch.scope.root for watch in self._watches if watch.makes_store):
                    if root.exists() and not self._notes.written(root):
                        self._notes.set_written(root, job, made=True)
        with life.guarded(self._subject), self._leases, self._marks:
            self._finish(project.run.remove_reader(job, project.briefing))
        for store in self._before.leased:
            with life.guarded(store):
                self._warn(project.drop(store))
        with life.guarded(self._subject):
            project.run.remove_job(job)
            only_measured = life.step and life.step.outputs and life.inputs and not life.recorded
            self._notes.set_job(job, life.writer.standalone() if only_measured else None, life.problems)
        for problem in life.problems:
            if project.run.mark(problem.path, problem.message):
                logger.warning("%s: %s", self._workspace.shown(problem.path), problem.message)

    def _finish(self, last_reader_of: list[Path]) -> None:
        for watch in (watch for watch in self._watches if watch.may_write):
            watch.company.end()
        life, products = self._life, dict(self._products())
        changed = []
        for watch in self._watches:
            with life.guarded(watch.scope.root):
                if (watch.listed or lies_in(watch.scope.root, last_reader_of)) and life.has_changed(
                    watch.scope
                ):
                    changed.append(watch)
        if products or changed:
            self._describe()
        with life.guarded(self._subject):
            life.add_outputs(list(self._plain_outputs()) if life.step else [])
        for path in {
            *(Path(file.path).absolute() for file in self._job.outputs),
            *(w.scope.path for w in changed),
        }:
            with life.guarded(self._subject):
                self._note_links(path)
        for watch in changed:
            with life.guarded(root := watch.scope.root):
                if watch.makes_store and not watch.company.writers:
                    products |= dict.fromkeys(stores_in(root), (root, File(str(root))))
                else:
                    self._changed(watch)
        self._marks.close()
        if products and self._recorded:
            with ExitStack() as leases:
                normalizer = self._project.normalizer(
                    [i.snapshot for i in life.inputs], life.identifier, leases
                )
                for store, (final, file) in products.items():
                    with life.guarded(final):
                        self._finish_product(store, final, file, normalizer)

    def _products(self) -> Iterator[tuple[Path, tuple[Path, File]]]:
        """Each store in the outputs, with its final path. Under `shadow:` it is not there yet."""
        watched = {watch.scope.root for watch in self._watches}
        for file in self._before.scoping.folders:
            written, place = Path(file.path).absolute(), place_of(self._workspace.ledger.workdir / file.path)
            stores = [] if written.is_symlink() else stores_in(written)
            if not stores and written.suffix == ".zarr" and written.is_dir() and not written.is_symlink():
                cause = "its output has no zarr.json or .zgroup at its root, so it is not tracked"
                self._life.complain(self._subject, f"{cause}. Have the step write the root group")
            for store in stores:
                if not store.is_symlink() and (final := place / store.relative_to(written)) not in watched:
                    yield store, (final, file)

    def _plain_outputs(self) -> Iterator[DataReference]:
        for file in (file for file in self._job.outputs if file.path not in self._job.flags):
            uri = (
                remote_uri(file.remote)
                if file.remote
                else place_of(self._workspace.ledger.workdir / file.path).as_uri()
            )
            if found := plain_output(Path(file.path).absolute(), uri):
                yield found

    def _note_links(self, path: Path) -> None:
        """A store that a link leads into is full from now on."""
        for store in self._notes.add_links(path):
            if self._project.is_produced(store):
                self._before.keep_full(store)

    def _changed(self, watch: Watch) -> None:
        """A store that was there before the job has changed."""
        project, scope, company, rule = self._project, watch.scope, watch.company, self._job.rule
        project.ledger.forget_seen(scope.root)
        if not watch.may_write:
            if company.writers:
                return
            if not (watch.listed and project.is_produced(scope.root)) or company.readers:
                self._report_change(scope.root)
                return
        if not self._recorded:
            return
        if (overlapped := company.writers) and project.run.mark("overlap", rule):
            logger.warning(
                "rule %s worked on %s at the same time as another job, so its step is not recorded on single "
                "images and labels. Name each job's part in the setting zarrtrail.steps.%s.scope",
                *(rule, self._workspace.shown(scope.path), rule),
            )
        group = scope_of(scope.path, scope.root)  # an output may turn out to be an array or a plain folder
        at_rest = group == scope and not (overlapped and project.ledger.has_writers(scope.root))
        attributed = watch.identified and not overlapped
        findings = self._life.record_change(group, attributed=attributed, identified=at_rest)
        self._notes.set_written(scope.root, self._job, made=False)
        self._notes.set_nodes(scope, findings)
        if not watch.may_write and any(finding.status == "changed" for finding in findings):
            self._report_victims(scope.root)

    def _report_change(self, store: Path) -> None:
        rule = self._job.rule
        self._project.run.mark("modified", store)
        self._life.complain(
            store,
            f"this input was modified while rule {rule} ran, and its history does not say so. If the rule "
            f"is meant to modify it, name it in the setting zarrtrail.steps.{rule}.in_place",
        )
        self._report_victims(store)

    def _report_victims(self, store: Path) -> None:
        """The job had no private files, so it may have written to what other stores need."""
        rule, threads = self._job.rule, self._life.workers.threads
        for other in (other for other in self._workspace.stores() if status(other, source=store).stores):
            for problem in verify(other, deep=True, threads=threads).stores[0].problems[:1]:
                self._life.complain(
                    other,
                    f"it cannot be restored since rule {rule} modified {store.name}: {problem}. Name that "
                    f"store in the setting zarrtrail.steps.{rule}.in_place, and rerun this result",
                )

    def _finish_product(self, store: Path, final: Path, file: File, normalizer: Normalizer) -> None:
        project, notes = self._project, self._notes

        def objection(examination: Examination) -> str | None:
            named = request.mode in DROPPING and names_dropped(
                map(Path, project.briefing.inner), final, examination
            )
            return f"a rule names {self._workspace.shown(named)}, which would be dropped" if named else None

        notes.set_plan(final, None)
        project.ledger.forget_seen(final)
        if not file.remote:
            notes.set_written(final, self._job, made=True)
        request = project.request(final, self._job.rule)
        has_readers = project.ledger.has_readers(final)
        request = replace(request, hold=has_readers and request.mode in DROPPING)
        if file.stays_full:
            request = replace(request, keep_full=file.stays_full, mode="full")
        uri = (
            remote_of(file, place_of(self._workspace.ledger.workdir / file.path), final)
            if file.remote
            else None
        )
        (outcome, plan), findings = self._life.finish(
            store, normalizer, request, uri=uri, objection=objection
        )
        self._warn(outcome)
        if request.hold:
            notes.set_plan(final, plan)
        if has_readers:
            notes.set_nodes(Scope(final), findings)

    def _warn(self, outcome: Outcome | None) -> None:
        """The store's own sidecar carries this to the report."""
        if outcome and outcome.attention and not outcome.failed:
            logger.warning("%s stays full: %s", self._workspace.shown(outcome.path), outcome.reason)
