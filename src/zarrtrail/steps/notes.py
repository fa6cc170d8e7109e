"""What jobs note for later jobs and runs.

What decides a store's form lies in the results folder, and so outlives the ledger. Identities and
checksums only save work, and lie in the ledger.
"""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from zarrtrail.forms.pins import Pool
from zarrtrail.identities.matching import Finding
from zarrtrail.identities.microscope import microscope_extra
from zarrtrail.models.base import Model
from zarrtrail.models.outcome import Problem
from zarrtrail.models.provenance import DataReference
from zarrtrail.models.shallow import Plan
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.provenance.references import file_reference
from zarrtrail.steps.jobs import LEDGER, RULE, Job, JobNote
from zarrtrail.steps.ledger import Ledger, key, recall
from zarrtrail.steps.links import linked_stores
from zarrtrail.steps.scopes import Scope
from zarrtrail.store import names
from zarrtrail.store.documents import Json, write_model
from zarrtrail.store.files import real, write_atomic
from zarrtrail.store.limits import MIB
from zarrtrail.store.tree import FileInfo, fingerprint


class Written(Model):
    """A store that a rule made, or only modified."""

    schema_version: Literal[1] = 1
    path: str
    rule: str
    maker: str | None = None  # the key of the job that made it
    modifier: str | None = None  # the last rule that changed it in place


class Linker(Model):
    """A store or folder that holds a symbolic link into another store."""

    schema_version: Literal[1] = 1
    path: str


class Identities(Model):
    schema_version: Literal[2] = 2
    snapshot: StoreSnapshot


class KnownFile(Model):
    schema_version: Literal[1] = 1
    fingerprint: str
    reference: dict[str, Any]


def _keep(path: Path, note: Model | None) -> None:
    if note:
        write_model(path, note)
    else:
        path.unlink(missing_ok=True)


class Notes:
    """Paths in notes are relative to the results folder, so the project can move."""

    def __init__(self, ledger: Ledger, home: Path) -> None:
        self.ledger, self.home, self.folder = ledger, home, home / LEDGER
        self.pool = Pool(home / names.DEFAULT_POOL)

    def _relative(self, path: Path | str) -> str:
        return os.path.relpath(self.ledger.workdir / path, self.home)

    def _file(self, kind: str, store: Path) -> Path:
        return self.folder / kind / key(self._relative(store))

    def written(self, store: Path) -> Written | None:
        return recall(Written, self._file("stores", store))

    def all_written(self) -> list[Path]:
        found = (recall(Written, file) for file in self.folder.glob("stores/[0-9a-f]*"))
        return [real(self.home / note.path) for note in found if note]

    def set_written(self, store: Path, job: Job, *, made: bool) -> None:
        note = earlier = self.written(store)
        if made or not note:
            note = Written(path=self._relative(store), rule=job.rule, maker=job.key if made else None)
        if (note := note.model_copy(update={"modifier": None if made else job.rule})) != earlier:
            _keep(self._file("stores", store), note)

    def has_plan(self, store: Path) -> bool:
        return self._file("plans", store).exists()

    def plan(self, store: Path) -> Plan | None:
        """Of a store that is full for now, and is to be made shallow."""
        return recall(Plan, self._file("plans", store))

    def set_plan(self, store: Path, plan: Plan | None) -> None:
        _keep(self._file("plans", store), plan)

    def add_links(self, output: Path) -> set[Path]:
        """Note the symbolic links in an output. Returns the stores that they lead into."""
        found = linked_stores(output)
        for store, holder in found:
            _keep(self._file("links", store) / key(path := self._relative(holder)), Linker(path=path))
        return {store for store, _ in found}

    def linker(self, store: Path) -> Path | None:
        """An output that still holds a link into this store."""
        for file in self._file("links", store).glob("[0-9a-f]*"):
            holder = Path(os.path.normpath(self.home / note.path)) if (note := recall(Linker, file)) else None
            if holder and any(store == found for found, _ in linked_stores(holder)):
                return holder
        return None

    def set_job(
        self, job: Job, outputs: Iterable[str], step: Json | None, problems: Iterable[Problem]
    ) -> None:
        placed = tuple(
            found
            if found.path.startswith(RULE)
            else found.model_copy(update={"path": self._relative(found.path)})
            for found in problems
        )
        note = JobNote(outputs=tuple(map(self._relative, outputs)), step=step, problems=placed)
        _keep(self.folder / "jobs" / job.key, note if step or placed else None)

    def keep_config(self, data: bytes) -> DataReference:
        """One copy of a config that is too large for each step to hold."""
        digest = hashlib.sha256(data).hexdigest()
        if not (file := self.folder.parent / "config" / f"{digest}.json").exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomic(file, data)
        return DataReference(uri=file.as_uri(), name="config", checksum=f"sha256:{digest}")

    def identities(self, scope: Scope) -> StoreSnapshot | None:
        """What a scope held when it was last identified."""
        known = recall(Identities, self.ledger.file("identities", scope.path))
        return known.snapshot.model_copy(update={"path": str(scope.root)}) if known else None

    def set_identities(self, scope: Scope, snapshot: StoreSnapshot) -> None:
        _keep(self.ledger.file("identities", scope.path), Identities(snapshot=snapshot))

    def set_nodes(self, scope: Scope, findings: Sequence[Finding]) -> None:
        """Spare the next job the hashing of what this one has just identified."""
        if nodes := tuple(finding.node for finding in findings):
            self.set_identities(scope, StoreSnapshot(path=str(scope.root), name=scope.root.name, nodes=nodes))

    def reference(self, file: Path, uri: str | None = None) -> DataReference:
        """To a file that is no store. A large scan may feed hundreds of jobs, so it is read once.

        `uri` is its remote address, if it is a local copy.
        """
        if not file.is_file() or (file.stat().st_size < MIB and not microscope_extra(file.name)):
            found = file_reference(file)
        else:
            cache, state = (
                self.ledger.file("files", file),
                fingerprint([(str(file), FileInfo.of(file.stat()))]),
            )
            with self.ledger.lease("hashing", file, alone=True):
                if not (known := recall(KnownFile, cache)) or known.fingerprint != state:
                    _keep(
                        cache, known := KnownFile(fingerprint=state, reference=file_reference(file).to_dict())
                    )
            found = DataReference.from_dict(known.reference)
        return found.model_copy(update={"uri": uri}) if uri else found
