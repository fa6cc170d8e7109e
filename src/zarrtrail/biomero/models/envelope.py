"""The options that BIOMERO's importer is called with, which carry the receipts to it."""

from typing import Any, Literal, Self

from pydantic import model_validator

from zarrtrail.biomero.models.canonical import CanonicalInputManifest, Name
from zarrtrail.biomero.models.reports import RemoteShallowReceipt
from zarrtrail.models.base import Model, require, require_unique


class ZarrImportOptions(Model):
    schema_version: Literal[1] = 1
    plate_pixel_source: Literal["source", "label"] = "source"
    plate_label_name: Name | None = None

    @model_validator(mode="after")
    def _names_the_label_that_it_shows(self) -> Self:
        agree = (self.plate_pixel_source == "label") == bool(self.plate_label_name)
        require(agree, "plateLabelName is given if and only if platePixelSource is 'label'")
        return self


class ShallowZarrImportOperation(Model):
    schema_version: Literal[1] = 1
    kind: Literal["biomero.shallow-zarr"] = "biomero.shallow-zarr"
    phase: Literal["postprocess"] = "postprocess"
    canonical_inputs: CanonicalInputManifest
    failure_policy: Literal["keep-full"] = "keep-full"
    import_image_label_views: bool = True
    import_plate_label_preview: bool = False
    plate_label_name: Name | None = None
    remote_receipts: tuple[RemoteShallowReceipt, ...] = ()

    @model_validator(mode="after")
    def _previews_the_label_that_it_names(self) -> Self:
        previewed = self.import_plate_label_preview or not self.plate_label_name
        require(previewed, "plateLabelName needs importPlateLabelPreview")
        return self


class ImportOptionsEnvelope(Model):
    """What the importer is told about one results folder."""

    schema_version: Literal[2] = 2
    registration: ZarrImportOptions = ZarrImportOptions()
    operations: tuple[ShallowZarrImportOperation, ...] = ()

    @model_validator(mode="after")
    def _operations_differ(self) -> Self:
        require_unique((operation.kind for operation in self.operations), "each operation's kind")
        return self

    def to_dict(self) -> dict[str, Any]:
        """The wire form, without an empty `remoteReceipts`, which some importers refuse."""
        empty = {i: {"remote_receipts"} for i, op in enumerate(self.operations) if not op.remote_receipts}
        return self.model_dump(mode="json", exclude={"operations": empty})
