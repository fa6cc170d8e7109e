"""Keeping a pipeline's stores full while jobs need them, and in their planned form afterwards."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from uuid import NAMESPACE_URL, uuid5

from zarrtrail.forms.election import make_one_full
from zarrtrail.forms.normalize import Normalizer
from zarrtrail.forms.options import Examination, Request, SourcePolicy
from zarrtrail.forms.outcomes import chunk_files, full_outcome, write_outcome
from zarrtrail.forms.restore import keeping_engine_times, restore_in_place
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import ZarrtrailError
from zarrtrail.models.outcome import DROPPING_MODES, Mode, Outcome
from zarrtrail.models.shallow import Plan
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.steps.engines import durability
from zarrtrail.steps.jobs import Job
from zarrtrail.steps.life import Life
from zarrtrail.steps.notes import Notes
from zarrtrail.steps.scopes import Scope, lies_in, root_of
from zarrtrail.store import journal, names
from zarrtrail.store.files import keeping_times
from zarrtrail.store.finder import is_node, is_shallow
from zarrtrail.store.hierarchy import open_hierarchy, read_sidecar
from zarrtrail.store.tree import Tree

logger = logging.getLogger(__name__)


class Keeper(ABC):
    """The stores of a pipeline, as one job knows them. Its engine says whose they are."""

    def __init__(self, notes: Notes, job: Job, life: Life, stable: Sequence[Path]) -> None:
        self.notes, self.ledger, self.job, self.life, self._stable = notes, notes.ledger, job, life, stable
        self.run = self.ledger.run_of(job)
        self.briefing = self.run.briefing(job)

    @abstractmethod
    def is_produced(self, store: Path) -> bool:
        """Whether the pipeline makes a store, or is declared to modify it."""

    @abstractmethod
    def is_volatile(self, store: Path) -> bool:
        """Whether the engine may delete or rewrite a store."""

    @abstractmethod
    def mode_of(self, store: Path, rule: str | None) -> tuple[Mode, str | None]:
        """A store's mode, and the reason if a setting keeps it full."""

    def normalizer(
        self, inputs: Sequence[StoreSnapshot], leases: ExitStack, held: Plan | None = None
    ) -> Normalizer:
        """It leases each source, so that no job starts to write there before it is pinned."""

        def is_modified(source: Path) -> bool:
            root = root_of(source) or source
            leases.enter_context(self.ledger.lease("pinning", root))
            self.ledger.unmark("private", root)
            marked = self.run.has_mark("modified", root) or self.ledger.has_writers(root)
            return marked or lies_in(root, self.briefing.declared)

        lasting = cache(lambda source: durability(source, self._stable, self.is_volatile))
        policy = SourcePolicy(lasting, cache(is_modified), cache(self.is_produced), self.notes.pool.folder)
        pending = {path: plan for item in inputs if (plan := self.notes.plan(path := Path(item.path)))}
        workflow = held.workflow_id if held else uuid5(NAMESPACE_URL, self.ledger.workdir.as_uri())
        return self.life.normalizer(inputs, workflow, policy, pending)

    def _request(self, store: Path) -> Request:
        note = self.notes.written(store)
        mode, reason = self.mode_of(store, note.rule if note else None)
        if mode in DROPPING_MODES and (linker := self.notes.linker(store)):
            reason = f"a symbolic link in {self.ledger.shown(linker)} leads into it"
        return Request(store, reason, mode=mode)

    def finish(
        self,
        written: Path,
        final: Path,
        normalizer: Normalizer,
        *,
        stays_full: str | None = None,
        uri: str | None = None,
    ) -> None:
        """Record the step in a store that the job made, and normalize it. Its readers get it full."""

        def objection(examination: Examination) -> str | None:
            status = {finding.node.path: finding.status for finding in examination.comparison.findings}
            going = {final / node.path for node in examination.nodes if status[node.path] == "inherited"}
            going |= {final / a for n in examination.nodes if status[n.path] == "unchanged" for a in n.arrays}
            for path in map(Path, self.briefing.inner if request.mode in DROPPING_MODES else ()):
                if not going.isdisjoint((path, *path.parents)):
                    return f"a rule names {self.ledger.shown(path)}, which would be dropped"
            return None

        self.notes.set_plan(final, None)
        self.ledger.forget_seen(final)
        if not uri:
            self.notes.set_written(final, self.job, made=True)
        request = Request(final, stays_full, mode="full") if stays_full else self._request(final)
        has_readers = self.ledger.has_readers(final)
        request = replace(request, hold=has_readers and request.mode in DROPPING_MODES)
        (outcome, plan), findings = self.life.finish(
            written, normalizer, request, uri=uri, objection=objection
        )
        self._warn(outcome)
        if request.hold:
            self.notes.set_plan(final, plan)
        if has_readers:
            self.notes.set_nodes(Scope(final), findings)

    def _warn(self, outcome: Outcome) -> None:
        if outcome.attention and not outcome.failed:
            logger.warning("%s stays full: %s", self.ledger.shown(outcome.path), outcome.reason)

    def restore(self, store: Path) -> None:
        """Make a store full, and keep its plan for `drop`. Also undoes an interrupted change."""
        if not (is_shallow(store) or journal.has_leftovers(store)):
            return
        with self.ledger.lease("restoring", store, alone=True):
            with keeping_times([store]), journal.changing(store):
                sidecar = read_sidecar(store)
            if is_shallow(store):
                logger.warning("restoring %s", self.ledger.shown(store))
                self.notes.set_plan(store, plan := sidecar.plan if sidecar else None)
                with keeping_engine_times(store, plan):
                    restore_in_place(store, self.life.workers)

    def drop(self, store: Path, *, last: bool = False) -> None:
        """Carry out a store's held plan if no job needs its pixels. Everything is proved again."""
        if not self.notes.has_plan(store) or self.ledger.has_readers(store, certain=last):
            return
        with self.ledger.lease("reading", store, alone=True, wait=False) as unread, ExitStack() as leases:
            if not (unread and is_node(store) and (plan := self.notes.plan(store))):
                return
            if (request := self._request(store)).keep_full and not last:  # a link may be a temporary one
                return
            self.life.identifier.remember(
                known.nodes if (known := self.notes.identities(Scope(store))) else ()
            )
            outcome = self.life.drop_held(
                store, plan, request, lambda read: self.normalizer(read, leases, plan)
            )
            self._warn(outcome)
            self.ledger.forget_seen(store)
            if not outcome.failed:
                self.notes.set_plan(store, None)

    def close(self, stores: Sequence[Path]) -> None:
        """After the last job, give each store its form. The first to need a lone pin is made full."""
        for store in (s for s in stores if s.is_dir() and not self.ledger.has_readers(s, certain=True)):
            with self.life.guarded(store):
                request, note = self._request(store), self.notes.written(store)
                if request.keep_full or request.mode not in DROPPING_MODES or journal.has_leftovers(store):
                    self.restore(store)  # the setting may be newer than the store
                self.drop(store, last=True)
                if note and note.modifier and not (is_shallow(store) or (store / names.OUTCOME).exists()):
                    outcome = full_outcome(store, f"rule {note.modifier} modifies it in place")
                    with keeping_times([store]):
                        write_outcome(
                            store, outcome.model_copy(update={"chunk_files": chunk_files(Tree(store))})
                        )
        with self.life.guarded(self.notes.pool.folder):
            make_one_full(stores, self.life.workers, lambda origin: lies_in(origin, self.briefing.doomed))

    def harmed_by(self, changed: Path, stores: Iterable[Path]) -> Iterator[tuple[Path, str]]:
        """The stores that cannot be restored since their source has changed, each with the cause."""
        for path in filter(is_shallow, stores):
            with suppress(ZarrtrailError):  # it was damaged before, and the report says so
                store = ShallowStore(open_hierarchy(path), Identifier(self.life.workers))
                places = (
                    Path(place) for need in store.needs() for place in (need.source, need.origin) if place
                )
                if any(place.is_relative_to(changed) for place in places):
                    yield from ((path, problem) for problem in store.problems(deep=True)[:1])
