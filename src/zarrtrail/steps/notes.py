"""What jobs note for later jobs and runs.

What decides a store's form lies in the results folder, and so outlives the ledger. Identities and
checksums only save work, and lie in the ledger.
"""

import hashlib
import os
import shutil
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from zarrtrail.identities.matching import Finding
from zarrtrail.identities.microscope import microscope_extra
from zarrtrail.models.base import Model
from zarrtrail.models.outcome import Problem
from zarrtrail.models.provenance import DataReference
from zarrtrail.models.shallow import HeldPlan, Plan
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.provenance.references import file_reference
from zarrtrail.steps.job_notes import LEDGER, RULE, JobNote, Written, written_stores
from zarrtrail.steps.ledger import Ledger, NamedJob, key, recall
from zarrtrail.steps.links import linked_stores
from zarrtrail.steps.scopes import Scope
from zarrtrail.store.documents import Json, write_model, write_note
from zarrtrail.store.files import real, write_atomic
from zarrtrail.store.limits import MIB
from zarrtrail.store.tree import FileInfo, fingerprint


class PathNote(Model):
    """A note that holds one path."""

    schema_version: Literal[1] = 1
    path: str


class Wanted(Model):
    """The arrays of an input that one result needs, by their digests."""

    schema_version: Literal[1] = 1
    digests: tuple[str, ...]


class Identities(Model):
    schema_version: Literal[2] = 2
    snapshot: StoreSnapshot


class KnownFile(Model):
    schema_version: Literal[1] = 1
    fingerprint: str
    reference: dict[str, Any]


def _keep(path: Path, note: Model | None) -> None:
    if note:
        write_note(path, note)
    else:
        path.unlink(missing_ok=True)


