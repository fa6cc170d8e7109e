"""`.biomero-shallow.json`: a collection in contract 1, a manifest in contract 2."""

from collections import defaultdict
from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import Field, model_validator

from zarrtrail.biomero.models.canonical import (
    CanonicalZarrSource,
    Name,
    NodePath,
    SubPath,
    ZarrLabelComponent,
)
from zarrtrail.models.base import Model, Text, require, require_unique
from zarrtrail.models.identity import PixelIdentity

NodeId = Annotated[str, Field(pattern=r"^[a-zA-Z0-9_.-]+$")]


def _require_image_at(identity: PixelIdentity, path: str) -> None:
    require(identity.role == "image", "returnedPixelIdentity is not an image's")
    require(identity.node_path == path, "returnedPixelIdentity is another node's")


class ShallowImageReference(Model):
    image_node_path: NodePath
    source: CanonicalZarrSource
    returned_pixel_identity: PixelIdentity
    label_node_paths: tuple[SubPath, ...]
    label_components: tuple[ZarrLabelComponent, ...] = ()

    @model_validator(mode="after")
    def _describes_this_image(self) -> Self:
        _require_image_at(self.returned_pixel_identity, self.image_node_path)
        require_unique(self.label_node_paths, "labelNodePaths")
        described = sorted(label.logical_node_path for label in self.label_components)
        complete = not described or described == sorted(self.label_node_paths)
        require(complete, "labelComponents and labelNodePaths differ")
        return self


class ShallowCollection(Model):
    """Contract 1's list of dropped images and their sources."""

    schema_version: Literal[1] = 1
    model: Literal["rfc8-shallow-copy"] = "rfc8-shallow-copy"
    workflow_id: UUID
    transfer_artifact: Name
    interchange_profile: Text
    images: Annotated[tuple[ShallowImageReference, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _images_differ(self) -> Self:
        require_unique((image.image_node_path for image in self.images), "image paths")
        return self

    def references(self) -> tuple[ShallowImageReference, ...]:
        return self.images


class ShallowImageNode(Model):
    id: NodeId
    name: Text
    node_path: NodePath


class ShallowLabelNode(Model):
    id: NodeId
    name: Text
    node_path: SubPath
    source_image_id: NodeId


class ShallowGraph(Model):
    name: Text
    images: Annotated[tuple[ShallowImageNode, ...], Field(min_length=1)]
    labels: tuple[ShallowLabelNode, ...] = ()

    @model_validator(mode="after")
    def _is_a_forest(self) -> Self:
        nodes: list[ShallowImageNode | ShallowLabelNode] = [*self.images, *self.labels]
        for field in ("id", "name", "node_path"):
            require_unique((getattr(node, field) for node in nodes), f"each node's {field}")
        images = {image.id for image in self.images}
        require(all(label.source_image_id in images for label in self.labels), "a label has no image")
        return self


class ShallowImageBinding(Model):
    node_id: NodeId
    source: CanonicalZarrSource
    returned_pixel_identity: PixelIdentity

    @model_validator(mode="after")
    def _describes_its_source(self) -> Self:
        _require_image_at(self.returned_pixel_identity, self.source.node_path)
        return self


class ShallowLabelBinding(Model):
    node_id: NodeId
    component: ZarrLabelComponent


class ShallowBindings(Model):
    images: Annotated[tuple[ShallowImageBinding, ...], Field(min_length=1)]
    labels: tuple[ShallowLabelBinding, ...] = ()


class ShallowManifest(Model):
    """Contract 2's graph of nodes, and their bindings to sources."""

    schema_version: Literal[2] = 2
    format: Literal["biomero-shallow-zarr"] = "biomero-shallow-zarr"
    workflow_id: UUID
    transfer_artifact: Name
    interchange_profile: Text
    collection: ShallowGraph
    bindings: ShallowBindings

    @model_validator(mode="after")
    def _each_node_is_bound_once(self) -> Self:
        graph, bindings = self.collection, self.bindings
        images = sorted((bound.node_id, bound.source.node_path) for bound in bindings.images)
        labels = sorted((bound.node_id, bound.component.logical_node_path) for bound in bindings.labels)
        require(images == sorted((n.id, n.node_path) for n in graph.images), "images and bindings differ")
        require(labels == sorted((n.id, n.node_path) for n in graph.labels), "labels and bindings differ")
        return self

    def references(self) -> tuple[ShallowImageReference, ...]:
        """The same facts in contract 1's form."""
        image_of = {label.id: label.source_image_id for label in self.collection.labels}
        labels = defaultdict(list)
        for label in self.bindings.labels:
            labels[image_of[label.node_id]].append(label.component)
        return tuple(
            ShallowImageReference(
                image_node_path=image.source.node_path,
                source=image.source,
                returned_pixel_identity=image.returned_pixel_identity,
                label_node_paths=tuple(label.logical_node_path for label in labels[image.node_id]),
                label_components=tuple(labels[image.node_id]),
            )
            for image in self.bindings.images
        )
