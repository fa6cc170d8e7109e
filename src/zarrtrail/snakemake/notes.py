"""What jobs note in the ledger for later jobs and runs: outputs, plans, problems and identities."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

from zarrtrail.identities.identifier import Identifier
from zarrtrail.identities.microscope import microscope_extra
from zarrtrail.models.base import Model
from zarrtrail.models.errors import DataError, InputError
from zarrtrail.models.outcome import Problem
from zarrtrail.models.provenance import DataReference
from zarrtrail.models.shallow import Plan
from zarrtrail.models.snapshot import NodeSnapshot, StoreSnapshot
from zarrtrail.provenance.references import file_reference
from zarrtrail.shallow.snapshots import snapshot_store
from zarrtrail.snakemake.ledger import Ledger
from zarrtrail.store import lock
from zarrtrail.store.documents import read_model, write_model
from zarrtrail.store.limits import MIB
from zarrtrail.store.tree import FileInfo, fingerprint

R = TypeVar("R", bound=Model)


class Produced(Model):
    schema_version: Literal[1] = 1
    path: str  # from the working directory
    rule: str
    output: str | None  # as the rule spells it or its folder; None if the rule only modifies it


class Identities(Model):
    schema_version: Literal[1] = 1
    nodes: tuple[NodeSnapshot, ...]


class KnownFile(Model):
    schema_version: Literal[1] = 1
    fingerprint: str
    reference: dict[str, Any]


class JobProblems(Model):
    schema_version: Literal[1] = 1
    problems: tuple[Problem, ...]
    modified: tuple[str, ...] = ()  # inputs that the job changed without saying so


def _recall(model: type[R], path: Path) -> R | None:
    """Notes only save work, so one that is missing or damaged counts as none."""
    with suppress(DataError, InputError, FileNotFoundError):
        return read_model(model, path)
    return None


def _keep(path: Path, note: Model | None) -> None:
    if note:
        write_model(path, note)
    else:
        path.unlink(missing_ok=True)


class Notes:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def _all(self, model: type[R], kind: str) -> list[R]:
        found = (_recall(model, file) for file in sorted(self._ledger.folder.glob(f"{kind}/[0-9a-f]*")))
        return [note for note in found if note]

    def produced(self, store: Path) -> Produced | None:
        return _recall(Produced, self._ledger.file("stores", store))

    def all_produced(self) -> list[Produced]:
        return self._all(Produced, "stores")

    def set_produced(self, store: Path, rule: str, output: str | None) -> None:
        path = os.path.relpath(store, self._ledger.workdir)
        _keep(self._ledger.file("stores", store), Produced(path=path, rule=rule, output=output))

    def plan(self, store: Path) -> Plan | None:
        """Of a store that is full for now, and is to be made shallow."""
        return _recall(Plan, self._ledger.file("plans", store))

    def set_plan(self, store: Path, plan: Plan | None) -> None:
        _keep(self._ledger.file("plans", store), plan)

    def problems(self) -> list[JobProblems]:
        return self._all(JobProblems, "problems")

    def set_problems(self, job_key: str, found: JobProblems) -> None:
        _keep(self._ledger.folder / "problems" / job_key, found if found.problems else None)

    def snapshot(self, store: Path, identifier: Identifier) -> StoreSnapshot:
        """Jobs that read one store wait for the first of them to hash it."""
        cache = self._ledger.file("identities", store)
        with lock.if_possible(lock.lease(cache.with_suffix(".lock"), alone=True)):
            known = _recall(Identities, cache)
            identifier.remember(known.nodes if known else ())
            taken = snapshot_store(store, identifier)
            if not known or known.nodes != taken.nodes:
                _keep(cache, Identities(nodes=taken.nodes))
        return taken

    def reference(self, file: Path) -> DataReference:
        """As `snapshot`, for an input that is no store: a large scan may feed hundreds of jobs."""
        if not file.is_file() or (file.stat().st_size < MIB and not microscope_extra(file.name)):
            return file_reference(file)
        cache, state = self._ledger.file("files", file), fingerprint([(str(file), FileInfo.of(file.stat()))])
        with lock.if_possible(lock.lease(cache.with_suffix(".lock"), alone=True)):
            known = _recall(KnownFile, cache)
            if not known or known.fingerprint != state:
                _keep(cache, known := KnownFile(fingerprint=state, reference=file_reference(file).to_dict()))
        return DataReference.from_dict(known.reference)
