"""One job of a user's rule: prepare its stores, run it, record it, and drop what is no longer read."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from zarrtrail.snakemake.changes import after_change
from zarrtrail.snakemake.describing import step_of
from zarrtrail.snakemake.facts import Execution, File
from zarrtrail.snakemake.project import Project
from zarrtrail.snakemake.scoping import Scoping, remote_of
from zarrtrail.steps.jobs import RULE
from zarrtrail.steps.preparing import Preparation, Watch
from zarrtrail.steps.scopes import lies_in, place_of, stores_in

logger = logging.getLogger(__name__)


class Product(NamedTuple):
    """A store that a job has made. Under `shadow:` it is not yet at its final path."""

    written: Path
    final: Path
    stays_full: str | None = None
    uri: str | None = None


def _mirror_in_shadow(root: Path, workdir: Path) -> None:
    """`shadow: "full"` links each file before we are called, when the store may have been shallow."""
    shadowed = Path(os.path.relpath(root, workdir)).resolve()
    if shadowed != root and shadowed.is_relative_to(Path.cwd().resolve()) and shadowed.is_dir():
        shutil.rmtree(shadowed)
        shutil.copytree(root, shadowed, copy_function=os.symlink)


class TrackedJob:
    """Creating one prepares the job, and may stop it. No later fault of ours does.

    A job that is not `recorded` still gets full and private stores. Its leases end with `held`.
    """

    def __init__(
        self, project: Project, execution: Callable[[], Execution], held: ExitStack, *, recorded: bool
    ) -> None:
        self._project, self._job, self._life, self._notes = project, project.job, project.life, project.notes
        self._execution, self._recorded, self._subject = execution, recorded, RULE + project.job.rule
        self._scoping = Scoping(project)
        self._before = Preparation(project, self._scoping, held)
        for root in self._before.leased:
            _mirror_in_shadow(root, project.ledger.workdir)
        if not (self._life.inputs or self._scoping.names_output or self._job.only_flags):
            # It may measure the stores that only its command or its flags point to.
            self._scoping.files |= dict.fromkeys(sorted(self._before.leased))
        self._reads_stores = bool(self._life.inputs or self._before.leased)
        if self._reads_stores or self._scoping.names_output:  # else its files are hashed if a store appears
            self._describe()

    def _describe(self) -> None:
        if self._recorded and not self._life.step:
            with self._life.guarded(self._subject):
                settings = self._project.settings.step(self._job.rule)
                self._life.step = step_of(
                    self._job, self._execution(), settings, self._scoping.files, self._notes
                )

    def run(self, action: Callable[[], None]) -> None:
        life, project, job = self._life, self._project, self._job
        try:
            life.run(action)
        finally:
            # Also after a failure, so that the next attempt knows the store for its own.
            for root in (watch.scope.root for watch in self._before.watches if watch.makes_store):
                with life.guarded(root):
                    if root.exists() and not self._notes.written(root):
                        self._notes.set_written(root, job, made=True)
        with life.guarded(self._subject), self._before.leases, self._before.marks:
            project.run.remove_job(job)
            self._finish(project.run.remove_reader(job, project.briefing))
        for store in self._before.leased:
            with life.guarded(store):
                project.drop(store)
        with life.guarded(self._subject):
            measured = life.step and life.step.outputs and self._reads_stores and not life.recorded
            step = life.writer.standalone() if measured else None
            self._notes.set_job(job, [file.path for file in job.outputs], step, life.problems)
        for problem in life.problems:
            if project.run.is_news(problem):
                logger.warning("%s: %s", project.ledger.shown(problem.path), problem.message)

    def _place(self, file: File) -> Path:
        return place_of(self._project.ledger.workdir / file.path)

    def _finish(self, last_reader_of: list[Path]) -> None:
        life, project = self._life, self._project
        changed, products = list(self._changed(last_reader_of)), list(self._products())
        if products or changed:
            self._describe()
        for file in self._job.outputs:
            with life.guarded(self._subject):
                self._before.keep_linked_full(path := Path(file.path).absolute())
                if file.path not in self._job.flags:
                    life.add_output(path, remote_of(file, path, path) or self._place(file).as_uri())
        for watch in changed:
            with life.guarded(root := watch.scope.root):
                self._before.keep_linked_full(watch.scope.path)
                if watch.makes_store and not watch.company.writers:
                    products += [Product(root, root)] if stores_in(root) else []
                else:
                    after_change(project, watch, recorded=self._recorded)
        self._before.marks.close()
        if products and self._recorded:
            with ExitStack() as leases:
                normalizer = project.normalizer([item.snapshot for item in life.inputs], leases)
                for written, final, stays_full, uri in products:
                    with life.guarded(final):
                        project.finish(written, final, normalizer, stays_full=stays_full, uri=uri)

    def _changed(self, last_reader_of: list[Path]) -> Iterator[Watch]:
        """What many jobs of a rule only read is listed again by the last of them alone."""
        for watch in self._before.watches:
            with self._life.guarded(root := watch.scope.root):
                if watch.may_write:
                    watch.company.end()
                if (watch.listed or lies_in(root, last_reader_of)) and self._life.has_changed(watch.scope):
                    yield watch

    def _products(self) -> Iterator[Product]:
        watched = {watch.scope.root for watch in self._before.watches}
        for file in self._scoping.folders:
            if (written := Path(file.path).absolute()).is_symlink():
                continue
            if not (stores := stores_in(written)) and written.suffix == ".zarr" and written.is_dir():
                cause = "its output has no Zarr metadata at its root, so it is not tracked"
                self._life.complain(self._subject, f"{cause}. Have the step write the root group")
            for store in (store for store in stores if not store.is_symlink()):
                if (final := self._place(file) / store.relative_to(written)) not in watched:
                    yield Product(store, final, file.stays_full, remote_of(file, written, store))
