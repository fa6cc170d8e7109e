"""The identities and checksums that jobs have computed. They only save work, and are never proof."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from zarrtrail.files.digests import fingerprint
from zarrtrail.files.limits import MIB
from zarrtrail.files.volumes import FileInfo
from zarrtrail.identities.matching import Finding
from zarrtrail.identities.microscope import microscope_extra
from zarrtrail.models.base import Model
from zarrtrail.models.provenance import DataReference
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.provenance.references import file_reference
from zarrtrail.steps.marks import keep_note, recall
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
            keep_note(self._workdir.file("identities", scope.path), Identities(snapshot=snapshot))

    def set_nodes(self, scope: Scope, findings: Sequence[Finding]) -> None:
        """Spare the next job the hashing of what this one has just identified."""
        nodes = tuple(finding.node for finding in findings)
        if nodes:
            self.set_identities(scope, StoreSnapshot(path=str(scope.root), name=scope.root.name, nodes=nodes))

    def reference(self, file: Path, uri: str | None = None) -> DataReference:
        """The reference to a file that is no store. A large scan may feed many jobs, so it is read once.

        `uri` is its remote address, if it is a local copy.
        """
        is_costly = file.is_file() and (file.stat().st_size >= MIB or microscope_extra(file.name))
        found = self._cached_reference(file) if is_costly else file_reference(file)
        return found.model_copy(update={"uri": uri}) if uri else found

    def _cached_reference(self, file: Path) -> DataReference:
        cache = self._workdir.file("files", file)
        state = fingerprint([(str(file), FileInfo.of(file.stat()))])
        with self._workdir.lease("hashing", file, alone=True):
            known = recall(KnownFile, cache)
            if not known or known.fingerprint != state:
                known = KnownFile(fingerprint=state, reference=file_reference(file).to_dict())
                keep_note(cache, known)
        return DataReference.from_dict(known.reference)
