"""The stores of one workflow: whose they are, and restoring and dropping their pixels."""

import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import cast
from uuid import NAMESPACE_URL, UUID, uuid5

from zarrtrail.biomero.partner import Biomero
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import ZarrtrailError
from zarrtrail.models.outcome import Contract, Outcome
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.shallow.inputs import Inputs
from zarrtrail.shallow.normalize import Normalizer
from zarrtrail.shallow.options import Options, Request, SourcePolicy
from zarrtrail.shallow.pins import Pool
from zarrtrail.shallow.restore import keeping_engine_times
from zarrtrail.snakemake.facts import JobFacts
from zarrtrail.snakemake.ledger import Ledger, Run
from zarrtrail.snakemake.notes import Notes, Written
from zarrtrail.snakemake.outputs import RuleOutputs
from zarrtrail.snakemake.settings import Settings
from zarrtrail.step.engines import durability
from zarrtrail.step.holding import held_inputs, restore_for_now
from zarrtrail.step.life import Life
from zarrtrail.step.scopes import Scope, root_of, stores_in
from zarrtrail.store import journal, names
from zarrtrail.store.files import real
from zarrtrail.store.finder import find_stores, is_node, is_shallow, is_zipped
from zarrtrail.store.workers import Workers

logger = logging.getLogger(__name__)

DROPPING = ("shallow", "smallest")


def lies_in(path: Path, folders: Iterable[Path | str]) -> bool:
    return not {*map(str, (path, *path.parents))}.isdisjoint(map(str, folders))


class Workspace:
    """What all jobs of a workflow share. `copies` is the folder of the storage plugins' local copies."""

    def __init__(
        self, settings: Settings, ledger: Ledger, home: str, outputs: RuleOutputs, copies: str
    ) -> None:
        self.settings, self.ledger, self.outputs = settings, ledger, outputs
        self.results, self.home, self.copies = map(ledger.resolve, (settings.results, home, copies))
        self.notes, self.pool = Notes(ledger, self.home), Pool(self.home / names.DEFAULT_POOL)

    def shown(self, path: Path | str) -> str:
        return os.path.relpath(path, self.ledger.workdir) if os.path.isabs(path) else str(path)

    def stores(self, produced: Iterable[Path] = ()) -> dict[Path, Written | None]:
        """Those in the results folder and those made elsewhere, each once, with what is noted of it."""
        noted = self.notes.all_written()
        places = {self.results, *(place for place in produced if not place.is_relative_to(self.results))}
        found = {
            store for place in places if place.is_dir() or is_zipped(place) for store in find_stores(place)
        }
        found.update(store for store in noted if is_node(store) or is_zipped(store))
        real_ones = (s for s in sorted(found) if real(s) == s and not s.is_relative_to(self.copies))
        return {store: noted.get(store) for store in real_ones if root_of(store) == store}

    def survey(self, produced: Iterable[Path]) -> None:
        """Once for each project, note the dependents and links among the outputs that were there before."""
        if not (done := self.notes.folder / "surveyed").exists():
            found = {self.results, *produced, *self.outputs.existing()}
            for place in (path for path in found if found.isdisjoint(path.parents) and os.path.lexists(path)):
                self.notes.add_links(place)
                self.register_dependents(root_of(place) or place, every=True)
            done.parent.mkdir(parents=True, exist_ok=True)
            done.touch()

    def register_dependents(self, folder: Path, *, every: bool = False) -> None:
        """Enter a folder's shallow stores in the pool's index. Those that a job made are in it already."""
        for store in filter(is_shallow, stores_in(folder)):
            if every or not self.notes.written(store):
                with suppress(ZarrtrailError):  # it cannot be restored, and the report says so
                    self.pool.register(store)


