"""The stores of one workflow: whose they are, and filling and releasing their pixels."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar
from uuid import NAMESPACE_URL, UUID, uuid5

from zarrtrail.domain.identity.identifier import Identifier
from zarrtrail.domain.identity.microscope import microscope_extra
from zarrtrail.domain.inputs import Inputs
from zarrtrail.domain.pins import Pool
from zarrtrail.domain.proof import SourcePolicy
from zarrtrail.domain.references import file_reference
from zarrtrail.domain.sources import locate, relocator
from zarrtrail.operations.finishing import finish_output
from zarrtrail.operations.normalizer import Normalizer, Options, Request
from zarrtrail.operations.restore import restore
from zarrtrail.operations.snapshot import snapshot_store
from zarrtrail.records.base import Record
from zarrtrail.records.errors import DataError, InputError
from zarrtrail.records.outcome import Outcome, Problem
from zarrtrail.records.provenance import DataReference
from zarrtrail.records.shallow import Plan
from zarrtrail.records.snapshot import NodeSnapshot, StoreSnapshot
from zarrtrail.snakemake.ledger import Ledger
from zarrtrail.snakemake.settings import Settings
from zarrtrail.store import journal, lock, names
from zarrtrail.store.documents import read_record, write_record
from zarrtrail.store.files import keeping_times
from zarrtrail.store.finder import enclosing_store, find_stores, is_node, is_shallow
from zarrtrail.store.hierarchy import read_shallow_record
from zarrtrail.store.limits import MIB
from zarrtrail.store.tree import FileInfo, fingerprint
from zarrtrail.store.workers import Workers

logger = logging.getLogger(__name__)

R = TypeVar("R", bound=Record)

KEPT_BY_SETTING = "the setting keep_full names it"


class Produced(Record):
    schema_version: Literal[1] = 1
    path: str  # from the working directory
    rule: str
    output: str  # as the rule spells the store, or the folder that holds it


class Identities(Record):
    schema_version: Literal[1] = 1
    nodes: tuple[NodeSnapshot, ...]


class KnownFile(Record):
    schema_version: Literal[1] = 1
    fingerprint: str
    reference: dict[str, Any]


class JobProblems(Record):
    schema_version: Literal[1] = 1
    problems: tuple[Problem, ...]
    modified: tuple[str, ...] = ()  # inputs that the job changed without saying so


def _recall(model: type[R], path: Path) -> R | None:
    """The ledger only saves work, so an entry that is missing or damaged counts as none."""
    with suppress(DataError, InputError, FileNotFoundError):
        return read_record(model, path)
    return None


def _parts(store: Path, plan: Plan) -> set[Path]:
    """What a rule may name as its input, without the timestamp file that Snakemake gives an output."""
    images = (store / node.path for node in plan.nodes if node.image is None)
    return {store, store / ".zattrs", store / "zarr.json", *images}


class Project:
    def __init__(self, settings: Settings, ledger: Ledger, is_output: Callable[[str], bool]) -> None:
        self.settings, self.ledger, self._is_output = settings, ledger, is_output
        self.results = ledger.resolve(settings.results)
        self.workflow_id: UUID = uuid5(NAMESPACE_URL, ledger.workdir.as_uri())

    def is_produced(self, store: Path, spelled: str | None = None) -> bool:
        """A wildcard may match raw data too, so Snakemake's timestamp or our own note must agree."""
        if (noted := _recall(Produced, self.ledger.file("stores", store))) and self._is_output(noted.output):
            return True
        spellings = [
            Path(os.path.relpath(store, self.ledger.workdir)),
            store,
            *([Path(spelled)] if spelled else []),
        ]
        if store.is_relative_to(self.results):
            spellings.append(Path(self.settings.results) / store.relative_to(self.results))
        return any(
            (self.ledger.workdir / folder / ".snakemake_timestamp").exists() and self._is_output(str(folder))
            for path in spellings
            for folder in (path, *path.parents)
        )

    def note_produced(self, store: Path, rule: str, output: str) -> None:
        path = os.path.relpath(store, self.ledger.workdir)
        write_record(self.ledger.file("stores", store), Produced(path=path, rule=rule, output=output))

    def note_modified_by(self, store: Path, rule: str) -> None:
        """List the store in the reports, without taking it from the rule that made it."""
        if enclosing_store(store) == store and not self.ledger.file("stores", store).exists():
            self.note_produced(store, rule, "")

    def stores(self) -> dict[Path, str | None]:
        """Those in the results folder and those made elsewhere, each with its rule if that is known."""
        found: dict[Path, str | None] = dict.fromkeys(
            find_stores(self.results) if self.results.is_dir() else ()
        )
        for produced in (_recall(Produced, file) for file in self.ledger.folder.glob("stores/[0-9a-f]*")):
            if produced and is_node(store := self.ledger.resolve(produced.path)):
                found[store] = produced.rule
        return dict(sorted(found.items()))

    def plan(self, store: Path) -> Plan | None:
        """Of a store that is full for now, and is to be made shallow."""
        return _recall(Plan, self.ledger.file("plans", store))

    def set_plan(self, store: Path, plan: Plan | None) -> None:
        if plan:
            write_record(self.ledger.file("plans", store), plan)
        else:
            self.ledger.file("plans", store).unlink(missing_ok=True)

    def problems(self) -> list[JobProblems]:
        found = (_recall(JobProblems, file) for file in sorted(self.ledger.folder.glob("problems/[0-9a-f]*")))
        return [problems for problems in found if problems]

    def set_problems(self, job_key: str, problems: JobProblems) -> None:
        if problems.problems:
            write_record(self.ledger.folder / "problems" / job_key, problems)
        else:
            (self.ledger.folder / "problems" / job_key).unlink(missing_ok=True)

    def snapshot(self, store: Path, identifier: Identifier) -> StoreSnapshot:
        """Jobs that read one store wait for the first of them to hash it."""
        cache = self.ledger.file("identities", store)
        with lock.lease(cache.with_suffix(".lock"), alone=True):
            known = _recall(Identities, cache)
            identifier.remember(known.nodes if known else ())
            taken = snapshot_store(store, identifier)
            if not known or known.nodes != taken.nodes:
                write_record(cache, Identities(nodes=taken.nodes))
        return taken

    def reference(self, file: Path) -> DataReference:
        """As `snapshot`, for an input that is no store: a large scan may feed hundreds of jobs."""
        if not file.is_file() or (file.stat().st_size < MIB and not microscope_extra(file.name)):
            return file_reference(file)
        cache, state = self.ledger.file("files", file), fingerprint([(str(file), FileInfo.of(file.stat()))])
        with lock.lease(cache.with_suffix(".lock"), alone=True):
            known = _recall(KnownFile, cache)
            if not known or known.fingerprint != state:
                write_record(
                    cache, known := KnownFile(fingerprint=state, reference=file_reference(file).to_dict())
                )
        return DataReference.from_dict(known.reference)

    def normalizer(
        self,
        inputs: Sequence[StoreSnapshot],
        identifier: Identifier,
        volatile: Iterable[Path] = (),
        workflow: UUID | None = None,
    ) -> Normalizer:
        doomed = [self.results, self.ledger.workdir / ".snakemake", *volatile]
        tampered = [self.ledger.resolve(path) for job in self.problems() for path in job.modified]
        policy = SourcePolicy(
            is_volatile=lambda store: any(map(store.is_relative_to, doomed)) or self.is_produced(store),
            is_modified=lambda store: (
                any(map(store.is_relative_to, tampered)) or self.ledger.is_modified(store)
            ),
            pool=Pool(self.results / names.DEFAULT_POOL),
        )
        settings = self.settings
        contract: Any = settings.contract
        options = Options(contract, settings.image, settings.task_id, settings.embed_iscc, policy=policy)
        pending = {path: plan for path in (Path(store.path) for store in inputs) if (plan := self.plan(path))}
        return Normalizer(Inputs(inputs, workflow or self.workflow_id), options, identifier, pending)

    def reading(self, store: Path) -> AbstractContextManager[bool]:
        """While any job holds this, the store's pixels are not released."""
        return lock.lease(self.ledger.file("leases", store))

    def fill(self, store: Path, threads: int) -> None:
        """Make a store full, and keep its plan for `release`. Also undoes an interrupted change."""
        if not (is_shallow(store) or journal.has_leftovers(store)):
            return
        with lock.lease(self.ledger.file("plans", store).with_suffix(".lock"), alone=True):
            if record := read_shallow_record(store):
                logger.warning("refilling %s", os.path.relpath(store, self.ledger.workdir))
                self.set_plan(store, record.plan)
            with keeping_times(_parts(store, record.plan) if record else [store]):
                restore(store, threads=threads)

    def release(self, store: Path, workers: Workers, *, last: bool = False) -> Outcome | None:
        """Make a store shallow if that is planned and no job needs it. Everything is proved again."""
        if not last and self.ledger.has_readers(store):
            return None
        with lock.lease(self.ledger.file("leases", store), alone=True, wait=False) as unread:
            if not (unread and is_node(store) and (plan := self.plan(store))):
                return None
            current, identifier = relocator(plan, store), Identifier(workers)
            identifier.learn(plan.nodes)
            inputs = [
                item.model_copy(
                    update={
                        "path": str(locate(item.path, plan.relative, store)),
                        "nodes": tuple(
                            n.model_copy(update={"origin": n.origin and current(n.origin)})
                            for n in item.nodes
                        ),
                    }
                )
                for item in plan.inputs
            ]
            produced = _recall(Produced, self.ledger.file("stores", store))
            kept = self.settings.keeps_full(produced.rule if produced else None, store, self.ledger.workdir)
            request = Request(
                keep_full=KEPT_BY_SETTING if kept else None,
                earlier={path: current(array.source) for path, array in plan.arrays.items()},
            )
            normalizer = self.normalizer(inputs, identifier, workflow=plan.workflow_id)
            with keeping_times(_parts(store, plan)):
                outcome = finish_output(store, None, normalizer, request).outcome
            if not outcome.failed:
                self.set_plan(store, None)
            return outcome
