"""Before a job runs: its stores are made full, private if it may write to them, and are snapshotted."""

import logging
import os
import shlex
import shutil
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import RefusedError, ZarrtrailError, describe
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.provenance.inputs import read_input
from zarrtrail.shallow.links import unshare
from zarrtrail.snakemake.facts import JobFacts
from zarrtrail.snakemake.ledger import Company
from zarrtrail.snakemake.project import Project, lies_in
from zarrtrail.snakemake.scoping import Scoping
from zarrtrail.step.inputs import open_store, snapshot_scope
from zarrtrail.step.life import Life
from zarrtrail.step.scopes import Scope
from zarrtrail.store import names
from zarrtrail.store.finder import is_node, is_shallow
from zarrtrail.store.hierarchy import Hierarchy

logger = logging.getLogger(__name__)


@dataclass
class Watch:
    """A scope as a job found it."""

    scope: Scope
    company: Company
    may_write: bool
    makes_store: bool = False  # whatever is there afterwards is the job's work
    listed: bool = True  # by this job, and not by an earlier one of its rule
    identified: bool = True


class Preparation:
    """`leases` keep the job's stores full, and `marks` tell other jobs that it is at work on them."""

    def __init__(
        self, project: Project, job: JobFacts, life: Life, leases: ExitStack, marks: ExitStack
    ) -> None:
        self._project, self._job, self._life, self._leases, self._marks = project, job, life, leases, marks
        self.scoping = Scoping(project, job)
        self.leased: list[Path] = []

    def make_safe(self) -> dict[Scope, Company]:
        """What must succeed before the job may start."""
        project, scoping = self._project, self.scoping
        written = {scope.root for scope in scoping.writes}
        for root in sorted(filter(Path.is_dir, scoping.held)):
            if root in written or project.is_produced(root) or root.is_relative_to(project.workspace.copies):
                self.keep_full(root)
            elif is_shallow(root) and root in scoping.required:
                quoted, full = shlex.quote(str(root)), shlex.quote(root.with_suffix(".full.zarr").name)
                raise RefusedError(
                    f"the input {scoping.required[root]} is shallow, and is not this workflow's to change. "
                    f"Run `zarrtrail restore {quoted}`, or add `-o {full}` and use that copy"
                )
        company = {
            scope: self._marks.enter_context(
                project.ledger.working(project.run, self._job, scope, writes=writes)
            )
            for scopes, writes in ((scoping.writes, True), (scoping.reads, False))
            for scope in scopes
        }
        for root in written:
            self._marks.callback(project.ledger.forget_seen, root)
        for root in sorted(filter(Path.is_dir, written)):
            self._make_private(root, [scope for scope in scoping.writes if scope.root == root])
        return company

    def keep_full(self, root: Path) -> None:
        """Restore a store if need be. Nobody drops its pixels until this job has ended."""
        if root in self.leased:
            return
        self._leases.enter_context(self._project.ledger.lease("reading", root))
        self.leased.append(root)
        try:
            self._project.restore(root)
        except (ZarrtrailError, OSError) as error:
            if self._is_maker(root) or root not in self.scoping.required:
                logger.warning(
                    "%s stays shallow while rule %s runs: %s", root, self._job.rule, describe(error)
                )
            else:
                raise RefusedError(f"{root} must be full for this step, but: {describe(error)}") from None
        self._mirror_in_shadow(root)

    def _is_maker(self, root: Path) -> bool:
        return bool((note := self._project.notes.written(root)) and note.maker == self._job.key)

    def _mirror_in_shadow(self, root: Path) -> None:
        """`shadow: "full"` links each file before we are called, when the store may have been shallow."""
        shadowed = Path(os.path.relpath(root, self._project.ledger.workdir)).resolve()
        if shadowed != root and shadowed.is_relative_to(Path.cwd().resolve()) and shadowed.is_dir():
            shutil.rmtree(shadowed)
            shutil.copytree(root, shadowed, copy_function=os.symlink)

    def _make_private(self, root: Path, scopes: list[Scope]) -> None:
        """Nothing may depend on what is about to change: not through a hard link, nor by referring to it."""
        project, workers = self._project, self._life.workers
        # Jobs that are pinning the store finish first, and later ones see that it has a writer.
        with project.ledger.lease("pinning", root, alone=True):
            widest = self.scoping.widest.get(root)
            may_be_shared = project.workspace.pool.folder.exists() or (root / names.LINKED).exists()
            if widest and may_be_shared and not project.run.has_mark("private", root):
                unshare(widest.path, workers)
                if widest.node == ".":
                    project.run.mark("private", root)
        for scope in scopes:
            unshare(scope.path, workers)
        for dependent in project.workspace.pool.dependents.of(root):
            self.scoping.required.setdefault(dependent, str(dependent))
            self.keep_full(dependent)

    def watch(self, scope: Scope, company: Company) -> Watch:
        """Note a scope's files, and add its identities and histories to the step's inputs."""
        project, life, may_write = self._project, self._life, scope in self.scoping.writes
        store, ours = open_store(scope.root), may_write or project.is_produced(scope.root)
        found, snapshot = Watch(scope, company, may_write), None
        if may_write and (self._is_maker(scope.root) or not self._holds_nodes(store, scope)):
            found.makes_store = scope.node == "."
        if found.makes_store or (may_write and not (is_node(scope.root) or scope.node != ".")):
            life.watch(scope, store, flags=False)
            return replace(found, identified=found.makes_store)
        # The jobs that read one scope wait for the first of them to hash it.
        with project.ledger.lease("hashing", scope.path, alone=True):
            crowded = not may_write and lies_in(scope.root, project.briefing.crowded)
            seen, known = project.run.seen(scope) if crowded else None, project.notes.identities(scope)
            found.listed = not (seen and known)
            state = life.watch(scope, store, state=None if found.listed else seen, flags=not ours)
            if not found.listed:
                snapshot = known
            elif not (may_write and company.writers):
                snapshot = self._snapshot(store, scope, known)
            if crowded and found.listed and snapshot and not snapshot.problem:
                project.run.set_seen(scope, state)
                if company.writers:
                    project.ledger.forget_seen(scope.root)
        found.identified = snapshot is not None
        life.identifier.remember(snapshot.nodes if snapshot and ours and found.listed else ())
        snapshot = snapshot or StoreSnapshot(path=str(scope.root), name=scope.root.name)
        read = read_input(snapshot, store=store, lazy=not (found.listed and ours))
        life.inputs.append(replace(read, uri=self.scoping.remote.get(scope.root)))
        return found

    @staticmethod
    def _holds_nodes(store: Hierarchy, scope: Scope) -> bool:
        return any(not names.METADATA.isdisjoint(folder.files) for _, folder in store.tree.walk(scope.node))

    def _snapshot(self, store: Hierarchy, scope: Scope, known: StoreSnapshot | None) -> StoreSnapshot:
        identifier = Identifier(self._life.workers)
        identifier.remember(known.nodes if known else ())
        try:
            snapshot = snapshot_scope(store, scope.node, identifier)
        except (ZarrtrailError, OSError) as error:
            logger.warning("%s. What rule %s makes from it stays full.", describe(error), self._job.rule)
            return StoreSnapshot(path=str(scope.root), name=scope.root.name, problem=describe(error))
        if snapshot != known:
            self._project.notes.set_identities(scope, snapshot)
        return snapshot