class Project:
    """A workspace as one job knows it."""

    def __init__(self, workspace: Workspace, run: Run, job: JobFacts, threads: int) -> None:
        self.workspace, self.run, self.briefing = workspace, run, run.briefing(job)
        self.settings, self.ledger, self.notes = workspace.settings, workspace.ledger, workspace.notes
        self._produced = {*self.briefing.produced, *self.briefing.declared}
        embed_iscc = self.settings.embed_iscc
        self.life = Life(Workers(max(1, threads)), embed_iscc=embed_iscc, where=f" in rule {job.rule}")

    def is_produced(self, store: Path) -> bool:
        """Whether the pipeline makes a store, or is declared to modify it."""
        if not self._produced.isdisjoint(map(str, (store, *store.parents))):
            return True
        note, outputs = self.notes.written(store), self.workspace.outputs
        return bool(note and note.maker and outputs.has_rule(note.rule)) or outputs.made(store)

    def _is_volatile(self, store: Path) -> bool:
        space, cached = self.workspace, os.environ.get("SNAKEMAKE_OUTPUT_CACHE")
        managed = [space.results, space.copies, *([self.ledger.resolve(cached)] if cached else [])]
        return lies_in(store, managed) or self.is_produced(store) or bool(space.outputs.rules_near(store))

    def normalizer(
        self,
        inputs: Sequence[StoreSnapshot],
        identifier: Identifier,
        leases: ExitStack,
        workflow: UUID | None = None,
    ) -> Normalizer:
        """It leases each source, so that no job starts to write there before it is pinned."""

        @cache
        def is_modified(source: Path) -> bool:
            root = root_of(source) or source
            leases.enter_context(self.ledger.lease("pinning", root))
            self.ledger.unmark("private", root)
            marked = self.run.has_mark("modified", root) or self.ledger.has_writers(root)
            return marked or lies_in(root, self.briefing.declared)

        settings = self.settings
        stable = [self.ledger.workdir / os.path.expanduser(folder) for folder in settings.stable]
        policy = SourcePolicy(
            cache(partial(durability, stable=stable, is_volatile=self._is_volatile)),
            is_modified,
            cache(self.is_produced),
            self.workspace.pool.folder,
        )
        given = Inputs(inputs, workflow or uuid5(NAMESPACE_URL, self.ledger.workdir.as_uri()))
        pending = {path: plan for item in inputs if (plan := self.notes.plan(path := Path(item.path)))}
        contract = cast(Contract | None, settings.contract)
        partner = Biomero(given, contract=contract, image=settings.image, task_id=settings.task_id)
        return Normalizer(
            given, Options(embed_iscc=settings.embed_iscc, policy=policy), identifier, pending, partner
        )

    def request(self, store: Path, rule: str | None) -> Request:
        """What the settings and other outputs ask of a store's form."""
        mode, reason = self.settings.mode_of(rule), None
        if self.settings.keeps_full(rule, store, self.ledger.workdir):
            mode, reason = "full", "the setting keep_full names it"
        elif mode in DROPPING and (linker := self.notes.linker(store)):
            reason = f"a symbolic link in {self.workspace.shown(linker)} leads into it"
        return Request(store, reason, mode=mode)

    def restore(self, store: Path) -> None:
        """Make a store full, and keep its plan for `drop`. Also undoes an interrupted change."""
        if is_shallow(store) or journal.has_leftovers(store):
            with self.ledger.lease("restoring", store, alone=True):
                if is_shallow(store):
                    logger.warning("restoring %s", self.workspace.shown(store))
                restore_for_now(store, self.life.workers, lambda plan: self.notes.set_plan(store, plan))

    def drop(self, store: Path, *, last: bool = False) -> Outcome | None:
        """Carry out a store's held plan if no job needs its pixels. Everything is proved again."""
        if not self.notes.has_plan(store) or self.ledger.has_readers(store, certain=last):
            return None
        with self.ledger.lease("reading", store, alone=True, wait=False) as unread, ExitStack() as leases:
            if not (unread and is_node(store) and (plan := self.notes.plan(store))):
                return None
            note = self.notes.written(store)
            request = self.request(store, note.rule if note else None)
            if request.keep_full and not last:  # the link may lie in a temporary output
                return None
            identifier = Identifier(self.life.workers)
            identifier.remember(known.nodes if (known := self.notes.identities(Scope(store))) else ())
            identifier.learn(plan.nodes)
            inputs, earlier = held_inputs(plan, store)
            normalizer = self.normalizer(inputs, identifier, leases, plan.workflow_id)
            with keeping_engine_times(store, plan):
                finished, _ = self.life.finish(
                    store, normalizer, replace(request, earlier=earlier), record=False
                )
            self.ledger.forget_seen(store)
            if not finished.outcome.failed:
                self.notes.set_plan(store, None)
            return finished.outcome
