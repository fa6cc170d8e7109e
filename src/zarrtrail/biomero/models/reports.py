"""Operation reports, receipts and the batch report."""

from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import Field, model_validator

from zarrtrail.biomero.models.canonical import CanonicalInputManifest, SubPath
from zarrtrail.biomero.models.collection import ShallowCollection, ShallowManifest
from zarrtrail.models.base import Count, Model, Text, require
from zarrtrail.models.outcome import Decision, Result
from zarrtrail.models.snapshot import Profile


class _OperationReport(Model):
    tool_version: Text
    image: str | None = None
    input_contract: Literal[1]
    canonical_inputs: CanonicalInputManifest
    artifact: str
    decision: Decision
    reason: str
    result: Result
    timings: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]]
    slurm_job_id: str | None = None
    task_id: UUID | None = None
    bytes_before: Count | None = None
    bytes_after: Count | None = None

    def _require_agreement(self, shallow: ShallowCollection | ShallowManifest | None) -> Self:
        require((self.result == "normalized") == bool(shallow), "only a normalized result lists its images")
        if shallow:
            require(self.decision == "eligible", "a normalized result must be eligible")
            require(shallow.transfer_artifact == self.artifact, "artifact and transferArtifact differ")
            require(shallow.workflow_id == self.canonical_inputs.workflow_id, "the workflow IDs differ")
        return self


class ShallowOperationReport(_OperationReport):
    """`.biomero-shallow-report.json` in contract 1."""

    schema_version: Literal[1]
    output_contract: Literal[1]
    adapter: Literal["ngff-0.4-zarr-v2"]
    collection: ShallowCollection | None = None

    @property
    def shallow(self) -> ShallowCollection | None:
        return self.collection

    @model_validator(mode="after")
    def _agrees_with_its_collection(self) -> Self:
        return self._require_agreement(self.collection)


class ShallowOperationReportV2(_OperationReport):
    """`.biomero-shallow-report.json` in contract 2."""

    schema_version: Literal[2]
    output_contract: Literal[2]
    adapter: Profile
    manifest: ShallowManifest | None = None

    @property
    def shallow(self) -> ShallowManifest | None:
        return self.manifest

    @model_validator(mode="after")
    def _agrees_with_its_manifest(self) -> Self:
        return self._require_agreement(self.manifest)


class RemoteShallowReceipt(Model):
    """Binds one shallow store to its report's bytes, and to the job that made it shallow."""

    schema_version: Literal[1]
    image: Text
    tool_version: Text
    report_sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    artifact_path: SubPath
    slurm_job_id: Annotated[str, Field(pattern=r"^[1-9][0-9]*$")]
    task_id: UUID


class ShallowBatchReport(Model):
    """`.biomero-shallow-batch.json`: one finished pass over a results folder."""

    schema_version: Literal[1]
    canonical_inputs: CanonicalInputManifest
    image: str
    tool_version: str
    result: Literal["complete"]
    receipts: tuple[RemoteShallowReceipt, ...]
