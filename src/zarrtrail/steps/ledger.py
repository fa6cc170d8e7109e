"""The ledger, `results/zarrtrail/ledger/`: what jobs note about stores for later jobs and runs."""

import hashlib
import os
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from zarrtrail.files.documents import write_model, write_note
from zarrtrail.files.durable import write_atomic
from zarrtrail.files.paths import real
from zarrtrail.models.base import Model
from zarrtrail.models.errors import ZarrtrailError
from zarrtrail.models.outcome import Problem
from zarrtrail.models.provenance import DataReference
from zarrtrail.models.shallow import HeldPlan
from zarrtrail.older import format1
from zarrtrail.steps.job import NamedJob
from zarrtrail.steps.job_notes import LEDGER, RULE, FailedJob, JobNote, Written, read_written, written_stores
from zarrtrail.steps.marks import keep_note, key, recall
from zarrtrail.steps.symlinks import linked_stores
from zarrtrail.steps.workdir import Workdir


class PathNote(Model):
    """A note that holds one path."""

    schema_version: Literal[1] = 1
    path: str


class Wanted(Model):
    """The arrays of an input that one result needs, by their digests."""

    schema_version: Literal[1] = 1
    digests: tuple[str, ...]


class Ledger:
    """The notes that decide each store's form. Their paths start from `home`, so the project can move."""

    def __init__(self, workdir: Workdir, home: Path) -> None:
        self._workdir = workdir
        self.home = home
        self.folder = home / LEDGER

    def _relative(self, path: Path | str) -> str:
        return os.path.relpath(os.path.join(self._workdir.path, path), self.home)

    def _file(self, kind: str, store: Path) -> Path:
        return self.folder.joinpath(kind, key(self._relative(store)))

    def written(self, store: Path) -> Written | None:
        """The note on which rule has made or changed a store."""
        return read_written(self._file("stores", store))

    def all_written(self) -> list[Path]:
        return written_stores(self.home)

    def is_maker(self, job: NamedJob, store: Path) -> bool:
        note = self.written(store)
        return bool(note and note.maker == job.key)

    def set_made(
        self,
        store: Path,
        job: NamedJob,
        *,
        is_temporary: bool = False,
        stays_private: str | None = None,
        durable: bool = True,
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
            write_note(self._file("stores", store), note, durable=durable)

    def set_changed(self, store: Path, job: NamedJob, *, began_it: bool) -> None:
        """Note that a job has changed a store. It `began_it` if the store held no node before."""
        earlier = self.written(store)
        note = earlier or Written(path=self._relative(store), rule=job.rule)
        note = note.model_copy(update={"is_begun": note.is_begun or began_it})
        if note != earlier:
            keep_note(self._file("stores", store), note)

    def held(self, store: Path) -> HeldPlan | None:
        """The plan that waits for a store to come to rest."""
        with suppress(ZarrtrailError, FileNotFoundError):
            return format1.read_held_plan(self._file("plans", store))
        return None

    def set_held(self, store: Path, plan: HeldPlan | None) -> None:
        keep_note(self._file("plans", store), plan)

    def is_unsettled(self, store: Path) -> bool:
        """Whether a store has yet to come to rest."""
        return self._file("unsettled", store).exists()

    def may_have_unsettled(self) -> bool:
        """False in a project where no store has ever been linked or dropped, or has waited for that."""
        return (self.folder / "unsettled").exists()

    def all_unsettled(self) -> list[Path]:
        found = (recall(PathNote, file) for file in self.folder.glob("unsettled/[0-9a-f]*"))
        return sorted(real(self.home / note.path) for note in found if note)

    def set_unsettled(self, store: Path) -> None:
        if not self.is_unsettled(store):
            keep_note(self._file("unsettled", store), PathNote(path=self._relative(store)))

    def set_settled(self, store: Path) -> None:
        shutil.rmtree(self._file("wanted", store), ignore_errors=True)
        keep_note(self._file("unsettled", store), None)

    def want(self, store: Path, digests: Collection[str], *, for_result: Path) -> None:
        """Ask a store to give these arrays to the pool when it comes to rest."""
        note = Wanted(digests=tuple(sorted(digests)))
        keep_note(self._file("wanted", store) / key(self._relative(for_result)), note)
        self.set_unsettled(store)

    def wanted(self, store: Path) -> set[str]:
        found = (recall(Wanted, file) for file in self._file("wanted", store).glob("[0-9a-f]*"))
        return {digest for note in found if note for digest in note.digests}

    def add_links(self, output: Path) -> set[Path]:
        """Note the symbolic links in an output. Returns the stores that they lead into."""
        found = linked_stores(output)
        for store, holder in found:
            path = self._relative(holder)
            keep_note(self._file("links", store) / key(path), PathNote(path=path))
        return {store for store, _ in found}

    def linker(self, store: Path) -> Path | None:
        """An output that still holds a symbolic link into this store."""
        for file in self._file("links", store).glob("[0-9a-f]*"):
            note = recall(PathNote, file)
            holder = Path(os.path.normpath(self.home / note.path)) if note else None
            if holder and any(store == found for found, _ in linked_stores(holder)):
                return holder
        return None

    def set_job(self, job: NamedJob, outputs: Iterable[str], problems: Iterable[Problem]) -> None:
        placed = tuple(
            found
            if found.path.startswith(RULE)
            else found.model_copy(update={"path": self._relative(found.path)})
            for found in problems
        )
        file = self.folder / "jobs" / job.key
        if placed:
            write_model(file, JobNote(outputs=tuple(map(self._relative, outputs)), problems=placed))
        else:
            file.unlink(missing_ok=True)

    def set_failed(self, job: NamedJob, failure: FailedJob) -> None:
        """Note a job's failure, beside the problems that it has noted itself. Its next run replaces both."""
        file = self.folder / "jobs" / job.key
        placed = failure.with_paths(self._relative)
        earlier = recall(JobNote, file)
        problems = earlier.problems if earlier else ()
        write_model(file, JobNote(outputs=placed.outputs, failure=placed, problems=problems))

    def keep_config(self, data: bytes) -> DataReference:
        """One copy of a config that is too large for each step to hold."""
        digest = hashlib.sha256(data).hexdigest()
        file = self.folder.parent / "config" / f"{digest}.json"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomic(file, data)
        return DataReference(uri=file.as_uri(), name="config", checksum=f"sha256:{digest}")
