"""The identities and checksums that jobs have computed. They only save work, and are never proof."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from zarrtrail.files.digests import fingerprint
from zarrtrail.files.documents import write_note
from zarrtrail.files.limits import MIB
from zarrtrail.files.volumes import FileInfo
from zarrtrail.identities.matching import Finding
from zarrtrail.identities.microscope import microscope_extra
from zarrtrail.models.base import Model
from zarrtrail.models.provenance import DataReference
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.provenance import history
from zarrtrail.provenance.logbook import Logbook
from zarrtrail.provenance.plain_files import checksums_in, files_to_read
from zarrtrail.provenance.references import file_reference
from zarrtrail.steps.marks import recall
from zarrtrail.steps.scopes import Scope
from zarrtrail.steps.workdir import Workdir


class Identities(Model):
    schema_version: Literal[2] = 2
    snapshot: StoreSnapshot


class KnownFile(Model):
    schema_version: Literal[1] = 1
    fingerprint: str
    reference: dict[str, Any]


class Cache:
    """The cache of one working directory."""

    def __init__(self, workdir: Workdir) -> None:
        self._workdir = workdir

    def identities(self, scope: Scope) -> StoreSnapshot | None:
        """What a scope held when it was last identified."""
        known = recall(Identities, self._workdir.file("identities", scope.path))
        return known.snapshot.model_copy(update={"path": str(scope.root)}) if known else None

    def set_identities(self, scope: Scope, snapshot: StoreSnapshot) -> None:
        with suppress(OSError):  # it only saves work
            write_note(
                self._workdir.file("identities", scope.path), Identities(snapshot=snapshot), durable=False
            )

    def set_nodes(self, scope: Scope, findings: Sequence[Finding]) -> None:
        """Spare the next job the hashing of what this one has just identified."""
        nodes = tuple(finding.node for finding in findings)
        if nodes:
            self.set_identities(scope, StoreSnapshot(path=str(scope.root), name=scope.root.name, nodes=nodes))

    def reference(self, file: Path) -> DataReference:
        """The reference to a file that is no store. A large scan may feed many jobs, so it is read once."""
        if not (file.is_file() and (file.stat().st_size >= MIB or microscope_extra(file.name))):
            return file_reference(file)
        return self._cached_reference(file, {file: file.stat()}, lambda: file_reference(file))

    def folder_reference(self, folder: Path, logbook: Logbook) -> DataReference:
        """The reference to a folder. Its checksum is over its plain files, which the logbook then lists."""
        files = files_to_read(folder)
        bare = file_reference(folder)
        if not files:
            return bare

        def read() -> DataReference:
            checksum = logbook.add_list(checksums_in(folder, files))
            return DataReference.from_dict(bare.to_dict() | {"checksum": checksum, history.COUNT: len(files)})

        found = self._cached_reference(folder, files, read)
        return found if logbook.has_list(str(found.checksum)) else read()

    def _cached_reference(
        self, path: Path, files: Mapping[Path, os.stat_result], read: Callable[[], DataReference]
    ) -> DataReference:
        cache = self._workdir.file("files", path)
        state = fingerprint((str(file), FileInfo.of(status)) for file, status in files.items())
        with self._workdir.lease("hashing", path, alone=True):
            known = recall(KnownFile, cache)
            if not known or known.fingerprint != state:
                known = KnownFile(fingerprint=state, reference=read().to_dict())
                write_note(cache, known, durable=False)
        return DataReference.from_dict(known.reference)
