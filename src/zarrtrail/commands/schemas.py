"""`schemas`: the JSON Schemas of the files that zarrtrail writes, for consumers in other languages."""

from pathlib import Path
from typing import Any

from zarrtrail.biomero.models.canonical import CanonicalInput, CanonicalInputManifest
from zarrtrail.biomero.models.collection import ShallowCollection, ShallowManifest
from zarrtrail.biomero.models.envelope import ImportOptionsEnvelope
from zarrtrail.biomero.models.reports import (
    RemoteShallowReceipt,
    ShallowBatchReport,
    ShallowOperationReport,
    ShallowOperationReportV2,
)
from zarrtrail.files.documents import serialize_readable
from zarrtrail.files.durable import write_atomic
from zarrtrail.files.paths import StrPath
from zarrtrail.models.base import Model
from zarrtrail.models.difference import Difference
from zarrtrail.models.errors import InputError
from zarrtrail.models.identity import PixelIdentity
from zarrtrail.models.logbook import FileNote, FullList, Page
from zarrtrail.models.outcome import Outcome, Summary, Verification
from zarrtrail.models.shallow import ChunkDigests, PoolNote, ShallowSidecar
from zarrtrail.models.snapshot import Snapshot
from zarrtrail.models.status import Deduplication, Status

_MODELS: dict[str, type[Model]] = {
    "pixel-identity": PixelIdentity,
    "snapshot": Snapshot,
    "shallow-record": ShallowSidecar,
    "outcome": Outcome,
    "summary": Summary,
    "verification": Verification,
    "status": Status,
    "deduplication": Deduplication,
    "pool-note": PoolNote,
    "chunk-digests": ChunkDigests,
    "difference": Difference,
    "logbook-page": Page,
    "logbook-note": FileNote,
    "logbook-list": FullList,
    "biomero-canonical-inputs": CanonicalInputManifest,
    "biomero-input-marker": CanonicalInput,
    "biomero-shallow-1": ShallowCollection,
    "biomero-shallow-2": ShallowManifest,
    "biomero-operation-report-1": ShallowOperationReport,
    "biomero-operation-report-2": ShallowOperationReportV2,
    "biomero-receipt": RemoteShallowReceipt,
    "biomero-batch-report": ShallowBatchReport,
    "biomero-import-envelope": ImportOptionsEnvelope,
}


def _schema_of(model: type[Model]) -> dict[str, Any]:
    schema = model.model_json_schema()
    # The version has a default for those who build a model, but `from_dict` demands it.
    required = list(dict.fromkeys(["schema", *schema.get("required", ())]))
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "required": required}


def schemas(output: StrPath | None = None) -> dict[str, dict[str, Any]]:
    """Each format's JSON Schema by name, also written as NAME.schema.json into the folder `output`."""
    found = {name: _schema_of(model) for name, model in _MODELS.items()}
    if output is not None:
        folder = Path(output)
        if folder.is_file():
            raise InputError(f"{output} is a file; name the folder to write into")
        folder.mkdir(parents=True, exist_ok=True)
        for name, schema in found.items():
            write_atomic(folder / f"{name}.schema.json", serialize_readable(schema))
    return found