class Notes:
    """Paths in notes are relative to the results folder, so the project can move."""

    def __init__(self, ledger: Ledger, home: Path) -> None:
        self.ledger = ledger
        self.home = home
        self.folder = home / LEDGER

    def _relative(self, path: Path | str) -> str:
        return os.path.relpath(self.ledger.workdir / path, self.home)

    def _file(self, kind: str, store: Path) -> Path:
        return self.folder / kind / key(self._relative(store))

    def written(self, store: Path) -> Written | None:
        return recall(Written, self._file("stores", store))

    def all_written(self) -> list[Path]:
        return written_stores(self.home)

    def is_maker(self, job: NamedJob, store: Path) -> bool:
        note = self.written(store)
        return bool(note and note.maker == job.key)

    def set_made(
        self, store: Path, job: NamedJob, *, is_temporary: bool = False, stays_private: str | None = None
    ) -> None:
        """Note that a job has made a store anew, and forget what was planned for the old one."""
        self.set_settled(store)
        self.set_held(store, None)
        note = Written(
            path=self._relative(store),
            rule=job.rule,
            maker=job.key,
            is_temporary=is_temporary,
            stays_private=stays_private,
        )
        if note != self.written(store):
            _keep(self._file("stores", store), note)

    def set_changed(self, store: Path, job: NamedJob, *, began_it: bool) -> None:
        """Note that a job has changed a store. It `began_it` if the store held no node before."""
        earlier = self.written(store)
        note = earlier or Written(path=self._relative(store), rule=job.rule)
        note = note.model_copy(update={"is_begun": note.is_begun or began_it})
        if note != earlier:
            _keep(self._file("stores", store), note)

    def held(self, store: Path) -> HeldPlan | None:
        file = self._file("plans", store)
        held = recall(HeldPlan, file)
        bare_plan = None if held else recall(Plan, file)  # as format 1 has it
        return HeldPlan(drops=bare_plan) if bare_plan else held

    def set_held(self, store: Path, plan: HeldPlan | None) -> None:
        _keep(self._file("plans", store), plan)

    def is_unsettled(self, store: Path) -> bool:
        """Whether a store has yet to come to rest."""
        return self._file("unsettled", store).exists()

    def all_unsettled(self) -> list[Path]:
        found = (recall(PathNote, file) for file in self.folder.glob("unsettled/[0-9a-f]*"))
        return sorted(real(self.home / note.path) for note in found if note)

    def set_unsettled(self, store: Path) -> None:
        if not self.is_unsettled(store):
            _keep(self._file("unsettled", store), PathNote(path=self._relative(store)))

    def set_settled(self, store: Path) -> None:
        shutil.rmtree(self._file("wanted", store), ignore_errors=True)
        _keep(self._file("unsettled", store), None)

    def want(self, store: Path, digests: Collection[str], *, for_result: Path) -> None:
        """Ask a store to give these arrays to the pool when it comes to rest."""
        note = Wanted(digests=tuple(sorted(digests)))
        _keep(self._file("wanted", store) / key(self._relative(for_result)), note)
        self.set_unsettled(store)

    def wanted(self, store: Path) -> set[str]:
        found = (recall(Wanted, file) for file in self._file("wanted", store).glob("[0-9a-f]*"))
        return {digest for note in found if note for digest in note.digests}

    def add_links(self, output: Path) -> set[Path]:
        """Note the symbolic links in an output. Returns the stores that they lead into."""
        found = linked_stores(output)
        for store, holder in found:
            path = self._relative(holder)
            _keep(self._file("links", store) / key(path), PathNote(path=path))
        return {store for store, _ in found}

    def linker(self, store: Path) -> Path | None:
        """An output that still holds a symbolic link into this store."""
        for file in self._file("links", store).glob("[0-9a-f]*"):
            note = recall(PathNote, file)
            holder = Path(os.path.normpath(self.home / note.path)) if note else None
            if holder and any(store == found for found, _ in linked_stores(holder)):
                return holder
        return None

    def set_job(
        self, job: NamedJob, outputs: Iterable[str], step: Json | None, problems: Iterable[Problem]
    ) -> None:
        placed = tuple(
            found
            if found.path.startswith(RULE)
            else found.model_copy(update={"path": self._relative(found.path)})
            for found in problems
        )
        file = self.folder / "jobs" / job.key
        if step or placed:
            write_model(
                file, JobNote(outputs=tuple(map(self._relative, outputs)), step=step, problems=placed)
            )
        else:
            file.unlink(missing_ok=True)

    def keep_config(self, data: bytes) -> DataReference:
        """One copy of a config that is too large for each step to hold."""
        digest = hashlib.sha256(data).hexdigest()
        file = self.folder.parent / "config" / f"{digest}.json"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomic(file, data)
        return DataReference(uri=file.as_uri(), name="config", checksum=f"sha256:{digest}")

    def identities(self, scope: Scope) -> StoreSnapshot | None:
        """What a scope held when it was last identified."""
        known = recall(Identities, self.ledger.file("identities", scope.path))
        return known.snapshot.model_copy(update={"path": str(scope.root)}) if known else None

    def set_identities(self, scope: Scope, snapshot: StoreSnapshot) -> None:
        with suppress(OSError):  # it only saves work
            _keep(self.ledger.file("identities", scope.path), Identities(snapshot=snapshot))

    def set_nodes(self, scope: Scope, findings: Sequence[Finding]) -> None:
        """Spare the next job the hashing of what this one has just identified."""
        nodes = tuple(finding.node for finding in findings)
        if nodes:
            self.set_identities(scope, StoreSnapshot(path=str(scope.root), name=scope.root.name, nodes=nodes))

    def reference(self, file: Path, uri: str | None = None) -> DataReference:
        """To a file that is no store. A large scan may feed hundreds of jobs, so it is read once.

        `uri` is its remote address, if it is a local copy.
        """
        is_costly = file.is_file() and (file.stat().st_size >= MIB or microscope_extra(file.name))
        found = self._cached_reference(file) if is_costly else file_reference(file)
        return found.model_copy(update={"uri": uri}) if uri else found

    def _cached_reference(self, file: Path) -> DataReference:
        cache = self.ledger.file("files", file)
        state = fingerprint([(str(file), FileInfo.of(file.stat()))])
        with self.ledger.lease("hashing", file, alone=True):
            known = recall(KnownFile, cache)
            if not known or known.fingerprint != state:
                known = KnownFile(fingerprint=state, reference=file_reference(file).to_dict())
                _keep(cache, known)
        return DataReference.from_dict(known.reference)
