"""Before a job runs: its stores are made full, private if it may write to them, and are snapshotted."""

import logging
import os
import shlex
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from zarrtrail.forms.links import shared_files, unshare
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import RefusedError, ZarrtrailError, describe
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.provenance.inputs import read_input
from zarrtrail.steps.inputs import open_store, snapshot_scope
from zarrtrail.steps.keeper import Keeper
from zarrtrail.steps.ledger import Company
from zarrtrail.steps.scopes import Scope, lies_in
from zarrtrail.store import names
from zarrtrail.store.finder import is_node, is_shallow
from zarrtrail.store.hierarchy import Hierarchy
from zarrtrail.store.ngff import node_above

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

    def written_through(self) -> str | None:
        """A file that has other names, and was written while the job ran."""
        started, shared = self.company.mark.stat().st_mtime_ns, shared_files(self.scope.path)
        return next((path for path, status in shared.items() if status.st_mtime_ns >= started), None)


@dataclass
class Work:
    """The stores that a job works on."""

    required: dict[Path, str] = field(default_factory=dict)  # those that it names -> how it spells them
    held: set[Path] = field(default_factory=set)  # all that it may read
    fetched: dict[Path, str] = field(default_factory=dict)  # the engine's copies of remote ones -> their URI
    reads: list[Scope] = field(default_factory=list)
    writes: list[Scope] = field(default_factory=list)
    widest: dict[Path, Scope] = field(default_factory=dict)  # where it may write, if its scope is a guess


class Preparation:
    """Creating one prepares a job, and raises if the job cannot start safely.

    `leases` keep its stores full, and `marks` tell other jobs that it is at work on them.
    """

    def __init__(self, keeper: Keeper, work: Work, held: ExitStack) -> None:
        self._keeper, self._work, self._job, self._life = keeper, work, keeper.job, keeper.life
        self.leases, self.marks = held.enter_context(ExitStack()), held.enter_context(ExitStack())
        self.leased: set[Path] = set()
        self.watches: list[Watch] = []
        written = {scope.root for scope in work.writes}
        for root in sorted(filter(os.path.isdir, work.held)):
            self._make_full(root, is_ours=root in written or root in work.fetched or keeper.is_produced(root))
        company = {
            scope: self.marks.enter_context(
                keeper.ledger.working(keeper.run, self._job, scope, writes=writes)
            )
            for scopes, writes in ((work.writes, True), (work.reads, False))
            for scope in scopes
        }
        for root in written:
            self.marks.callback(keeper.ledger.forget_seen, root)
        for root in sorted(filter(os.path.isdir, written)):
            self._make_private(root)
        for scope in company:
            with self._life.guarded(scope.root):
                self.watches.append(self._watch(scope, company[scope]))

    def _make_full(self, root: Path, *, is_ours: bool) -> None:
        if is_ours:
            self._keep_full(root)
        elif is_shallow(root) and root in self._work.required:
            quoted, full = shlex.quote(str(root)), shlex.quote(root.with_suffix(".full.zarr").name)
            raise RefusedError(
                f"the input {self._work.required[root]} is shallow, and is not this workflow's to change. "
                f"Run `zarrtrail restore {quoted}`, or add `-o {full}` and use that copy"
            )

    def _keep_full(self, root: Path) -> None:
        """Restore a store if need be. Nobody drops its pixels until this job has ended."""
        if root in self.leased:
            return
        self.leases.enter_context(self._keeper.ledger.lease("reading", root))
        self.leased.add(root)
        try:
            self._keeper.restore(root)
        except (ZarrtrailError, OSError) as error:
            if not self._is_maker(root):
                raise RefusedError(f"{root} must be full for this step, but: {describe(error)}") from None
            logger.warning("%s. Rule %s must replace all of %s.", describe(error), self._job.rule, root)

    def keep_linked_full(self, written: Path) -> None:
        """After the job: a store that one of its symbolic links leads into is full from now on."""
        for store in filter(self._keeper.is_produced, self._keeper.notes.add_links(written)):
            self._keep_full(store)

    def _is_maker(self, root: Path) -> bool:
        return bool((note := self._keeper.notes.written(root)) and note.maker == self._job.key)

    def _make_private(self, root: Path) -> None:
        """Nothing may depend on what is about to change: not through a hard link, nor by referring to it."""
        keeper, workers = self._keeper, self._life.workers
        # Jobs that are pinning the store finish first, and later ones see that it has a writer.
        with keeper.ledger.lease("pinning", root, alone=True):
            widest = self._work.widest.get(root)
            may_be_shared = keeper.notes.pool.folder.exists() or (root / names.LINKED).exists()
            if widest and may_be_shared and not keeper.run.has_mark("private", root):
                unshare(widest.path, workers)
                if widest.node == ".":
                    keeper.run.mark("private", root)
        for scope in (scope for scope in self._work.writes if scope.root == root):
            image = None
            with suppress(ZarrtrailError):  # another job may be writing a document above the scope
                image = node_above(open_store(root), scope.node)
            unshare(root / (image or scope.node), workers)  # a step that adds a label has its image at hand
        for dependent in keeper.notes.pool.dependents.of(root):
            self._keep_full(dependent)

    def _watch(self, scope: Scope, company: Company) -> Watch:
        """Note a scope's files, and add its identities and histories to the step's inputs."""
        keeper, life, may_write = self._keeper, self._life, scope in self._work.writes
        store, ours = open_store(scope.root), may_write or keeper.is_produced(scope.root)
        found, snapshot = Watch(scope, company, may_write), None
        if may_write and (self._is_maker(scope.root) or not self._holds_nodes(store, scope)):
            found.makes_store = scope.node == "."
        if found.makes_store or (may_write and scope.node == "." and not is_node(scope.root)):
            life.watch(scope, store, flags=False)
            return replace(found, identified=found.makes_store)
        # The jobs that read one scope wait for the first of them to hash it.
        with keeper.ledger.lease("hashing", scope.path, alone=True):
            crowded = not may_write and lies_in(scope.root, keeper.briefing.crowded)
            seen, known = keeper.run.seen(scope) if crowded else None, keeper.notes.identities(scope)
            found.listed = not (seen and known)
            state = life.watch(scope, store, state=None if found.listed else seen, flags=not ours)
            if not found.listed:
                snapshot = known
            elif not (may_write and company.writers):
                snapshot = self._snapshot(store, scope, known)
            if crowded and found.listed and snapshot and not snapshot.problem:
                keeper.run.set_seen(scope, state)
                if company.writers:
                    keeper.ledger.forget_seen(scope.root)
        found.identified = snapshot is not None
        life.identifier.remember(snapshot.nodes if snapshot and ours and found.listed else ())
        snapshot = snapshot or StoreSnapshot(path=str(scope.root), name=scope.root.name)
        read = read_input(snapshot, store=store, lazy=not (found.listed and ours))
        life.inputs.append(replace(read, uri=self._work.fetched.get(scope.root)))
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
            self._keeper.notes.set_identities(scope, snapshot)
        return snapshot
