"""The stores of one workflow: whose they are, and filling and releasing their pixels."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import cast
from uuid import NAMESPACE_URL, UUID, uuid5

from zarrtrail.biomero.partner import Biomero
from zarrtrail.commands.restore import restore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.outcome import Contract, Outcome
from zarrtrail.models.shallow import Plan
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.shallow.inputs import Inputs
from zarrtrail.shallow.normalize import Normalizer
from zarrtrail.shallow.options import Options, Request, SourcePolicy
from zarrtrail.shallow.sources import locate, relocator
from zarrtrail.snakemake.ledger import Ledger
from zarrtrail.snakemake.notes import Notes
from zarrtrail.snakemake.settings import Settings
from zarrtrail.step.finishing import finish_output
from zarrtrail.store import journal, lock, names
from zarrtrail.store.files import keeping_times
from zarrtrail.store.finder import find_stores, is_node, is_shallow
from zarrtrail.store.hierarchy import read_sidecar
from zarrtrail.store.workers import Workers

logger = logging.getLogger(__name__)


def _parts(store: Path, plan: Plan | None) -> set[Path]:
    """What a rule may name as its input, without the timestamp file that Snakemake gives an output."""
    images = [store / node.path for node in plan.nodes if node.image is None] if plan else []
    return {store, store / ".zattrs", store / "zarr.json", *images}


def _inputs_now(plan: Plan, store: Path) -> list[StoreSnapshot]:
    """The project may have moved since the plan was made."""
    current, inputs = relocator(plan, store), []
    for item in plan.inputs:
        nodes = tuple(
            node.model_copy(update={"origin": node.origin and current(node.origin)}) for node in item.nodes
        )
        inputs.append(
            item.model_copy(update={"path": str(locate(item.path, plan.relative, store)), "nodes": nodes})
        )
    return inputs


class Project:
    def __init__(self, settings: Settings, ledger: Ledger, is_output: Callable[[str], bool]) -> None:
        self.settings, self.ledger, self.notes, self._is_output = settings, ledger, Notes(ledger), is_output
        self.results = ledger.resolve(settings.results)

    def is_produced(self, store: Path, spelled: str | None = None) -> bool:
        """A wildcard may match raw data too, so Snakemake's timestamp or our own note must agree."""
        if (noted := self.notes.produced(store)) and noted.output and self._is_output(noted.output):
            return True
        spellings = [Path(os.path.relpath(store, self.ledger.workdir)), store, Path(spelled or store)]
        if store.is_relative_to(self.results):
            spellings.append(Path(self.settings.results) / store.relative_to(self.results))
        return any(
            self._is_output_with(folder, store) for path in spellings for folder in (path, *path.parents)
        )

    def _is_output_with(self, spelled: Path, store: Path) -> bool:
        """A rule that only links to a store has not produced it."""
        folder = self.ledger.workdir / spelled
        if folder.is_symlink() or not (folder / ".snakemake_timestamp").exists():
            return False
        return store.is_relative_to(folder.resolve()) and self._is_output(str(spelled))

    def stores(self) -> dict[Path, str | None]:
        """Those in the results folder and those made elsewhere, each with its rule if that is known."""
        below = find_stores(self.results) if self.results.is_dir() else []
        found: dict[Path, str | None] = {store: None for store in below if not store.is_symlink()}
        for produced in self.notes.all_produced():
            if is_node(store := self.ledger.resolve(produced.path)):
                found[store] = produced.rule
        return dict(sorted(found.items()))

    def reason_to_keep(self, store: Path, rule: str | None) -> str | None:
        kept = self.settings.keeps_full(rule, store, self.ledger.workdir)
        return "the setting keep_full names it" if kept else None

    def normalizer(
        self,
        inputs: Sequence[StoreSnapshot],
        identifier: Identifier,
        produced: Sequence[Path] = (),
        workflow: UUID | None = None,
    ) -> Normalizer:
        settings, ledger = self.settings, self.ledger
        managed = (".snakemake", os.environ.get("SNAKEMAKE_OUTPUT_CACHE"))
        doomed = [self.results, *produced, *(ledger.resolve(folder) for folder in managed if folder)]
        tampered = [ledger.resolve(path) for job in self.notes.problems() for path in job.modified]
        policy = SourcePolicy(
            durability=lambda store: (
                "volatile"
                if any(map(store.is_relative_to, doomed)) or self.is_produced(store)
                else "unmanaged"
            ),
            is_modified=lambda store: any(map(store.is_relative_to, tampered)) or ledger.is_modified(store),
            pool=self.results / names.DEFAULT_POOL,
        )
        contract = cast(Contract | None, settings.contract)
        options = Options(embed_iscc=settings.embed_iscc, policy=policy)
        pending = {path: plan for item in inputs if (plan := self.notes.plan(path := Path(item.path)))}
        workflow = workflow or uuid5(NAMESPACE_URL, ledger.workdir.as_uri())
        given = Inputs(inputs, workflow)
        partner = Biomero(given, contract=contract, image=settings.image, task_id=settings.task_id)
        return Normalizer(given, options, identifier, pending, partner)

    def reading(self, store: Path) -> AbstractContextManager[object]:
        """While any job holds this, the store's pixels are not released. Without locks, they never are."""
        return lock.if_possible(lock.lease(self.ledger.file("leases", store)))

    def fill(self, store: Path, threads: int) -> None:
        """Make a store full, and keep its plan for `release`. Also undoes an interrupted change."""
        if not (is_shallow(store) or journal.has_leftovers(store)):
            return
        with lock.lease(self.ledger.file("plans", store).with_suffix(".lock"), alone=True):
            if record := read_sidecar(store):
                logger.warning("refilling %s", os.path.relpath(store, self.ledger.workdir))
                self.notes.set_plan(store, record.plan)
            with keeping_times(_parts(store, record.plan if record else None)):
                restore(store, threads=threads)

    def release(self, store: Path, workers: Workers, *, last: bool = False) -> Outcome | None:
        """Make a store shallow if that is planned and no job needs it. Everything is proved again."""
        if not self.ledger.file("plans", store).exists() or (not last and self.ledger.has_readers(store)):
            return None
        with lock.lease(self.ledger.file("leases", store), alone=True, wait=False) as unread:
            if not (unread and is_node(store) and (plan := self.notes.plan(store))):
                return None
            current, identifier = relocator(plan, store), Identifier(workers)
            identifier.learn(plan.nodes)
            produced = self.notes.produced(store)
            request = Request(
                keep_full=self.reason_to_keep(store, produced.rule if produced else None),
                earlier={path: current(array.source) for path, array in plan.arrays.items()},
            )
            normalizer = self.normalizer(_inputs_now(plan, store), identifier, workflow=plan.workflow_id)
            with keeping_times(_parts(store, plan)):
                outcome = finish_output(store, None, normalizer, request).outcome
            if not outcome.failed:
                self.notes.set_plan(store, None)
            return outcome
