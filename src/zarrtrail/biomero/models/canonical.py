"""The canonical-input manifest, which both contracts share."""

from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from zarrtrail.models.base import Count, InnerPath, Model, Text, require, require_unique
from zarrtrail.models.identity import Iscc, PixelIdentity


def _forward_slashes(path: str) -> str:
    require("\\" not in path, f"{path!r} holds a backslash")
    return path


def _below_root(path: str) -> str:
    require(set(path.split("/")) - {".", ""}, f"{path!r} must name something below its root")
    return path


def _one_name(name: str) -> str:
    require("/" not in name, f"{name!r} must be a single name")
    return name


# The same rule for JSON Schema. Pydantic's own patterns cannot look ahead.
_INSIDE = Field(json_schema_extra={"pattern": r"^(?!/)(?!(.*/)?\.\.(/|$))[^\\]+$"})

NodePath = Annotated[InnerPath, AfterValidator(_forward_slashes), _INSIDE]
SubPath = Annotated[NodePath, AfterValidator(_below_root)]
Name = Annotated[SubPath, AfterValidator(_one_name)]
ObjectType = Literal["Image", "Plate"]


class ManagedZarrNode(Model):
    storage_root: Text
    relative_path: SubPath
    node_path: NodePath


class CanonicalZarrSource(ManagedZarrNode):
    schema_version: Literal[1] = 1
    source_object_type: ObjectType
    source_object_id: PositiveInt
    source_generation: PositiveInt
    interchange_profile: Text
    pixel_identity: PixelIdentity
    pixel_identity_origin: Literal["raw", "omero-pixels", "canonical-bootstrap"]
    canonical_pixel_verified: bool
    store_identity: Iscc | None = None

    @model_validator(mode="after")
    def _identity_has_a_portable_path(self) -> Self:
        _forward_slashes(self.pixel_identity.node_path)
        return self


class ZarrLabelComponent(Model):
    """A label; with a `source`, one that is stored elsewhere."""

    logical_node_path: SubPath
    pixel_identity: PixelIdentity
    source: ManagedZarrNode | None = None

    @model_validator(mode="after")
    def _describes_this_label(self) -> Self:
        require(self.pixel_identity.role == "label", "pixelIdentity is not a label's")
        require(self.pixel_identity.node_path == self.logical_node_path, "pixelIdentity is another node's")
        return self


class CanonicalPlateImage(Model):
    image_node_path: NodePath
    source: CanonicalZarrSource
    labels: tuple[ZarrLabelComponent, ...] = ()

    @model_validator(mode="after")
    def _describes_this_field(self) -> Self:
        require(self.source.source_object_type == "Plate", "source is not part of a plate")
        require(self.source.node_path == self.image_node_path, "source is another node")
        require_unique((label.logical_node_path for label in self.labels), "label paths")
        return self


class CanonicalPlateSource(Model):
    schema_version: Literal[1] = 1
    storage_root: Text
    relative_path: SubPath
    source_object_id: PositiveInt
    source_generation: PositiveInt
    interchange_profile: Text
    images: Annotated[tuple[CanonicalPlateImage, ...], Field(min_length=1)]
    store_identity: Iscc | None = None

    @model_validator(mode="after")
    def _images_lie_in_this_plate(self) -> Self:
        require_unique((image.image_node_path for image in self.images), "image paths")
        locator = ("storage_root", "relative_path", "source_object_id", "source_generation")
        for field in (*locator, "interchange_profile"):
            agree = all(getattr(image.source, field) == getattr(self, field) for image in self.images)
            require(agree, f"an image's {field} is not the plate's")
        return self


class CanonicalInput(Model):
    schema_version: Literal[1] = 1
    ordinal: Count
    selected_object_type: ObjectType
    selected_object_id: PositiveInt
    source: CanonicalZarrSource | None = None
    plate_source: CanonicalPlateSource | None = None
    transfer_artifact: Name | None = None
    labels: tuple[ZarrLabelComponent, ...] = ()

    @model_validator(mode="after")
    def _source_fits_the_type(self) -> Self:
        if self.selected_object_type == "Image":
            require(self.source and not self.plate_source, "an Image has a source and no plateSource")
        else:
            require(bool(self.source) != bool(self.plate_source), "a Plate has one source or plateSource")
            require(not self.source or self.source.source_object_type == "Plate", "source is not a plate")
        require_unique((label.logical_node_path for label in self.labels), "label paths")
        require(all(label.source for label in self.labels), "an input's labels each need a source")
        return self

    def images(self) -> list[tuple[CanonicalZarrSource, tuple[ZarrLabelComponent, ...]]]:
        """Each image's source, with its labels."""
        if self.plate_source:
            return [(image.source, image.labels) for image in self.plate_source.images]
        return [(self.source, self.labels)] if self.source else []


class CanonicalInputManifest(Model):
    schema_version: Literal[1] = 1
    workflow_id: UUID
    export_task_id: UUID
    inputs: tuple[CanonicalInput, ...] = ()

    @model_validator(mode="after")
    def _ordinals_differ(self) -> Self:
        require_unique((item.ordinal for item in self.inputs), "ordinals")
        return self
